//go:build integration

package figures_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/bench"
)

// startWarm returns a 4.9.7 whose code for sends and pulls has been compiled, and a topic on it.
func startWarm(b *testing.B) (*rig.Cluster, rig.Topic) {
	c := startStock(b, rig.V497)
	topic := c.Endpoint().NewTopic(b, "steady")
	cfg := settings(c.Endpoint(), topic, bench.Send, bench.Pull, bench.Steady)
	cfg.Property, cfg.Rate, cfg.Duration = codec.PropertyDelayLevel, 3000, 4*time.Second
	measure(b, cfg)
	return c, topic
}

func steadyP99(b *testing.B, s *rig.Tminus, topic rig.Topic) (p99 samples) {
	for range rounds {
		cfg := settings(s.Endpoint, topic, bench.Steady)
		cfg.Duration = 3 * time.Second
		r := measure(b, cfg)
		if p99 = append(p99, r.P99); r.Early > 0 {
			b.Fatalf("%d were early", r.Early)
		}
	}
	return p99
}

// awaitIdle returns after a second in which s took less than a twentieth of a core.
func awaitIdle(b *testing.B, s *rig.Tminus) {
	for range 300 {
		before := s.Usage(b).CPU
		if time.Sleep(time.Second); s.Usage(b).CPU-before < 50*time.Millisecond {
			return
		}
	}
	b.Fatal("tminus is still busy after five minutes with no load")
}

func BenchmarkPublishedBacklog(b *testing.B) {
	c, topic := startWarm(b)
	s := c.Proxy(b)
	fill := load{topic: c.Endpoint().NewTopic(b, "backlog"), size: 256, connections: 1, inFlight: 512, delay: inAMonth}
	figures := newTable("Held", "Filled at", "Most memory so far", "Ready after SIGKILL", "Steady p99, at once",
		"and after compactions", "Disk")
	figures.row("0", "", "", "", "", steadyP99(b, s, topic).in(" ms"), "")
	peak, held := 0.0, 0
	for _, count := range []int{300_000, 1_000_000, 3_000_000, 10_000_000} {
		start := time.Now()
		fill.send(b, s.Endpoint, held, count)
		rate := float64(count-held) / time.Since(start).Seconds()
		peak = max(peak, float64(s.Usage(b).Peak)/1e6)
		held = count

		s.Kill()
		start = time.Now()
		s.Start(b)
		ready := time.Since(start).Seconds()
		if s.Held != count {
			b.Fatalf("%d are held after the kill, want %d", s.Held, count)
		}
		atOnce := steadyP99(b, s, topic)
		awaitIdle(b, s)
		figures.row(number(float64(count)), number(rate)+"/s", number(peak)+" MB", number(ready)+" s",
			atOnce.in(" ms"), steadyP99(b, s, topic).in(" ms"), megabytes(diskUse(b, s.DataDir)))
		fmt.Print(figures)
	}
	publish(b, "backlog", figures.String())
}

func BenchmarkPublishedWidth(b *testing.B) {
	c, few := startWarm(b)
	s, many := c.Proxy(b, "--levels", "1s 1s 1s 1s 1s 1s 1s 1s 1s 1s"), c.Endpoint().CreateTopic(b, "wide", 1000)
	const rate, count = 1000, 10_000
	levels := func(levels int) func(int) codec.Pair {
		return func(n int) codec.Pair { return codec.Int(codec.PropertyDelayLevel, 1+n/1000%levels) }
	}
	loads := []struct {
		name string
		load
		cpu samples
	}{
		{name: "Held and released, in 4 lanes", load: load{few, 1024, 1, 64, rate, levels(1), false}},
		{name: "Held and released, in 10,000 lanes", load: load{many, 1024, 1, 64, rate, levels(10), false}},
		{name: "Relayed, on 4 connections", load: load{few, 1024, 4, 16, rate, nil, false}},
		{name: "Relayed, on 1,000 connections", load: load{few, 1024, 1000, 1, rate, nil, false}},
	}
	for round := range 1 + rounds {
		for i := range loads {
			before := s.Usage(b).CPU
			loads[i].send(b, s.Endpoint, 0, count)
			awaitEmpty(b, s, adminapi.Filter{})
			if round > 0 {
				loads[i].cpu = append(loads[i].cpu, float64((s.Usage(b).CPU-before).Microseconds())/count)
			}
		}
	}
	figures := newTable("At 1,000 a second", "tminus's CPU for each")
	for _, l := range loads {
		figures.row(l.name, l.cpu.in(" µs"))
	}
	publish(b, "width", figures.String())
}

func awaitEmpty(b *testing.B, s *rig.Tminus, f adminapi.Filter) {
	rig.Eventually(b, func() error {
		if left, err := s.API().Count(b.Context(), f); err != nil || left.Count > 0 {
			return fmt.Errorf("%d are held: %w", left.Count, err)
		}
		return nil
	})
}
