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

const burst = 50_000

// BenchmarkTakeover ends the only shard's leader just before 50,000 messages of
// 1 KiB fall due. It reports the worst times from then to the first and the last.
func BenchmarkTakeover(b *testing.B) {
	b.Run("killed", func(b *testing.B) { benchmarkTakeover(b, func(r *replica) { r.Kill() }) })
	b.Run("stopped", func(b *testing.B) {
		if repeats := benchmarkTakeover(b, func(r *replica) { r.Stop(b) }); repeats > 0 {
			b.Errorf("clean stops repeated %d messages", repeats)
		}
	})
}

func benchmarkTakeover(b *testing.B, end func(*replica)) (repeats int) {
	up := startApache(b)
	replicas := startReplicas(b, up, 3, sameFlags("--redis", rig.StartRedis(b).URL(), "--redis-shards", "1"))
	r := bursts{reader: up.newReader(up.addr), arrived: map[string]bool{}}
	defer r.line.close()

	var first, last time.Duration
	lead := 12 * time.Second
	for round := 0; b.Loop(); round++ {
		// Leases are renewed each second, so the rounds end the leader at different points of one.
		phase := time.Duration(round) * 370 * time.Millisecond
		due := rig.Now().Add(lead + phase)
		for !r.hold(b, replicas[0], due) {
			if lead *= 2; lead > rig.Patience {
				b.Fatalf("%d messages were not accepted within %s; use a quieter machine", burst, lead/2)
			}
			r.await(b)
			due = rig.Now().Add(lead + phase)
		}
		awaitSpread(b, 1, replicas...)
		leader := replicas[slices.IndexFunc(replicas, func(r *replica) bool { return r.leading(b) == 1 })]
		due.Add(-20 * time.Millisecond).Wait()
		ended := rig.Now()
		end(leader)

		stored := r.await(b)
		first, last = max(first, slices.Min(stored).Sub(ended)), max(last, slices.Max(stored).Sub(ended))
		leader.start(b)
	}
	b.ReportMetric(first.Seconds(), "s-to-first")
	b.ReportMetric(last.Seconds(), "s-to-last")
	return r.repeats
}

// bursts follows messages that fall due together.
type bursts struct {
	*reader
	sent, repeats int
	arrived       map[string]bool
}

// hold sends a burst, and gives up if the machine is too slow to finish a second before it is due.
func (r *bursts) hold(b *testing.B, via *replica, due rig.Millis) bool {
	conn, window := rig.Dial(b, via.brokerAddr), make([]*codec.Command, 500)
	for range burst / len(window) {
		for i := range window {
			window[i] = delayedSend(fmt.Sprintf("%063d", r.sent), int32(r.sent%queues), int64(due))
			r.sent++
		}
		for _, reply := range conn.Pipeline(b, window...) {
			if reply.Code != codec.Success {
				b.Fatalf("a send got code %d: %s", reply.Code, reply.Remark)
			}
		}
		if due.Sub(rig.Now()) < time.Second {
			return false
		}
	}
	return true
}

// await returns when each message of the latest burst was first stored.
func (r *bursts) await(b *testing.B) (stored []rig.Millis) {
	rig.Eventually(b, func() error {
		time.Sleep(2 * time.Second) // reading competes with releasing
		err := r.catchUp()
		for _, record := range r.records {
			if r.arrived[record.key] {
				r.repeats++
			} else {
				r.arrived[record.key], stored = true, append(stored, rig.Millis(record.stored))
			}
		}
		if r.records = nil; err == nil && len(r.arrived) < r.sent {
			err = fmt.Errorf("%d of %d have arrived", len(r.arrived), r.sent)
		}
		return err
	})
	return stored
}
