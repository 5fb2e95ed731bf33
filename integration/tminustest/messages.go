package tminustest

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/inflate"
	"github.com/tminus-mq/tminus/internal/pending"
	"github.com/tminus-mq/tminus/internal/policy"
)

// Message is a held or a delivered message.
type Message struct {
	// ID is the msgId that its producer and its consumers see.
	ID    string
	Topic string
	Queue int
	Tag   string
	Keys  []string
	// Timer is its name, if it was sent with the property TMINUS_TIMER.
	Timer string
	// Body is as the application gave it, before any compression.
	Body []byte
	// Properties has RocketMQ's own as well as the application's.
	Properties map[string]string
	// Born is when it was sent, by its producer's clock.
	Born time.Time
	// DueIn is the [Server.Advance] that would release a held message. It is 0 for a delivered one.
	DueIn time.Duration
}

// Held returns the topic's delayed messages that are still waiting, soonest first.
// Consumers' retries are not among them.
func (s *Server) Held(topic string) []Message {
	s.check(s.server.TakeCommits(context.Background()))
	var messages []Message
	for h, err := range s.server.Pending.Messages(context.Background(), pending.Query{Topic: topic}, delay.Position{},
		math.MaxInt) {
		s.check(cmp.Or(err, h.Unreadable))
		send := h.Envelope.Send
		if err != nil || send.Topic != topic { // an empty filter matches all
			continue
		}
		m := newMessage(codec.Record{
			Topic: send.Topic, Queue: send.Queue, SysFlag: send.SysFlag, BornTime: send.BornTime,
			Properties: send.Properties, Body: send.Body,
		})
		m.ID = h.Envelope.UniqueKey()
		m.DueIn = max(time.Until(time.UnixMilli(h.Due)), 0)
		messages = append(messages, m)
	}
	return messages
}

// Delivered returns what has reached the topic, consumed or not, in the order in which
// it did. A group's dead letters are in the topic "%DLQ%" + group.
func (s *Server) Delivered(topic string) []Message {
	records, err := s.server.Broker.Messages(topic)
	s.check(err)
	var messages []Message
	for _, r := range records {
		messages = append(messages, newMessage(r))
	}
	return messages
}

func newMessage(r codec.Record) Message {
	if restored, err := codec.ParseRecords(policy.Restored(&r)); err == nil {
		r = restored[0]
	}
	p := r.Properties
	m := Message{
		ID:    cmp.Or(p.Get(codec.PropertyUniqueKey), codec.OffsetID{Host: r.StoreHost, Offset: r.LogOffset}.String()),
		Topic: r.Topic, Queue: int(r.Queue), Tag: p.Get(codec.PropertyTags),
		Keys:  policy.SplitKeys(p.Get(codec.PropertyKeys)),
		Timer: p.Get(policy.PropertyWasTimer),
		Body:  r.Body, Properties: map[string]string{}, Born: time.UnixMilli(r.BornTime),
	}
	for _, property := range p {
		m.Properties[property.Name] = property.Value
	}
	if body, err := inflate.Body(r.SysFlag, r.Body); err == nil {
		m.Body = body
	}
	return m
}
