package hold

import (
	"context"
	"fmt"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
)

// Recall cancels the held message that a handle names, and returns the id that its
// producer knows it by. Success means that it will not be sent. Otherwise the error
// wraps [delay.ErrTooLate] or [delay.ErrNotFound], or is the store's.
func (s *Service) Recall(ctx context.Context, topic string, handle codec.RecallHandle) (string, error) {
	held, err := codec.ParseOffsetID(handle.HeldID)
	id := delay.ID(held.Offset)
	if err != nil || !id.Valid() {
		return "", fmt.Errorf("recall %.60q: %w", handle.HeldID, delay.ErrNotFound)
	}
	shard := s.shardOf(id)
	m, err := s.cfg.Shards[shard].Get(ctx, id)
	if err != nil {
		return "", fmt.Errorf("recall %s: %w", handle.HeldID, err)
	}
	e, err := OpenEnvelope(m.Payload)
	if err != nil || m.Lane.Topic != topic || e.ID != handle.HeldID {
		return "", fmt.Errorf("recall %s on topic %.130q: %w", handle.HeldID, topic, delay.ErrNotFound)
	}
	if _, err := s.schedulers[shard].Edit(ctx, id, delay.Change{Cancel: true}); err != nil {
		return "", fmt.Errorf("recall %s: %w", handle.HeldID, err)
	}
	s.counters.update(func(st *Stats) { st.Cancelled++ })
	return e.uniqueKey(), nil
}
