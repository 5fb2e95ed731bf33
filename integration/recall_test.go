//go:build integration

package integration_test

import (
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func TestRecallWithdrawsAHeldMessage(t *testing.T) {
	t.Parallel()
	for _, v := range []rig.Version{rig.V497, rig.V550} {
		inParallel(t, string(v), func(t *testing.T) {
			recallWithdrawsAHeldMessage(t, rig.SharedCluster(t, v).Proxy(t).Endpoint)
		})
	}
}

func recallWithdrawsAHeldMessage(t *testing.T, e rig.Endpoint) {
	t.Helper()
	a := startApp(t, e, rig.Java550)
	due := rig.Now().Add(15 * time.Second)
	recalled := a.send(t, rig.Sync, newTimedMessage(a.topic, due))
	kept := a.send(t, rig.Sync, newTimedMessage(a.topic, due.Add(time.Second)))
	must(t, a.producer.Recall(a.topic.Name, recalled.RecallHandle))

	a.expect(t, kept)
	a.flush(t)
	if len(a.consumer.Of(recalled.Key)) > 0 {
		t.Error("the recalled message was delivered")
	}
	for state, s := range map[string]sent{"recalled": recalled, "delivered": kept} {
		err := a.producer.Recall(a.topic.Name, s.RecallHandle)
		if rig.ResponseCode(err) != int(codec.IllegalOperation) {
			t.Errorf("recalling a %s message gave %v, want code 604", state, err)
		}
	}
}
