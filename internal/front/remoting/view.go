package remoting

import (
	"context"
	"errors"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/policy"
)

// divertView serves 33 for the id of a held message, and reports whether it was one.
func (s *session) divertView(r *request) bool {
	offset, err := r.cmd.Fields.Int64("offset")
	if err != nil || !delay.ID(offset).Valid() {
		return false
	}
	n, host := r.note, s.storeHost()
	if s.client.Congested() { // a small request can ask for a large answer
		s.gateway.Counters.Shed.Add(1)
		s.answer(n.head, codec.SystemBusy,
			"tminus has too many bytes in flight for this connection; slow down and try again")
		return true
	}
	s.work(nil, codec.MaxFrameSize/4, func(ctx context.Context) codec.Frame {
		switch record, err := s.gateway.View(ctx, n.Caller, delay.ID(offset), host); {
		case errors.Is(err, delay.ErrNotFound): // code 1, as from a broker
			s.answer(n.head, codec.SystemError,
				"tminus: "+err.Error()+"; if it was delivered long ago, look it up by its UNIQ_KEY")
		case err != nil:
			s.answerError(n.head, err)
		case !n.head.IsOneWay():
			reply := n.head.Reply(codec.Success, "")
			reply.Body = policy.Restored(&record)
			if n.Renaming != (compat.Renaming{}) {
				n.Renaming.ToClient(reply, n.head.Code)
			}
			s.client.Send(reply)
		}
		return nil
	})
	return true
}
