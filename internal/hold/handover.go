package hold

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/policy"
)

// A handover
//
//  1. The store reserves the message, and marks it as maybe sent. Edits and other handovers are now too late.
//  2. The broker gets it, with a delay.
//  3. The store removes it. If the broker has refused it, the store takes the marks off instead.
//
// Any replica can do this, as the message is not due until the reservation has ended. After a kill between two
// steps, or with no answer from the broker, the message stays held and marked. So it may arrive twice, it is
// not lost, and no cancel is told that it has won.

const (
	reservationTime = 10 * time.Second
	// handoverTimeout bounds the send, so that step 3 comes within the reservation.
	handoverTimeout = 5 * time.Second
	// reservationMargin is the least time from the end of a reservation to the message's release.
	reservationMargin = time.Second
)

// ErrInDoubt is wrapped by the error for a handover that a broker may or may not have taken.
var ErrInDoubt = errors.New("the message stays held, and may arrive twice")

// Left is the error for a message that stays as it was.
type Left struct {
	Reason adminapi.Reason
	Detail string
}

func (l *Left) Error() string { return string(l.Reason) + ": " + l.Detail }

// Leave returns a [*Left].
func Leave(reason adminapi.Reason, format string, args ...any) error {
	return &Left{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// Handover says how to hand messages over.
type Handover struct {
	MaxLate time.Duration
	DryRun  bool // stop before the first step
	By      history.Actor
}

// HandOver gives a message to its broker's own timer or levels. twice says that a broker may have had it before.
//
// The error is a [*Left], is one of an edit's, or wraps [ErrInDoubt]. A handover that has begun is
// finished, even if ctx ends.
func (s *Service) HandOver(ctx context.Context, id delay.ID, h Handover) (twice bool, err error) {
	scheduler := s.Schedule.schedulerOf(id)
	m, err := s.Schedule.Shards[s.Schedule.ShardOf(id)].Get(ctx, id)
	if err != nil {
		return false, err
	}
	rel, how, err := s.planHandover(ctx, &m, h.MaxLate)
	if err != nil || h.DryRun {
		return m.MaybeSent, err
	}

	ctx = context.WithoutCancel(ctx)
	until := min(s.cfg.Clock.Now().Add(reservationTime).UnixMilli(), m.Due-reservationMargin.Milliseconds())
	reserve := delay.Transfer{Kind: delay.Reserve, Reserved: until}
	if err := scheduler.Transfer(ctx, m.Entry, reserve); err != nil {
		return false, err
	}
	reserved := m.Entry
	reserve.Apply(&reserved)

	sending, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	broker := rel.send.Broker
	result, _ := s.releaser.send(sending, broker, &rel.send, rel.signer)
	if result.MaybeSent || result.Status == delay.Unconfirmed {
		return false, fmt.Errorf("broker %s has not confirmed a message of topic %s (%s): %w",
			broker, m.Lane.Topic, result.Remark, ErrInDoubt)
	}

	end := delay.Transfer{Kind: delay.Unreserve, Reserved: m.Reserved, MaybeSent: m.MaybeSent}
	if result.Status == delay.Delivered {
		end.Kind = delay.HandOver
		end.By = s.Schedule.encodeActor(h.By)
		end.Remark = fmt.Sprintf("to %s of broker %s", how, broker)
	}
	err = scheduler.Transfer(ctx, reserved, end)
	switch {
	case result.Status == delay.Unavailable:
		return false, Leave(adminapi.BrokerDown, "broker %s: %s", broker, result.Remark)
	case result.Status != delay.Delivered:
		return false, Leave(adminapi.BrokerRefuses, "broker %s, topic %s: %s", broker, m.Lane.Topic, result.Remark)
	case err != nil && !errors.Is(err, delay.ErrNotFound): // a step on its name removes it, as it would in a flight
		// The cause is not wrapped, or it would pass for the answer to an edit that has changed nothing.
		return false, fmt.Errorf("broker %s has taken a message of topic %s, but the store has not recorded that "+
			"(%s): %w", broker, m.Lane.Topic, err.Error(), ErrInDoubt)
	}
	return m.MaybeSent, nil
}

// planHandover returns the send that makes the broker hold a message, and says where it will hold it.
func (s *Service) planHandover(
	ctx context.Context, m *delay.Message, maxLate time.Duration,
) (rel release, how string, err error) {
	topic := m.Lane.Topic
	switch {
	case m.State == delay.InFlight, m.State == delay.UnconfirmedCopy:
		return rel, "", delay.ErrTooLate
	case m.State == delay.Parked:
		return rel, "", Leave(adminapi.IsParked, "topic %s: %s", topic, m.Remark)
	case s.Schedule.IsPaused(topic):
		return rel, "", Leave(adminapi.IsPaused, "topic %s", topic)
	}
	to := s.releaser.home(ctx, m.Lane)
	if trouble := s.cfg.Cluster.Trouble(to.broker); trouble != nil {
		return rel, "", Leave(adminapi.BrokerDown, "broker %s: %v", to.broker, trouble)
	}
	if rel = s.releaser.prepare(m, to); rel.err != nil {
		return rel, "", Leave(adminapi.CannotBeSent, "topic %s: %v", topic, rel.err)
	}
	settings := s.cfg.Cluster.CurrentSettings(ctx, to.broker)
	if err := ctx.Err(); err != nil {
		return rel, "", err
	}

	// The broker starts to count later than this, so the message cannot be early.
	wait := time.Duration(m.Due-s.cfg.Clock.Now().UnixMilli()) * time.Millisecond
	if wait < reservationTime+reservationMargin {
		return rel, "", &Left{Reason: adminapi.DueSoon}
	}
	if how, err = policy.MarkHandedOver(&rel.send, wait, maxLate, settings); err != nil {
		return rel, "", Leave(adminapi.NoFit, "broker %s %v", to.broker, err)
	}
	return rel, how, nil
}
