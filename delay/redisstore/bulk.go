package redisstore

import (
	"context"
	"iter"
	"slices"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/laneindex"
)

const (
	// walkItems is the most that a walk lists in one call: a page of each of maxRanges lists.
	walkItems = 32 * maxRanges
	// It then reads this many records at a time, and this much of their payloads.
	walkRecords = 1024
	walkBytes   = 1 << 20
)

// Walk reads a few lists at a time. It takes the lanes anew for each state, so a message that is
// parked meanwhile is not missed.
func (s *shard) Walk(ctx context.Context, f delay.Filter, after delay.Position) iter.Seq2[[]delay.Message, error] {
	return func(yield func([]delay.Message, error) bool) {
		for state := range laneindex.StatesOf(f) {
			for listed, err := range s.walkLists(ctx, f, state, after) {
				var messages []delay.Message
				if err == nil {
					messages, err = s.readListed(ctx, f, listed)
				}
				if err != nil {
					yield(nil, err)
					return
				}
				if len(messages) > 0 && !yield(messages, nil) {
					return
				}
			}
		}
	}
}

// walkLists yields the items of the matching lists of one state, as many at a time as may be read together.
func (s *shard) walkLists(
	ctx context.Context, f delay.Filter, state delay.State, after delay.Position,
) iter.Seq2[[]listing, error] {
	return func(yield func([]listing, error) bool) {
		spans, err := s.spansFor(ctx, f, state, after)
		for err == nil && len(spans) > 0 {
			var listed []listing
			listed, spans, err = s.readSome(ctx, spans)
			for len(listed) > 0 {
				count := fitting(listed)
				if !yield(listed[:count], nil) {
					return
				}
				listed = listed[count:]
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

func (s *shard) spansFor(
	ctx context.Context, f delay.Filter, state delay.State, after delay.Position,
) (spans []span, err error) {
	if err := s.upgradeAll(ctx); err != nil {
		return nil, err
	}
	f.State = state
	lists, err := s.listsFor(ctx, f)
	if err != nil {
		return nil, err
	}
	for l := range lists {
		spans = append(spans, span{list: newList(l.Lane, l.State), first: successor(after), last: lastOf(f)})
	}
	return spans, nil
}

// readSome returns the start of the first spans, and the spans that are then left.
func (s *shard) readSome(ctx context.Context, spans []span) (listed []listing, left []span, err error) {
	some := spans[:min(len(spans), maxRanges)]
	most := walkItems / len(some)
	if listed, err = s.readSpans(ctx, some, most); err != nil {
		return nil, nil, err
	}
	// Those that have more go to the end of some, and so are read next.
	done := len(some)
	for last := len(listed) - 1; last >= most-1; last-- {
		if listed[last-most+1].list == listed[last].list {
			done--
			spans[done] = span{list: listed[last].list, first: successor(listed[last].Position), last: spans[0].last}
		}
	}
	return listed, spans[done:], nil
}

func fitting(listed []listing) int {
	room := walkBytes
	for i := range listed {
		if room -= listed[i].size; room < 0 || i == walkRecords {
			return max(i, 1)
		}
	}
	return len(listed)
}

// readListed leaves out what is no longer in its list.
func (s *shard) readListed(ctx context.Context, f delay.Filter, listed []listing) ([]delay.Message, error) {
	records, err := s.readMended(ctx, listed, "")
	if err != nil {
		return nil, err
	}
	kept := records[:0]
	for i := range records {
		if e := records[i].entry(); listed[i].isOf(&records[i]) && matches(f, &e) {
			kept = append(kept, records[i])
		}
	}
	messages, err := s.messagesOf(ctx, kept)
	return slices.DeleteFunc(messages, func(m delay.Message) bool { return m.ID == 0 }), err
}

func (s *shard) GetAll(ctx context.Context, ids []delay.ID) ([]delay.Message, error) {
	messages := make([]delay.Message, 0, len(ids))
	for some := range slices.Chunk(ids, maxPage) {
		records, err := s.read(ctx, some)
		if err != nil {
			return nil, err
		}
		more, err := s.messagesOf(ctx, records)
		if err != nil {
			return nil, err
		}
		messages = append(messages, more...)
	}
	return messages, nil
}

// CancelAll is atomic against a claim, since its plan expects the messages not to be in flight.
func (s *shard) CancelAll(ctx context.Context, seen []delay.Entry, by string) ([]delay.Entry, error) {
	seen, ids := firstOfEach(seen, func(e *delay.Entry) delay.ID { return e.ID })
	cancel := delay.Change{Cancel: true, By: by}
	var cancelled []delay.Entry
	err := s.update(ctx, ids, func(found []record) (*plan, error) {
		p := s.newPlan()
		cancelled = make([]delay.Entry, 0, len(found))
		for i := range found {
			if r := &found[i]; checkEdit(r, &seen[i], p.events.Now) == nil {
				cancelled = append(cancelled, r.Entry)
				p.edit(r, cancel)
			}
		}
		return p, nil
	})
	if err != nil {
		return nil, err
	}
	return cancelled, nil
}
