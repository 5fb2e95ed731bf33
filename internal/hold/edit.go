package hold

import (
	"context"
	"errors"
	"fmt"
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
