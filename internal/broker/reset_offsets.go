package broker

import (
	"encoding/json"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker/storage"
	"github.com/tminus-mq/tminus/internal/wire"
)

// resetOffsets serves INVOKE_BROKER_TO_RESET_OFFSET (222). It is the consumers
// that move, and then save their offsets; with none online, mqadmin writes them itself.
func (b *Broker) resetOffsets(r *request) error {
	name := r.text("topic")
	group := r.text("group")
	at := r.int64("timestamp")
	only := r.int32Or("queueId", -1) // 5.x
	if r.err != nil {
		return r.err
	}
	topic, ok := b.store.Topic(name)
	if !ok {
		return refuse(codec.SystemError, "%v", noSuchTopic(name))
	}
	var offsets []queueOffset
	var err error
	if only >= 0 {
		offsets, err = b.chosenOffset(r, topic, only, at)
	} else {
		offsets, err = b.offsetsAt(topic, group, at, r.is("isForce"))
	}
	if err != nil {
		return err
	}
	var table offsetTable[int64]
	for _, q := range offsets {
		table.add(name, q.Number, q.Offset)
	}

	body := table.body("")
	members := b.clients.roster(groupKey{consuming, group}).members
	if len(members) == 0 && only >= 0 {
		return b.resetOffline(r, group, topic.Queue(only), offsets[0].Offset, body)
	}
	if len(members) == 0 {
		return offline(group)
	}
	reset := codec.NewRequest(codec.ResetClientOffsets,
		pair("topic", name), pair("group", group), codec.Int("timestamp", at), pair("isForce", "false"))
	reset.Body = body
	if r.Language == "CPP" {
		reset.Body = offsetList(offsets)
	}
	for _, m := range members {
		if !m.conn.tell(*reset) {
			return refuse(codec.SystemError, "consumer %q is not reading its connection, and was not reset; try again",
				m.ClientID)
		}
	}
	return r.okBody(body)
}

// resetOffline saves one queue's new offset. For one queue, mqadmin takes "offline" for a failure.
func (b *Broker) resetOffline(r *request, group string, queue storage.Queue, offset int64, body []byte) error {
	if _, ok := b.store.Group(group); !ok {
		return refuse(wire.NoGroup, "group %.300q does not exist; create it with mqadmin updateSubGroup", group)
	}
	commit, err := b.store.SetOffset(group, queue, offset)
	if err != nil {
		return err
	}
	reply := r.Reply(codec.Success, "")
	reply.Body = body
	r.answer(reply, commit)
	return nil
}

type queueOffset struct {
	messageQueue
	Offset int64 `json:"offset"`
}

// chosenOffset returns where one queue should go: to the request's offset, or else to a time.
func (b *Broker) chosenOffset(r *request, topic storage.Topic, number int32, at int64) ([]queueOffset, error) {
	if number >= topic.ReadQueues {
		return nil, refuse(codec.SystemError, "queueId[%d] is illegal, topic %q has %d read queues",
			number, topic.Name, topic.ReadQueues)
	}
	queue := topic.Queue(number)
	var offset int64
	var err error
	if given := r.Fields.Get("offset"); given == "" || given == "-1" {
		offset, err = b.offsetAt(queue, at)
	} else {
		offset, err = r.Fields.Int64("offset")
	}
	if err != nil {
		return nil, err
	}
	if bounds := b.store.Bounds(queue); offset < bounds.Min || offset > bounds.Max {
		return nil, refuse(codec.SystemError, "offset %d is outside queue %d; choose one from %d to %d",
			offset, number, bounds.Min, bounds.Max)
	}
	return []queueOffset{{messageQueue{Name, number, topic.Name}, offset}}, nil
}

// offsetsAt returns where each queue should go for a time. Without force, none goes forward.
func (b *Broker) offsetsAt(topic storage.Topic, group string, at int64, force bool) (offsets []queueOffset, err error) {
	for number := range topic.WriteQueues {
		queue := topic.Queue(number)
		current, ok := b.store.Offset(group, queue)
		if !ok {
			return nil, refuse(codec.SystemError,
				"group %.300q has saved no offset in queue %d of topic %q, so there is none to reset", group, number,
				topic.Name)
		}
		offset, err := b.offsetAt(queue, at)
		if err != nil {
			return nil, err
		}
		if !force {
			offset = min(offset, current)
		}
		offsets = append(offsets, queueOffset{messageQueue{Name, number, topic.Name}, offset})
	}
	return offsets, nil
}

// offsetAt finds a time in a queue. -1 means its end.
func (b *Broker) offsetAt(queue storage.Queue, at int64) (int64, error) {
	if at == -1 {
		return b.store.Bounds(queue).Max, nil
	}
	return b.store.Search(queue, at)
}

// offsetList is the table in the form that the C++ client reads.
func offsetList(offsets []queueOffset) []byte {
	encoded, _ := json.Marshal(struct { // plain structs
		Rows []queueOffset `json:"offsetTable"`
	}{offsets})
	return encoded
}
