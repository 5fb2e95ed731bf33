//go:build integration

package setups_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/policy"
)

func TestApachesProxyAsTheUpstream(t *testing.T) {
	cluster := rig.StartCluster(t, rig.V550, 1,
		rig.BrokerConfig{Name: "broker-a", Settings: []string{"enableMixedMessageType=true"}},
		rig.BrokerConfig{Name: "broker-b"})
	a, b := cluster.Brokers[0], cluster.Brokers[1]
	for _, kind := range []string{"DELAY", "NORMAL", "FIFO", "MIXED", "TRANSACTION"} {
		cluster.UpdateTopic(t, a, kind, rig.TopicConfig{Read: 4, Write: 4, Attributes: "+message.type=" + kind})
	}
	delayTopic := rig.TopicConfig{Read: 4, Write: 4, Attributes: "+message.type=DELAY"}
	cluster.UpdateTopic(t, a, "both", delayTopic)
	cluster.UpdateTopic(t, b, "both", delayTopic)
	cluster.UpdateTopic(t, b, "only-b", delayTopic)
	_, apache := cluster.StartTypedApacheProxy(t)
	// A cold proxy is too slow for its own time-outs.
	for _, broker := range []string{"broker-a", "broker-b"} {
		p := newRawProducer(t, apache, "both", broker)
		rig.Eventually(t, func() error {
			return errorOfReply(p.conn.Call(t, p.request(3, "warm-up", rig.Pair("DELAY", "0"))))
		})
	}
	tminus := rig.StartTminus(t, "--upstream", string(apache), "--reroute-after", "2s", "--levels", rig.LevelTable)
	sharded := rig.Pair("__SHARDINGKEY", "k")

	for _, c := range []struct {
		topic          string
		plain, sharded codec.Code
	}{
		{"DELAY", codec.Success, codec.Success},
		{"MIXED", codec.Success, codec.Success},
		{"NORMAL", codec.Success, codec.MessageIllegal},
		{"FIFO", codec.MessageIllegal, codec.Success},
		{"TRANSACTION", codec.MessageIllegal, codec.MessageIllegal},
	} {
		t.Run(c.topic, func(t *testing.T) {
			p := newRawProducer(t, tminus.Endpoint, c.topic, "broker-a")
			due := rig.Pair("TIMER_DELAY_SEC", "2")
			earliest := int64(rig.Now().Add(2 * time.Second))
			var want []string
			for _, key := range []string{"1", "2", "3"} {
				if p.expect(t, c.plain, 0, key, due).Code == codec.Success {
					want = append(want, key)
				}
			}
			if p.expect(t, c.sharded, 0, "sharded", due, sharded).Code == codec.Success {
				want = append(want, "sharded")
			}
			awaitQueueHolds(t, a, c.topic, 0, want...)
			for _, record := range a.ReadQueue(t, c.topic, 0) {
				if record.StoreTime < earliest || record.Properties.Get(compat.PropertyID) == "" {
					t.Errorf("stored at %d and due at %d, with %q", record.StoreTime, earliest, record.Properties)
				}
			}
		})
	}

	t.Run("every way to ask for a delay", func(t *testing.T) {
		p := newRawProducer(t, tminus.Endpoint, "DELAY", "broker-a")
		p.expect(t, codec.Success, 1, "level", rig.Pair("DELAY", "1"))
		p.expect(t, codec.Success, 2, "ons", rig.Pair("__STARTDELIVERTIME", timerIn(3*time.Second).Value))
		awaitQueueHolds(t, a, "DELAY", 1, "level")
		awaitQueueHolds(t, a, "DELAY", 2, "ons")
	})

	t.Run("what the proxy would refuse", func(t *testing.T) {
		p := newRawProducer(t, tminus.Endpoint, "DELAY", "broker-a")
		if reply := p.expect(t, codec.MessageIllegal, 3, "plain"); !strings.Contains(reply.Remark,
			"expected type is DELAY") {
			t.Errorf("a plain send got %q", reply.Remark)
		}
		p.expect(t, codec.SystemError, 4, "no such queue", inAnHour)
		p.topic = "missing"
		p.expect(t, codec.MessageIllegal, 0, "no such topic", inAnHour)
	})

	t.Run("brokers share the proxy's address", func(t *testing.T) {
		newRawProducer(t, tminus.Endpoint, "DELAY", "broker-a").expect(t, codec.Success, 3, "a", timerIn(2*time.Second))
		newRawProducer(t, tminus.Endpoint, "only-b", "broker-b").expect(t, codec.Success, 3, "b",
			timerIn(2*time.Second))
		awaitQueueHolds(t, a, "DELAY", 3, "a")
		awaitQueueHolds(t, b, "only-b", 3, "b")
	})

	t.Run("the proxy cannot reach a broker", func(t *testing.T) {
		p := newRawProducer(t, tminus.Endpoint, "both", "broker-b")
		p.expect(t, codec.Success, 0, "rerouted", timerIn(3*time.Second))
		p.expect(t, codec.Success, 1, "waits", timerIn(3*time.Second), sharded)
		b.Kill()
		awaitQueueHolds(t, a, "both", 0, "rerouted")

		// Whatever the proxy says of a broker that is gone, if it says anything, must count as an outage.
		direct := newRawProducer(t, apache, "DELAY", "broker-a")
		for _, broker := range []string{"broker-b", "never-registered"} {
			direct.broker = broker
			reply, err := direct.conn.Try(direct.request(0, "x", inAnHour), 5*time.Second)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				t.Logf("for %s the proxy says nothing", broker)
				continue
			}
			if err != nil {
				t.Fatal(err)
			}
			t.Logf("for %s the proxy says %d: %s", broker, reply.Code, reply.Remark)
			if !compat.IsBusy(reply) && !policy.ProxyLostBroker(reply.Remark) {
				t.Errorf("code %d (%s) is not taken for an outage", reply.Code, reply.Remark)
			}
		}
		expectPending(t, tminus, 0, "--state", "parked")
		b.Start(t)
		awaitQueueHolds(t, b, "both", 1, "waits")
	})
}
