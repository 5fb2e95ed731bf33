//go:build integration

package faults

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// BenchmarkTakeover ends the only shard's leader just before 50,000 messages of
// 1 KiB fall due. It reports the worst times from then to the first and the last.
func BenchmarkTakeover(b *testing.B) {
	b.Run("killed", func(b *testing.B) { benchmarkTakeover(b, func(r *replica) { r.Kill() }) })
	b.Run("stopped", func(b *testing.B) { benchmarkTakeover(b, func(r *replica) { r.Stop(b) }) })
}

func benchmarkTakeover(b *testing.B, end func(*replica)) {
	const burst, lead = 50_000, 12 * time.Second
	up := startApache(b)
	replicas := startReplicas(b, up, 3, sameFlags("--redis", rig.StartRedis(b).URL(), "--redis-shards", "1"))
	r := reader{line: line{addr: up.addr}}
	defer r.line.close()

	var first, last time.Duration
	for round := 0; b.Loop(); round++ {
		awaitSpread(b, 1, replicas...)
		// Leases are renewed each second, so the rounds end the leader at different points of one.
		due, sends := rig.Now().Add(lead+time.Duration(round)*370*time.Millisecond), make([]*codec.Command, burst)
		for n := range sends {
			sends[n] = delayedSend(fmt.Sprintf("%063d", round*burst+n), int32(n%queues), int64(due))
		}
		conn := rig.Dial(b, replicas[0].brokerAddr)
		for window := range slices.Chunk(sends, 500) {
			for _, reply := range conn.Pipeline(b, window...) {
				if reply.Fields.Get("queueOffset") != "-1" {
					b.Fatalf("a send was not held: code %d: %s", reply.Code, reply.Remark)
				}
			}
		}
		leader := replicas[slices.IndexFunc(replicas, func(r *replica) bool { return r.leading(b) == 1 })]
		due.Add(-20 * time.Millisecond).Wait()
		ended := rig.Now()
		end(leader)

		r.records = nil
		rig.Eventually(b, func() error {
			time.Sleep(2 * time.Second) // reading competes with releasing
			if err := r.catchUp(); err != nil || len(r.records) >= burst {
				return err
			}
			return fmt.Errorf("%d of %d have arrived", len(r.records), burst)
		})
		slices.SortFunc(r.records, func(a, b record) int { return int(a.stored - b.stored) })
		first = max(first, rig.Millis(r.records[0].stored).Sub(ended))
		last = max(last, rig.Millis(r.records[len(r.records)-1].stored).Sub(ended))
		leader.start(b)
	}
	b.ReportMetric(first.Seconds(), "s-to-first")
	b.ReportMetric(last.Seconds(), "s-to-last")
}
