package bridge

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/policy"
)

const (
	propertyWasDue     = "TMINUS_WAS_DUE"
	propertyRetryTopic = "RETRY_TOPIC"
	// sysCompression is the bits of the system flag that belong to the body. The others are the broker's.
	sysCompression = codec.SysCompressed | 0x700
)

// message is a record with its own born time.
type message struct {
	codec.Record
	// via is zero unless a bridge wrote this very record.
	via via
}

func newMessage(r codec.Record, topic string) message {
	m := message{Record: r}
	if v, ok := parseVia(r.Properties.Get(propertyVia)); ok &&
		slices.Contains(v.seals[:], policy.ViaSeal(topic, r.ReconsumeTimes, r.BornTime)) {
		m.via = v
	}
	if born, ok := r.Properties.Lookup(compat.PropertyBorn); ok {
		if ms, err := strconv.ParseInt(born, 10, 64); err == nil {
			m.BornTime = ms
		}
	}
	return m
}

// isDropped reports the properties that a copy goes without: those that would have the
// target hold it back or not wait for its disk, and those that each broker sets for itself.
func isDropped(name string) bool {
	switch name {
	case codec.PropertyDelayLevel, codec.PropertyTransaction, codec.PropertyWait, codec.PropertyCluster,
		codec.PropertyRegion, codec.PropertyTraceOn, compat.PropertyBorn, propertyVia,
		"INNER_MULTI_QUEUE_OFFSET", "POP_CK", "__CRC32#":
		return true
	}
	return strings.HasPrefix(name, "TIMER_") || policy.IsKeptDelay(name)
}

// properties returns those of m's copy. The source has delivered m, so a delivery time
// that is after now, or is no time at all, is kept under a name that no target acts on.
func (c *checkpoint) properties(m *message, now time.Time) codec.Pairs {
	out := make(codec.Pairs, 0, len(m.Properties)+2)
	for _, p := range m.Properties {
		if p.Value == "" || isDropped(p.Name) {
			continue
		}
		switch p.Name {
		case propertyRetryTopic, codec.PropertyRealTopic:
			p.Value = c.targetTopic(p.Value)
		case compat.PropertyStartDeliverTime:
			if ask, err := policy.ReadAsk(codec.Pairs{p}); err != nil || ask.Matters(now) {
				p.Name = propertyWasDue
			}
		}
		out = append(out, p)
	}
	return out
}

// newSend returns a send to q without a message.
func (b *bridge) newSend(q Queue) codec.Send {
	send := codec.Send{
		Group: b.to.group, Topic: q.Topic, Broker: q.Broker, Queue: q.ID, Template: compat.TemplateTopic,
		TemplateQueues: 1,
	}
	if group, ok := strings.CutPrefix(q.Topic, compat.RetryPrefix); ok {
		// The source has already decided that this is no dead letter. ACL 1.0 checks the sender's group for these.
		send.Group = group
		send.MaxReconsumeTimes = new(int32(math.MaxInt32))
	}
	return send
}

// copyOf returns m as it is sent to q, but for TMINUS_VIA.
func (b *bridge) copyOf(m *message, q Queue, now time.Time) codec.Send {
	send := b.newSend(q)
	send.Body = m.Body
	send.Flag = m.Flag
	send.SysFlag = m.SysFlag & sysCompression
	send.BornTime = m.BornTime
	send.ReconsumeTimes = m.ReconsumeTimes
	send.Properties = b.state.properties(m, now)
	if send.Properties.Get(codec.PropertyUniqueKey) == "" { // consumers knew it by its offset id, and go on doing so
		send.Properties.Set(codec.PropertyUniqueKey, codec.OffsetID{Host: m.StoreHost, Offset: m.LogOffset}.String())
	}
	return send
}

// stamp adds TMINUS_VIA to the copy of m, which is to go in a request with that born time.
func (b *bridge) stamp(send *codec.Send, m *message, source Queue, born int64) {
	v := via{
		path: b.state.ID, offset: m.QueueOffset, queue: source.ID, broker: source.Broker,
		seals: [2]uint32{
			policy.ViaSeal(send.Topic, m.ReconsumeTimes, m.BornTime),
			policy.ViaSeal(send.Topic, m.ReconsumeTimes, born),
		},
	}
	if m.via.path != "" {
		v.path = m.via.path + "," + v.path
	}
	send.Properties.Set(propertyVia, v.String())
}

// difference names the first way in which a copy is not true to its original, or returns "".
func (c *checkpoint) difference(original, copied *message) string {
	switch {
	case !bytes.Equal(original.Body, copied.Body):
		return "body"
	case original.SysFlag&sysCompression != copied.SysFlag&sysCompression:
		return "compression"
	case original.Flag != copied.Flag:
		return "flag"
	case original.BornTime != copied.BornTime:
		return "born time"
	case original.ReconsumeTimes != copied.ReconsumeTimes:
		return "reconsume count"
	}
	// A broker may add properties of its own, but not these.
	want := append(codec.Pairs{{Name: codec.PropertyTags}, {Name: codec.PropertyKeys}},
		c.properties(original, time.Time{})...)
	for _, p := range want {
		value := want.Get(p.Name)
		if copied.Properties.Get(p.Name) != value &&
			(p.Name != propertyWasDue || copied.Properties.Get(compat.PropertyStartDeliverTime) != value) {
			return fmt.Sprintf("property %.60q", p.Name)
		}
	}
	return ""
}
