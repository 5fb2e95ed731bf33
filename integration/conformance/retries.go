package conformance

import (
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// sendBack tells the broker that the consumer has failed a message.
func (t *trial) sendBack(got sighting, level, maxRetries int) {
	id := codec.OffsetID{Host: got.StoreHost, Offset: got.LogOffset}
	t.okAs(t.client, "a failed message's return", got.queue.broker, codec.NewRequest(codec.SendMessageBack,
		codec.Int("offset", got.LogOffset), pair("group", t.group), codec.Int("delayLevel", level),
		pair("originMsgId", id.String()),
		pair("originTopic", got.Topic), pair("unitMode", "false"), codec.Int("maxReconsumeTimes", maxRetries)))
}

// checkCopy holds a retry or a dead letter against the message, as a consumer would see it.
func (t *trial) checkCopy(m *message, got codec.Record) {
	if got.ReconsumeTimes != 1 {
		t.fail("after one failure, the message counts %d", got.ReconsumeTimes)
	}
	got.Topic = got.Properties.Get("RETRY_TOPIC")
	t.checkIntact(m, got)
}

func retries(t *trial) {
	level := t.shortLevels()[0]
	wait := t.queue.levels.Duration(level)
	m, retryQueue := t.sendPlain(), queue{t.queue.broker, compat.RetryPrefix + t.group, 0}
	got := t.await(m)
	from := t.queueEnd(retryQueue)
	failed := time.Now()
	t.sendBack(got, level, 16)
	retry := t.fetch(m, retryQueue, from, wait+t.cfg.Patience)
	t.checkCopy(m, retry)

	at := retry.StoreTime
	if at <= got.StoreTime { // the endpoint keeps the first
		at = t.queue.clock.latest(time.Now())
	}
	late := at - t.queue.clock.earliest(failed.Add(wait))
	if late < 0 {
		t.needKnownLevels(-late)
	}
	t.noteLateness(late)
	if late < 0 {
		t.fail("a retry at level %d, which is %s, came %s early", level, wait, millis(-late))
	}
	t.pass("it came again after %s, %s late", wait, millis(late))
}

func buriesDeadLetters(t *trial) {
	m, grave := t.sendPlain(), queue{t.queue.broker, compat.DeadLetterPrefix + t.group, 0}
	got, from := t.await(m), t.queueEnd(grave)
	t.sendBack(got, 0, 0)

	reply, err := t.call(t.ctx, grave.broker, t.pullRequest(grave, from, everything, 0))
	t.must("a pull", err)
	if reply.Code != codec.NoPermission {
		t.checkCopy(m, t.fetch(m, grave, from, t.cfg.Patience))
		t.pass("it is in the dead-letter topic")
	}
	// Old brokers make the topic write-only, but still search it.
	var letter codec.Record
	if !t.eventually(func() (found bool) {
		reply := t.ask("a search by key",
			codec.NewRequest(codec.QueryMessage, pair("topic", grave.topic), pair("key", m.key),
				pair("maxNum", "32"), pair("beginTimestamp", "0"),
				codec.Int("endTimestamp", grave.clock.in(time.Hour))))
		records, err := codec.ParseRecords(reply.Body)
		t.must("the reply to a search by key", err)
		letter, found = m.among(records)
		return found
	}) {
		t.fail("the message was not in %s within %s", grave.topic, t.cfg.Patience)
	}
	t.checkCopy(m, letter)
	t.pass("it is in the dead-letter topic, which can be searched but not consumed")
}
