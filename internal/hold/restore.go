package hold

import (
	"context"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/timers"
)

// Pack returns a message for [Schedule.Restore]. entry has its id, lane, time of acceptance and timer.
func (s *Schedule) Pack(e Envelope, entry delay.Entry, by history.Actor) delay.Message {
	offset := s.Clock.offset.Load()
	e.Due += offset
	entry.Accepted += offset
	return e.message(entry, s.encodeActor(by))
}

// ReserveID keeps new sends from getting an id that was given out elsewhere.
func (s *Schedule) ReserveID(id delay.ID) { s.ids.Avoid(id.Sequence()) }

// Receipts returns each shard's receipt of that name.
func (s *Schedule) Receipts(ctx context.Context, name string) ([][]byte, error) {
	return fromEach(ctx, s.Shards, func(store Store, ctx context.Context) ([]byte, error) {
		return store.Receipt(ctx, name)
	})
}

// Restore is [timers.Table.Restore] on one shard.
func (s *Schedule) Restore(
	ctx context.Context, shard int, messages []delay.Message, r delay.Receipt, again bool,
) (timers.Passed, bool, error) {
	return s.tables[shard].Restore(ctx, messages, r, again)
}
