package onshttp

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/wire"
)

// messageXML needs all but its last two children, and a body that is not empty, or Python loses the whole batch.
type messageXML struct {
	ID               string `xml:"MessageId"`
	MD5              string `xml:"MessageBodyMD5"`
	Body             string `xml:"MessageBody"`
	Handle           string `xml:"ReceiptHandle"`
	PublishTime      int64
	FirstConsumeTime int64
	NextConsumeTime  int64
	ConsumedTimes    int32
	Tag              string `xml:"MessageTag,omitempty"`
	Properties       string `xml:",omitempty"`
}

func (e *exchange) messageOf(m *consume.Message) messageXML {
	id := m.ID(e.from.Host)
	body, fault := asText(m.Body)
	if fault != "" {
		m.Properties.Set(consume.PropertyBodyFault, fault)
		e.cfg.Logger.Warn("XML cannot carry a body, so an HTTP consumer gets U+FFFD in place of what is wrong; "+
			"send text, such as Base64", "topic", m.Topic, "id", id, "fault", fault)
	}
	return messageXML{
		ID: id, MD5: digestOf([]byte(body)), Body: body, Handle: m.Handle,
		PublishTime: m.BornTime, FirstConsumeTime: m.First, NextConsumeTime: m.Deadline, ConsumedTimes: m.Attempt,
		Tag: m.Properties.Get(codec.PropertyTags), Properties: formatProperties(m, e.isCheck()),
	}
}

// asText returns a body that every SDK can read, and what was wrong with it, if anything.
func asText(body []byte) (text, fault string) {
	if len(body) == 0 {
		return string(utf8.RuneError), "empty"
	}
	text = strings.Map(func(r rune) rune {
		if r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF {
			return utf8.RuneError
		}
		return r
	}, string(body))
	if text != string(body) {
		fault = "not text"
	}
	return text, fault
}

// formatProperties leaves out a pair that has a : or a |. SDKs would drop it, or read another from it.
func formatProperties(m *consume.Message, isCheck bool) string {
	var shown codec.Pairs
	for _, p := range m.Properties {
		if !wire.IsSystemProperty(p.Name) || p.Name == codec.PropertyKeys || p.Name == wire.PropertyBornHost {
			shown = append(shown, p)
		}
	}
	// Other protocols have other names for these two.
	if key := m.ShardingKey(); key != "" {
		shown.Set(wire.PropertyShardingKey, key)
	}
	// Node takes this one for the delivery time. And a consumer that sends it on would make a half.
	_, wasHalf := shown.Lookup(propertyCheckAfter)
	if !isCheck {
		shown.Delete(propertyCheckAfter)
	}
	// Java and Python read the time as a number, and would fail on anything else.
	given, err := shown.Int64(compat.PropertyStartDeliverTime)
	shown.Delete(compat.PropertyStartDeliverTime)
	if (err != nil || given <= 0) && !wasHalf { // a half is due at its commit, even with no delay
		given = m.Due()
	}
	if given > 0 {
		shown.Set(compat.PropertyStartDeliverTime, strconv.FormatInt(given, 10))
	}

	var list strings.Builder
	for _, p := range shown {
		if p.Value != "" && !strings.ContainsAny(p.Name, ":|") && !strings.ContainsAny(p.Value, ":|") {
			list.WriteString(p.Name + ":" + p.Value + "|")
		}
	}
	return list.String()
}
