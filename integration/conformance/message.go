package conformance

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

const (
	usualTag     = "check"
	userProperty = "customer"
)

// A message is one that a scenario sends. It is known by its key, which every library can set.
type message struct {
	codec.Send
	key   string
	queue queue

	// Once it has been offered.
	began, acked time.Time
	reply        *codec.Command
	recalled     bool
}

// newMessage returns a message with everything in it that has to survive.
func (c *client) newMessage(q queue, properties ...codec.Pair) *message {
	key := c.unique()
	m := &message{key: key, queue: q, Send: codec.Send{
		Group: c.group, Topic: q.topic, Queue: q.number, Template: compat.TemplateTopic,
		TemplateQueues: queuesPerBroker,
		BornTime:       time.Now().UnixMilli(), Flag: 7, Body: []byte("\x01\xff " + key),
		Properties: codec.Pairs{
			pair(codec.PropertyKeys, key), pair(codec.PropertyTags, usualTag), pair(userProperty, `张三 "17"`),
			pair(codec.PropertyWait, "true"),
		},
	}}
	if c.dialect.name != AliONS {
		var id [16]byte
		_, _ = rand.Read(id[:]) // it never fails
		m.Properties.Set(codec.PropertyUniqueKey, fmt.Sprintf("%X", id))
	}
	if c.dialect == ons188 || c.dialect == ons && c.cfg.Namespace != "" {
		m.Properties.Set("INSTANCE_ID", c.cfg.Namespace)
	}
	for _, p := range properties {
		m.Properties.Set(p.Name, p.Value)
	}
	return m
}

func (t *trial) message(properties ...codec.Pair) *message {
	return t.newMessage(t.queue, properties...)
}

func (m *message) command(d *dialect) *codec.Command { return d.sendCommand(m.Send, m.queue.name) }

// batch returns the message that carries the entries.
func (t *trial) batch(entries ...*message) *message {
	m := t.message()
	m.Batch = true
	m.Body = nil
	m.Properties = codec.Pairs{pair(codec.PropertyWait, "true")}
	for _, e := range entries {
		if t.dialect.name == Go {
			e.Properties.Delete(codec.PropertyUniqueKey)
		}
		m.Body = (&codec.BatchEntry{Flag: e.Flag, Body: e.Body, Properties: e.Properties}).Append(m.Body)
	}
	return m
}

// offer sends m, and reports whether it was accepted. If it is still held when the trial
// ends, it is recalled.
func (t *trial) offer(m *message) bool {
	m.began = time.Now()
	m.reply = t.askAs(t.client, "a send", m.queue.broker, m.command(t.dialect))
	m.acked = time.Now()
	if m.recallHandle() != "" {
		t.afterwards(func(ctx context.Context) { t.withdraw(ctx, m) })
	}
	return m.reply.Code.IsStored()
}

// send is offer for a message that must be accepted.
func (t *trial) send(m *message) *message {
	if !t.offer(m) {
		t.failOn("a send", m.reply)
	}
	return m
}

// sendPlain sends a new message that asks for nothing.
func (t *trial) sendPlain() *message { return t.send(t.message()) }

// await returns m as a consumer got it.
func (t *trial) await(m *message) sighting { return t.awaitFor(m, t.replyTimeout()) }

// lookFor reports whether m is delivered within limit.
func (t *trial) lookFor(m *message, limit time.Duration) (s sighting, found bool) {
	t.within(limit, func() bool {
		s, found = t.watcher.find(m)
		return found
	})
	return s, found
}

func (t *trial) awaitFor(m *message, limit time.Duration) sighting {
	s, found := t.lookFor(m, limit)
	if !found {
		t.fail("a message for %s was not delivered within %s%s",
			m.queue, limit.Round(time.Second), t.watcher.excuse(m.queue))
	}
	return s
}

// expect is await for a message that must arrive as it was sent, and where.
func (t *trial) expect(m *message) sighting {
	s := t.await(m)
	if s.queue != m.queue {
		t.fail("a message for %s arrived in %s", m.queue, s.queue)
	}
	if s.repeated {
		t.remedy = "make consumers idempotent; if it happens in every run, look for the fault in the endpoint"
		t.fail("a message that was sent once was delivered more than once")
	}
	t.checkIntact(m, s.Record)
	return s
}

// expectReleased is expect for a message that was held, and leaves time for a second copy to show.
func (t *trial) expectReleased(m *message) {
	t.await(m)
	t.sleep(settle)
	t.expect(m)
}

var lastingProperties = []string{
	codec.PropertyTags, codec.PropertyUniqueKey, userProperty, compat.PropertyStartDeliverTime,
}

func (t *trial) checkIntact(m *message, got codec.Record) {
	const compressionBits = codec.SysCompressed | 0x700
	switch {
	case got.Topic != m.Topic:
		t.fail("a message for topic %s arrived under %.130q", m.Topic, got.Topic)
	case !bytes.Equal(got.Body, m.Body):
		t.fail("the body changed: %d bytes were sent, and %d others arrived", len(m.Body), len(got.Body))
	case got.Flag != m.Flag:
		t.fail("the flag changed from %d to %d", m.Flag, got.Flag)
	case got.SysFlag&compressionBits != m.SysFlag&compressionBits:
		t.fail("the compression bits changed from %#x to %#x, so a consumer cannot read the body",
			m.SysFlag&compressionBits, got.SysFlag&compressionBits)
	}
	for _, p := range m.Properties {
		if value := got.Properties.Get(p.Name); value != p.Value && slices.Contains(lastingProperties, p.Name) {
			t.fail("property `%s` changed from %q to %.80q", p.Name, p.Value, value)
		}
	}
}
