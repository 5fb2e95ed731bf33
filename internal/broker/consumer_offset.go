package broker

import (
	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

// queryOffset serves QUERY_CONSUMER_OFFSET (14). A group with no offset is told 0
// while the queue still has its first message, so it reads a young topic from the
// start, whatever its consumers are set to.
func (b *Broker) queryOffset(r *request) error {
	group, queue := r.text(wire.FieldConsumerGroup), b.namedQueue(r)
	offset, ok := b.store.Offset(group, queue)
	if ok && offset >= 0 {
		return r.ok(codec.Int("offset", offset))
	}
	if b.store.Bounds(queue).Min > 0 || r.isNot("setZeroIfNotFound") {
		return refuse(codec.QueryNotFound, "group %.300q has no offset in this queue", group)
	}
	return r.ok(codec.Int("offset", 0))
}

// updateOffset serves UPDATE_CONSUMER_OFFSET (15). Success means that it is synced.
func (b *Broker) updateOffset(r *request) error {
	group := r.text(wire.FieldConsumerGroup)
	name := r.text("topic")
	number := r.int32("queueId")
	offset := r.int64("commitOffset")
	if r.err != nil {
		return r.err
	}
	if err := checkGroupName(group); err != nil {
		return err
	}
	topic, err := b.consumedTopic(name)
	if err != nil {
		return err
	}
	if number < 0 || number >= maxQueues {
		return refuse(codec.SystemError, "queueId[%d] is illegal, a topic has at most %d queues", number, maxQueues)
	}
	commit, err := b.store.SetOffset(group, topic.Queue(number), offset)
	if err != nil {
		return err
	}
	return r.okAfter(commit)
}
