package pending

import (
	"context"
	"iter"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/hold"
)

const (
	pageSize = 256
	// openBytes is how much of a page's payloads may be in memory together.
	openBytes = 8 << 20
)

// Messages yields what matches and comes after a position, in order of due time. It is no
// snapshot: what is added or moved meanwhile is seen only if that is further on. expected
// is about how many will be taken.
func (s *Service) Messages(
	ctx context.Context, q Query, after delay.Position, expected int,
) iter.Seq2[hold.Held, error] {
	return func(yield func(hold.Held, error) bool) {
		for page, err := range s.pages(ctx, q, after, min(max(expected, 1), pageSize)) {
			if err != nil {
				yield(hold.Held{}, err)
				return
			}
			for len(page) > 0 {
				some := page[:fitting(page)]
				page = page[len(some):]
				opened, err := s.open(ctx, q, some)
				if err != nil {
					yield(hold.Held{}, err)
					return
				}
				for _, h := range opened {
					if !yield(h, nil) {
						return
					}
				}
			}
		}
	}
}

// inAnyOrder is [Service.Messages] for all that matches. With many lanes it is far cheaper than an order is.
func (s *Service) inAnyOrder(ctx context.Context, q Query) iter.Seq2[hold.Held, error] {
	if !q.needsLanes() {
		return s.Messages(ctx, q, delay.Position{}, pageSize)
	}
	return s.Schedule.Walk(ctx, q.filter(), s.startOf(q, delay.Position{}))
}

// fitting returns how many of the first entries may be in memory together.
func fitting(entries []hold.Listed) int {
	room := openBytes
	for i, e := range entries {
		room -= e.Size
		if room < 0 {
			return max(i, 1)
		}
	}
	return len(entries)
}

// open leaves out what has gone, moved or ceased to match since it was listed. A look-up by key
// follows a message that has moved, or a cancel would be told that it is not there.
func (s *Service) open(ctx context.Context, q Query, entries []hold.Listed) ([]hold.Held, error) {
	ids := make([]delay.ID, len(entries))
	for i := range entries {
		ids[i] = entries[i].ID
	}
	held, err := s.Schedule.GetAll(ctx, ids)
	opened := make([]hold.Held, 0, len(held))
	for _, e := range entries {
		if h := held[e.ID]; h != nil && (h.Position == e.Position || q.Key != "") && q.matches(&h.Entry) {
			h.Position = e.Position
			opened = append(opened, *h)
		}
	}
	return opened, err
}
