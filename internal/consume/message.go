package consume

import (
	"net/netip"
	"strconv"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/inflate"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/policy"
)

const (
	// PropertyBodyFault says why a body is not as its producer gave it.
	PropertyBodyFault = "TMINUS_BODY_FAULT"
	// messageCost is about what a message takes besides its body.
	messageCost = 512
)

// Message is a record as a consumer is to see it, with its body inflated.
type Message struct {
	codec.Record
	// Handle and the rest are set once the message is leased.
	Handle string
	// Attempt counts from 1, and includes those of remoting consumers.
	Attempt int32
	// First is when it was first handed out, and Deadline when it may be again. Both are epoch milliseconds.
	First, Deadline int64

	lease leases.Lease // before it is handed out again, this is the one that has expired
}

// NewMessage inflates a record's body. One that cannot be inflated is left as it is, and marked.
func (s *Service) NewMessage(record *codec.Record) Message {
	m := Message{Record: *record}
	body, err := inflate.Body(record.SysFlag, record.Body)
	if err != nil {
		m.Properties.Set(PropertyBodyFault, "still compressed")
		s.cfg.Logger.Warn("a body cannot be inflated, so consumers get it as it is stored",
			"topic", record.Topic, "queue", record.Queue, "offset", record.QueueOffset, "error", err)
		return m
	}
	m.Body = body
	return m
}

// ID returns the id that the producer knows. If it set none, that is an offset id with tminus's host in it.
func (m *Message) ID(host netip.AddrPort) string {
	if id := m.Properties.Get(codec.PropertyUniqueKey); id != "" {
		return id
	}
	return codec.OffsetID{Host: host, Offset: m.LogOffset}.String()
}

// ShardingKey returns the key that orders the message, or "".
func (m *Message) ShardingKey() string { return policy.ShardingKey(m.Properties) }

// Keys returns those that the producer set.
func (m *Message) Keys() []string { return policy.SplitKeys(m.Properties.Get(codec.PropertyKeys)) }

// Due returns when a delayed message was to be delivered, in epoch milliseconds, or 0.
func (m *Message) Due() int64 {
	// The time that the producer named comes first, since the test clock moves the one that tminus adds.
	ask, _ := policy.ReadAsk(m.Properties) // what cannot be read asks for nothing
	if ask.IsAbsolute() && ask.Value > 0 {
		return ask.Value
	}
	if due := m.Properties.Get(compat.PropertyDue); due != "" {
		millis, _ := strconv.ParseInt(due, 10, 64)
		return max(millis, 0)
	}
	return 0
}

// Size is about how much memory the message takes.
func (m *Message) Size() int { return len(m.Body) + codec.PropertiesSize(m.Properties) + messageCost }

// SizeOf is the sum of the sizes.
func SizeOf(messages []Message) (size int) {
	for i := range messages {
		size += messages[i].Size()
	}
	return size
}
