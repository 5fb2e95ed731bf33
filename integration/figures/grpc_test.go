//go:build integration

package figures_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/bench"
)

// grpcWarmUps are the rounds that a JVM needs to compile its paths.
const grpcWarmUps = 2

// grpcProxy is one server of gRPC clients, and its figures.
type grpcProxy struct {
	name     string
	endpoint rig.Endpoint
	process  *rig.Daemon

	sends, sendCPU, receives, p50, p99 samples
}

// measure uses a new topic, so that no earlier messages have to be consumed first.
func (p *grpcProxy) measure(b *testing.B, c *rig.Cluster, run string, d time.Duration) bench.Result {
	cfg := settings(p.endpoint, c.Endpoint().NewTopic(b, "grpc"), run)
	cfg.GRPC = true
	cfg.Property = bench.DefaultGRPCConfig().Property
	cfg.Duration = d
	if run != bench.Send {
		cfg.Group = rig.Unique("grpc")
		c.Endpoint().LimitRetries(b, cfg.Group, 16) // Apache's proxy creates no group
	}
	return measure(b, cfg)
}

func (p *grpcProxy) warmUp(b *testing.B, c *rig.Cluster) {
	received := p.measure(b, c, bench.Receive, 8*time.Second) // it sends, too
	steady := p.measure(b, c, bench.Steady, 2*time.Second)
	fmt.Printf("warming up, %s: %.0f receives/s, p99 %.1f ms\n", p.name, received.PerSecond, steady.P99)
	p.process.ResetPeak(b)
}

func (p *grpcProxy) takeTurn(b *testing.B, c *rig.Cluster) {
	before := p.process.Usage(b).CPU
	sent := p.measure(b, c, bench.Send, 4*time.Second)
	cpu := float64((p.process.Usage(b).CPU - before).Microseconds()) / float64(sent.Messages)
	received := p.measure(b, c, bench.Receive, 3*time.Second)
	fmt.Printf("%s: %.0f sends/s at %.0f µs, %.0f receives/s\n", p.name, sent.PerSecond, cpu, received.PerSecond)
	p.sends = append(p.sends, sent.PerSecond)
	p.sendCPU = append(p.sendCPU, cpu)
	p.receives = append(p.receives, received.PerSecond)
}

func (p *grpcProxy) measureSteady(b *testing.B, c *rig.Cluster) {
	steady := p.measure(b, c, bench.Steady, 5*time.Second)
	fmt.Printf("%s: p99 %.1f ms, %d early\n", p.name, steady.P99, steady.Early)
	p.p50 = append(p.p50, steady.P50)
	p.p99 = append(p.p99, steady.P99)
}

func BenchmarkPublishedGRPC(b *testing.B) {
	c := startStock(b, rig.V550)
	process, endpoint := c.StartApacheGRPC(b)
	apache := &grpcProxy{name: "Apache's proxy", endpoint: endpoint, process: process}
	s := c.Proxy(b)
	tminus := &grpcProxy{name: "tminus", endpoint: s.Endpoint, process: s.Daemon}
	both := []*grpcProxy{tminus, apache}
	// After receives through Apache's proxy, the broker works on their records for a minute or more.
	// So lateness is measured first, and each proxy's before the next has run.
	for _, p := range both {
		for range grpcWarmUps {
			p.warmUp(b, c)
		}
		for range rounds {
			p.measureSteady(b, c)
		}
	}
	for range rounds {
		for _, p := range both {
			p.takeTurn(b, c)
		}
	}

	figures := newTable("Through", "Sends", "The proxy's CPU for each", "Received and acknowledged", "Most memory",
		"Steady: p50", "p99")
	for _, p := range both {
		figures.row(p.name, p.sends.in("/s"), p.sendCPU.in(" µs"), p.receives.in("/s"),
			megabytes(p.process.Usage(b).Peak), p.p50.in(" ms"), p.p99.in(" ms"))
	}
	publish(b, "grpc", figures.String())
}
