package broker

import (
	"fmt"
	"strconv"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

// sendReply serves SEND_REPLY_MESSAGE (324) and its V2 (325), the second half of
// request-reply. Success means that the requester has taken the reply.
func (b *Broker) sendReply(r *request) error {
	s, topic, err := b.admit(r)
	if err != nil {
		return err
	}
	records := []codec.Record{newRecord(&s, s.Flag, s.Properties, s.Body)}
	commit, err := b.append(topic, s.Queue, records, arriving)
	if err != nil {
		return err
	}
	stored := &records[0]
	requester := stored.Properties.Get("REPLY_TO_CLIENT")
	to := b.clients.byClientID(requester)
	if to == nil {
		return refuse(codec.SystemError, "the reply is for client %.300q (REPLY_TO_CLIENT), which is not connected",
			requester)
	}

	stored.Properties.Set("PUSH_REPLY_TIME", strconv.FormatInt(stored.StoreTime, 10))
	// The push is the send under its long field names, with what the broker has added.
	s.Batch = false
	s.Properties = stored.Properties
	push := s.LongCommand()
	push.Code = wire.PushReply
	push.Fields.Delete("batch", "maxReconsumeTimes", "bname")
	push.Fields = append(push.Fields, pair("unitMode", "false"), pair("bornHost", peerHost.String()),
		pair("storeHost", Addr), codec.Int("storeTimestamp", stored.StoreTime))

	later, fields := r.detach(), receipt(offsetID(stored.LogOffset), s.Queue, stored.QueueOffset)
	to.ask(push, func(answer *codec.Command, err error) {
		if err == nil && answer.Code != codec.Success {
			err = fmt.Errorf("it answered %s: %.200s", wire.DescribeCode(answer.Code), answer.Remark)
		}
		if err != nil {
			later.fail(refuse(codec.SystemError, "the reply did not reach client %.300q: %v", requester, err))
			return
		}
		_ = later.okAfter(commit, fields...)
	})
	return nil
}
