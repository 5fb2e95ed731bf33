package conformance

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/tminus-mq/tminus/codec"
)

const notifyMembersChanged codec.Code = 40

// quit takes c out of the group. Only the Java libraries say goodbye.
func (t *trial) quit(c *client) {
	if t.dialect.isJava() {
		t.okAs(c, "a goodbye", t.queue.broker, c.farewell())
	} else {
		c.close()
	}
}

func listsMembers(t *trial) {
	t.takeGroup()
	other, f := t.peer(), everything.renewed()
	t.join(t.client, f)
	t.join(other, f)
	var ids []string
	listsOther := func(want bool) bool {
		return t.eventually(func() bool {
			ids = t.memberIDs()
			return slices.Contains(ids, t.clientID) && slices.Contains(ids, other.clientID) == want
		})
	}
	if !listsOther(true) {
		t.fail("two consumers joined, but the group's members are %.80q", ids[:min(len(ids), 5)])
	}
	t.quit(other)
	if !listsOther(false) {
		t.fail("%s after one of two consumers left, the group's members are %.80q",
			t.cfg.Patience, ids[:min(len(ids), 5)])
	}
	t.pass("the list followed a consumer's arrival and its departure")
}

func sendsRebalanceNotices(t *trial) {
	t.takeGroup()
	other, f := t.peer(), everything.renewed()
	noticed := func() (found bool) {
		for len(t.pushed) > 0 {
			req := <-t.pushed
			found = found || req.Code == notifyMembersChanged && req.Fields.Get("consumerGroup") == t.group
		}
		return found
	}
	expectNotice := func(event string, cause func()) {
		t.sleep(2 * pollInterval)
		noticed() // those of earlier events do not count
		cause()
		if !t.eventually(noticed) {
			t.fail("no notice came within %s of another consumer's %s", t.cfg.Patience, event)
		}
	}
	t.join(t.client, f)
	expectNotice("arrival", func() { t.join(other, f) })
	expectNotice("departure", func() { t.quit(other) })
	t.pass("a notice came for an arrival, and for a departure")
}

type lockedQueue struct {
	Topic  string `json:"topic"`
	Broker string `json:"brokerName"`
	Number int32  `json:"queueId"`
}

func locksQueues(t *trial) {
	t.takeGroup()
	other, wanted := t.peer(), lockedQueue{t.topic, t.queue.name, t.queue.number}
	request := func(code codec.Code, c *client) *codec.Command {
		return t.jsonRequest(code, struct {
			Group    string        `json:"consumerGroup"`
			ClientID string        `json:"clientId"`
			Queues   []lockedQueue `json:"mqSet"`
		}{t.group, c.clientID, []lockedQueue{wanted}})
	}
	lock := func(c *client) bool {
		var body struct {
			Granted []lockedQueue `json:"lockOKMQSet"`
		}
		t.must("the reply to a lock",
			json.Unmarshal(t.okAs(c, "a lock", t.queue.broker, request(codec.LockQueues, c)).Body, &body))
		return slices.Contains(body.Granted, wanted)
	}
	for _, c := range []*client{t.client, other} {
		unlock := request(codec.UnlockQueues, c)
		t.afterwards(func(ctx context.Context) { _, _ = c.call(ctx, t.queue.broker, unlock) }) // else it expires
	}
	if !lock(t.client) {
		t.fail("the lock on a free queue was not granted")
	}
	if lock(other) {
		t.fail("two consumers were granted one queue")
	}
	if !lock(t.client) {
		t.fail("the holder could not renew its lock")
	}
	t.ok("an unlock", request(codec.UnlockQueues, t.client))
	if !lock(other) {
		t.fail("the queue stayed locked after its holder gave it up")
	}
	t.pass("one consumer had the queue at a time")
}
