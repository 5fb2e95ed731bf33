package conformance

import (
	"fmt"

	"github.com/tminus-mq/tminus/codec"
)

const (
	searchOffset codec.Code = 29
	getMinOffset codec.Code = 31
)

func (t *trial) commitRequest(offset int64) *codec.Command {
	return t.queue.request(codec.UpdateConsumerOffset, pair("consumerGroup", t.group),
		codec.Int("commitOffset", offset))
}

func savesOffsets(t *trial) {
	t.takeGroup() // first, so that nobody can have saved this offset already
	offset := t.await(t.sendPlain()).QueueOffset + 1
	var seen string
	if !t.eventually(func() bool {
		// No library waits for an answer to this. They repeat it.
		t.must("a commit", t.post(t.ctx, t.queue.broker, t.commitRequest(offset)))
		const what = "a question about the group's offset"
		reply := t.ask(what, t.queue.request(codec.QueryConsumerOffset, pair("consumerGroup", t.group)))
		seen = refusal(reply)
		if reply.Code != codec.Success {
			return false
		}
		saved := t.number(what, reply, "offset")
		seen = fmt.Sprint(saved)
		return saved == offset
	}) {
		t.fail("offset %d was committed, but the group is told %s", offset, seen)
	}
	t.pass("the committed offset was read back")
}

func tellsBounds(t *trial) {
	const what = "a question about a queue's start"
	offset := t.await(t.sendPlain()).QueueOffset
	first := t.number(what, t.ok(what, t.queue.request(getMinOffset)), "offset")
	end := t.queueEnd(t.queue)
	if first < 0 || first > offset || end <= offset {
		t.fail("a message is at offset %d, but its queue is said to run from %d to before %d", offset, first, end)
	}
	t.pass("the queue runs from %d to before %d, with the message at %d", first, end, offset)
}

func searchesByTime(t *trial) {
	const what = "a search by time"
	// Its neighbours have other times, so that neither end of the queue is a right answer.
	t.sendPlain()
	t.sleep(pollInterval)
	m := t.sendPlain()
	t.sleep(pollInterval)
	t.await(t.sendPlain())
	want := t.await(m)
	offset := t.number(what,
		t.ok(what, t.queue.request(searchOffset, codec.Int("timestamp", want.StoreTime))), "offset")
	if offset != want.QueueOffset { // it may be another of the same millisecond
		records, _ := t.readPull(t.pull(t.queue, offset, everything))
		if len(records) == 0 || records[0].StoreTime != want.StoreTime {
			t.fail("a search for the time of the message at offset %d found offset %d", want.QueueOffset, offset)
		}
	}
	t.pass("the search found the message stored at that time")
}
