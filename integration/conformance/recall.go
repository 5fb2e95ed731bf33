package conformance

import (
	"context"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

func (m *message) recallHandle() string { return m.reply.Fields.Get("recallHandle") }

// recall asks for a held message not to be delivered.
func (c *client) recall(ctx context.Context, m *message) (*codec.Command, error) {
	reply, err := c.call(ctx, m.queue.broker,
		codec.NewRequest(codec.RecallMessage, pair("producerGroup", m.Group), pair("topic", m.Topic),
			pair("recallHandle", m.recallHandle())))
	m.recalled = m.recalled || err == nil && reply.Code == codec.Success
	return reply, err
}

// withdraw recalls m if it is still held, and reports whether the endpoint is rid of it.
func (c *client) withdraw(ctx context.Context, m *message) bool {
	delivered := c.watcher.hasSeen(m)
	if !delivered && !m.recalled && m.recallHandle() != "" {
		_, _ = c.recall(ctx, m)
	}
	return delivered || m.recalled
}

// withRecallable is [trial.withLead] with a message that is held. It ends the trial if the endpoint offers no recall.
func (t *trial) withRecallable(try func(d timed, lead time.Duration)) {
	t.withLead(func(lead time.Duration) {
		d := t.sendTimed(t.timed(t.dialect.delayProperty, lead))
		if d.missed() {
			return
		}
		if d.recallHandle() == "" {
			t.unsupported("the reply to a delayed send has no `recallHandle`")
		}
		try(d, lead)
	})
}

func (t *trial) tryRecall(d timed) *codec.Command {
	reply, err := t.recall(t.ctx, d.message)
	t.must("a recall", err)
	if reply.Code == codec.NoPermission || reply.Code == codec.NotSupported {
		t.unsupported("a recall got %s", refusal(reply))
	}
	return reply
}

func recalls(t *trial) {
	t.withRecallable(func(d timed, lead time.Duration) {
		reply := t.tryRecall(d)
		if t.queue.clock.in(settle) > d.due() { // a timer may have taken it up already
			return
		}
		if reply.Code != codec.Success {
			t.failOn("a recall in good time", reply)
		}
		// One that is due later, and not recalled, shows when it would have come.
		t.awaitFor(t.sendTimed(t.timed(d.property, lead)).message, lead+t.cfg.Patience)
		t.sleep(settle)
		if t.watcher.hasSeen(d.message) {
			t.fail("the recall succeeded, and the message was delivered all the same")
		}
		t.pass("it was not delivered")
	})
}

func refusesLateRecalls(t *trial) {
	t.withRecallable(func(d timed, lead time.Duration) {
		t.awaitFor(d.message, lead+t.cfg.Patience)
		t.sleep(time.Until(d.acked.Add(lead)) + settle) // whether it was early is not the question here
		reply := t.tryRecall(d)
		if reply.Code == codec.Success {
			t.fail("the recall of a message that had been delivered succeeded")
		}
		t.passRefused("the recall", reply)
	})
}
