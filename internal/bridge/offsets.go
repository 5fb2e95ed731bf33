package bridge

import (
	"context"
	"time"

	"github.com/tminus-mq/tminus/internal/client"
)

// dispatchTime is allowed for a message that a broker has acknowledged to show in its queue.
const dispatchTime = 3 * time.Second

// bounds returns the first offset that a queue still has, and the next that it will
// give out. It allows the broker a moment to show a queue that is expected to be longer.
func (s *side) bounds(ctx context.Context, q Queue, expected int64) (first, end int64, err error) {
	if first, err = s.MinOffset(ctx, q); err != nil {
		return 0, 0, err
	}
	for began := time.Now(); err == nil; err = client.Sleep(ctx, pollPeriod) {
		if end, err = s.MaxOffset(ctx, q); err != nil || end >= expected || time.Since(began) > dispatchTime {
			break
		}
	}
	return min(first, end), end, err
}

// count returns how many messages a topic holds.
func (s *side) count(ctx context.Context, topic string) (n int64, err error) {
	queues, err := s.queues(ctx, topic, 0)
	for _, q := range queues {
		first, end, err := s.bounds(ctx, q, 0)
		if err != nil {
			return 0, err
		}
		n += end - first
	}
	return n, err
}
