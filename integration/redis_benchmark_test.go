//go:build integration

package integration_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/redisstore"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

const (
	redisGroup = 128
	benchEpoch = 1_800_000_000_000
	// envelopeSize is about what tminus stores beside a body: the send's header and properties.
	envelopeSize = 300
)

type redisBench struct {
	*testing.B
	server *rig.Redis
	shard  delay.Store
}

func newRedisBench(b *testing.B, settings ...string) redisBench {
	r := redisBench{B: b, server: rig.StartRedis(b, settings...)}
	url, err := redisstore.ParseURL(r.server.URL())
	must(r, err)
	db, err := redisstore.Open(b.Context(), url, redisstore.Options{Logger: slog.New(slog.DiscardHandler)})
	must(r, err)
	b.Cleanup(func() { must(r, db.Close()) })
	r.shard = db.Shards()[0]
	return r
}

func benchLane(n int) delay.Lane {
	return delay.Lane{Broker: "broker-a", Topic: fmt.Sprint("order-events-", n/8), Queue: int32(n % 8), Level: 18}
}

func benchKey(n int) string { return fmt.Sprintf("7F000001%024X", n) }

// A dueTime is given a message's number.
type dueTime func(n int) int64

// inTurn is as for order time-outs, which all have the same delay.
func inTurn(n int) int64 { return benchEpoch + int64(n) }

// atRandom spreads them over a week. Each message then changes a page and a tally of its own.
func atRandom(int) int64 { return benchEpoch + rand.Int64N(7*24*3600_000) }

// fill adds messages with a UNIQ_KEY each.
func (r redisBench) fill(count, lanes, body int, due dueTime) {
	payload, group := make([]byte, body+envelopeSize), make([]delay.Message, 0, redisGroup)
	for n := range count {
		lane := benchLane(n % lanes)
		group = append(group, delay.Message{Payload: payload, Entry: delay.Entry{
			ID: delay.MakeID(uint64(n), lane), Lane: lane, Due: due(n), Accepted: benchEpoch - 1800_000,
			Keys: []string{benchKey(n)},
		}})
		if len(group) == redisGroup || n == count-1 {
			must(r, r.shard.Add(r.Context(), group))
			group = group[:0]
		}
	}
}

// BenchmarkRedisShard takes messages through one shard, one call at a time. Rewrites
// of the append-only file are off, as they would need a core of their own.
func BenchmarkRedisShard(b *testing.B) {
	for _, c := range []struct {
		name string
		body int
		due  dueTime
	}{
		{"100B", 100, inTurn}, {"1KiB", 1024, inTurn}, {"4KiB", 4096, inTurn},
		{"100B-at-random", 100, atRandom}, {"1KiB-at-random", 1024, atRandom},
	} {
		b.Run(c.name, func(b *testing.B) {
			const lanes = 4
			r, n := newRedisBench(b, "auto-aof-rewrite-percentage 0"), float64(b.N)
			phase := func(name string, work func()) {
				start, cpu := time.Now(), r.server.CPU(b)
				work()
				b.ReportMetric(n/time.Since(start).Seconds(), name+"s/s")
				b.ReportMetric((r.server.CPU(b)-cpu).Seconds()*1e6/n, "redis-µs/"+name)
			}
			empty := r.server.Memory(b)
			b.ReportAllocs()
			b.ResetTimer()
			phase("add", func() { r.fill(b.N, lanes, c.body, c.due) })
			b.ReportMetric((r.server.Memory(b)-empty)/n, "bytes/message")

			term, err := r.shard.Lead(b.Context(), "me", time.Hour)
			must(r, err)
			phase("release", func() {
				for lane := range lanes {
					for next := int64(1); next != 0; {
						var claimed []delay.Message
						claimed, next, err = r.shard.Claim(b.Context(), term, benchLane(lane),
							delay.Window{Until: 1 << 50, Messages: delay.QueueFlight, Bytes: 512 << 10})
						must(r, err)
						outcomes := make([]delay.Outcome, len(claimed))
						for i := range claimed {
							outcomes[i] = delay.Outcome{ID: claimed[i].ID, Fate: delay.Remove}
						}
						must(r, r.shard.Settle(b.Context(), term, outcomes))
					}
				}
			})
		})
	}
}

// BenchmarkRedisReads asks about a million messages, in a thousand lanes of one shard.
func BenchmarkRedisReads(b *testing.B) {
	const count = 1_000_000
	r := newRedisBench(b, "auto-aof-rewrite-percentage 0", "appendfsync no")
	r.fill(count, 1000, 0, atRandom)
	scan := func(f delay.Filter, after int64, want int) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				page, err := r.shard.Scan(b.Context(), f, delay.Position{Due: after}, 100)
				if err != nil || len(page) != want ||
					!slices.IsSortedFunc(page,
						func(a, b delay.Entry) int { return a.Position().Compare(b.Position()) }) {
					b.Fatalf("got %d entries and %v, want %d in order", len(page), err, want)
				}
			}
		}
	}
	b.Run("first-page", scan(delay.Filter{}, 0, 100))
	b.Run("middle-page", scan(delay.Filter{}, benchEpoch+3*24*3600_000, 100))
	b.Run("topic", scan(delay.Filter{Topic: benchLane(0).Topic}, 0, 100))
	b.Run("key", scan(delay.Filter{Key: benchKey(count / 2)}, 0, 1))
	b.Run("lanes", func(b *testing.B) {
		for b.Loop() {
			_, err := r.shard.Lanes(b.Context())
			must(r, err)
		}
	})
}
