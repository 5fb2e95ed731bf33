package hold

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

// ErrBadTime is wrapped by the error for a new due time that is out of range.
var ErrBadTime = errors.New("cannot reschedule")

// Every edit fails with [delay.ErrTooLate] while the message is being delivered, and with
// [delay.ErrNotFound] once it has gone. After any other error it may have been made.

// Cancel deletes a message. Success means that it will not be sent from now on.
func (s *Service) Cancel(ctx context.Context, id delay.ID) error {
	_, err := s.schedulers[s.shardOf(id)].Edit(ctx, id, delay.Change{Cancel: true})
	if err == nil {
		s.counters.update(func(st *Stats) { st.Cancelled++ })
	}
	return err
}

// CheckDue refuses a new due time that has passed, or is further off than a send may ask for.
func (s *Service) CheckDue(due time.Time) error {
	switch wait, shown := due.Sub(s.Now()), due.UTC().Format(time.RFC3339); {
	case wait <= 0:
		return fmt.Errorf("%w to %s, which has passed; give a time in the future, or release the message now", ErrBadTime, shown)
	case wait > s.cfg.Policy.MaxDelay:
		return fmt.Errorf("%w to %s: the limit is %s from now; give an earlier time, or raise --max-delay",
			ErrBadTime, shown, delay.FormatDuration(s.cfg.Policy.MaxDelay))
	}
	return nil
}

// Reschedule gives a message a time that [Service.CheckDue] has passed, and the level that
// covers it. It keeps its id, and is no longer parked. h is brought up to date.
func (s *Service) Reschedule(ctx context.Context, h *Held, due time.Time) error {
	level, _ := s.cfg.Policy.Table(s.cfg.Cluster.KnownSettings(h.Lane.Broker)).Covering(due.Sub(s.Now()))
	return s.move(ctx, h, delay.DueAt(due), level)
}

// Release makes a message due now. One that is overdue or parked keeps its time, and so its place.
func (s *Service) Release(ctx context.Context, h *Held) error {
	return s.move(ctx, h, min(h.Due, s.Now().UnixMilli()), h.Lane.Level)
}

func (s *Service) move(ctx context.Context, h *Held, due int64, level int) error {
	_, err := s.schedulers[s.shardOf(h.ID)].Edit(ctx, h.ID, delay.Change{Due: due + s.cfg.Clock.offset.Load(), Level: level})
	if err == nil {
		h.Due, h.Lane.Level, h.State, h.Remark = due, level, delay.Waiting, ""
		s.counters.update(func(st *Stats) { st.Rescheduled++ })
	}
	return err
}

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
