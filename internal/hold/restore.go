package hold

import (
	"context"

	"github.com/tminus-mq/tminus/delay"
)

// Pack returns a message for [Schedule.Restore]. accepted is in epoch milliseconds.
func (s *Schedule) Pack(e Envelope, id delay.ID, lane delay.Lane, accepted int64) delay.Message {
	offset := s.Clock.offset.Load()
	e.Due += offset
	return e.message(id, lane, accepted+offset)
}

// ReserveID keeps new sends from getting an id that was given out elsewhere.
func (s *Schedule) ReserveID(id delay.ID) { s.ids.Avoid(id.Sequence()) }

// Receipts returns each shard's receipt of that name.
func (s *Schedule) Receipts(ctx context.Context, name string) ([][]byte, error) {
	return fromEach(ctx, s.Shards, func(store delay.Store, ctx context.Context) ([]byte, error) {
		return store.Receipt(ctx, name)
	})
}

// Restore is [delay.Scheduler.Restore] on one shard.
func (s *Schedule) Restore(ctx context.Context, shard int, messages []delay.Message, r delay.Receipt) (bool, error) {
	return s.schedulers[shard].Restore(ctx, messages, r)
}
