package remoting

import (
	"cmp"
	"context"
	"strconv"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/wire"
)

// divertSend takes over a send that asks for a delay, and reports whether it did.
func (s *session) divertSend(r *request, brokerDown bool) bool {
	sub := &gateway.Submission{Command: r.cmd}
	sub.Caller = r.Caller
	sub.Broker = s.role.broker.Name
	sub.BrokerDown = brokerDown
	delayed, err := s.gateway.Inspect(sub)
	if err != nil {
		s.answerError(r.head, err)
		return true
	}
	r.edited = r.edited || sub.Edited
	if sub.Send.IsHalf() && compat.NeedsTransactionIDs(r.frame, r.head) { // ONS returns one, and Apache does not
		r.transactionID = wire.Short(sub.Send.Properties.Get(codec.PropertyUniqueKey))
	}
	if !delayed {
		return false
	}

	sub.Host = s.storeHost()
	sub.Client = s.client.RemoteAddr()
	sub.Protocol = history.Remoting
	if len(r.frame) > maxQuickHold || !s.holdQuickly(r, sub) {
		s.acceptSlowly(r.detach(), sub)
	}
	return true
}

// maxQuickHold keeps the copying of large bodies off the loop.
const maxQuickHold = 64 << 10

func (s *session) holdQuickly(r *request, sub *gateway.Submission) bool {
	head := r.head
	size := 2*len(r.frame) + waitingCost // the message, and its copy in the store's write
	s.reserve(size)
	taken := false
	defer func() {
		if !taken { // or a panic came first
			s.unreserve(size)
		}
	}()
	taken = s.gateway.TryHold(sub, func(receipt gateway.Receipt, err error) {
		defer s.client.Recover() // this runs on the goroutine that writes to the store
		defer s.unreserve(size)
		if err != nil {
			s.answerError(head, err)
		} else {
			s.answerHeld(head, receipt)
		}
	})
	return taken
}

func (s *session) acceptSlowly(kept *request, sub *gateway.Submission) {
	sub.Send.Body = kept.cmd.Body
	s.work(kept, 2*len(kept.frame), func(ctx context.Context) codec.Frame { // the frame, and its copy for the store
		switch receipt, held, err := s.gateway.Accept(ctx, sub); {
		case err != nil:
			s.answerError(kept.head, err)
		case held:
			receipt.TransactionID = cmp.Or(receipt.TransactionID, kept.transactionID)
			s.answerHeld(kept.head, receipt)
		case sub.BrokerDown: // its properties only needed tidying, and it is not delayed after all
			s.link.answerOutage(kept.note)
		default:
			kept.edited = kept.edited || sub.Edited
			return s.outbound(kept)
		}
		return nil
	})
}

func (s *session) answerHeld(h codec.Head, r gateway.Receipt) {
	fields := append(make(codec.Pairs, 0, 7),
		wire.Field("msgId", r.ID),
		codec.Int("queueId", r.Queue),
		codec.Int("queueOffset", r.QueueOffset),
		wire.Field(codec.PropertyRegion, r.Region),
		wire.Field(codec.PropertyTraceOn, strconv.FormatBool(r.TraceOn)))
	if r.RecallHandle != "" {
		fields = append(fields, wire.Field("recallHandle", r.RecallHandle))
	}
	if r.TransactionID != "" {
		fields = append(fields, wire.Field("transactionId", r.TransactionID))
	}
	s.answer(h, r.Code, "", fields...)
}

func (s *session) answerError(h codec.Head, err error) {
	answer := gateway.AsError(err)
	s.answer(h, answer.Code, "tminus: "+answer.Remark)
}
