package conformance

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

const (
	listGroups      codec.Code = 201
	listTopicGroups codec.Code = 300

	// recentMessages is how far back a given queue is read. One run writes fewer, so no
	// other's message gets out of reach without a run having refused it.
	recentMessages = 1024
	// inquiryTimeout bounds a question that a run can do without.
	inquiryTimeout = 2 * time.Second

	remedyUnusedTopic = "name a topic that nothing else uses with --topic, or leave --topic out"
)

// inquire reports whether b has filled body. A hosted service may refuse, or not answer.
func (c *client) inquire(ctx context.Context, b *broker, req *codec.Command, body any) bool {
	reply, err := c.callOnce(ctx, b, req, inquiryTimeout)
	return err == nil && reply.Code == codec.Success && json.Unmarshal(reply.Body, body) == nil
}

// refuseIfInUse keeps a run from disturbing an application. Nothing has been sent yet.
func (t *trial) refuseIfInUse(b *broker, route *codec.Route) {
	t.remedy = remedyGroup
	t.queue = queue{b, t.topic, 0}
	if ids := t.memberIDs(); len(ids) > 0 {
		t.fail("group %s is in use by %.80q, whose consuming the check would disturb", t.group, ids[0])
	}
	if t.cfg.Topic == "" {
		return
	}
	t.remedy = remedyUnusedTopic
	var consuming struct {
		Groups []string `json:"groupList"`
	}
	t.inquire(t.ctx, b, codec.NewRequest(listTopicGroups, pair("topic", t.topic)), &consuming)
	for _, group := range consuming.Groups {
		var members memberList
		if !strings.Contains(group, namePrefix) &&
			t.inquire(t.ctx, b, codec.NewRequest(codec.GetConsumerList, pair("consumerGroup", group)), &members) &&
			len(members.IDs) > 0 {
			t.fail("topic %s is consumed by %.80q of group %.130q, which would get the check's messages",
				t.topic, members.IDs[0], group)
		}
	}
	queues, _ := route.QueuesOn(b.name)
	for number := range queues.Read {
		t.refuseForeignMessages(queue{b, t.topic, number})
	}
}

func (t *trial) refuseForeignMessages(q queue) {
	end := t.queueEnd(q)
	for offset := max(end-recentMessages, 0); offset < end; {
		records, next := t.readPull(t.pullInGroup(q, offset))
		i := slices.IndexFunc(records, func(r codec.Record) bool { return !strings.HasPrefix(keyOf(r), namePrefix) })
		if i >= 0 {
			t.fail("topic %s has a message that no check wrote, at offset %d of %s: "+
				"its consumers would get the check's messages, and group %s would skip what it has not read",
				q.topic, records[i].QueueOffset, q, t.group)
		}
		offset = max(next, offset+1)
	}
}

// pullInGroup fails if the broker lacks the run's group.
func (t *trial) pullInGroup(q queue, offset int64) *codec.Command {
	reply := t.pull(q, offset, everything)
	if reply.Code == noSuchGroup {
		t.remedy = remedyGroup
		t.fail("group %s does not exist, and broker %s does not create it", t.group, q.name)
	}
	return reply
}

// groupParts tells, of a given group and its topics, whether each exists. It leaves out
// those of which the endpoint does not say.
func (c *client) groupParts(ctx context.Context) map[string]bool {
	exists := map[string]bool{}
	for _, b := range c.brokers {
		var all struct {
			Groups map[string]struct{} `json:"subscriptionGroupTable"`
		}
		if c.inquire(ctx, b, codec.NewRequest(listGroups), &all) {
			_, exists["group "+c.group+" on "+b.name] = all.Groups[c.group]
		}
	}
	for _, topic := range []string{compat.RetryPrefix + c.group, compat.DeadLetterPrefix + c.group} {
		reply, err := c.callOnce(ctx, c.nameServer, routeRequest(topic, false), inquiryTimeout)
		if err == nil {
			exists["topic "+topic] = reply.Code == codec.Success
		}
	}
	return exists
}

// reportGivenGroup lists what the run has added to a group that is not its to remove.
func (c *client) reportGivenGroup(ctx context.Context) {
	now := c.groupParts(ctx)
	for _, part := range slices.Sorted(maps.Keys(c.groupBefore)) {
		if now[part] && !c.groupBefore[part] {
			c.leave("%s: the run created it, but removes nothing of a group that it was given", part)
		}
	}
	if c.cfg.Topic == "" && slices.ContainsFunc(c.queues, func(q queue) bool {
		reply, err := c.callOnce(ctx, q.broker, q.request(codec.QueryConsumerOffset, pair("consumerGroup", c.group)),
			inquiryTimeout)
		if err != nil || reply.Code != codec.Success {
			return false
		}
		offset, _ := reply.Fields.Int64("offset")
		return offset > 0
	}) {
		c.leave("an offset of group %s in topic %s: the broker keeps it for as long as the group", c.group, c.topic)
	}
}
