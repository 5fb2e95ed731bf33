package hold

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/auth"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/timers"
	"github.com/tminus-mq/tminus/internal/upstream"
)

// Ticket is a delayed send's place in the order of arrival.
type Ticket struct {
	ask      policy.Ask
	arrived  time.Time // by the real clock
	offset   int64     // of the schedule's clock at that moment, in milliseconds
	sequence uint64
	// partSequences has one for each of the ask's parts.
	partSequences []uint64
}

// Inspect reads a send as it arrives. It returns nil for one that is to pass
// untouched, and a [*policy.Refusal] for a delay that cannot be honoured. It never
// waits, and keeps nothing of send.
func (s *Service) Inspect(send *codec.Send) (*Ticket, error) { return s.inspect(send, false) }

func (s *Service) inspect(send *codec.Send, kept bool) (*Ticket, error) {
	now := s.cfg.Clock.base.Now()
	ask, err := s.cfg.Policy.Read(send, now)
	if err != nil {
		return nil, s.Refuse(send, err)
	}
	ask.Kept = kept
	if ask.Suspicious() {
		s.noteSuspicious(send, ask)
	}
	if !ask.Matters(now) {
		return nil, nil
	}
	if ask.IsRelative() || len(ask.Parts) > 0 {
		now = delay.Latest(s.cfg.Clock.base)
	}
	t := &Ticket{ask: ask, arrived: now, offset: s.cfg.Clock.offset.Load()}
	t.sequence, err = s.Schedule.ids.Next()
	t.partSequences = make([]uint64, len(ask.Parts))
	for i := 0; i < len(ask.Parts) && err == nil; i++ {
		t.partSequences[i], err = s.Schedule.ids.Next()
	}
	if err != nil {
		return nil, s.Refuse(send, err)
	}
	return t, nil
}

// Request is a send that has a ticket.
type Request struct {
	*Ticket
	Send       codec.Send
	Broker     string
	Caller     auth.Caller
	BrokerDown bool // so it cannot be left to hold the message
	Client     netip.AddrPort
	Protocol   history.Protocol
	Host       netip.AddrPort // where the producer reaches that broker through tminus
}

// Decision is what became of a request. Unless it is held, the front end sends it
// on to the broker.
type Decision struct {
	Action     policy.Action
	Properties codec.Pairs // of an edited send
	Receipt    Receipt     // of a held one
}

// Accept decides on a request. A message that it holds is durable when it returns.
// The error is a [*policy.Refusal].
func (s *Service) Accept(ctx context.Context, r *Request) (Decision, error) {
	d, err := s.accept(ctx, r)
	if err != nil {
		return Decision{}, s.Refuse(&r.Send, err)
	}
	if d.Action != policy.Hold { // the others are counted when they are stored
		s.counters.decided(d.Action)
	}
	return d, nil
}

// TryHold is [Service.Accept] for the usual request, which is to be held and needs nothing
// asked of the upstream. It never waits, and keeps nothing of the body. Unless it reports
// false, done is called once, perhaps before it returns, and must not block.
func (s *Service) TryHold(r *Request, done func(Receipt, error)) bool {
	if r.ask.Timer != "" || r.Send.Batch || r.Send.IsHalf() {
		return false
	}
	settings, admitted := s.cfg.Cluster.Admitted(r.Broker, r.Caller.AccessKey, &r.Send)
	if !admitted {
		return false
	}
	plan, send, err := s.plan(r, settings)
	if err != nil || plan.Action != policy.Hold {
		return false
	}
	m, receipt := s.seal(r, send, plan, settings)
	topic := m.Lane.Topic
	group := r.Send.Group
	s.submit(m, func(err error) {
		if err != nil {
			done(Receipt{}, s.Refuse(&codec.Send{Topic: topic, Group: group}, err))
		} else {
			done(receipt, nil)
		}
	})
	return true
}

// submit stores a message that has no name, and counts it.
func (s *Service) submit(m delay.Message, done func(error)) {
	s.Schedule.schedulerOf(m.ID).Submit(m, func(err error) {
		if err == nil {
			s.counters.decided(policy.Hold)
		}
		done(err)
	})
}

func (s *Service) accept(ctx context.Context, r *Request) (Decision, error) {
	settings, err := s.cfg.Cluster.Settings(ctx, r.Broker)
	if err != nil {
		return Decision{}, policy.Unavailable(policy.ReasonUpstream,
			"broker %s has never answered, so what it would accept is unknown; try again when it is up", r.Broker)
	}
	if len(r.ask.Parts) > 0 {
		receipt, err := s.acceptBatch(ctx, r, settings)
		return Decision{Action: policy.Hold, Receipt: receipt}, err
	}
	plan, send, err := s.plan(r, settings)
	if err == nil && plan.Delegated {
		// Nothing can be taken back from the broker, so what it is trusted by must be true now.
		settings = s.cfg.Cluster.CurrentSettings(ctx, r.Broker)
		plan, send, err = s.plan(r, settings)
	}
	if err != nil || plan.Action != policy.Hold {
		return Decision{Action: plan.Action, Properties: plan.Properties}, err
	}
	step, receipt, err := s.admit(ctx, r, send, plan, settings)
	switch {
	case err != nil:
	case r.Send.IsHalf():
		receipt, err = s.stage(ctx, r, step, settings)
	case r.ask.Timer != "":
		var id delay.ID
		if id, err = s.takeStep(ctx, step); id != step.Message.ID || step.Cancel {
			receipt.ID = withID(receipt.ID, id)
			receipt.RecallHandle = "" // this send has left nothing to recall
		}
	default:
		err = s.storeAll(ctx, []*timers.Step{step})
	}
	return Decision{Action: policy.Hold, Receipt: receipt}, err
}

// admit asks whether the broker would take a send that is to be held, and returns it ready to be stored.
func (s *Service) admit(
	ctx context.Context, r *Request, send codec.Send, plan policy.Plan, settings compat.Settings,
) (step *timers.Step, receipt Receipt, err error) {
	send.Queue, err = s.cfg.Cluster.Admit(ctx,
		upstream.Target{Broker: r.Broker, Settings: settings, Signer: r.Caller.Credentials}, &send)
	if err != nil {
		return nil, Receipt{}, err
	}
	m, receipt := s.seal(r, send, plan, settings)
	return newStep(r, m, s.senderOf(r)), receipt, nil
}

// senderOf returns who the history says has made a request.
func (s *Service) senderOf(r *Request) string {
	return s.Schedule.encodeActor(actorOf(r.Caller, r.Client, r.Protocol))
}

func actorOf(caller auth.Caller, address netip.AddrPort, protocol history.Protocol) history.Actor {
	by := history.Actor{Protocol: protocol, Address: address}
	if !caller.Anonymous {
		by.Account = caller.AccessKey
	}
	return by
}

// plan also returns the send as it would be held.
func (s *Service) plan(r *Request, settings compat.Settings) (plan policy.Plan, send codec.Send, err error) {
	plan, err = s.cfg.Policy.Plan(&r.Send, r.ask, r.arrived, settings, r.BrokerDown)
	switch {
	case err != nil:
	case plan.Action != policy.Pass && settings.ACL && r.Caller.AccessKey == "":
		err = policy.Illegal(policy.ReasonAccount,
			"broker %s enforces ACL, so tminus needs the sender's account to check and sign a send with %s; "+
				"put it in --acl", r.Broker, r.ask)
	case plan.Action == policy.Hold:
		// Lanes and caches keep the topic, which would keep the whole header that it is a part of.
		send = r.Send
		send.Topic = strings.Clone(send.Topic)
		send.Properties = policy.HeldProperties(plan, r.ask)
		send.SysFlag &^= codec.SysTransactionMask
		err = errors.Join(policy.CheckTopic(send.Topic, settings), policy.CheckSize(&send, settings))
	}
	return plan, send, err
}

func (s *Service) seal(
	r *Request, send codec.Send, plan policy.Plan, settings compat.Settings,
) (delay.Message, Receipt) {
	if r.ask.IsLevel() && s.cfg.Policy.Levels == nil && settings.Levels == nil {
		s.tableLog.Do(func() {
			s.cfg.Logger.Warn("a DELAY level is read by RocketMQ's default table, because the broker's own is "+
				"unknown; give the table with --levels",
				"broker", r.Broker, "topic", send.Topic, "property", r.ask.String())
		})
	}
	lane := delay.Lane{Broker: r.Broker, Topic: send.Topic, Queue: send.Queue, Level: plan.Level}
	id := delay.MakeID(r.sequence, lane)
	if r.ask.Timer != "" {
		id = PlaceTimer(id, send.Topic, r.ask.Timer)
	}
	host := r.Host
	if !host.Addr().Is4() { // Go clients decode only the 32-digit form
		host = netip.AddrPortFrom(netip.IPv4Unspecified(), host.Port())
	}
	e := Envelope{Send: send, ID: codec.OffsetID{Host: host, Offset: int64(id)}.String(), Due: plan.Due + r.offset}
	if settings.ACL || !r.Caller.Anonymous {
		e.AccessKey = r.Caller.AccessKey
	}
	entry := delay.Entry{ID: id, Lane: lane, Accepted: r.arrived.UnixMilli() + r.offset, Timer: r.ask.Timer}
	m := e.message(entry, s.senderOf(r))
	handle := codec.RecallHandle{
		Topic: send.Topic, Broker: r.Broker, Due: plan.Due, UniqueKey: e.UniqueKey(), HeldID: e.ID,
	}
	receipt := Receipt{
		ID: e.ID, Queue: send.Queue, QueueOffset: -1, RecallHandle: handle.String(),
		Region: settings.Region, TraceOn: settings.TraceOn,
	}
	if settings.Version >= compat.Version5 {
		receipt.TransactionID = e.UniqueKey()
	}
	return m, receipt
}
