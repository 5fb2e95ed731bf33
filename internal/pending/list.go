package pending

import (
	"context"
	"errors"
	"iter"
	"slices"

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
	opened := make([]hold.Held, len(entries))
	err := hold.InParallel(ctx, len(entries), func(ctx context.Context, i int) error {
		h, err := s.Schedule.Get(ctx, entries[i].ID)
		if errors.Is(err, delay.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		if (h.Position == entries[i].Position || q.Key != "") && q.matches(&h.Entry) {
			h.Position = entries[i].Position
			opened[i] = h
		}
		return nil
	})
	return slices.DeleteFunc(opened, func(h hold.Held) bool { return h.ID == 0 }), err
}
