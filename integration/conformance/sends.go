package conformance

import (
	"crypto/rand"
	"slices"
	"sync"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// checkReceipt holds the reply to a plain send against where the message turned up.
func (t *trial) checkReceipt(m *message, got sighting) {
	_, err := codec.ParseOffsetID(m.reply.Fields.Get("msgId"))
	t.must("the reply to a send", err)
	number, offset := t.number("a send", m.reply, "queueId"), t.number("a send", m.reply, "queueOffset")
	if number != int64(got.Queue) || offset != got.QueueOffset {
		t.fail("the reply names offset %d of queue %d, but the message is at offset %d of queue %d",
			offset, number, got.QueueOffset, got.Queue)
	}
}

func sendsSynchronously(t *trial) {
	m := t.sendPlain()
	t.checkReceipt(m, t.expect(m))
	t.pass("it arrived unchanged, where the reply said")
}

func sendsAsynchronously(t *trial) {
	const inFlight = 8
	messages, errs := make([]*message, inFlight), make([]error, inFlight)
	var sending sync.WaitGroup
	for i := range messages {
		m := t.message()
		messages[i] = m
		sending.Go(func() { m.reply, errs[i] = t.call(t.ctx, m.queue.broker, m.command(t.dialect)) })
	}
	sending.Wait()
	for i, m := range messages {
		t.must("a send", errs[i])
		if !m.reply.Code.IsStored() {
			t.failOn("a send", m.reply)
		}
		t.checkReceipt(m, t.expect(m))
	}
	t.pass("%d sends on one connection each got their own reply", inFlight)
}

func sendsOneWay(t *trial) {
	// A busy broker may drop any one of these without a word.
	messages := []*message{t.message(), t.message(), t.message()}
	for _, m := range messages {
		t.must("a send", t.post(t.ctx, m.queue.broker, m.command(t.dialect)))
		t.sleep(3 * pollInterval)
	}
	var arrived int
	if !t.eventually(func() bool {
		arrived = slices.IndexFunc(messages, t.watcher.hasSeen)
		return arrived >= 0
	}) {
		t.fail("none of %d one-way sends was delivered within %s%s",
			len(messages), t.cfg.Patience, t.watcher.excuse(t.queue))
	}
	t.expect(messages[arrived])
	t.pass("it arrived unchanged")
}

func (t *trial) expectInOrder(messages []*message) {
	last := int64(-1)
	for i, m := range messages {
		offset := t.expect(m).QueueOffset
		if offset <= last {
			t.fail("message %d is at offset %d, ahead of the one before it, at %d", i+1, offset, last)
		}
		last = offset
	}
}

// sendIfSupported is send for a feature that an endpoint may lack, if it says so with that code.
func (t *trial) sendIfSupported(what string, m *message, lacking codec.Code) {
	if t.offer(m) {
		return
	}
	if m.reply.Code == lacking {
		t.unsupported("%s got %s", what, refusal(m.reply))
	}
	t.failOn(what, m.reply)
}

func sendsABatch(t *trial) {
	entries := []*message{t.message(), t.message(pair(codec.PropertyTags, "other")), t.message()}
	t.sendIfSupported("a batch", t.batch(entries...), codec.NotSupported)
	t.expectInOrder(entries)
	t.pass("%d messages arrived in order, each with its own properties", len(entries))
}

func keepsOrder(t *trial) {
	var messages []*message
	for range 5 {
		messages = append(messages, t.send(t.message(pair(t.dialect.shardingProperty, "order-17"))))
	}
	t.expectInOrder(messages)
	t.pass("%d messages kept their queue and their order", len(messages))
}

func sendsALargeBody(t *trial) {
	m := t.message()
	m.Body = make([]byte, 1<<20)
	_, _ = rand.Read(m.Body) // it never fails
	t.sendIfSupported("1 MiB", m, codec.MessageIllegal)
	t.expect(m)
	t.pass("it arrived unchanged")
}

// newTopic returns a name for a topic that the scenario is to cause, if it may.
func (t *trial) newTopic(name string) string {
	if t.cfg.Topic != "" {
		t.skip("leave --topic out", "it needs a topic of its own")
	}
	if t.route(compat.TemplateTopic, false) == nil {
		t.remedy = "create each topic before it is used, or set autoCreateTopicEnable=true"
		t.unsupported("no broker creates topics")
	}
	return t.ownTopic(name)
}

// passThroughNewTopic sends a message to a topic that does not exist yet, and reads it back.
func (t *trial) passThroughNewTopic(name string) *message {
	m := t.send(t.newMessage(queue{t.queue.broker, t.newTopic(name), 0}))
	t.checkIntact(m, t.fetch(m, m.queue, 0, t.cfg.Patience))
	return m
}

func createsATopic(t *trial) {
	m := t.passThroughNewTopic(t.cfg.qualified(t.unique()))
	t.awaitRoute(m.Topic, m.queue.broker)
	t.pass("the topic was created, and has a route")
}
