//go:build integration

package setups_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// On DLedger, 4.8.0 numbers a batch's messages before it takes its lock. A batch that meets
// another send to its queue loses some of them.
func TestNoReleaseIsLostOnDLedger(t *testing.T) {
	cluster := rig.StartCluster(t, "4.8.0", 1, rig.BrokerConfig{Name: "broker-a", Settings: []string{
		"enableDLegerCommitLog=true", "dLegerGroup=broker-a", "dLegerSelfId=n0",
		fmt.Sprintf("dLegerPeers=n0-127.0.0.1:%d", rig.FreePorts(t, 1)), "sendMessageThreadPoolNums=16",
	}})
	a := cluster.Brokers[0]
	cluster.UpdateTopic(t, a, "orders", rig.TopicConfig{Read: 1, Write: 1})
	tminus := cluster.Proxy(t)
	p := newRawProducer(t, tminus.Endpoint, "orders", a.Name)

	const count = 2000
	start := rig.Now().Add(4 * time.Second)
	for i := range count {
		due := start.Add(time.Duration(i/10) * 10 * time.Millisecond)
		p.expect(t, codec.Success, 0, fmt.Sprint("held-", i), rig.Pair("TIMER_DELIVER_MS", due.String()))
	}
	plain := newRawProducer(t, cluster.Endpoint(), "orders", a.Name)
	for rig.Now() < start.Add(3*time.Second) {
		var burst []*codec.Command
		for range 8 {
			burst = append(burst, plain.request(0, "plain"))
		}
		plain.conn.Pipeline(t, burst...)
	}
	rig.Eventually(t, func() error {
		if left := tminus.Pending(t, "", "export"); left != "" {
			return fmt.Errorf("tminus still holds %.200s", left)
		}
		return nil
	})
	plain.expect(t, codec.Success, 0, "last")

	seen := map[string]bool{}
	rig.Eventually(t, func() error {
		for _, record := range a.ReadQueue(t, "orders", 0) {
			seen[string(record.Body)] = true
		}
		if !seen["last"] {
			return fmt.Errorf("the queue shows %d different messages, and not yet the last", len(seen))
		}
		return nil
	})
	var lost []string
	for i := range count {
		if key := fmt.Sprint("held-", i); !seen[key] {
			lost = append(lost, key)
		}
	}
	if len(lost) > 0 {
		t.Errorf("%d of %d are lost, from %s on", len(lost), count, lost[0])
	}
}
