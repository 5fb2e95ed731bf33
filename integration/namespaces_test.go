//go:build integration

package integration_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

const instanceID = "MQ_INST_1234567890_example"

// The rig creates and reads bare names, so a scenario passes only if the prefix comes off.
func strippedAndBareClientsMeet(t *testing.T) {
	ons := rig.ONS180.In(instanceID)
	for _, to := range targets {
		e := stripSetup.start(t, to).Endpoint
		meet(t, string(to), e, ons.To(rig.Java497))
		if to == target(rig.V497) {
			meet(t, string(to), e, rig.Java497.To(ons))
			inParallel(t, string(to)+"/locks", func(t *testing.T) {
				locksUnder(t, e, ons, rig.SharedCluster(t, rig.V497).Endpoint(), "")
			})
		}
	}
}

func bareClientsJoinANamespace(t *testing.T) {
	ons := rig.ONS180.In(instanceID)
	for _, to := range []target{embeddedTarget, target(rig.V497)} {
		e := addSetup.start(t, to).Endpoint
		meet(t, string(to), e, ons.To(rig.Java497))
		meet(t, string(to), e, rig.Java497.To(ons))
	}

	cluster := rig.SharedCluster(t, rig.V497)
	e, direct := cluster.Proxy(t, "--namespace", "add="+instanceID).Endpoint, cluster.Endpoint()
	inParallel(t, "locks", func(t *testing.T) { locksUnder(t, e, rig.Java497, direct, instanceID+"%") })
	inParallel(t, "dead letters on the broker", func(t *testing.T) {
		topic, group := rejectUntilDead(t, e, rig.Java497)
		dead := direct.AwaitStored(t, "%DLQ%"+instanceID+"%"+group, 1)[0]
		if got, want := dead.Properties.Get("RETRY_TOPIC"), instanceID+"%"+topic; got != want {
			t.Errorf("the dead letter comes from %q, want %q", got, want)
		}
		for _, bare := range []string{topic, "%RETRY%" + group, "%DLQ%" + group} {
			if _, err := direct.Route(bare); err == nil {
				t.Errorf("the broker has the bare topic %s", bare)
			}
		}
	})
	inParallel(t, "a consumer that stays on the broker", func(t *testing.T) {
		a := &app{topic: e.NewTopic(t, "orders"), producer: rig.Java497.Producer(t, rig.ProducerConfig{NameServer: e})}
		a.consumer = ons.Consumer(t, rig.ConsumerConfig{NameServer: direct, Topic: a.topic.Name})
		a.expect(t, a.send(t, rig.Sync, newTimedMessage(a.topic, rig.Now().Add(shortDelay))))
	})
}

// meet takes one library's messages to another's consumers, through delay, retry and transaction.
func meet(t *testing.T, where string, e rig.Endpoint, pair *rig.Library) {
	t.Helper()
	name := where + "/" + pair.Name
	inParallel(t, name+"/delay and retry", func(t *testing.T) { retriesToDeadLetter(t, e, pair) })
	inParallel(t, name+"/transactions", func(t *testing.T) { settlesTransactions(t, e, pair) })
}

// locksUnder checks that an orderly consumer of lib gets its queues, and that
// the broker itself holds its locks under names with prefix, and under no others.
func locksUnder(t *testing.T, e rig.Endpoint, lib *rig.Library, direct rig.Endpoint, prefix string) {
	const broker = "broker-a"
	topic, group := e.NewTopic(t, "orders", broker), rig.Unique("GID_orderly")
	a := startAppOn(t, lib, topic, rig.ConsumerConfig{NameServer: e, Group: group, Orderly: true})
	a.expect(t, a.send(t, rig.Sync, newTimedMessage(topic, rig.Now().Add(shortDelay))))

	conn := rig.Dial(t, direct.BrokerAddr(t, broker, codec.MasterID))
	for _, tried := range []string{"", instanceID + "%"} {
		req := codec.NewRequest(codec.LockQueues)
		req.Body = fmt.Appendf(nil,
			`{"clientId":"rival","consumerGroup":%q,"mqSet":[{"brokerName":%q,"queueId":0,"topic":%q}]}`,
			tried+group, broker, tried+topic.Name)
		var granted struct{ LockOKMQSet []struct{ Topic string } }
		must(t, json.Unmarshal(conn.Call(t, req).Body, &granted))
		if free := len(granted.LockOKMQSet) > 0; free == (tried == prefix) {
			t.Errorf("queue 0 of %s is free: %t", tried+topic.Name, free)
		}
	}
}

func losesItsNamespace(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	retriesToDeadLetter(t, e, lib.In(instanceID))
}

func gainsANamespace(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	topic, _ := rejectUntilDead(t, e, lib)
	if stored := e.Read(t, instanceID+"%"+topic); len(stored) != 1 {
		t.Errorf("under its full name the topic has %d messages, want 1", len(stored))
	}
}
