//go:build integration

package integration_test

import (
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func TestRestartKeepsPortsAndHeldMessages(t *testing.T) {
	rig.OnTurn(t, 1, 3)
	t.Parallel()
	cluster := rig.SharedCluster(t, rig.V497)
	for name, flags := range map[string][]string{"a range of ports": nil, "free ports": {"--broker-ports", "0"}} {
		inParallel(t, name, func(t *testing.T) {
			tminus := cluster.Proxy(t, flags...)
			e := tminus.Endpoint
			// Meeting the last broker first gives an assignment that a fresh start would not repeat.
			_, err := e.Route(cluster.Endpoint().NewTopic(t, "first-seen", "broker-b").Name)
			must(t, err)
			a := startApp(t, e, rig.ONS180)
			addrs := make(map[string]string)
			for _, b := range cluster.Brokers {
				addrs[b.Name] = e.BrokerAddr(t, b.Name, codec.MasterID)
			}
			var messages []sent
			for range a.topic.Queues {
				messages = append(messages,
					a.send(t, rig.Sync, newTimedMessage(a.topic, rig.Now().Add(20*time.Second))))
			}

			expectHeld(t, tminus, len(messages))

			// A client with a cached route dials its broker before it asks for anything.
			for _, addr := range addrs {
				reply := rig.Dial(t, addr).Call(t, rig.PullRequest(a.topic.Name, 0, 0))
				if reply.Code != codec.Success {
					t.Errorf("a pull from %s got code %d: %s", addr, reply.Code, reply.Remark)
				}
			}
			for name, want := range addrs {
				if got := e.BrokerAddr(t, name, codec.MasterID); got != want {
					t.Errorf("%s moved from %s to %s", name, want, got)
				}
			}
			a.expectAll(t, messages)
		})
	}
}
