//go:build integration

package setups_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

// replicatedTopic is a topic on a master with a slave, and a producer's connection to it through tminus.
type replicatedTopic struct {
	name   string
	direct rig.Endpoint
	conn   *rig.Conn
}

func newReplicatedTopic(t *testing.T, c *rig.ControlledCluster, flags ...string) (replicatedTopic, *rig.Tminus) {
	t.Helper()
	c.Brokers[0].AwaitAnswer(t, rig.Credentials{}, codec.Success)
	name := c.Endpoint().NewTopic(t, "orders").Name
	tminus := c.Proxy(t, append(flags, "--test-clock")...)
	conn := rig.Dial(t, tminus.Endpoint.BrokerAddr(t, "broker-a", codec.MasterID))
	return replicatedTopic{name: name, direct: c.Endpoint(), conn: conn}, tminus
}

// hold sends n messages over all queues with a delay of a second, and returns their keys.
func (r replicatedTopic) hold(t *testing.T, n int, properties ...codec.Pair) (keys []string) {
	t.Helper()
	properties = append(properties, codec.Int(compat.PropertyDelayMillis, 1000))
	for i := range n {
		key := rig.Unique("order")
		reply := r.conn.Call(t, rig.NewSend(r.name, i%rig.QueuesPerBroker, key, properties...).Command())
		if reply.Code != codec.Success {
			t.Fatalf("a delayed send got code %d: %s", reply.Code, reply.Remark)
		}
		keys = append(keys, key)
	}
	return keys
}

// awaitExactly waits until a broker has each of the keys once, and nothing else.
func (r replicatedTopic) awaitExactly(t *testing.T, broker string, want []string) {
	t.Helper()
	want = slices.Sorted(slices.Values(want))
	rig.Eventually(t, func() error {
		var got []string
		for _, stored := range r.direct.Read(t, r.name) {
			if stored.Broker == broker {
				got = append(got, stored.Key())
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("%s has %q, want %q", broker, got, want)
		}
		return nil
	})
}

func TestCopiesGoWithoutARepeatWhenTheSlaveReturns(t *testing.T) {
	t.Parallel()
	cluster := rig.StartControlledCluster(t, "inSyncReplicas=2")
	master, slave := cluster.Brokers[0], cluster.Brokers[1]
	topic, tminus := newReplicatedTopic(t, cluster)

	slave.Kill()
	reply := master.AwaitAnswer(t, rig.Credentials{}, codec.FlushSlaveTimeout, codec.SlaveNotAvailable)
	t.Logf("without its slave, the master answers code %d", reply.Code)
	keys := topic.hold(t, 20)
	topic.awaitExactly(t, "broker-a", keys)
	tminus.AwaitMetric(t, "tminus_unconfirmed_messages", 20)

	page, err := tminus.API().List(t.Context(), adminapi.Filter{State: adminapi.Unconfirmed}, "", 100)
	if err != nil || len(page.Messages) != len(keys) {
		t.Errorf("the API lists %d unconfirmed messages, want %d; error %v", len(page.Messages), len(keys), err)
	}
	if answer, err := tminus.API().Edit(t.Context(), adminapi.Cancel, keys[0], adminapi.Edit{}); err == nil {
		t.Errorf("a message that the master has was cancelled: %+v", answer)
	}

	slave.Start(t)
	master.AwaitAnswer(t, rig.Credentials{}, codec.Success)
	// One release, to one queue, shows that the slave has all that came before it.
	keys = append(keys, topic.hold(t, 1)...)
	tminus.AwaitMetric(t, "tminus_unconfirmed_messages", 0)
	tminus.AwaitMetric(t, `tminus_unconfirmed_total{outcome="confirmed"}`, 20)
	tminus.AwaitMetric(t, "tminus_unconfirmed_total", 20)
	tminus.AwaitMetric(t, "tminus_held_messages", 0)
	topic.awaitExactly(t, "broker-a", keys)

	// It was right to let them go.
	slave.AwaitTopic(t, topic.name)
	master.Kill()
	cluster.AwaitMaster(t, slave)
	topic.awaitExactly(t, "broker-a", keys)
}

func TestTooFewInSyncReplicasIsAnOutage(t *testing.T) {
	t.Parallel()
	const brokerUp = `tminus_broker_up{broker="broker-a"}`
	cluster := rig.StartControlledCluster(t, "inSyncReplicas=2", "minInSyncReplicas=2")
	master, slave := cluster.Brokers[0], cluster.Brokers[1]
	cluster.AddBroker(t, rig.BrokerConfig{Name: "broker-b"})
	cluster.Endpoint().BrokerAddr(t, "broker-b", codec.MasterID)
	topic, tminus := newReplicatedTopic(t, cluster, "--reroute-after", "2s")
	tminus.AwaitMetric(t, brokerUp, 1)

	slave.Kill()
	reply := master.AwaitAnswer(t, rig.Credentials{}, codec.SystemError)
	if !strings.Contains(reply.Remark, "in-sync replicas not enough") {
		t.Fatalf("without its slave, the master answers %q", reply.Remark)
	}
	// These are ahead of the others in their lanes.
	pinned := topic.hold(t, 4, rig.Pair("__SHARDINGKEY", "customer-7"))
	free := topic.hold(t, 20)
	topic.awaitExactly(t, "broker-b", free)
	tminus.AwaitMetric(t, brokerUp, 0)

	// A refusal would be parked by now. The advance fails as it should, once the clock has moved.
	err := tminus.TryAdvanceClock(time.Hour)
	if !strings.Contains(fmt.Sprint(err), "they stay held") {
		t.Errorf("an hour later, want the messages with a sharding key still held; got error %v", err)
	}
	tminus.AwaitMetric(t, "tminus_held_messages", float64(len(pinned)))

	slave.Start(t)
	topic.awaitExactly(t, "broker-a", pinned)
	topic.awaitExactly(t, "broker-b", free)
	tminus.AwaitMetric(t, brokerUp, 1)
	tminus.AwaitMetric(t, "tminus_parked_messages", 0)
}
