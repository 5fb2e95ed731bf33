package server

import (
	"context"
	"fmt"
	"time"
)

// Advance moves the test clock, and returns once what fell due has been delivered,
// the embedded broker's retries included. offset is the sum of all advances.
func (s *Server) Advance(ctx context.Context, by time.Duration) (offset time.Duration, err error) {
	if err := s.clock.Advance(ctx, by); err != nil {
		return s.clock.Offset(), err
	}
	if err = s.hold.Schedule.Flush(ctx); err == nil && s.Broker != nil {
		err = s.Broker.Flush(ctx)
	}
	if err != nil {
		err = fmt.Errorf("the clock has moved: %w", err)
	}
	return s.clock.Offset(), err
}
