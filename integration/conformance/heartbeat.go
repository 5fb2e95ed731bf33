package conformance

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

type heartbeat struct {
	ClientID  string          `json:"clientID"`
	Producers []producerGroup `json:"producerDataSet"`
	Consumers []consumerGroup `json:"consumerDataSet"`
}

type producerGroup struct {
	Name string `json:"groupName"`
}

type consumerGroup struct {
	Name          string         `json:"groupName"`
	Type          string         `json:"consumeType"`
	Model         string         `json:"messageModel"`
	From          string         `json:"consumeFromWhere"`
	Subscriptions []subscription `json:"subscriptionDataSet"`
}

type subscription struct {
	Topic      string            `json:"topic"`
	Kind       string            `json:"expressionType"`
	Expression string            `json:"subString"`
	Version    int64             `json:"subVersion"`
	Tags       []string          `json:"tagsSet"`
	Hashes     []json.RawMessage `json:"codeSet"`
}

func (t *trial) subscription(f filter) subscription {
	s := subscription{
		Topic: t.topic, Kind: f.kind, Expression: f.expression, Version: f.version, Tags: []string{},
		Hashes: []json.RawMessage{},
	}
	if f.kind != tagFilter || f.expression == everything.expression {
		return s
	}
	for tag := range strings.SplitSeq(f.expression, " || ") {
		var sum int32
		for _, r := range tag { // Java's String.hashCode
			sum = 31*sum + r
		}
		hash := strconv.Itoa(int(sum))
		if t.dialect.name == Go {
			hash = strconv.Quote(hash)
		}
		s.Tags = append(s.Tags, tag)
		s.Hashes = append(s.Hashes, json.RawMessage(hash))
	}
	return s
}

func (t *trial) jsonRequest(code codec.Code, body any) *codec.Command {
	req := codec.NewRequest(code)
	var err error
	req.Body, err = json.Marshal(body)
	t.must("a request", err)
	return req
}

// takeGroup keeps the other scenarios out of the consumer group, until this one ends.
func (t *trial) takeGroup() {
	select {
	case t.members <- struct{}{}:
		t.afterwards(func(context.Context) { <-t.members })
	case <-t.ctx.Done():
		t.stopIfEnded()
	}
}

// renewed returns f as a version that replaces any which the broker has.
func (f filter) renewed() filter {
	f.version = time.Now().UnixNano() // the unit of rocketmq-client-go, which shares the group
	return f
}

// join makes c a member of the group, on the trial's broker.
func (t *trial) join(c *client, f filter) {
	t.okAs(c, "a heartbeat", t.queue.broker, t.jsonRequest(codec.Heartbeat, heartbeat{
		ClientID: c.clientID, Producers: []producerGroup{},
		Consumers: []consumerGroup{
			{t.group, "CONSUME_PASSIVELY", "CLUSTERING", "CONSUME_FROM_LAST_OFFSET", []subscription{t.subscription(f)}},
		},
	}))
	t.afterwards(func(ctx context.Context) { _, _ = c.call(ctx, t.queue.broker, c.farewell()) }) // else closing does it
}

func (c *client) farewell() *codec.Command {
	return codec.NewRequest(codec.UnregisterClient, pair("clientID", c.clientID), pair("consumerGroup", c.group))
}

// subscribe returns the filter for pulls. ali-ons puts it in each, and the others only in their heartbeat.
func (t *trial) subscribe(f filter) filter {
	if t.dialect.name != AliONS {
		t.takeGroup()
		f = f.renewed()
		t.join(t.client, f)
	}
	return f
}

// consume pulls as a subscriber does, whose next heartbeat mends a filter that the broker lacks.
func (t *trial) consume(f filter, offset int64) (reply *codec.Command) {
	unknownFilter := []codec.Code{24, 25, 27, 28}
	t.eventually(func() bool {
		if reply != nil {
			t.join(t.client, f)
		}
		reply = t.pull(t.queue, offset, f)
		return f.version == 0 || !slices.Contains(unknownFilter, reply.Code)
	})
	return reply
}

type memberList struct {
	IDs []string `json:"consumerIdList"`
}

// memberIDs takes a refusal to mean that there are none, as Apache does.
func (t *trial) memberIDs() []string {
	const what = "a question about the group's members"
	reply := t.ask(what, codec.NewRequest(codec.GetConsumerList, pair("consumerGroup", t.group)))
	var body memberList
	if reply.Code == codec.Success {
		t.must("the reply to "+what, json.Unmarshal(reply.Body, &body))
	}
	return body.IDs
}
