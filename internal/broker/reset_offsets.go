package broker

import (
	"encoding/json"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker/storage"
)

// resetOffsets serves INVOKE_BROKER_TO_RESET_OFFSET (222). It is the consumers
// that move, and then save their offsets; with none online, mqadmin writes them itself.
func (b *Broker) resetOffsets(r *request) error {
	name, group, at, only := r.text("topic"), r.text("group"), r.int64("timestamp"), r.int32Or("queueId", -1)
	if r.err != nil {
		return r.err
	}
	if only >= 0 {
		return refuse(codec.NotSupported, "queue %d cannot be reset alone; reset the whole topic", only)
	}
	topic, ok := b.store.Topic(name)
	if !ok {
		return refuse(codec.SystemError, "%v", noSuchTopic(name))
	}
	offsets, err := b.offsetsAt(topic, group, at, r.is("isForce"))
	if err != nil {
		return err
	}
	members := b.clients.roster(groupKey{consuming, group}).members
	if len(members) == 0 {
		return offline(group)
	}

	var table offsetTable[int64]
	for number, offset := range offsets {
		table.add(name, int32(number), offset)
	}
	reset := codec.NewRequest(codec.ResetClientOffsets,
		pair("topic", name), pair("group", group), codec.Int("timestamp", at), pair("isForce", "false"))
	if reset.Body = table.body(""); r.Language == "CPP" {
		reset.Body = offsetList(name, offsets)
	}
	for _, m := range members {
		if !m.conn.tell(*reset) {
			return refuse(codec.SystemError, "consumer %q is not reading its connection, and was not reset; try again", m.ClientID)
		}
	}
	return r.okBody(table.body(""))
}

// offsetsAt returns where each queue should go for a time, of which -1 means the
// end. Without force, none goes forward.
func (b *Broker) offsetsAt(topic storage.Topic, group string, at int64, force bool) (offsets []int64, err error) {
	for number := range topic.WriteQueues {
		queue := topic.Queue(number)
		current, ok := b.store.Offset(group, queue)
		if !ok {
			return nil, refuse(codec.SystemError, "group %.300q has saved no offset in queue %d of topic %q, so there is none to reset", group, number, topic.Name)
		}
		offset := b.store.Bounds(queue).Max
		if at != -1 {
			if offset, err = b.store.Search(queue, at); err != nil {
				return nil, err
			}
		}
		if !force {
			offset = min(offset, current)
		}
		offsets = append(offsets, offset)
	}
	return offsets, nil
}

// offsetList is the table in the form that the C++ client reads.
func offsetList(topic string, offsets []int64) []byte {
	type row struct {
		messageQueue
		Offset int64 `json:"offset"`
	}
	var body struct {
		Rows []row `json:"offsetTable"`
	}
	for number, offset := range offsets {
		body.Rows = append(body.Rows, row{messageQueue{Name, int32(number), topic}, offset})
	}
	encoded, _ := json.Marshal(body) // plain structs
	return encoded
}
