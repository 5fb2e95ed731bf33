package hold

import (
	"context"
	"iter"
	"slices"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
)

// A bulk change is made in writes of this size, since a store serves nobody else during one.
const (
	WriteMessages = 256
	writeBytes    = 1 << 20
)

// OneWrite returns how many of count messages may go in the next write of a bulk change.
func OneWrite(count int, sizeOf func(i int) int) int {
	n := 0
	for bytes := 0; n < min(count, WriteMessages) && bytes < writeBytes; n++ {
		bytes += sizeOf(n)
	}
	return n
}

// Walk is [delay.Bulk.Walk] on one shard after another.
func (s *Schedule) Walk(ctx context.Context, f delay.Filter, after delay.Position) iter.Seq2[Held, error] {
	return func(yield func(Held, error) bool) {
		for _, store := range s.Shards {
			for messages, err := range store.Walk(ctx, s.onStoredClock(f), after) {
				if err != nil {
					yield(Held{}, err)
					return
				}
				for i := range messages {
					if !yield(s.open(&messages[i]), nil) {
						return
					}
				}
			}
		}
	}
}

// GetAll is [Schedule.Get] for each id. It leaves out those that are not held.
func (s *Schedule) GetAll(ctx context.Context, ids []delay.ID) (map[delay.ID]*Held, error) {
	byShard := make([][]delay.ID, len(s.Shards))
	for _, id := range ids {
		byShard[s.ShardOf(id)] = append(byShard[s.ShardOf(id)], id)
	}
	found := make([][]delay.Message, len(s.Shards))
	if err := InParallel(ctx, len(s.Shards), func(ctx context.Context, shard int) (err error) {
		found[shard], err = s.Shards[shard].GetAll(ctx, byShard[shard])
		return err
	}); err != nil {
		return nil, err
	}
	held := map[delay.ID]*Held{}
	for _, messages := range found {
		for i := range messages {
			if m := &messages[i]; m.ID != 0 {
				held[m.ID] = new(s.open(m))
			}
		}
	}
	return held, nil
}

// CancelAll cancels those of the messages that are still as they were seen, and can be edited. It
// returns them as they were. After an error, more may have been cancelled than it returns.
func (s *Schedule) CancelAll(ctx context.Context, seen []Listed, by history.Actor) ([]delay.Entry, error) {
	byShard := make([][]delay.Entry, len(s.Shards))
	for _, e := range seen {
		e.Due = e.Position.Due
		byShard[s.ShardOf(e.ID)] = append(byShard[s.ShardOf(e.ID)], e.Entry)
	}
	actor := s.encodeActor(by)
	done := make([][]delay.Entry, len(s.Shards))
	err := InParallel(ctx, len(s.Shards), func(ctx context.Context, shard int) error {
		// One write follows another, so that a release never waits for more than one.
		for entries := byShard[shard]; len(entries) > 0; {
			count := OneWrite(len(entries), func(i int) int { return entries[i].Size })
			more, err := s.Shards[shard].CancelAll(ctx, entries[:count], actor)
			if err != nil {
				return err
			}
			done[shard] = append(done[shard], more...)
			entries = entries[count:]
		}
		return nil
	})
	cancelled := slices.Concat(done...)
	for i := range cancelled {
		cancelled[i] = s.onRealClock(cancelled[i])
	}
	s.cancelled.Add(int64(len(cancelled)))
	return cancelled, err
}
