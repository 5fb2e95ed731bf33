//go:build integration

package setups_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

var lightQueueSettings = []string{"enableLmq=true", "enableMultiDispatch=true"}

func TestTopicsAndSettingsOf4(t *testing.T) {
	cluster := rig.StartCluster(t, rig.V497, 1, rig.BrokerConfig{Name: "broker-a", Settings: lightQueueSettings})
	t.Run("light queues", func(t *testing.T) { lightQueuesGetEveryRelease(t, cluster) })
	t.Run("shrinking", func(t *testing.T) { releasesFollowAShrinkingTopic(t, cluster) })
	t.Run("a table that is not in force", func(t *testing.T) { aChangedTableIsNotTrusted(t, cluster) })
}

func TestTopicsAndSettingsOf5(t *testing.T) {
	cluster := rig.StartCluster(t, rig.V550, 1,
		rig.BrokerConfig{Name: "broker-a", Settings: lightQueueSettings}, rig.BrokerConfig{Name: "broker-b"})
	t.Run("light queues", func(t *testing.T) { lightQueuesGetEveryRelease(t, cluster) })
	t.Run("shrinking", func(t *testing.T) { releasesFollowAShrinkingTopic(t, cluster) })
	t.Run("compacted", func(t *testing.T) { aCompactedTopicNeedsAKey(t, cluster) })
	t.Run("BatchCQ", func(t *testing.T) { aBatchQueueGetsEveryRelease(t, cluster) })
	t.Run("static", func(t *testing.T) { aStaticTopicHasLogicalQueues(t, cluster) })
	t.Run("a topic leaves a broker", func(t *testing.T) { releasesFollowATopicToAnotherBroker(t, cluster) })
	t.Run("a table that is not in force", func(t *testing.T) { aChangedTableIsNotTrusted(t, cluster) })
}

var inAnHour = rig.Pair("TIMER_DELAY_SEC", "3600")

// releaseTogether has a new tminus release 50 messages to queue 0 at once, and returns their bodies.
func releaseTogether(
	t *testing.T, cluster *rig.Cluster, topic string, properties ...codec.Pair,
) (p rawProducer, bodies []string) {
	t.Helper()
	tminus := cluster.Proxy(t, "--test-clock")
	p = newRawProducer(t, tminus.Endpoint, topic, cluster.Brokers[0].Name)
	properties = append(properties, inAnHour)
	for i := range 50 {
		bodies = append(bodies, fmt.Sprint(i))
		p.expect(t, codec.Success, 0, bodies[i], properties...)
	}
	tminus.AdvanceClock(t, 2*time.Hour)
	return p, bodies
}

func lightQueuesGetEveryRelease(t *testing.T, cluster *rig.Cluster) {
	t.Helper()
	a := cluster.Brokers[0]
	cluster.UpdateTopic(t, a, "mail", rig.TopicConfig{Read: 4, Write: 4})
	_, bodies := releaseTogether(t, cluster, "mail", rig.Pair("INNER_MULTI_DISPATCH", "%LMQ%box"))
	awaitQueueHolds(t, a, "mail", 0, bodies...)
	awaitQueueHolds(t, a, "%LMQ%box", 0, bodies...)
}

func aBatchQueueGetsEveryRelease(t *testing.T, cluster *rig.Cluster) {
	t.Helper()
	a := cluster.Brokers[0]
	cluster.UpdateTopic(t, a, "stream", rig.TopicConfig{Read: 4, Write: 4, Attributes: "+queue.type=BatchCQ"})
	p, bodies := releaseTogether(t, cluster, "stream")
	awaitQueueHolds(t, a, "stream", 0, bodies...)
	p.expect(t, codec.Success, 0, "plain")
	awaitQueueHolds(t, a, "stream", 0, append(bodies, "plain")...)
}

func aCompactedTopicNeedsAKey(t *testing.T, cluster *rig.Cluster) {
	t.Helper()
	a := cluster.Brokers[0]
	cluster.UpdateTopic(t, a, "state", rig.TopicConfig{Read: 1, Write: 1, Attributes: "+cleanup.policy=COMPACTION"})
	noKey := rig.Pair(codec.PropertyKeys, " ")
	want := newRawProducer(t, cluster.Endpoint(), "state", a.Name).expect(t, codec.MessageIllegal, 0, "direct", noKey)

	p, bodies := releaseTogether(t, cluster, "state")
	got := p.expect(t, codec.MessageIllegal, 0, "no key", noKey, inAnHour)
	if !strings.Contains(got.Remark, want.Remark) {
		t.Errorf("the remark is %q, and the broker's own is %q", got.Remark, want.Remark)
	}
	awaitQueueHolds(t, a, "state", 0, bodies...)
}

func aStaticTopicHasLogicalQueues(t *testing.T, cluster *rig.Cluster) {
	t.Helper()
	const queues = 8
	t.Log(rig.MQAdmin(t, cluster.Version, cluster.Endpoint(), "updateStaticTopic", "-t", "static", "-qn",
		fmt.Sprint(queues), "-c", rig.ClusterName))
	tminus := cluster.Proxy(t)
	homes := map[int]*rig.Broker{}
	for _, b := range cluster.Brokers {
		direct := newRawProducer(t, cluster.Endpoint(), "static", b.Name)
		p := newRawProducer(t, tminus.Endpoint, "static", b.Name)
		for queue := range queues + 1 {
			want := direct.conn.Call(t, direct.request(queue, "direct")).Code
			p.expect(t, want, queue, "held", rig.Pair("DELAY", "1"))
			if want == codec.Success {
				homes[queue] = b
			}
		}
	}
	if len(homes) != queues {
		t.Fatalf("the brokers have %d logical queues, want %d", len(homes), queues)
	}
	for queue, b := range homes {
		awaitQueueHolds(t, b, "static", queue, "direct", "held")
	}
}

func releasesFollowAShrinkingTopic(t *testing.T, cluster *rig.Cluster) {
	t.Helper()
	a := cluster.Brokers[0]
	for topic, after := range map[string]rig.TopicConfig{
		"shrunk":     {Read: 4, Write: 4},
		"unreadable": {Read: 4, Write: 8},
		"draining":   {Read: 8, Write: 4},
	} {
		t.Run(topic, func(t *testing.T) {
			cluster.UpdateTopic(t, a, topic, rig.TopicConfig{Read: 8, Write: 8})
			tminus := cluster.Proxy(t, "--test-clock")
			p := newRawProducer(t, tminus.Endpoint, topic, a.Name)
			p.expect(t, codec.Success, 7, "ordered", inAnHour, rig.Pair("__SHARDINGKEY", "k"))
			p.expect(t, codec.Success, 6, "moves", inAnHour)
			cluster.UpdateTopic(t, a, topic, after)
			tminus.Stop(t) // so that it has no route that is still fresh
			tminus.Start(t)
			tminus.AdvanceClock(t, 2*time.Hour)

			awaitQueueHolds(t, a, topic, 2, "moves")
			if after.Read < 8 {
				expectPending(t, tminus, 1, "--state", "parked")
				cluster.UpdateTopic(t, a, topic, rig.TopicConfig{Read: 8, Write: 8})
				tminus.Stop(t)
				tminus.Start(t)
				tminus.Pending(t, "", "retry", "ordered")
			}
			awaitQueueHolds(t, a, topic, 7, "ordered")
			awaitQueueHolds(t, a, topic, 3)
		})
	}
}

func releasesFollowATopicToAnotherBroker(t *testing.T, cluster *rig.Cluster) {
	t.Helper()
	a, b := cluster.Brokers[0], cluster.Brokers[1]
	cluster.UpdateTopic(t, a, "leaving", rig.TopicConfig{Read: 4, Write: 4})
	cluster.UpdateTopic(t, b, "leaving", rig.TopicConfig{Read: 4, Write: 4})
	cluster.UpdateConfig(t, b, "autoCreateTopicEnable=false")
	tminus := cluster.Proxy(t, "--test-clock")
	newRawProducer(t, tminus.Endpoint, "leaving", b.Name).expect(t, codec.Success, 1, "follows", inAnHour)
	deletion := codec.NewRequest(codec.DeleteTopic, rig.Pair("topic", "leaving"))
	if err := errorOfReply(rig.Dial(t, b.Addr).Call(t, deletion)); err != nil {
		t.Fatal(err)
	}
	tminus.AdvanceClock(t, 2*time.Hour)
	awaitQueueHolds(t, a, "leaving", 1, "follows")
}

// aChangedTableIsNotTrusted must come last: the broker reports the new table from then on.
func aChangedTableIsNotTrusted(t *testing.T, cluster *rig.Cluster) {
	t.Helper()
	a := cluster.Brokers[0]
	cluster.UpdateTopic(t, a, "orders", rig.TopicConfig{Read: 4, Write: 4})
	longDelay := func() codec.Pair { return rig.Pair("__STARTDELIVERTIME", timerIn(20*time.Hour).Value) }

	before := cluster.Proxy(t, "--delay-mode", "level")
	p := newRawProducer(t, before.Endpoint, "orders", a.Name)
	p.expect(t, codec.Success, 0, "the broker's", rig.Pair("DELAY", "6"))
	expectPending(t, before, 0)

	cluster.UpdateConfig(t, a, "messageDelayLevel=1s 1d")
	for _, mode := range []string{"level", "timer"} {
		after := cluster.Proxy(t, "--delay-mode", mode)
		p := newRawProducer(t, after.Endpoint, "orders", a.Name)
		p.expect(t, codec.Success, 0, "timed", longDelay())
		p.expect(t, codec.Success, 0, "level", rig.Pair("DELAY", "2"))
		expectPending(t, after, 2)
	}
	p.expect(t, codec.Success, 0, "timed", longDelay())
	expectPending(t, before, 1)
}
