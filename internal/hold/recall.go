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
	m, err := s.Get(ctx, id)
	if err == nil && (m.Lane.Topic != topic || m.Envelope.ID != handle.HeldID) {
		err = delay.ErrNotFound
	}
	if err == nil {
		_, err = s.schedulers[s.shardOf(id)].Edit(ctx, id, delay.Change{Cancel: true})
	}
	if err != nil {
		return "", fmt.Errorf("recall %s on topic %.130q: %w", handle.HeldID, topic, err)
	}
	s.counters.update(func(st *Stats) { st.Cancelled++ })
	return m.Envelope.UniqueKey(), nil
}
