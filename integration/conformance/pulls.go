package conformance

import (
	"slices"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

// Bits of a pull's system flag.
const (
	pullWaits     = 2
	pullHasFilter = 4
	pullIsLite    = 16
)

// A filter is a consumer's subscription.
type filter struct {
	kind, expression string
	// version is not 0 if the broker is to take the filter from a heartbeat.
	version int64
}

const tagFilter, sqlFilter = "TAG", "SQL92"

var everything = filter{kind: tagFilter, expression: "*"}

func (r *run) pullRequest(q queue, offset int64, f filter, wait time.Duration) *codec.Command {
	req := q.request(codec.PullMessage, pair("consumerGroup", r.group), codec.Int("queueOffset", offset),
		pair("maxMsgNums", "32"),
		pair("commitOffset", "0"), codec.Int("suspendTimeoutMillis", wait.Milliseconds()),
		codec.Int("subVersion", f.version), pair("expressionType", f.kind))
	flags := 0
	if wait > 0 {
		flags |= pullWaits
	}
	if f.version == 0 {
		flags |= pullHasFilter
		req.Fields.Set("subscription", f.expression)
	}
	req.Fields = append(req.Fields, codec.Int("sysFlag", flags))
	return req
}

// pull makes one that does not wait.
func (t *trial) pull(q queue, offset int64, f filter) *codec.Command {
	return t.askAs(t.client, "a pull", q.broker, t.pullRequest(q, offset, f, 0))
}

func (t *trial) queueEnd(q queue) int64 {
	const what = "a question about a queue's end"
	return t.number(what, t.okAs(t.client, what, q.broker, q.request(codec.GetMaxOffset)), "offset")
}

// readPull returns the messages in the reply to a pull, and where the next starts.
func (t *trial) readPull(reply *codec.Command) ([]codec.Record, int64) {
	if !slices.Contains([]codec.Code{codec.Success, codec.PullNotFound, codec.PullRetry, codec.PullOffsetMoved},
		reply.Code) {
		t.failOn("a pull", reply)
	}
	for _, name := range []string{"minOffset", "maxOffset", "suggestWhichBrokerId"} {
		t.number("a pull", reply, name)
	}
	records, err := codec.ParseRecords(reply.Body)
	t.must("the reply to a pull", err)
	return records, t.number("a pull", reply, "nextBeginOffset")
}

// checkPulled reads the reply to a pull at m's offset.
func (t *trial) checkPulled(m *message, reply *codec.Command) codec.Record {
	records, next := t.readPull(reply)
	if len(records) == 0 || keyOf(records[0]) != m.key {
		t.fail("a pull at a message's offset did not return it, but %s with %d others", refusal(reply), len(records))
	}
	if last := records[len(records)-1].QueueOffset; next <= last {
		t.fail("a pull returned offset %d, yet says to go on from %d", last, next)
	}
	t.checkIntact(m, records[0])
	return records[0]
}

// fetch reads a queue that is not watched, from offset, until it has m.
func (t *trial) fetch(m *message, q queue, offset int64, limit time.Duration) codec.Record {
	var got codec.Record
	if !t.within(limit, func() (found bool) {
		reply := t.pull(q, offset, everything)
		if reply.Code == codec.TopicNotExist { // not yet
			return false
		}
		var records []codec.Record
		records, offset = t.readPull(reply)
		got, found = m.among(records)
		return found
	}) {
		t.fail("the message was not in %s within %s", q.topic, limit.Round(time.Second))
	}
	return got
}

// among returns the record of m, if there is one.
func (m *message) among(records []codec.Record) (codec.Record, bool) {
	if i := slices.IndexFunc(records, func(r codec.Record) bool { return keyOf(r) == m.key }); i >= 0 {
		return records[i], true
	}
	return codec.Record{}, false
}

func pullsAMessage(t *trial) {
	m := t.sendPlain()
	offset := t.await(m).QueueOffset
	got := t.checkPulled(m, t.consume(t.subscribe(everything), offset))
	aliyun := t.dialect.name == ONS || t.dialect.name == AliONS
	if aliyun && (got.BornHost.Addr().Is6() || got.StoreHost.Addr().Is6()) {
		t.remedy = "reach the broker over IPv4, and give it an IPv4 brokerIP1"
		t.fail("the record has an IPv6 host, which this client cannot decode")
	}
	t.pass("it came back unchanged")
}

func holdsAPull(t *trial) {
	// The wait outlasts the call, so "not found" is never the right answer.
	req := t.pullRequest(t.queue, t.queueEnd(t.queue), everything, 2*t.replyTimeout())
	var reply *codec.Command
	answered := make(chan error, 1)
	go func() {
		var err error
		reply, err = t.call(t.ctx, t.queue.broker, req)
		answered <- err
	}()
	t.sleep(3 * pollInterval)
	t.sendPlain()
	t.must("a waiting pull, after a message had arrived", <-answered)
	if records, _ := t.readPull(reply); len(records) == 0 {
		t.fail("a pull that asked to wait came back empty, with %s", refusal(reply))
	}
	t.pass("the pull returned with the next message")
}

func filtersByTag(t *trial) {
	tagged := func(tag string) *message { return t.message(pair(codec.PropertyTags, tag)) }
	t.checkFilter(filter{kind: tagFilter, expression: "paid || shipped"}, tagged("paid"), tagged("unpaid"),
		tagged("shipped"))
}

func filtersBySQL(t *trial) {
	f := filter{kind: sqlFilter, expression: "amount > 10 AND region IN ('north', 'east')"}
	req := t.jsonRequest(codec.CheckFilter, struct {
		ClientID     string       `json:"clientId"`
		Group        string       `json:"group"`
		Subscription subscription `json:"subscriptionData"`
	}{t.clientID, t.group, t.subscription(f)})
	if reply := t.ask("a check of the filter", req); reply.Code != codec.Success {
		t.needDeliberate("a check of the filter", reply)
		t.unsupported("a check of the filter got %s", refusal(reply))
	}
	order := func(amount, region string) *message { return t.message(pair("amount", amount), pair("region", region)) }
	t.checkFilter(f, order("11", "north"), order("9", "north"), order("100", "east"))
}

// checkFilter sends three messages, of which the filter should pass the first and the last.
func (t *trial) checkFilter(f filter, first, unwanted, last *message) {
	t.send(first)
	t.send(unwanted)
	offset, end := t.await(first).QueueOffset, t.await(t.send(last)).QueueOffset
	f = t.subscribe(f)
	var passed []string
	for offset <= end {
		records, next := t.readPull(t.consume(f, offset))
		if next <= offset {
			t.fail("a filtered pull at offset %d says to go on from %d", offset, next)
		}
		for _, r := range records {
			passed = append(passed, keyOf(r))
		}
		offset = next
	}
	if slices.Contains(passed, unwanted.key) {
		t.fail("`%s` let through a message that does not match", f.expression)
	}
	if !slices.Contains(passed, first.key) || !slices.Contains(passed, last.key) {
		t.fail("`%s` held back a message that matches", f.expression)
	}
	t.pass("`%s` passed the two that match, and not the third", f.expression)
}
