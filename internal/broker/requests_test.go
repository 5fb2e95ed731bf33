package broker

import (
	"maps"
	"slices"
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

// FuzzRequests sends any fields and body under every code. Whatever they are,
// the broker must stay up and its topics readable.
func FuzzRequests(f *testing.F) {
	batch := newSend("orders", string((&codec.BatchEntry{Body: []byte("x")}).Append(nil)))
	batch.Batch = true
	for _, seed := range []*codec.Command{
		req(0),
		newSend("orders", "x", "TAGS", "a", "KEYS", "k").Command(),
		newSend("orders", "x", "DELAY", "1").Command(),
		newSend(retries, "x", "TRAN_MSG", "true").Command(),
		batch.Command(),
		pullRequest("orders", "0", "sysFlag", "7", "commitOffset", "1", "subscription", "a||b", "timestamp", "0"),
		pullRequest("orders", "0", "expressionType", "SQL92", "subscription", "a > 1"),
		sendBackRequest(0, "producerGroup", "producers", "commitOrRollback", "8", "commitLogOffset", "0",
			"tranStateTableOffset", "0"),
		queryRequest("orders", "k"),
		topicRequest("orders", 2, 6),
		consumerHeartbeat("a", toOrders),
		withBody(req(0),
			`{"groupName":"billing","consumerGroup":"billing","clientId":"a","mqSet":[{"topic":"orders",`+
				`"queueId":0}]}`),
	} {
		f.Add([]byte(seed.Encode()))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		cmd, err := codec.Decode(frame)
		if err != nil {
			return
		}
		fx := newFixture(t)
		fx.send("orders", "first", "KEYS", "k")
		for _, code := range slices.Sorted(maps.Keys(fx.b.handlers)) {
			cmd.Code, cmd.Flag = code, codec.FlagOneWay
			fx.start(cmd)
		}
		fx.drain()
		for _, topic := range fx.b.store.Topics() {
			fx.messages(topic.Name)
		}
	})
}

func TestEveryRequestIsAnsweredWithoutItsFields(t *testing.T) {
	f := newFixture(t)
	needNone := []codec.Code{21, 26, 28, 35, 45, 46, 106, 201, 206, 300, 304, 305, 306, 316, 317, 328, 329}
	for code := range f.b.handlers {
		reply := f.reply(f.start(req(code)))
		refused := reply.Code != codec.Success
		if refused == slices.Contains(needNone, code) || refused && reply.Remark == "" {
			t.Errorf("request %d got code %d, %q", code, reply.Code, reply.Remark)
		}
	}
}
