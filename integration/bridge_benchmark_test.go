//go:build integration

package integration_test

import (
	"slices"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/bridge"
)

// BenchmarkBridge copies a backlog of 1 KiB messages from 4.5.1 to 5.5.0, and compares that
// with sending as many straight to 5.5.0, one by one with 128 in flight. The bridge's time
// runs from its start to its exit. Each figure is the median of three rounds, after one to warm up.
func BenchmarkBridge(b *testing.B) {
	const rounds = 3
	messages := 50_000
	if testing.Short() { // too few to measure, and enough to try it
		messages = 3_000
	}
	source, target := rig.SharedCluster(b, rig.V451), rig.SharedCluster(b, rig.V550)
	backlog, front := source.Endpoint().NewTopic(b, "backlog"), target.Proxy(b).Endpoint
	pipelineSends(b, source.Brokers[0].Addr, backlog.Name, messages)

	bridgeTo := func(e rig.Endpoint) func(string) {
		return func(topic string) {
			statuses := bridgeStep[bridge.Status](b, "run",
				bridgeFlags(b, source.Endpoint(), e, backlog.Name+"="+topic), "--once")
			if copied := statuses[len(statuses)-1].Copied; copied != int64(messages) {
				b.Fatalf("%d of %d were copied", copied, messages)
			}
		}
	}
	ways := []struct {
		unit  string
		move  func(topic string)
		rates []float64
	}{
		{unit: "direct-msgs/s", move: func(topic string) { pipelineSends(b, target.Brokers[0].Addr, topic, messages) }},
		{unit: "bridge-msgs/s", move: bridgeTo(target.Endpoint())},
		{unit: "bridge-via-tminus-msgs/s", move: bridgeTo(front)},
	}
	for range 1 + rounds {
		for i := range ways {
			topic := target.Endpoint().NewTopic(b, "measured")
			began := time.Now()
			ways[i].move(topic.Name)
			ways[i].rates = append(ways[i].rates, float64(messages)/time.Since(began).Seconds())
		}
	}
	for _, way := range ways {
		b.Logf("%s: %.0f", way.unit, way.rates)
		b.ReportMetric(slices.Sorted(slices.Values(way.rates[1:]))[rounds/2], way.unit)
	}
	b.ReportMetric(0, "ns/op")
}
