package hold

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/policy"
)

// maxEditAttempts bounds the attempts of one edit. An attempt fails only because another edit
// has succeeded, so this many edits of one message can be made at the same time.
const maxEditAttempts = 100

// ErrBadTime is wrapped by the error for a new due time that is out of range.
var ErrBadTime = errors.New("cannot reschedule")

// Every edit fails with [delay.ErrTooLate] for a message in flight and for an unconfirmed copy,
// with [delay.ErrNotFound] once the message has gone, and with [delay.ErrChanged] if other edits
// have kept it from being made. After any other error it may have been made.

// Edited is a message before and after an edit. Its times are on the real clock. After a
// cancel or an error, both are the message as it was last seen.
type Edited struct {
	Was, Is delay.Entry
}

// Cancel deletes a message for a client. Success means that no broker has it, or will get it.
// A message that may have been sent is deleted too, but the answer is a [*policy.Refusal],
// because clients show nothing of a success but its code.
func (s *Service) Cancel(ctx context.Context, id delay.ID) error {
	edited, err := s.Delete(ctx, delay.Entry{ID: id})
	switch {
	case edited.Was.State == delay.UnconfirmedCopy:
		return &policy.Refusal{Code: codec.IllegalOperation, Remark: "too late: the message has been delivered"}
	case err == nil && edited.Was.MaybeSent:
		s.cfg.Logger.Warn("recalled a message that may have been delivered already",
			"id", fmt.Sprintf("%016X", id), "topic", edited.Was.Lane.Topic)
		return &policy.Refusal{Code: codec.IllegalOperation, Remark: "the message is cancelled and will not be " +
			"sent again, but it may have been delivered already: an earlier send of it was not confirmed"}
	}
	return err
}

// Delete cancels a message, whatever its due time is by now. It is not sent from then on.
// [delay.Entry.MaybeSent] in the result says whether it may have been sent before.
func (s *Service) Delete(ctx context.Context, seen delay.Entry) (Edited, error) {
	change := delay.Change{Cancel: true}
	was, err := s.schedulers[s.shardOf(seen.ID)].Edit(ctx, seen.ID, change)
	if err != nil {
		return s.notEdited(ctx, seen, err), err
	}
	return s.edited(was, change), nil
}

// CheckDue refuses a new due time that has passed, or is further off than a send may ask for.
func (s *Service) CheckDue(due time.Time) error {
	wait := due.Sub(s.Now())
	shown := due.UTC().Format(time.RFC3339)
	switch {
	case wait <= 0:
		return fmt.Errorf("%w to %s, which has passed; give a time in the future, or release the message now",
			ErrBadTime, shown)
	case wait > s.cfg.Policy.MaxDelay:
		return fmt.Errorf("%w to %s: the limit is %s from now; give an earlier time, or raise --max-delay",
			ErrBadTime, shown, delay.FormatDuration(s.cfg.Policy.MaxDelay))
	}
	return nil
}

// Reschedule gives a message the time that newDue makes of its present one, and the level that
// covers it. It keeps its id, and is no longer parked. The caller has asked [Service.CheckDue]
// about the time that newDue makes of seen's.
func (s *Service) Reschedule(ctx context.Context, seen delay.Entry, newDue func(time.Time) time.Time) (Edited, error) {
	checked := newDue(time.UnixMilli(seen.Due))
	return s.edit(ctx, seen, func(e delay.Entry) (delay.Change, error) {
		due := newDue(time.UnixMilli(e.Due))
		if err := s.CheckDue(due); err != nil && !due.Equal(checked) {
			return delay.Change{}, fmt.Errorf("%w: %w", delay.ErrChanged, err)
		}
		level, _ := s.cfg.Policy.Table(s.cfg.Cluster.KnownSettings(e.Lane.Broker)).Covering(due.Sub(s.Now()))
		return delay.Change{Due: delay.DueAt(due), Level: level}, nil
	})
}

// Release makes a message due now. One that is overdue or parked keeps its time, and so its place.
func (s *Service) Release(ctx context.Context, seen delay.Entry) (Edited, error) {
	return s.edit(ctx, seen, func(e delay.Entry) (delay.Change, error) { return s.dueNow(e), nil })
}

// Retry is [Service.Release] for a message that is still parked.
func (s *Service) Retry(ctx context.Context, seen delay.Entry) (Edited, error) {
	return s.edit(ctx, seen, func(e delay.Entry) (delay.Change, error) {
		if e.State == delay.Waiting {
			return delay.Change{}, fmt.Errorf("%w: it is no longer parked", delay.ErrChanged)
		}
		return s.dueNow(e), nil
	})
}

func (s *Service) dueNow(e delay.Entry) delay.Change {
	return delay.Change{Due: min(e.Due, s.Now().UnixMilli()), Level: e.Lane.Level}
}

// edit makes the change that plan chooses, if the message is still as plan saw it. If it is
// not, edit reads it and asks plan again. The times of seen and of plan are on the real clock.
func (s *Service) edit(
	ctx context.Context, seen delay.Entry, plan func(delay.Entry) (delay.Change, error),
) (Edited, error) {
	for range maxEditAttempts {
		change, err := plan(seen)
		if err != nil {
			return Edited{Was: seen, Is: seen}, err
		}
		was, err := s.editIf(ctx, seen, change)
		if err == nil {
			return s.edited(was, change), nil
		}
		if !errors.Is(err, delay.ErrChanged) {
			return s.notEdited(ctx, seen, err), err
		}
		current, err := s.Get(ctx, seen.ID)
		if err != nil {
			return Edited{Was: seen, Is: seen}, err
		}
		seen = current.Entry
	}
	err := fmt.Errorf("%w, %d times in a row; try again", delay.ErrChanged, maxEditAttempts)
	return Edited{Was: seen, Is: seen}, err
}

// editIf is one attempt. A store that cannot edit on a condition edits without one.
func (s *Service) editIf(ctx context.Context, seen delay.Entry, change delay.Change) (delay.Entry, error) {
	offset := s.cfg.Clock.offset.Load()
	seen.Due += offset
	change.Due += offset
	scheduler := s.schedulers[s.shardOf(seen.ID)]
	was, err := scheduler.EditIf(ctx, seen, change)
	if errors.Is(err, errors.ErrUnsupported) {
		return scheduler.Edit(ctx, seen.ID, change)
	}
	return was, err
}

// edited counts a change, and describes it from the entry that the store returned.
func (s *Service) edited(stored delay.Entry, change delay.Change) Edited {
	was := s.onRealClock(stored)
	if change.Cancel {
		s.counters.update(func(st *Stats) { st.Cancelled++ })
		return Edited{Was: was, Is: was}
	}
	s.counters.update(func(st *Stats) { st.Rescheduled++ })
	is := was
	is.Due = change.Due
	is.Lane.Level = change.Level
	is.State = delay.Waiting
	is.Remark = ""
	return Edited{Was: was, Is: is}
}

// notEdited describes a message that could not be edited. If that was too late, it tells a
// copy from a message in flight.
func (s *Service) notEdited(ctx context.Context, seen delay.Entry, why error) Edited {
	if errors.Is(why, delay.ErrTooLate) && seen.State != delay.UnconfirmedCopy {
		seen.State = delay.InFlight
		seen.Remark = ""
		if h, err := s.Get(ctx, seen.ID); err == nil && h.State == delay.UnconfirmedCopy {
			seen = h.Entry
		}
	}
	return Edited{Was: seen, Is: seen}
}
