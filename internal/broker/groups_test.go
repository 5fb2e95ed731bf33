package broker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

var toOrders = wire.Subscription{Topic: "orders", Expression: "*"}

func (c *client) wantMembers(want string) {
	c.t.Helper()
	same(c.t, "members", string(c.ok(req(codec.GetConsumerList, "consumerGroup", "billing")).Body),
		`{"consumerIdList":[`+want+`]}`)
}

func TestMembersHearOfEveryChange(t *testing.T) {
	f := newFixture(t)
	f.want(req(codec.GetConsumerList, "consumerGroup", "billing"), codec.SystemError, "no consumer")
	f.ok(consumerHeartbeat("a", toOrders))
	f.asked(wire.NotifyMembersChanged)
	f.ok(consumerHeartbeat("a", toOrders))
	f.wantSilence()

	for _, leave := range []func(*client){
		func(c *client) { c.ok(req(codec.UnregisterClient, "clientID", "b", "consumerGroup", "billing")) },
		func(c *client) { must(t, c.conn.Close()) },
		func(*client) {
			f.wall.skip(memberTimeout)
			f.ok(consumerHeartbeat("a", toOrders))
			f.b.expireClients()
			f.wantMembers(`"a","b"`)
			f.wall.skip(time.Millisecond)
			f.b.expireClients()
		},
	} {
		other := f.dial()
		other.ok(consumerHeartbeat("b", toOrders))
		notice := f.asked(wire.NotifyMembersChanged)
		same(t, "one-way", notice.IsOneWay(), true)
		wantPairs(t, notice.Fields, "consumerGroup", "billing")
		f.wantMembers(`"a","b"`)

		leave(other)
		f.asked(wire.NotifyMembersChanged)
		f.wantMembers(`"a"`)
	}
}

func TestHeartbeatsOfOtherLanguagesAreRead(t *testing.T) {
	f := newFixture(t)
	f.ok(withBody(req(codec.Heartbeat),
		`{"clientID":"cpp","consumerDataSet":[{"groupName":"billing","consumeType":1,"messageModel":0,`+
			`"consumeFromWhere":4,"subscriptionDataSet":[{"topic":"orders","subString":"b||a","subVersion":"17",`+
			`"codeSet":["98","97"]}]}]}`))
	same(t, "connections", string(f.ok(req(203, "consumerGroup", "billing")).Body),
		`{"consumeType":"CONSUME_PASSIVELY","messageModel":"BROADCASTING",`+
			`"consumeFromWhere":"CONSUME_FROM_FIRST_OFFSET",`+
			`"connectionSet":[{"clientId":"cpp","clientAddr":"127.0.0.1:0","language":"JAVA","version":407}],`+
			`"subscriptionTable":`+
			`{"orders":{"topic":"orders","expressionType":"TAG","subString":"b||a","subVersion":17,`+
			`"tagsSet":["a","b"]}}}`)

	f.createTopic("orders", 1)
	f.ok(withBody(req(200), `{"groupName":"billing","consumeBroadcastEnable":false}`))
	f.want(pullRequest("orders", "0", "sysFlag", "0"), codec.NoPermission, "may not broadcast")
}

func TestAQueueHasOneHolderAtATime(t *testing.T) {
	f := newFixture(t)
	call := func(code codec.Code, group, client string) bool {
		body := fmt.Sprintf(
			`{"consumerGroup":%q,"clientId":%q,"mqSet":[{"topic":"orders","brokerName":"tminus","queueId":0}]}`,
			group, client)
		return strings.Contains(string(f.ok(withBody(req(code), body)).Body), "orders")
	}
	const lock, unlock = 41, 42
	same(t, "free", call(lock, "billing", "a"), true)
	same(t, "in another group", call(lock, "audit", "b"), true)
	call(unlock, "billing", "b")
	same(t, "held", call(lock, "billing", "b"), false)

	f.wall.skip(lockTime - time.Second)
	same(t, "renewed", call(lock, "billing", "a"), true)
	f.wall.skip(lockTime - time.Second)
	f.advance(time.Hour)
	f.b.expireClients()
	same(t, "still held", call(lock, "billing", "b"), false)
	f.wall.skip(time.Second)
	same(t, "expired", call(lock, "billing", "b"), true)
	call(unlock, "billing", "b")
	same(t, "released", call(lock, "billing", "a"), true)
}

func TestOffsetsAreKeptUntilTheGroupDropsThem(t *testing.T) {
	f := newFixture(t)
	f.send("orders", "a")
	f.send("orders", "b")
	wantOffset := func(queue, want string) {
		t.Helper()
		wantPairs(t, f.ok(queueRequest(codec.QueryConsumerOffset, "orders", "queueId", queue)).Fields, "offset", want)
	}
	wantOffset("0", "0")
	f.want(queueRequest(codec.QueryConsumerOffset, "orders", "setZeroIfNotFound", "false"), codec.QueryNotFound, "")
	f.ok(pullRequest("orders", "1", "sysFlag", "5", "commitOffset", "1"))
	f.ok(queueRequest(codec.UpdateConsumerOffset, "orders", "queueId", "2", "commitOffset", "9"))
	f.losePower()
	wantOffset("0", "1")
	wantOffset("2", "9")

	f.ok(req(207, "groupName", "billing"))
	wantOffset("0", "1")
	f.ok(req(207, "groupName", "billing", "removeOffset", "true"))
	f.losePower()
	wantOffset("0", "0")
}

// sendEachSecond stores a, b and c, a second apart from the epoch on, and leaves the group at c.
func sendEachSecond(f *fixture) {
	f.createTopic("orders", 1)
	for _, body := range []string{"a", "b", "c"} {
		f.send("orders", body)
		f.wall.skip(time.Second)
	}
	f.ok(queueRequest(codec.UpdateConsumerOffset, "orders", "commitOffset", "2"))
}

func at(ms int64) string { return fmt.Sprint(epoch.UnixMilli() + ms) }

func TestSearchByTime(t *testing.T) {
	f := newFixture(t)
	sendEachSecond(f)
	for ms, want := range map[int64][2]string{
		-1: {"0", "0"}, 0: {"0", "0"}, 1: {"1", "0"}, 2000: {"2", "2"}, 2001: {"3", "2"},
	} {
		wantPairs(t, f.ok(queueRequest(29, "orders", "timestamp", at(ms))).Fields, "offset", want[0])
		wantPairs(t, f.ok(queueRequest(29, "orders", "timestamp", at(ms), "boundaryType", "UPPER")).Fields, "offset",
			want[1])
	}
	wantPairs(t, f.ok(queueRequest(32, "orders")).Fields, "timestamp", at(0))
}

func TestAResetGoesToTheConsumers(t *testing.T) {
	f := newFixture(t)
	sendEachSecond(f)
	reset := func(timestamp, force string) *codec.Command {
		return req(222, "topic", "orders", "group", "billing", "timestamp", timestamp, "isForce", force)
	}
	f.want(reset("0", "true"), wire.ConsumerOffline, "")
	consumer := f.dial()
	consumer.ok(consumerHeartbeat("a", toOrders))

	for _, c := range []struct{ timestamp, force, want string }{
		{at(500), "false", "1"}, {"-1", "false", "2"}, {"-1", "true", "3"},
	} {
		want := `{"offsetTable":{{"brokerName":"tminus","queueId":0,"topic":"orders"}:` + c.want + `}}`
		same(t, "the reply", string(f.ok(reset(c.timestamp, c.force)).Body), want)
		same(t, "the order", string(consumer.asked(codec.ResetClientOffsets).Body), want)
	}
	forCPP := reset("0", "true")
	forCPP.Language = "CPP"
	f.ok(forCPP)
	same(t, "for C++", string(consumer.asked(codec.ResetClientOffsets).Body),
		`{"offsetTable":[{"brokerName":"tminus","queueId":0,"topic":"orders","offset":0}]}`)
}

func TestProgressAndStatusTables(t *testing.T) {
	f := newFixture(t)
	sendEachSecond(f)
	f.ok(consumerHeartbeat("a", toOrders))
	f.ok(pullRequest("orders", "0"))
	f.wall.skip(7 * time.Second)
	const key = `"offsetTable":{{"brokerName":"tminus","queueId":0,"topic":"orders"}:`
	same(t, "progress", string(f.ok(req(208, "consumerGroup", "billing")).Body),
		`{"consumeTps":0.3000,`+key+`{"brokerOffset":3,"consumerOffset":2,"lastTimestamp":`+at(1000)+
			`,"pullOffset":3}}}`)
	same(t, "status", string(f.ok(req(202, "topic", "orders")).Body),
		`{"topicPutTps":0.3000,`+key+`{"minOffset":0,"maxOffset":3,"lastUpdateTimestamp":`+at(2000)+`}}}`)
	same(t, "consumers", string(f.ok(req(300, "topic", "orders")).Body), `{"groupList":["billing"]}`)
}

func TestOperatorsQuestionsAreRelayed(t *testing.T) {
	f := newFixture(t)
	id := offsetID(f.send("orders", "again"))
	question := func() *codec.Command {
		return req(codec.ConsumeDirectly, "consumerGroup", "billing", "clientId", "a", "msgId", id, "Signature",
			"secret")
	}
	f.want(question(), codec.SystemError, "not online")
	consumer := f.dial()
	consumer.ok(consumerHeartbeat("a", toOrders))

	asked := f.start(question())
	relayed := consumer.asked(codec.ConsumeDirectly)
	wantPairs(t, relayed.Fields, "brokerName", Name, "Signature", "")
	same(t, "message", fmt.Sprint(bodies(f.records(relayed))), "[again]")
	consumer.write(withBody(relayed.Reply(codec.Success, ""), "consumed"))
	same(t, "answer", string(f.reply(asked).Body), "consumed")

	asked = f.start(question())
	f.wantSilence()
	f.wall.advance(callTimeout)
	f.check(f.reply(asked), wire.ConsumerDidNotAnswer, "")

	asked = f.start(question())
	f.wantSilence()
	must(t, consumer.conn.Close())
	f.check(f.reply(asked), codec.SystemError, "disconnected")
}
