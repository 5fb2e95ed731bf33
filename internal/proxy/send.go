package proxy

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/policy"
)

// divertSend takes over a send that asks for a delay, and reports whether it did.
func (s *session) divertSend(r *request, brokerDown bool) bool {
	send, malformed := codec.ParseSend(r.cmd)
	ticket, err := s.p.cfg.Hold.Inspect(&send)
	if ticket != nil && malformed != nil {
		err = s.p.cfg.Hold.Refuse(&send, policy.Illegal(policy.ReasonMalformed, "the send cannot be delayed: %v", malformed))
	}
	if err != nil {
		s.answerError(r.head, err)
		return true
	} else if send.IsHalf() {
		s.mendHalf(r, &send)
	}
	if ticket == nil {
		s.notePastTime(&send)
		s.mendPastTimer(r, &send)
		return false
	}

	req := hold.Request{
		Ticket: ticket, Send: send, Caller: r.caller, Broker: s.role.broker.Name, BrokerDown: brokerDown, Host: s.storeHost(),
	}
	if len(r.frame) > maxQuickHold || !s.holdQuickly(r, &req) {
		s.acceptSlowly(r.detach(), req)
	}
	return true
}

// maxQuickHold keeps the copying of large bodies off the loop.
const maxQuickHold = 64 << 10

func (s *session) holdQuickly(r *request, req *hold.Request) bool {
	head, size := r.head, 2*len(r.frame)+waitingCost // the message, and its copy in the store's write
	s.owe(size, 1)
	taken := false
	defer func() {
		if !taken { // or a panic came first
			s.owe(size, -1)
		}
	}()
	taken = s.p.cfg.Hold.TryHold(req, func(receipt hold.Receipt, err error) {
		defer s.client.Recover() // this runs on the goroutine that writes to the store
		defer s.owe(size, -1)
		if err != nil {
			s.answerError(head, err)
		} else {
			s.answerHeld(head, receipt)
		}
	})
	return taken
}

func (s *session) acceptSlowly(kept *request, req hold.Request) {
	req.Send.Body = kept.cmd.Body
	s.work(kept, 2*len(kept.frame), func(ctx context.Context) codec.Frame { // the frame, and its copy for the store
		switch d, err := s.p.cfg.Hold.Accept(ctx, &req); {
		case err != nil:
			s.answerError(kept.head, err)
		case d.Action == policy.Hold:
			s.answerHeld(kept.head, d.Receipt)
		case req.BrokerDown: // only untidy, and not delayed after all
			s.link.answerOutage(kept.note)
		case d.Action == policy.Edit:
			codec.SetSendProperties(kept.cmd, d.Properties)
			kept.edited = true
			fallthrough
		default:
			return s.outbound(kept)
		}
		return nil
	})
}

// mendPastTimer lets a time that has passed through to a 5.x broker whose timer is off.
func (s *session) mendPastTimer(r *request, send *codec.Send) {
	if s.p.cfg.Cluster.KnownSettings(s.role.broker.Name).TimerOff && s.mayEdit(r) && policy.DropTimer(send) {
		codec.SetSendProperties(r.cmd, send.Properties)
		r.edited = true
	}
}

// mendHalf makes up for what ONS does for a transaction and Apache does not.
func (s *session) mendHalf(r *request, half *codec.Send) {
	if compat.NeedsTransactionIDs(r.frame, r.head) {
		id := half.Properties.Get(codec.PropertyUniqueKey)
		r.transactionID = strings.Clone(id[:min(len(id), maxNameLength)])
	}
	if s.mayEdit(r) && compat.TranslateImmunity(half) {
		codec.SetSendProperties(r.cmd, half.Properties)
		r.edited = true
	}
}

func (s *session) answerHeld(h codec.Head, r hold.Receipt) {
	fields := append(make(codec.Pairs, 0, 7),
		codec.Pair{Name: "msgId", Value: r.ID},
		codec.Int("queueId", r.Queue),
		codec.Int("queueOffset", -1),
		codec.Pair{Name: "recallHandle", Value: r.RecallHandle},
		codec.Pair{Name: codec.PropertyRegion, Value: r.Region},
		codec.Pair{Name: codec.PropertyTraceOn, Value: strconv.FormatBool(r.TraceOn)})
	if r.TransactionID != "" {
		fields = append(fields, codec.Pair{Name: "transactionId", Value: r.TransactionID})
	}
	s.answer(h, codec.Success, "", fields...)
}

// answerError is the one place where errors become codes.
func (s *session) answerError(h codec.Head, err error) {
	code := codec.ServiceNotAvailable
	if refusal, ok := errors.AsType[*policy.Refusal](err); ok {
		code = refusal.Code
	} else if errors.Is(err, delay.ErrTooLate) || errors.Is(err, delay.ErrNotFound) {
		code = codec.IllegalOperation
	}
	s.answer(h, code, "tminus: "+err.Error())
}
