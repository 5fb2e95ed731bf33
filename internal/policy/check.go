package policy

import (
	"cmp"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

const (
	// propertiesReserve is kept free for what tminus and the broker add, at release and on retries.
	propertiesReserve = 1023
	recordOverhead    = 91
	maxTopicLength    = 127
	defaultSizeLimit  = 4 << 20
)

// SizeLimit returns a broker's limit on a message. It also leaves room in a frame for the header, whose JSON
// may take six bytes for one.
func SizeLimit(s compat.Settings) int {
	return min(cmp.Or(s.MaxMessageSize, defaultSizeLimit), codec.MaxFrameSize-8*codec.MaxPropertiesSize)
}

// CheckTopic refuses a name that the broker would not store messages under.
func CheckTopic(topic string, broker compat.Settings) error {
	old := broker.Version < compat.Version494
	if compat.IsReserved(topic) || old && topic == compat.TemplateTopic {
		return Refuse(codec.NoPermission, ReasonTopic, "topic %s belongs to the broker; send to another", topic)
	}
	if old && topic != "" && len(topic) <= maxTopicLength { // 4.5 allows any character
		return nil
	}
	if err := compat.CheckName(topic); err != nil {
		return Illegal(ReasonTopic, "%v", err)
	}
	return nil
}

// CheckSize refuses now what the broker would refuse when the message falls due.
func CheckSize(send *codec.Send, broker compat.Settings) error {
	properties := codec.PropertiesSize(send.Properties)
	if limit := codec.MaxPropertiesSize - propertiesReserve; properties > limit {
		return Illegal(ReasonSize,
			"the properties take %d bytes, and the limit for a delayed message is %d; move data into the body",
			properties, limit)
	}
	limit := SizeLimit(broker)
	if broker.Version < compat.Version494 { // these count the whole record
		limit -= recordOverhead + len(send.Topic) + properties + propertiesReserve
	}
	if len(send.Body) > limit {
		return Illegal(ReasonSize,
			"the body takes %d bytes, and the broker would take %d; send less, or raise its maxMessageSize",
			len(send.Body), limit)
	}
	if len(send.Body) == 0 && broker.Version >= compat.Version5 {
		return Illegal(ReasonSize, "the body is empty, which RocketMQ 5 does not store; send at least one byte")
	}
	return nil
}
