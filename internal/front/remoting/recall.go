package remoting

import (
	"context"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/wire"
)

// divertRecall serves 370 for a handle that tminus issued, and reports whether it
// was one. A 5.x broker would answer "recalled" for a message that it never had.
func (s *session) divertRecall(r *request) bool {
	handle, err := codec.ParseRecallHandle(r.cmd.Fields.Get("recallHandle"))
	if err != nil || handle.HeldID == "" {
		return false
	}
	h := r.head
	caller := r.Caller
	client := s.client.RemoteAddr()
	topic := r.cmd.Fields.Get("topic")
	s.work(nil, len(r.frame), func(ctx context.Context) codec.Frame {
		if id, err := s.gateway.Recall(ctx, caller, client, history.Remoting, topic, handle); err != nil {
			s.answerError(h, err)
		} else {
			s.answer(h, codec.Success, "", wire.Field("msgId", id))
		}
		return nil
	})
	return true
}
