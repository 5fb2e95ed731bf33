//go:build integration

package integration_test

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

const (
	burstSize = 20_000
	// inFlightPerQueue is the most that a crash may repeat on one queue.
	inFlightPerQueue = 256
)

func TestSIGTERMDuringReleaseLosesAndRepeatsNothing(t *testing.T) {
	interruptRelease(t, 0, func(tminus *rig.Tminus) { tminus.Stop(t) })
}

func TestSIGKILLDuringReleaseRepeatsOnlyWhatWasInFlight(t *testing.T) {
	interruptRelease(t, inFlightPerQueue, (*rig.Tminus).Kill)
}

// interruptRelease stops tminus while it releases a burst, and starts it again.
// A release takes well under a second, so a stall can let it finish first; that
// run is checked too, but does not count.
func interruptRelease(t *testing.T, repeatsPerQueue int, stop func(*rig.Tminus)) {
	t.Helper()
	cluster := rig.SharedCluster(t, rig.V497)
	broker := cluster.Brokers[0]
	direct := rig.Dial(t, broker.Addr)
	tminus := cluster.Proxy(t)

	for range 4 {
		b := burst{topic: tminus.Endpoint.NewTopic(t, "coupons", broker.Name), due: rig.Now().Add(5 * time.Second)}
		producer := rig.Dial(t, tminus.Endpoint.BrokerAddr(t, broker.Name, codec.MasterID))
		b.send(t, producer)
		producer.HangUp() // a stop would give it a second to do so, in which the release would end

		b.due.Wait()
		b.awaitStored(t, direct, burstSize/4)
		stop(tminus)
		released := b.countStored(t, direct)
		tminus.Start(t)
		held := tminus.Held

		// Repeats can be counted only once nothing is left to release.
		b.awaitStored(t, direct, burstSize)
		rig.Eventually(t, func() error { return restartEmpty(t, tminus) })
		repeats := b.check(t, cluster.Endpoint().Read(t, b.topic.Name), repeatsPerQueue)
		t.Logf("stopped with %d released and %d held; %d repeated", released, held, repeats)
		if released < burstSize && held > 0 {
			return
		}
	}
	t.Error("every release ended before tminus stopped")
}

func restartEmpty(t *testing.T, tminus *rig.Tminus) error {
	t.Helper()
	tminus.Stop(t)
	tminus.Start(t)
	if tminus.Held != 0 || tminus.Parked != 0 {
		return fmt.Errorf("%d messages are still held, and %d parked", tminus.Held, tminus.Parked)
	}
	return nil
}

// A burst is burstSize messages on one broker, all due at once. Their keys count from 0.
type burst struct {
	topic rig.Topic
	due   rig.Millis
	ids   []string // what the producer was told
}

func burstBody(n int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%7d ", n), 128) }

func (b *burst) send(t *testing.T, conn *rig.Conn) {
	t.Helper()
	sends := make([]*codec.Command, burstSize)
	for n := range sends {
		send := rig.NewSend(b.topic.Name, n%b.topic.Queues, strconv.Itoa(n), rig.Pair(startDeliverTime, b.due.String()))
		send.Body = burstBody(n)
		sends[n] = send.Command()
	}
	for _, reply := range mustAcceptAll(t, conn, 500, sends) {
		b.ids = append(b.ids, reply.Fields.Get("msgId"))
	}
}

func (b *burst) countStored(t *testing.T, broker *rig.Conn) (total int) {
	t.Helper()
	var asks []*codec.Command
	for queue := range b.topic.Queues {
		asks = append(asks, rig.QueueRequest(codec.GetMaxOffset, "GID_raw", b.topic.Name, queue))
	}
	for _, reply := range broker.Pipeline(t, asks...) {
		offset, err := reply.Fields.Int64("offset")
		must(t, err)
		total += int(offset)
	}
	return total
}

func (b *burst) awaitStored(t *testing.T, broker *rig.Conn, n int) {
	t.Helper()
	deadline := time.Now().Add(rig.Patience)
	for b.countStored(t, broker) < n {
		if time.Now().After(deadline) {
			t.Fatalf("the broker has %d messages, want %d", b.countStored(t, broker), n)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

// check compares what the broker has with what was sent, and returns the number of repeats.
func (b *burst) check(t *testing.T, records []rig.Stored, repeatsPerQueue int) int {
	t.Helper()
	seen := make([]bool, burstSize)
	repeats := make([]int, b.topic.Queues)
	for _, record := range records {
		n, err := strconv.Atoi(record.Key())
		must(t, err)
		if record.StoreTime < int64(b.due) {
			t.Fatalf("message %d was stored %s early", n, b.due.Sub(rig.Millis(record.StoreTime)))
		}
		if int(record.Queue) != n%b.topic.Queues || !bytes.Equal(record.Body, burstBody(n)) {
			t.Fatalf("message %d is in queue %d with body %.20q", n, record.Queue, record.Body)
		}
		// A send that was slow enough to arrive after its time was never held.
		id, held := record.Properties.Lookup("TMINUS_ID")
		if held && id != b.ids[n] || record.Properties.Get(codec.PropertyUniqueKey) != record.Key() {
			t.Fatalf("message %d was acknowledged as %s, but has %q", n, b.ids[n], record.Properties)
		}
		if seen[n] {
			repeats[record.Queue]++
		}
		seen[n] = true
	}
	if n := slices.Index(seen, false); n >= 0 {
		t.Errorf("message %d is the first of those lost", n)
	}
	if slices.Max(repeats) > repeatsPerQueue {
		t.Errorf("the queues have %v repeats, want at most %d each", repeats, repeatsPerQueue)
	}
	return len(records) - burstSize
}
