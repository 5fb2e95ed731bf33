package pending

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/hold"
)

// ErrBadTime is wrapped by the error for a new due time that is out of range.
var ErrBadTime = errors.New("cannot reschedule")

// CheckDue refuses a new due time that has passed, or is further off than a send may ask for.
func (s *Service) CheckDue(due time.Time) error {
	wait := due.Sub(s.Schedule.Now())
	shown := due.UTC().Format(time.RFC3339)
	switch {
	case wait <= 0:
		return fmt.Errorf("%w to %s, which has passed; give a time in the future, or release the message now",
			ErrBadTime, shown)
	case wait > s.Policy.MaxDelay:
		return fmt.Errorf("%w to %s: the limit is %s from now; give an earlier time, or raise --max-delay",
			ErrBadTime, shown, delay.FormatDuration(s.Policy.MaxDelay))
	}
	return nil
}

// Reschedule gives a message the time that newDue makes of its present one, and the level that
// covers it. It keeps its id, and is no longer parked. The caller has asked [Service.CheckDue]
// about the time that newDue makes of seen's. Unless ifDue is 0, that must be the message's due time.
func (s *Service) Reschedule(
	ctx context.Context, seen delay.Entry, by history.Actor, ifDue int64, newDue func(time.Time) time.Time,
) (hold.Edited, error) {
	checked := newDue(time.UnixMilli(seen.Due))
	return s.Schedule.Edit(ctx, seen, by, func(e delay.Entry) (delay.Change, error) {
		if ifDue != 0 && e.Due != ifDue {
			return delay.Change{}, fmt.Errorf("%w: it is due at %s, and not at %s; look at it again",
				delay.ErrChanged, adminapi.Time(e.Due), adminapi.Time(ifDue))
		}
		due := newDue(time.UnixMilli(e.Due))
		if err := s.CheckDue(due); err != nil && !due.Equal(checked) {
			return delay.Change{}, fmt.Errorf("%w: %w", delay.ErrChanged, err)
		}
		level, _ := s.levels(e.Lane.Broker).Covering(due.Sub(s.Schedule.Now()))
		return delay.Change{Due: delay.DueAt(due), Level: level}, nil
	})
}

// Release makes a message due now. One that is overdue or parked keeps its time, and so its place.
func (s *Service) Release(ctx context.Context, seen delay.Entry, by history.Actor) (hold.Edited, error) {
	return s.Schedule.Edit(ctx, seen, by, func(e delay.Entry) (delay.Change, error) { return s.dueNow(e), nil })
}

// Retry is [Service.Release] for a message that is still parked.
func (s *Service) Retry(ctx context.Context, seen delay.Entry, by history.Actor) (hold.Edited, error) {
	return s.Schedule.Edit(ctx, seen, by, func(e delay.Entry) (delay.Change, error) {
		if e.State == delay.Waiting {
			return delay.Change{}, fmt.Errorf("%w: it is no longer parked", delay.ErrChanged)
		}
		return s.dueNow(e), nil
	})
}

func (s *Service) dueNow(e delay.Entry) delay.Change {
	return delay.Change{Due: min(e.Due, s.Schedule.Now().UnixMilli()), Level: e.Lane.Level}
}
