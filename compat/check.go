package compat

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/codec"
)

// TemplateTopic is the one whose route producers use for a topic that does not exist yet.
const TemplateTopic = "TBW102"

const (
	// propertiesReserve is kept free for what tminus and the broker add, at release and on retries.
	propertiesReserve = 1023
	recordOverhead    = 91
	maxTopicLength    = 127
	defaultSizeLimit  = 4 << 20
)

var (
	reservedTopics = []string{
		"SCHEDULE_TOPIC_XXXX", "RMQ_SYS_TRANS_HALF_TOPIC", "RMQ_SYS_TRANS_OP_HALF_TOPIC",
		"TRANS_CHECK_MAX_TIME_TOPIC", "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT",
	}
)

// sizeLimit also leaves room in a frame for the header, whose JSON may take six bytes for one.
func (s Settings) sizeLimit() int {
	return min(cmp.Or(s.MaxMessageSize, defaultSizeLimit), codec.MaxFrameSize-8*codec.MaxPropertiesSize)
}

// CheckName refuses a topic name that recent brokers do not allow.
func CheckName(topic string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("%|_-", r)
	}
	if topic == "" || len(topic) > maxTopicLength || strings.ContainsFunc(topic, illegal) {
		return Illegal(ReasonTopic, "%.130q is not a topic name; use 1 to %d ASCII letters, digits and %%|_-", topic, maxTopicLength)
	}
	return nil
}

// IsReserved reports whether Apache's brokers keep a topic to themselves.
func IsReserved(topic string) bool { return slices.Contains(reservedTopics, topic) }

// CheckTopic refuses a name that the broker would not store messages under.
func CheckTopic(topic string, broker Settings) error {
	old := broker.Version < version494
	if IsReserved(topic) || old && topic == TemplateTopic {
		return &Refusal{Code: codec.NoPermission, Reason: ReasonTopic, Remark: "topic " + topic + " belongs to the broker; send to another"}
	}
	if old && topic != "" && len(topic) <= maxTopicLength { // 4.5 allows any character
		return nil
	}
	return CheckName(topic)
}

// CheckSize refuses now what the broker would refuse when the message falls due.
func CheckSize(send *codec.Send, broker Settings) error {
	properties := codec.PropertiesSize(send.Properties)
	if limit := codec.MaxPropertiesSize - propertiesReserve; properties > limit {
		return Illegal(ReasonSize, "the properties take %d bytes, and the limit for a delayed message is %d; move data into the body", properties, limit)
	}
	limit := broker.sizeLimit()
	if broker.Version < version494 { // these count the whole record
		limit -= recordOverhead + len(send.Topic) + properties + propertiesReserve
	}
	if len(send.Body) > limit {
		return Illegal(ReasonSize, "the body takes %d bytes, and the broker would take %d; send less, or raise its maxMessageSize", len(send.Body), limit)
	}
	if len(send.Body) == 0 && broker.Version >= version5 {
		return Illegal(ReasonSize, "the body is empty, which RocketMQ 5 does not store; send at least one byte")
	}
	return nil
}
