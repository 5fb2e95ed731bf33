//go:build integration

package figures_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/bench"
)

// mechanism is one way of delaying messages, and its figures.
type mechanism struct {
	name     string
	property string

	p50, p99, early, drained, beside, accepted samples
	steady, burst                              []*bench.Delivery

	redis    *rig.Redis // if it has one
	redisCPU samples    // in microseconds, for each message of a burst
}

// entrant is a mechanism that is running.
type entrant struct {
	*mechanism
	endpoint rig.Endpoint
	run      []string
	cold     bool // it is the first to use its broker
}

const beside = "beside"

// contest takes the entrants in turn, round after round.
func contest(b *testing.B, entrants ...entrant) {
	rates, topics := make([]float64, len(entrants)), make([]rig.Topic, len(entrants))
	for round := range 1 + rounds {
		for i, e := range entrants {
			m := e.mechanism
			if round == 0 {
				topics[i], m = e.endpoint.NewTopic(b, "delays"), &mechanism{property: m.property}
			}
			for _, run := range e.run {
				cfg := settings(e.endpoint, topics[i], run)
				if cfg.Property = m.property; run == beside {
					cfg.Run, cfg.Bystander = []string{bench.Burst}, true
				}
				if m.property == codec.PropertyDelayLevel {
					cfg.Delay = time.Second // the first level
				}
				switch {
				case round > 0:
					cfg.Lead = time.Duration(1.5*float64(cfg.Burst)/max(rates[i], 1)*float64(time.Second)) +
						2*time.Second
				case run == beside:
					continue
				case !e.cold:
					cfg.Duration, cfg.Lead = 3*time.Second, 12*time.Second
				default: // a cold broker's first second says little of how long a burst will take to send
					cfg.Duration, cfg.Lead = 3*time.Second, 30*time.Second
				}
				r := m.measure(b, cfg)
				fmt.Printf("round %d, %s, %s: %.0f/s, p99 %.1f ms, last %.0f ms\n",
					round, e.name, run, r.PerSecond, r.P99, r.Max)
				if m.note(run, r); run == bench.Burst {
					rates[i] = r.PerSecond
				}
			}
		}
	}
}

func (m *mechanism) measure(b *testing.B, cfg bench.Config) bench.Result {
	if m.redis == nil || cfg.Run[0] != bench.Burst {
		return measure(b, cfg)
	}
	before := m.redis.CPU(b)
	r := measure(b, cfg)
	m.redisCPU = append(m.redisCPU, (m.redis.CPU(b)-before).Seconds()*1e6/float64(r.Messages))
	fmt.Printf("Redis's CPU for each: %.1f µs\n", m.redisCPU[len(m.redisCPU)-1])
	return r
}

func withoutHistory(flags ...string) []string { return append(flags, "--history", "0") }

// redisMemory returns what Redis takes for each of 200,000 messages of 100 bytes.
func redisMemory(b *testing.B, c *rig.Cluster) float64 {
	const count = 200_000
	server := startRedis(b)
	s := c.Proxy(b, withoutHistory("--redis", server.URL())...)
	empty := server.Memory(b)
	sends := load{topic: c.Endpoint().NewTopic(b, "memory"), size: 100, connections: 1, inFlight: 128, delay: inAMonth}
	sends.send(b, s.Endpoint, 0, count)
	s.Stop(b)
	each := (server.Memory(b) - empty) / count
	fmt.Printf("Redis's memory for each: %.0f B\n", each)
	return each
}

func (m *mechanism) note(run string, r bench.Result) {
	switch run {
	case bench.Steady:
		m.p50, m.p99, m.early = append(m.p50, r.P50), append(m.p99, r.P99), append(m.early,
			100*float64(r.Early)/float64(r.Messages))
		m.steady = append(m.steady, r.Delivery)
	case bench.Burst:
		m.drained, m.accepted, m.burst = append(m.drained, r.Max/1000), append(m.accepted, r.PerSecond), append(m.burst,
			r.Delivery)
	case beside:
		m.beside = append(m.beside, r.Bystander.P99)
	}
}

func BenchmarkPublishedDelays(b *testing.B) {
	var all []*mechanism
	add := func(name, property string) *mechanism {
		all = append(all, &mechanism{name: name, property: property})
		return all[len(all)-1]
	}
	const ours, at = compat.PropertyStartDeliverTime, compat.PropertyDeliverAt
	pebble, barePebble := add("tminus", ours), add("tminus, --history 0", ours)
	redis, bareRedis := add("tminus on Redis", ours), add("tminus on Redis, --history 0", ours)
	timer, synced := add("5.5.0 timer", at), add("5.5.0 timer, SYNC_FLUSH", at)
	fine, rocks := add("5.5.0 timer, 100 ms tick", at), add("5.5.0 timer on RocksDB", at)
	steady, burst, both := []string{bench.Steady}, []string{bench.Burst}, []string{bench.Steady, bench.Burst}

	var floor samples
	var memory float64
	b.Run("5.5.0", func(b *testing.B) {
		c := startStock(b, rig.V550)
		onPebble := c.Proxy(b).Endpoint
		onRedis := c.Proxy(b, "--redis", startRedis(b).URL()).Endpoint
		contest(b, entrant{timer, c.Endpoint(), steady, true}, entrant{pebble, onPebble, steady, false},
			entrant{redis, onRedis, steady, false})

		// The machine's speed drifts, so the bursts that are compared most take turns.
		bareRedis.redis = startRedis(b)
		contest(b, entrant{timer, c.Endpoint(), burst, true},
			entrant{barePebble, c.Proxy(b, withoutHistory()...).Endpoint, burst, false},
			entrant{synced, startStock(b, rig.V550, "flushDiskType=SYNC_FLUSH").Endpoint(), burst, true},
			entrant{bareRedis, c.Proxy(b, withoutHistory("--redis", bareRedis.redis.URL())...).Endpoint, burst, false},
			entrant{pebble, onPebble, []string{bench.Burst, beside}, false},
			entrant{redis, onRedis, burst, false})
		floor = bareBatches(b, c.Endpoint())
		memory = redisMemory(b, c)
	})
	for _, alone := range []struct {
		*mechanism
		version  rig.Version
		run      []string
		settings []string
	}{
		{fine, rig.V550, both, []string{"timerPrecisionMs=100"}},
		{rocks, rig.V550, both, []string{"timerRocksDBEnable=true"}},
		{add("4.9.7 levels", codec.PropertyDelayLevel), rig.V497, steady, nil},
		{add("4.5.1 levels", codec.PropertyDelayLevel), rig.V451, steady, nil},
	} {
		b.Run(alone.name, func(b *testing.B) {
			c := startStock(b, alone.version, alone.settings...)
			contest(b, entrant{alone.mechanism, c.Endpoint(), alone.run, true})
		})
	}
	if b.Failed() {
		return
	}

	figures := newTable("Held by", "Steady: early", "p50", "p99", "Burst: accepted", "last stored after")
	var steadyCurves, burstCurves []curve
	for _, m := range all {
		early := ""
		if len(m.early) > 0 {
			early = fmt.Sprintf("up to %.3g%%", slices.Max(m.early))
			steadyCurves = append(steadyCurves,
				curve{m.name, m.steady[slices.Index(m.p99, m.p99.median())].Percentiles})
		}
		if early == "up to 0%" {
			early = "none"
		}
		if len(m.drained) > 0 && m != barePebble && m != bareRedis {
			burstCurves = append(burstCurves,
				curve{m.name, m.burst[slices.Index(m.drained, m.drained.median())].Percentiles})
		}
		figures.row(m.name, early, m.p50.in(" ms"), m.p99.in(" ms"), m.accepted.in("/s"), m.drained.in(" s"))
	}
	figures.row("No proxy: prepared batches, sent to 5.5.0", "", "", "", "", floor.in(" s"))
	more := newTable("Also measured", "Figure")
	more.row("Another topic's p99 during a burst, on Pebble", pebble.beside.in(" ms"))
	more.row("Redis's CPU to hold and release a message, with --history 0", bareRedis.redisCPU.in(" µs"))
	more.row("Redis's memory for a message of 100 bytes, with --history 0", number(memory)+" bytes")
	publish(b, "delays", figures.String()+"\n"+more.String()+"\n"+
		chart(b, "lateness", "Steady: the share of messages that had arrived",
			axis{[]float64{0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000}, true}, steadyCurves)+"\n"+
		chart(b, "burst", "Burst: the share of 100,000 that had been stored",
			axis{[]float64{0, 500, 1000, 1500, 2000, 2500, 3000, 3500, 4000}, false}, burstCurves))
}
