//go:build integration

package setups_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

// holdMany sends messages that ask for their time in both ways. Every tenth has a name.
func holdMany(t *testing.T, p rawProducer, prefix string, count int, wait time.Duration) map[string]rig.Millis {
	t.Helper()
	dues := map[string]rig.Millis{}
	for i := range count {
		key := fmt.Sprint(prefix, i)
		dues[key] = rig.Now().Add(wait + time.Duration(i)*7*time.Millisecond)
		name := []string{"__STARTDELIVERTIME", "TIMER_DELIVER_MS"}[i%2]
		properties := []codec.Pair{rig.Pair(name, dues[key].String())}
		if i%10 == 0 {
			properties = append(properties, rig.Pair("TMINUS_TIMER", key))
		}
		p.expect(t, codec.Success, i%rig.QueuesPerBroker, key, properties...)
	}
	return dues
}

func handOver(t *testing.T, tminus *rig.Tminus, status int) (done adminapi.Progress) {
	t.Helper()
	out, _ := rig.RunCommand(t, status, "pending", "--admin", tminus.Admin, "handover", "--all", "--yes", "--json")
	must(t, json.Unmarshal([]byte(out), &done))
	return done
}

// expectArrivals checks that each message is stored once, not early, and at most that late.
func expectArrivals(t *testing.T, e rig.Endpoint, topic string, dues map[string]rig.Millis, maxLate time.Duration) {
	t.Helper()
	for _, due := range dues {
		due.Wait()
	}
	least, most := time.Hour, -time.Hour
	seen := map[string]bool{}
	for _, m := range e.AwaitStored(t, topic, len(dues)) {
		due, wanted := dues[m.Key()]
		late := rig.Millis(m.StoreTime).Sub(due)
		if !wanted || seen[m.Key()] || late < 0 || late > maxLate {
			t.Errorf("%s came %s late; wanted: %t, a repeat: %t", m.Key(), late, wanted, seen[m.Key()])
		}
		seen[m.Key()] = true
		least = min(least, late)
		most = max(most, late)
	}
	t.Logf("%d arrived, from %s to %s late", len(seen), least, most)
}

func TestAfterAHandoverTheTimerDeliversAll(t *testing.T) {
	cluster := rig.StartCluster(t, rig.V550, 1, rig.BrokerConfig{Name: "broker-a"})
	topic := cluster.Endpoint().NewTopic(t, "handover").Name
	redis := rig.StartRedis(t)
	first := cluster.Proxy(t, "--redis", redis.URL())
	second := cluster.Proxy(t, "--redis", redis.URL())
	producer := newRawProducer(t, first.Endpoint, topic, "broker-a")
	dues := holdMany(t, producer, "m", 600, 50*time.Second)

	if done := handOver(t, second, 0); done.Changed != int64(len(dues)) || done.MaybeSent != 0 {
		t.Fatalf("the handover: %+v", done)
	}
	producer.expect(t, codec.MessageIllegal, 0, "cancel", rig.Pair("TMINUS_TIMER", "m0"),
		rig.Pair("TMINUS_CANCEL", "true"))
	expectPending(t, first, 0)
	first.Stop(t)
	second.Stop(t)
	expectArrivals(t, cluster.Endpoint(), topic, dues, time.Minute)
}

func TestAHandoverToLevelsReportsTheRest(t *testing.T) {
	cluster := rig.StartCluster(t, rig.V497, 1, rig.BrokerConfig{Name: "broker-a"})
	topic := cluster.Endpoint().NewTopic(t, "handover").Name
	tminus := cluster.Proxy(t)
	producer := newRawProducer(t, tminus.Endpoint, topic, "broker-a")
	far := holdMany(t, producer, "far", 20, time.Hour) // the last level is a minute
	dues := holdMany(t, producer, "m", 300, 55*time.Second)

	done := handOver(t, tminus, 1)
	if done.Changed != int64(len(dues)) || len(done.Left) != 1 || done.Left[0].Reason != adminapi.NoFit ||
		done.Left[0].Count != int64(len(far)) || done.Left[0].LastDue != adminapi.Time(far["far19"]) {
		t.Fatalf("the handover: %+v", done)
	}
	expectPending(t, tminus, len(far))
	tminus.Stop(t)
	expectArrivals(t, cluster.Endpoint(), topic, dues, time.Minute)
}
