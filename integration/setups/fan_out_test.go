//go:build integration

package setups_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func TestOneLargeMessageReachesHundredsOfLongPolls(t *testing.T) {
	const memoryBound = 256_000_000
	fanOut := func(t *testing.T, start func(*testing.T) *rig.Tminus) {
		for _, consumers := range []int{100, 400} {
			t.Run(fmt.Sprint(consumers), func(t *testing.T) {
				tminus := start(t)
				tminus.FanOut(t, consumers, 2*time.Second)
				peak := tminus.Usage(t).Peak
				t.Logf("resident memory peaked at %d MB", peak/1e6)
				if peak >= memoryBound {
					t.Errorf("resident memory passed %d MB", int(memoryBound/1e6))
				}
			})
		}
	}
	t.Run("embedded", func(t *testing.T) {
		fanOut(t, func(t *testing.T) *rig.Tminus { return rig.StartEmbedded(t) })
	})
	t.Run("Apache", func(t *testing.T) {
		// Otherwise the broker copies the message for each consumer, and its own memory runs out.
		broker := rig.BrokerConfig{Name: "broker-a", Settings: []string{"transferMsgByHeap=false"}}
		cluster := rig.StartCluster(t, rig.V497, 1, broker)
		fanOut(t, func(t *testing.T) *rig.Tminus { return cluster.Proxy(t) })
	})
}

func TestConsumersThatStopReadingHoldUpTheOthersOnlyForAWhile(t *testing.T) {
	tminus := rig.StartEmbedded(t)
	addr := string(tminus.Endpoint)
	topic := tminus.Endpoint.NewTopic(t, "unread").Name
	send := rig.NewSend(topic, 0, "large")
	send.Body = make([]byte, 4_000_000)
	rig.Dial(t, addr).Call(t, send.Command())
	for range 12 {
		frozen := rig.Dial(t, addr)
		for range 5 {
			frozen.Post(t, rig.PullRequest(topic, 0, 0))
		}
	}
	tminus.FanOut(t, 20, 0)
	if log := tminus.Log(t); !strings.Contains(log, "it has read none of its") {
		t.Errorf("no consumer was closed for not reading:\n%s", log)
	}
}
