package hold

import (
	"context"
	"errors"
	"fmt"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
)

// maxEditAttempts bounds the attempts of one edit. An attempt fails only because another edit
// has succeeded, so this many edits of one message can be made at the same time.
const maxEditAttempts = 100

// Every edit fails with [delay.ErrTooLate] for a message in flight, reserved or an unconfirmed copy,
// with [delay.ErrNotFound] once the message has gone, and with [delay.ErrChanged] if other edits
// have kept it from being made. After any other error it may have been made.

// Edited is a message before and after an edit. Its times are on the real clock. After a
// cancel or an error, both are the message as it was last seen.
type Edited struct {
	Was, Is delay.Entry
}

// Delete cancels a message, whatever its due time is by now. It is not sent from then on.
// [delay.Entry.MaybeSent] in the result says whether it may have been sent before.
func (s *Schedule) Delete(ctx context.Context, seen delay.Entry, by history.Actor) (Edited, error) {
	change := delay.Change{Cancel: true, By: s.encodeActor(by)}
	was, err := s.schedulerOf(seen.ID).Edit(ctx, seen.ID, change)
	if err != nil {
		return s.notEdited(ctx, seen, err), err
	}
	return s.edited(was, change), nil
}

// Edit makes the change that plan chooses, if the message is still as plan saw it. If it is
// not, Edit reads it and asks plan again.
func (s *Schedule) Edit(
	ctx context.Context, seen delay.Entry, by history.Actor, plan func(delay.Entry) (delay.Change, error),
) (Edited, error) {
	for range maxEditAttempts {
		change, err := plan(seen)
		if err != nil {
			return Edited{Was: seen, Is: seen}, err
		}
		change.By = s.encodeActor(by)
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

// Move gives a message a queue of another broker, if it is still as it was seen.
func (s *Schedule) Move(ctx context.Context, seen delay.Entry, broker string, queue int32, by history.Actor) error {
	seen.Due += s.Clock.offset.Load()
	move := delay.Transfer{Kind: delay.Move, Broker: broker, Queue: queue, By: s.encodeActor(by)}
	return s.schedulerOf(seen.ID).Transfer(ctx, seen, move)
}

// editIf is one attempt.
func (s *Schedule) editIf(ctx context.Context, seen delay.Entry, change delay.Change) (delay.Entry, error) {
	offset := s.Clock.offset.Load()
	seen.Due += offset
	change.Due += offset
	return s.schedulerOf(seen.ID).EditIf(ctx, seen, change)
}

// edited counts a change, and describes it from the entry that the store returned.
func (s *Schedule) edited(stored delay.Entry, change delay.Change) Edited {
	was := s.onRealClock(stored)
	if change.Cancel {
		s.cancelled.Add(1)
		return Edited{Was: was, Is: was}
	}
	s.rescheduled.Add(1)
	is := was
	is.Due = change.Due
	is.Lane.Level = change.Level
	is.State = delay.Waiting
	is.Remark = ""
	return Edited{Was: was, Is: is}
}

// notEdited describes a message that could not be edited. If that was too late, it tells a
// copy from a message in flight.
func (s *Schedule) notEdited(ctx context.Context, seen delay.Entry, why error) Edited {
	if errors.Is(why, delay.ErrTooLate) && seen.State != delay.UnconfirmedCopy {
		seen.State = delay.InFlight
		seen.Remark = ""
		if h, err := s.Get(ctx, seen.ID); err == nil && h.State == delay.UnconfirmedCopy {
			seen = h.Entry
		}
	}
	return Edited{Was: seen, Is: seen}
}
