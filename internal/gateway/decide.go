package gateway

import (
	"context"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// Receipt is what the producer of a held message is told.
type Receipt = hold.Receipt

// Submission is an admitted send on its way through the gateway. The front end sets the command,
// the caller, the broker and whether that is down. It sets the rest before the send is held.
type Submission struct {
	hold.Request
	// Command is what goes to the broker if the send is not held.
	Command *codec.Command
	// Edited says that the gateway has changed the command.
	Edited bool

	kept bool
}

func (s *Submission) setProperties(properties codec.Pairs) {
	codec.SetSendProperties(s.Command, properties)
	s.Edited = true
}

// Inspect reads a send, and reports whether it asks for a delay or has a name. If so, [Gateway.TryHold] or
// [Gateway.Accept] comes next. If not, it goes to the broker. Inspect never waits.
func (g *Gateway) Inspect(s *Submission) (delayed bool, err error) {
	var malformed error
	s.Send, malformed = codec.ParseSend(s.Command)
	if s.kept {
		s.Ticket, err = g.cfg.Holder.InspectKept(&s.Send)
	} else {
		s.Ticket, err = g.cfg.Holder.Inspect(&s.Send)
	}
	if err != nil {
		return false, err
	}
	delayed = s.Ticket != nil
	if delayed && malformed != nil {
		why := policy.Illegal(policy.ReasonMalformed, "the send cannot be delayed: %v", malformed)
		return false, g.cfg.Holder.Refuse(&s.Send, why)
	}

	// ONS names a transaction's first check-back differently from Apache.
	if s.Send.IsHalf() && g.MayEdit(s.Caller, s.Broker) && compat.TranslateImmunity(&s.Send) {
		s.setProperties(s.Send.Properties)
	}
	if delayed {
		return true, nil
	}
	g.notePastTime(&s.Send)
	// A 5.x broker whose timer is off refuses even a time that has passed.
	if g.cfg.Upstream.KnownSettings(s.Broker).TimerOff && g.MayEdit(s.Caller, s.Broker) && policy.DropTimer(&s.Send) {
		s.setProperties(s.Send.Properties)
	}
	return false, nil
}

// notePastTime warns of a send that goes at once, because its delivery time is long past.
func (g *Gateway) notePastTime(send *codec.Send) {
	now := g.cfg.Clock.Now()
	ask, past := policy.LongPast(send, now)
	if !past {
		return
	}
	total := g.Counters.PastTimes.Add(1)
	g.cfg.Logger.Warn("a delivery time is past, so the message goes at once; check the producer's time zone and clock",
		"topic", wire.Short(send.Topic), "group", wire.Short(send.Group), "property", ask.String(),
		"past_by", now.Sub(time.UnixMilli(ask.Value)).Round(time.Minute).String(), "so_far", total)
}

// TryHold is [Gateway.Accept] for the usual delayed send, and never waits. If it reports true,
// done is called once, perhaps before it returns. done must not block.
func (g *Gateway) TryHold(s *Submission, done func(Receipt, error)) bool {
	return g.cfg.Holder.TryHold(&s.Request, done)
}

// Accept decides who holds a delayed send. If tminus does, the message is durable when Accept
// returns. So is a half, and so are the plain messages of a batch, at their broker.
// Otherwise the command is ready for the broker.
func (g *Gateway) Accept(ctx context.Context, s *Submission) (r Receipt, held bool, err error) {
	decision, err := g.cfg.Holder.Accept(ctx, &s.Request)
	if err != nil {
		return Receipt{}, false, err
	}
	if decision.Action == policy.Edit {
		s.setProperties(decision.Properties)
	}
	return decision.Receipt, decision.Action == policy.Hold, nil
}

// CheckRead refuses records of the staging topic. A front end asks before it passes any on.
func (g *Gateway) CheckRead(topic []byte) error {
	if string(topic) == g.cfg.Staging {
		return policy.RefuseStaging(g.cfg.Staging)
	}
	return nil
}

// Unstage makes a half of the staging topic, in a broker's check-back, the message that its producer sent.
func Unstage(half *codec.Record) { hold.Unstage(half) }
