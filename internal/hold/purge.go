package hold

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

// Purge is one stretch of cancelling all that matches a query.
type Purge struct {
	Query Query
	// AcceptedBy spares what was accepted after this time, in epoch milliseconds.
	AcceptedBy int64
	// After is where to go on from. It is zero at the start, and again at the end.
	After delay.Position
	// Limit is about how many to look at, or 0 for all.
	Limit int64

	Cancelled int64
	TooLate   int64 // being delivered, or gone, by their turn
}

// Purge works until the limit or the end, and updates p even if it fails. It rests for as
// long as it has worked, to leave the store to the releases.
func (s *Service) Purge(ctx context.Context, p *Purge) error {
	clock, seen := s.cfg.Clock.base, int64(0)
	acceptedBy, began := p.AcceptedBy+s.cfg.Clock.offset.Load(), clock.Uptime()
	for page, err := range s.pages(ctx, p.Query, p.After, pageSize/4) {
		if err != nil {
			return err
		}
		var cancelled, tooLate atomic.Int64
		err = inParallel(ctx, len(page), func(ctx context.Context, i int) error {
			if page[i].Accepted > acceptedBy {
				return nil
			}
			switch err := s.Cancel(ctx, page[i].ID); {
			case err == nil:
				cancelled.Add(1)
			case errors.Is(err, delay.ErrTooLate), errors.Is(err, delay.ErrNotFound):
				tooLate.Add(1)
			default:
				return err
			}
			return nil
		})
		if p.Cancelled, p.TooLate = p.Cancelled+cancelled.Load(), p.TooLate+tooLate.Load(); err != nil {
			return err
		}
		if p.After, seen = page[len(page)-1].Position(), seen+int64(len(page)); p.Limit > 0 && seen >= p.Limit {
			return nil
		}
		select {
		case <-clock.After(min(clock.Uptime()-began, time.Second)):
		case <-ctx.Done():
			return ctx.Err()
		}
		began = clock.Uptime()
	}
	p.After = delay.Position{}
	return nil
}
