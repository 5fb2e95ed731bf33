package broker

import (
	"errors"
	"slices"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

// relayToConsumer serves GET_CONSUMER_RUNNING_INFO (307) by passing it to the
// consumer that it names, and the answer back.
func (b *Broker) relayToConsumer(r *request) error {
	group, client := r.text(wire.FieldConsumerGroup), r.text("clientId")
	if r.err != nil {
		return r.err
	}
	members := b.clients.roster(groupKey{consuming, group}).members
	i := slices.IndexFunc(members, func(m member) bool { return m.ClientID == client })
	if i < 0 {
		return refuse(codec.SystemError, "consumer %.300q of group %.300q is not online", client, group)
	}
	// The operator's signature is not for consumers to see.
	r.Fields.Delete("AccessKey", "SecurityToken", "Signature")
	question := codec.NewRequest(r.Code, r.Fields...)
	question.Body = r.Body

	later, id := r.detach(), members[i].ClientID
	members[i].conn.ask(question, func(answer *codec.Command, err error) {
		switch {
		case errors.Is(err, errNoAnswer):
			later.fail(refuse(wire.ConsumerDidNotAnswer, "consumer %q: %v", id, err))
		case err != nil:
			later.fail(refuse(codec.SystemError, "consumer %q: %v", id, err))
		default:
			reply := later.Reply(answer.Code, answer.Remark, answer.Fields...)
			reply.Body = answer.Body
			later.answer(reply, nil)
		}
	})
	return nil
}

// consumeDirectly serves CONSUME_MESSAGE_DIRECTLY (309), which hands one stored
// message to one consumer's listener.
func (b *Broker) consumeDirectly(r *request) error {
	id, err := codec.ParseOffsetID(r.Fields.Get("msgId"))
	if err != nil {
		return err
	}
	record, err := b.message(id.Offset)
	if err != nil {
		return err
	}
	r.Fields.Set("brokerName", Name)
	r.Body = record.Append(nil)
	return b.relayToConsumer(r)
}
