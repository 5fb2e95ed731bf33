package tminustest

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"context"
	"io"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/hold"
)

// Message is a held or a delivered message.
type Message struct {
	// ID is the one that clients show, on both sides.
	ID    string
	Topic string
	Queue int
	Tag   string
	Keys  []string
	// Body is as the application gave it, unless a client compressed it with something other than zlib.
	Body []byte
	// Properties has RocketMQ's own as well as the application's.
	Properties map[string]string
	Born       time.Time
	// DueIn is the [Server.Advance] that would release a held message. It is 0 for a delivered one.
	DueIn time.Duration
}

// Held returns the topic's delayed messages that are still waiting, soonest first.
// Consumers' retries are not among them.
func (s *Server) Held(topic string) []Message {
	var messages []Message
	service := s.server.Hold()
	now := time.Now().Add(service.Offset())
	s.check(service.Each(context.Background(), delay.Filter{Topic: topic}, func(h hold.Held) {
		send := h.Envelope.Send
		if send.Topic != topic { // an empty filter matches all
			return
		}
		m := newMessage(codec.Record{
			Topic: send.Topic, Queue: send.Queue, SysFlag: send.SysFlag, BornTime: send.BornTime, Properties: send.Properties, Body: send.Body,
		})
		m.ID, m.DueIn = h.Envelope.UniqueKey(), max(time.UnixMilli(h.Due).Sub(now), 0)
		messages = append(messages, m)
	}))
	return messages
}

// Delivered returns what has reached the topic, consumed or not, in the order in which
// it did. A group's dead letters are in the topic "%DLQ%" + group.
func (s *Server) Delivered(topic string) []Message {
	records, err := s.server.Broker().Messages(topic)
	s.check(err)
	var messages []Message
	for _, r := range records {
		messages = append(messages, newMessage(r))
	}
	return messages
}

func newMessage(r codec.Record) Message {
	p := r.Properties
	if born, err := p.Int64(compat.PropertyBorn); err == nil {
		r.BornTime = born
	}
	m := Message{
		ID:    cmp.Or(p.Get(codec.PropertyUniqueKey), codec.OffsetID{Host: r.StoreHost, Offset: r.LogOffset}.String()),
		Topic: r.Topic, Queue: int(r.Queue), Tag: p.Get(codec.PropertyTags), Keys: strings.Fields(p.Get(codec.PropertyKeys)),
		Body: r.Body, Properties: map[string]string{}, Born: time.UnixMilli(r.BornTime),
	}
	for _, property := range p {
		m.Properties[property.Name] = property.Value
	}
	delete(m.Properties, compat.PropertyBorn)
	if r.SysFlag&codec.SysCompressed != 0 {
		if inflating, err := zlib.NewReader(bytes.NewReader(r.Body)); err == nil {
			if body, err := io.ReadAll(inflating); err == nil {
				m.Body = body
			}
		}
	}
	return m
}
