package server

import (
	"context"
	"fmt"
	"time"
)

// Advance moves the test clock, and returns once what fell due has been delivered,
// the embedded broker's retries and consumers' dead letters included. offset is the sum of all advances.
func (s *Server) Advance(ctx context.Context, by time.Duration) (offset time.Duration, err error) {
	if err := s.clock.Advance(ctx, by); err != nil {
		return s.clock.Offset(), err
	}
	if err = s.TakeCommits(ctx); err == nil {
		err = s.hold.Schedule.Flush(ctx)
	}
	if err == nil && s.Broker != nil {
		err = s.Broker.Flush(ctx)
	}
	if err == nil {
		err = s.consume.Flush(ctx)
	}
	if err != nil {
		err = fmt.Errorf("the clock has moved: %w", err)
	}
	return s.clock.Offset(), err
}

// TakeCommits returns once every transaction that has been committed has taken effect.
func (s *Server) TakeCommits(ctx context.Context) error { return s.hold.TakeCommits(ctx) }
