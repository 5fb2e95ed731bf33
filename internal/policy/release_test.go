package policy_test

import (
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/policy"
)

func TestChecksFollowTheBrokersRelease(t *testing.T) {
	broker451 := compat.Settings{Version: 315}
	for _, c := range []struct {
		broker     compat.Settings
		topic      string
		body       int
		properties int
		want       string
	}{
		{broker4, "orders", 4 << 20, 31_000, ""},
		{broker4, "orders", 4<<20 + 1, 0, "would take 4194304"},
		{broker451, "orders", 4<<20 - 50, 0, "maxMessageSize"},
		{compat.Settings{Version: 407, MaxMessageSize: 100}, "orders", 101, 0, "would take 100"},
		{broker4, "orders", 1, 32_000, "the limit for a delayed message is 31744"},
		{broker4, "orders", 0, 0, ""},
		{broker5, "orders", 0, 0, "empty"},
		{broker451, "a.b", 1, 0, ""},
		{broker4, "a.b", 1, 0, "not a topic name"},
		{broker451, strings.Repeat("t", 128), 1, 0, "1 to 127"},
		{broker451, "", 1, 0, "not a topic name"},
		{broker5, "SCHEDULE_TOPIC_XXXX", 1, 0, "belongs to the broker"},
	} {
		send := codec.Send{
			Topic: c.topic, Body: make([]byte, c.body),
			Properties: codec.Pairs{{Name: "p", Value: strings.Repeat("x", c.properties)}},
		}
		err := policy.CheckTopic(c.topic, c.broker)
		if err == nil {
			err = policy.CheckSize(&send, c.broker)
		}
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.10q with %d and %d bytes on version %d: got %v, want %q",
				c.topic, c.body, c.properties, c.broker.Version, err, c.want)
		}
	}
}

func TestReleasedProperties(t *testing.T) {
	send := codec.Send{Topic: "orders", Queue: 2, Properties: properties("WAIT=false;REAL_TOPIC=old;REAL_QID=9;TAGS=a")}
	policy.MarkReleased(&send, "ID", 3, 77)
	got, want := show(send.Properties),
		"TAGS=a;REAL_TOPIC=orders;REAL_QID=2;TMINUS_LEVEL=3;TMINUS_DUE=77;TMINUS_ID=ID;UNIQ_KEY=ID"
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnlyLikeMessagesShareABatch(t *testing.T) {
	plain, large := codec.Send{Body: []byte("x")}, codec.Send{Body: make([]byte, 3<<20)}
	priority := codec.Send{Properties: properties("_SYS_MSG_PRIORITY_=1")}
	for i, c := range []struct {
		sends []codec.Send
		want  int
	}{
		{[]codec.Send{plain, {BornTime: 5, Flag: 1}, plain}, 3},
		{[]codec.Send{plain, plain, {SysFlag: codec.SysCompressed}}, 2},
		{[]codec.Send{plain, {ReconsumeTimes: 1}}, 1},
		{[]codec.Send{large, plain, large}, 2},
		{[]codec.Send{priority, plain}, 1},
		{[]codec.Send{plain, priority}, 1},
		{[]codec.Send{plain, {Properties: properties("INNER_MULTI_DISPATCH=%LMQ%box")}}, 1},
		{[]codec.Send{plain, {Properties: properties("__LITE_TOPIC=a")}}, 1},
		{[]codec.Send{plain, {Properties: properties("POP_CK=0 1")}}, 1},
		{[]codec.Send{plain, {Properties: properties("__CRC32#=1")}}, 1},
		{[]codec.Send{plain, {Properties: properties("AT=1;__SHARDINGKEY=k;own=1")}}, 2},
	} {
		if got := policy.BatchSize(c.sends, broker5); got != c.want {
			t.Errorf("case %d: %d, want %d", i, got, c.want)
		}
	}
}

func TestABatchCarriesWhatItsHeaderCannot(t *testing.T) {
	batch := policy.Batch(nil, []codec.Send{{BornTime: 5, Properties: properties("TAGS=a")}, {BornTime: 6, Flag: 7}},
		broker5)
	first, rest, _ := codec.NextBatchEntry(batch.Body)
	second, _, _ := codec.NextBatchEntry(rest)
	const added = "CLUSTER=c;MSG_REGION=r;TRACE_ON=true"
	if batch.Properties != nil || batch.BornTime != 5 || second.Flag != 7 ||
		show(first.Properties) != "TAGS=a;"+added || show(second.Properties) != added+";TMINUS_BORN=6" {
		t.Fatalf("header %+v, entries %+v and %+v", batch, first, second)
	}

	stored, _, _ := codec.NextRecord((&codec.Record{BornTime: 5, Properties: second.Properties}).Append(nil))
	policy.RestoreBorn(&stored)
	if r := stored.Decode(); r.BornTime != 6 || show(r.Properties) != added {
		t.Errorf("the consumer gets %+v", r)
	}
}
