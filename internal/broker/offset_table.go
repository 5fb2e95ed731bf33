package broker

import (
	"encoding/json"
	"fmt"
)

// messageQueue is a queue as bodies name it. rocketmq-client-go cuts an offset
// table up as text, so the order of the fields matters.
type messageQueue struct {
	Broker string `json:"brokerName"`
	Number int32  `json:"queueId"`
	Topic  string `json:"topic"`
}

// offsetTable is a map from queues, which Java writes with objects for keys. That
// is not JSON, so it cannot be a field of a struct.
type offsetTable[V int64 | queueStatus | queueProgress] struct{ rows []byte }

func (t *offsetTable[V]) add(topic string, number int32, value V) {
	if len(t.rows) > 0 {
		t.rows = append(t.rows, ',')
	}
	key, _ := json.Marshal(messageQueue{Name, number, topic}) // neither can fail
	encoded, _ := json.Marshal(value)
	t.rows = fmt.Appendf(t.rows, "%s:%s", key, encoded)
}

// body returns an object that has the given members, each ending in a comma, and then the table.
func (t *offsetTable[V]) body(members string) []byte {
	return fmt.Appendf(nil, `{%s"offsetTable":{%s}}`, members, t.rows)
}
