package proxy

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/hold"
)

// divertSend takes over a send that asks for a delay, and reports whether it did.
func (s *session) divertSend(f codec.Frame, brokerDown bool) bool {
	cmd, err := codec.Decode(f)
	if err != nil {
		return false // unreachable, as the head has been read; the broker would say so too
	}
	send, malformed := codec.ParseSend(cmd)
	ticket, err := s.p.cfg.Hold.Inspect(&send)
	if ticket != nil && malformed != nil {
		err = s.p.cfg.Hold.Refuse(&send, compat.Illegal(compat.ReasonMalformed, "the send cannot be delayed: %v", malformed))
	}
	if err != nil {
		s.answerError(cmd.Head, err)
		return true
	} else if ticket == nil {
		return false
	}

	f = slices.Clone(f)
	cmd.Body = f.Body()
	req := &hold.Request{Ticket: ticket, Send: send, Broker: s.role.broker.Name, BrokerDown: brokerDown, Host: s.storeHost()}
	req.Send.Body = cmd.Body
	s.work(2*len(f), func(ctx context.Context) codec.Frame { // the frame, and its copy for the store
		d, err := s.p.cfg.Hold.Accept(ctx, req)
		switch {
		case err != nil:
			s.answerError(cmd.Head, err)
		case d.Action == compat.Hold:
			s.answerHeld(cmd.Head, d.Receipt)
		case brokerDown: // only untidy, and not delayed after all
			s.link.answerOutage(cmd.Head, s.role.kindOf(cmd.Code))
		case d.Action == compat.Edit:
			codec.SetSendProperties(cmd, d.Properties)
			return cmd.Encode()
		default:
			return f
		}
		return nil
	})
	return true
}

func (s *session) answerHeld(h codec.Head, r hold.Receipt) {
	s.answer(h, codec.Success, "",
		codec.Pair{Name: "msgId", Value: r.ID},
		codec.Int("queueId", r.Queue),
		codec.Int("queueOffset", -1),
		codec.Pair{Name: "recallHandle", Value: r.RecallHandle},
		codec.Pair{Name: codec.PropertyRegion, Value: r.Region},
		codec.Pair{Name: codec.PropertyTraceOn, Value: strconv.FormatBool(r.TraceOn)})
}

// answerError is the one place where errors become codes.
func (s *session) answerError(h codec.Head, err error) {
	code := codec.ServiceNotAvailable
	if refusal, ok := errors.AsType[*compat.Refusal](err); ok {
		code = refusal.Code
	} else if errors.Is(err, delay.ErrTooLate) || errors.Is(err, delay.ErrNotFound) {
		code = codec.IllegalOperation
	}
	s.answer(h, code, "tminus: "+err.Error())
}
