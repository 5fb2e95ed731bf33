package broker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

func TestPullOutcomes(t *testing.T) {
	f := newFixture(t)
	for i, tag := range []string{"red", "绿", "", "red"} {
		f.send("orders", fmt.Sprint(i), "TAGS", tag, "n", fmt.Sprint(i))
	}
	lite := pullRequest("orders", "3", "sysFlag", "20")
	lite.Code = codec.LitePullMessage
	for _, c := range []struct {
		name         string
		req          *codec.Command
		code         codec.Code
		next, bodies string
	}{
		{"all", pullRequest("orders", "0"), 0, "4", "0123"},
		{"two", pullRequest("orders", "1", "maxMsgNums", "2"), 0, "3", "12"},
		{"few bytes", pullRequest("orders", "0", "maxMsgBytes", "1"), 0, "1", "0"},
		{"a negative count", pullRequest("orders", "0", "maxMsgNums", "-1"), 0, "1", "0"},
		{"a negative size", pullRequest("orders", "0", "maxMsgBytes", "-1"), 0, "1", "0"},
		{"lite", lite, 0, "4", "3"},
		{"tags", pullRequest("orders", "1", "subscription", " 绿 ||blue"), 0, "4", "1"},
		{"SQL", pullRequest("orders", "0", "subscription", "n > 1", "expressionType", "SQL92"), 0, "4", "23"},
		{"no match", pullRequest("orders", "0", "subscription", "blue"), 20, "4", ""},
		{"at the end", pullRequest("orders", "4"), 19, "4", ""},
		{"past the end", pullRequest("orders", "5"), 21, "4", ""},
		{"before the start", pullRequest("orders", "-1"), 21, "0", ""},
		{"empty", pullRequest("orders", "0", "queueId", "1"), 19, "0", ""},
		{"past empty", pullRequest("orders", "3", "queueId", "1"), 21, "0", ""},
	} {
		reply := f.reply(f.start(c.req))
		same(t, c.name,
			fmt.Sprintln(reply.Code, reply.Fields.Get("nextBeginOffset"), strings.Join(bodies(f.records(reply)), "")),
			fmt.Sprintln(c.code, c.next, c.bodies))
	}
}

func TestWrongPullsAreRefused(t *testing.T) {
	f := newFixture(t)
	f.createTopic("orders", 1)
	f.ok(topicRequest("write-only", 1, codec.PermWrite))
	f.ok(withBody(req(200), `{"groupName":"stopped","consumeEnable":false}`))

	f.want(pullRequest("missing", "0"), 17, `"missing"`)
	f.want(pullRequest("write-only", "0"), 16, "not readable")
	f.want(pullRequest("orders", "0", "consumerGroup", "stopped"), 16, "may not consume")
	f.want(pullRequest("orders", "0", "consumerGroup", strings.Repeat("g", 256)), 26, "1 to 255")
	f.want(pullRequest("orders", "0", "queueId", "1"), 1, "queueId[1]")
	f.want(pullRequest("orders", "zero"), 1, `queueOffset: "zero"`)
	f.want(pullRequest("orders", "0", "subscription", "||"), 23, "names no tag")
	f.want(pullRequest("orders", "0", "expressionType", "XPATH"), 23, "XPATH")
	f.want(pullRequest("orders", "0", "expressionType", "SQL92", "subscription", "a LIKE 'x'"), 23, `found "LIKE"`)
}

func TestAPullWithoutAFilterUsesTheHeartbeats(t *testing.T) {
	f := newFixture(t)
	f.send("orders", "red", "TAGS", "red")
	f.send("orders", "blue", "TAGS", "blue")
	pull := func(version string) *codec.Command {
		return pullRequest("orders", "0", "sysFlag", "0", "subVersion", version)
	}

	f.want(pull("5"), wire.NoSubscription, "no heartbeat")
	f.ok(consumerHeartbeat("a", wire.Subscription{Topic: "other"}))
	f.want(pull("5"), wire.NoSubscription, "not subscribed")
	f.ok(consumerHeartbeat("a", wire.Subscription{Topic: "orders", Expression: "blue", Version: new(int64(5))}))
	f.ok(consumerHeartbeat("a", wire.Subscription{Topic: "orders", Expression: "red", Version: new(int64(4))}))
	same(t, "the newer filter's", fmt.Sprint(bodies(f.records(f.ok(pull("5"))))), "[blue]")
	f.want(pull("6"), wire.StaleSubscription, "")
	f.ok(consumerHeartbeat("a",
		wire.Subscription{Topic: "orders", Kind: typeSQL92, Expression: "a >", Version: new(int64(6))}))
	f.want(pull("6"), wire.NoFilter, "it ends where")
}

func TestAWaitingPullWakesOnlyForAMatch(t *testing.T) {
	f := newFixture(t)
	f.createTopic("orders", 1)
	parked := f.start(pullRequest("orders", "0", "sysFlag", "6", "subscription", "red"))
	f.send("orders", "blue", "TAGS", "blue")
	f.advance(time.Hour) // the test clock ends no wait
	f.wantSilence()
	f.send("orders", "red", "TAGS", "red")
	reply := f.reply(parked)
	same(t, "bodies", fmt.Sprint(bodies(f.records(reply))), "[red]")
	wantPairs(t, reply.Fields, "nextBeginOffset", "2")
}

func TestAWaitingPullEndsOnTime(t *testing.T) {
	f := newFixture(t)
	f.createTopic("orders", 2)
	idle := f.start(pullRequest("orders", "0", "sysFlag", "6", "queueId", "1"))
	passedOver := f.start(pullRequest("orders", "0", "sysFlag", "6", "subscription", "red"))
	f.send("orders", "blue", "TAGS", "blue")

	f.wall.advance(14999 * time.Millisecond)
	f.wantSilence()
	f.wall.advance(time.Millisecond)
	wantPairs(t, f.check(f.reply(idle), codec.PullNotFound, "").Fields, "nextBeginOffset", "0")
	wantPairs(t, f.check(f.reply(passedOver), codec.PullRetry, "").Fields, "nextBeginOffset", "1")
}

func TestANewFilterSeesWhatAWaitingPullPassedOver(t *testing.T) {
	f := newFixture(t)
	f.createTopic("orders", 1)
	f.ok(consumerHeartbeat("a", wire.Subscription{Topic: "orders", Expression: "red"}))
	parked := f.start(pullRequest("orders", "0", "sysFlag", "2"))
	f.send("orders", "blue", "TAGS", "blue")
	f.ok(consumerHeartbeat("a", wire.Subscription{Topic: "orders", Expression: "blue", Version: new(int64(2))}))
	f.wall.advance(15 * time.Second)
	same(t, "bodies", fmt.Sprint(bodies(f.records(f.reply(parked)))), "[blue]")
}

func TestWaitingPullsAreBounded(t *testing.T) {
	f := newFixture(t)
	f.createTopic("orders", 1)
	if !f.b.parked.TryAcquire(maxParkedPulls - 1) {
		t.Fatal("pulls are waiting already")
	}
	f.start(pullRequest("orders", "0", "sysFlag", "6"))
	f.want(pullRequest("orders", "0", "sysFlag", "6"), codec.ServiceNotAvailable, "too many pulls")

	must(t, f.conn.Close())
	must(t, f.b.parked.Acquire(t.Context(), 1)) // its place is given back
}
