package wire

import "github.com/tminus-mq/tminus/internal/fastjson"

// HeartbeatBody lists the groups that a client is a member of.
type HeartbeatBody struct {
	ClientID  string `json:"clientID"`
	Producers []struct {
		Group string `json:"groupName"`
	} `json:"producerDataSet"`
	Consumers []struct {
		Group string `json:"groupName"`
		ConsumeMode
		Subscriptions []Subscription `json:"subscriptionDataSet"`
	} `json:"consumerDataSet"`
}

// ParseHeartbeat reads a body as a broker does.
func ParseHeartbeat(body []byte) (h HeartbeatBody, err error) {
	err = fastjson.Unmarshal(body, &h)
	return h, err
}

// Subscription is a group's filter on one topic. It leaves out tagsSet and codeSet, which follow from the
// expression, and which Go writes as strings.
type Subscription struct {
	Topic      string `json:"topic"`
	Kind       string `json:"expressionType"`
	Expression string `json:"subString"`
	Version    *int64 `json:"subVersion"`
}

// ConsumeMode is how a group consumes.
type ConsumeMode struct {
	Type  consumeType  `json:"consumeType,omitempty"`
	Model messageModel `json:"messageModel,omitempty"`
	From  consumeFrom  `json:"consumeFromWhere,omitempty"`
}

// Java's enums, which the C++ client sends as their ordinals.
type (
	consumeType  string
	messageModel string
	consumeFrom  string
)

const broadcasting messageModel = "BROADCASTING"

// IsBroadcast reports whether each member gets every message.
func (m ConsumeMode) IsBroadcast() bool { return m.Model == broadcasting }

// Constants implements [fastjson.Enum].
func (consumeType) Constants() []string {
	return []string{"CONSUME_ACTIVELY", "CONSUME_PASSIVELY", "CONSUME_POP"}
}

// Constants implements [fastjson.Enum].
func (messageModel) Constants() []string { return []string{string(broadcasting), "CLUSTERING"} }

// Constants implements [fastjson.Enum].
func (consumeFrom) Constants() []string {
	return []string{
		"CONSUME_FROM_LAST_OFFSET", "CONSUME_FROM_LAST_OFFSET_AND_FROM_MIN_WHEN_BOOT_FIRST", "CONSUME_FROM_MIN_OFFSET",
		"CONSUME_FROM_MAX_OFFSET", "CONSUME_FROM_FIRST_OFFSET", "CONSUME_FROM_TIMESTAMP",
	}
}
