package hold

import (
	"context"
	"errors"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/timers"
)

// endSearch is how many of a name's latest events are read to find how its last life ended.
const endSearch = 32

// tableOf returns the timers of the shard that has a message.
func (s *Schedule) tableOf(id delay.ID) *timers.Table { return s.tables[s.ShardOf(id)] }

// PlaceTimer returns the id that a named message must have.
func PlaceTimer(id delay.ID, topic, name string) delay.ID {
	return timers.NameKey(topic, name).Place(id)
}

// newStep returns the step of a request whose message is sealed.
func newStep(r *Request, m delay.Message, by string) *timers.Step {
	return &timers.Step{
		Message: m, Cancel: r.ask.Cancel, Twin: policy.Twin(&r.Send, r.ask), Absolute: r.ask.IsAbsolute(), By: by,
	}
}

// takeStep sets or cancels a named timer. It returns the id of the message that stands for the send.
func (s *Service) takeStep(ctx context.Context, step *timers.Step) (delay.ID, error) {
	answer, err := s.Schedule.tableOf(step.Message.ID).Apply(ctx, step)
	if err != nil {
		return 0, err
	}
	s.countStep(step, answer)
	return answer.ID, s.refusalOf(ctx, step, answer)
}

func (s *Service) countStep(step *timers.Step, answer timers.Answer) {
	if answer.Result == timers.Set {
		s.counters.decided(policy.Hold)
	}
	if answer.Removed && step.Cancel {
		s.Schedule.cancelled.Add(1)
	} else if answer.Removed {
		s.counters.update(func(st *Stats) { st.Replaced++ })
	}
}

// refusalOf returns what the sender of a step must be told, or nil.
func (s *Service) refusalOf(ctx context.Context, step *timers.Step, answer timers.Answer) (err error) {
	if answer.Result == timers.NoTimer {
		if answer, err = s.Schedule.endInHistory(ctx, &step.Message.Entry); err != nil {
			return err
		}
	}
	name := step.Message.Timer
	at := adminapi.Time(answer.At - s.cfg.Clock.offset.Load())
	switch answer.Result {
	case timers.Refused:
		return refuseTwin(name)
	case timers.WasDelivered:
		return policy.Illegal(policy.ReasonTooLate, "too late: timer %q was delivered at %s", name, at)
	case timers.WasHandedOver:
		return policy.Illegal(policy.ReasonTooLate,
			"too late: timer %q was handed over to its broker at %s, and the broker delivers it", name, at)
	case timers.MayArrive:
		return policy.Illegal(policy.ReasonTooLate, "too late: timer %q may have been delivered, since it had been "+
			"sent when it was cancelled at %s; it is not sent again", name, at)
	}
	return nil
}

func refuseTwin(name string) error {
	return policy.Illegal(policy.ReasonTimer, "this looks like a retry of an earlier send for timer %q, and would "+
		"undo what has followed that; if it is meant, use a new message, and not the same Message object", name)
}

// endInHistory answers a cancel when the name's own record has been forgotten.
func (s *Schedule) endInHistory(ctx context.Context, cancel *delay.Entry) (timers.Answer, error) {
	answer := timers.Answer{Result: timers.NoTimer}
	if s.History.For == 0 {
		return answer, nil
	}
	q := history.Query{Key: cancel.Timer, Topic: cancel.Lane.Topic}
	events, _, err := history.Search(ctx, s.Histories[s.ShardOf(cancel.ID)], q, endSearch)
	var accepted int64 // when the last life began
	for _, e := range events {
		m := &e.Message
		if m.Timer != cancel.Timer || !e.Kind.Ends() || m.Accepted < accepted || m.Accepted > cancel.Accepted {
			continue
		}
		accepted = m.Accepted
		answer = timers.Answer{Result: timers.Cancelled, At: e.At}
		switch {
		case e.Kind == history.Delivered:
			answer.Result = timers.WasDelivered
		case e.Kind == history.HandedOver:
			answer.Result = timers.WasHandedOver
		case m.MaybeSent:
			answer.Result = timers.MayArrive
		}
	}
	return answer, err
}

// withID returns a TMINUS_ID that ends in another id.
func withID(text string, id delay.ID) string {
	parsed, _ := codec.ParseOffsetID(text) // tminus has made it
	parsed.Offset = int64(id)
	return parsed.String()
}

const (
	sweepPeriod = 5 * time.Second
	// trimEvery is how many sweeps pass between two trims of the history.
	trimEvery = 12
	// commitsFirst is how long after the start no half is given up, so that commits are read first.
	commitsFirst = 10 * time.Minute
)

// tidy deletes old records of names, and old history, in the shards that this replica leads.
func (s *Schedule) tidy(ctx context.Context) {
	start := s.Clock.base.Uptime()
	for round := 0; s.Clock.Sleep(ctx, sweepPeriod) == nil; round++ {
		var deadline int64
		if s.Clock.base.Uptime()-start > commitsFirst {
			deadline = s.Now().UnixMilli()
		}
		for shard, table := range s.tables {
			if !s.schedulers[shard].Stats().Leading {
				continue
			}
			err := table.Sweep(ctx, deadline)
			if round%trimEvery == 0 {
				err = errors.Join(err, s.Histories[shard].Trim(ctx))
			}
			if err != nil && ctx.Err() == nil {
				s.Scheduler.Logger.Warn("cannot delete old names or history", "shard", shard, "error", err)
			}
		}
	}
}
