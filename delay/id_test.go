package delay_test

import (
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

func TestIDsRiseAcrossRestartsAndClockSteps(t *testing.T) {
	clock := &steppingClock{Clock: delay.SystemClock()}
	meta := newMemoryStore(clock)
	var last delay.ID
	for _, step := range []time.Duration{0, 0, -24 * time.Hour, 200 * 365 * 24 * time.Hour, 0} {
		clock.step.Store(int64(step))
		ids, err := delay.NewIDs(t.Context(), meta, clock)
		if err != nil {
			t.Fatal(err)
		}
		for range 3 {
			sequence, err := ids.Next()
			id := delay.MakeID(sequence, orders)
			if err != nil || id <= last || !id.Valid() || id.Slot() != orders.Slot() {
				t.Fatalf("with the clock off by %s: %016X after %016X, %v", step, id, last, err)
			}
			last = id
		}
		ids.Close()
	}
}

func TestReplicasNeverShareABlockOfIDs(t *testing.T) {
	clock := delay.SystemClock()
	meta := newMemoryStore(clock)
	seen := map[uint64]bool{}
	var replicas []*delay.IDs
	for range 2 {
		ids, err := delay.NewIDs(t.Context(), meta, clock)
		if err != nil {
			t.Fatal(err)
		}
		replicas = append(replicas, ids)
	}
	for n := range 40 {
		ids := replicas[n%2]
		sequence, err := ids.Next()
		if err != nil || seen[sequence] {
			t.Fatalf("id %d: %d, seen %t, %v", n, sequence, seen[sequence], err)
		}
		seen[sequence] = true
		if ids.Close(); n%10 < 2 {
			ids.Skip(2)
		}
	}
}

func TestAnImportedIDIsNotHandedOut(t *testing.T) {
	clock := delay.SystemClock()
	ids, err := delay.NewIDs(t.Context(), newMemoryStore(clock), clock)
	if err != nil {
		t.Fatal(err)
	}
	defer ids.Close()
	first, _ := ids.Next()
	ids.Avoid(delay.MakeID(first+5, orders).Sequence())
	ids.Avoid(first - 1) // behind it, and so no danger
	if next, err := ids.Next(); next != first+6 || err != nil {
		t.Errorf("after %d came %d, %v; want 6 more", first, next, err)
	}
}
