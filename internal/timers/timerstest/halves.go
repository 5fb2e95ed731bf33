package timerstest

import (
	"fmt"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/timers"
)

const halfDeadline = 1000

func keyOf(half *timers.Step) timers.Key {
	return timers.HalfKey(half.Message.ID, fmt.Append(nil, half.Message.ID))
}

func (f *fixture) prepare(half *timers.Step) *timers.Step {
	f.Helper()
	ok, err := f.table.Prepare(f.Context(), keyOf(half), half, halfDeadline)
	f.ok(err)
	equal(f, "prepared", ok, true)
	return half
}

// commit comes through another replica.
func (f *fixture) commit(half *timers.Step) {
	f.Helper()
	_, err := f.newReplica().Commit(f.Context(), keyOf(half), half)
	f.ok(err)
}

func aHalfCommitsOnce(f *fixture) {
	for _, name := range []string{"", "name"} {
		f.commit(f.set(name, "never prepared", 0))
		half := f.prepare(f.set(name, "half", 0))
		f.expectHeld()
		f.commit(half)
		f.commit(half)
		f.expectHeld("half")
		f.deliver()
		f.commit(half)
		f.expectHeld()
	}
}

func halvesCountFromTheirArrival(f *fixture) {
	half := f.prepare(f.set("paid", "half", 1))
	f.expect(timers.NoTimer, f.cancel("paid", 0))
	f.pass(24 * time.Hour)
	f.ok(f.table.Sweep(f.Context(), 0))
	f.commit(half)
	f.expectHeld()
	f.expectStory("paid", "cancelled")

	first := f.prepare(f.set("extended", "first", 0))
	f.commit(f.prepare(f.set("extended", "second", 0)))
	f.commit(first)
	f.expectHeld("second")

	f.prepare(f.cancel("extended", 0)) // and rolled back
	late := f.prepare(f.cancel("extended", 0))
	f.expect(timers.Set, f.set("extended", "third", 0))
	f.commit(late)
	f.expectHeld("third")
	f.commit(f.prepare(f.cancel("extended", 0)))
	f.expectHeld()

	// A half that its client sends twice, with a cancel in between.
	f.prepare(f.set("retried", "half", 2))
	f.expect(timers.NoTimer, f.cancel("retried", 0))
	retry := f.set("retried", "half", 2)
	ok, err := f.table.Prepare(f.Context(), keyOf(retry), retry, halfDeadline)
	f.ok(err)
	equal(f, "the retry is prepared", ok, false)
}

func aRetryOfAHalfUndoesNothing(f *fixture) {
	first, retry := f.prepare(f.set("edited", "half", 1)), f.prepare(f.set("edited", "half", 1))
	f.commit(first)
	_, err := f.store.Edit(f.Context(), first.Message.ID, delay.Change{Cancel: true})
	f.ok(err)
	f.pass(time.Minute)
	f.commit(retry)
	f.expectHeld()

	f.commit(f.prepare(f.set("paid", "half", 1)))
	cancel := f.prepare(f.cancel("paid", 2))
	stalled := f.prepare(f.set("paid", "half", 1))
	f.commit(cancel)
	f.commit(stalled)
	f.expectHeld()

	// A cancel that is sent again after a half is refused, or else counts.
	f.expect(timers.NoTimer, f.cancel("reused", 3))
	half := f.prepare(f.set("reused", "half", 4))
	f.expect(timers.Refused, f.cancel("reused", 3))
	f.pass(time.Minute)
	f.expect(timers.NoTimer, f.cancel("reused", 3))
	f.commit(half)
	f.expectHeld()
}

func recordsAreDeletedInTime(f *fixture) {
	f.expect(timers.Set, f.set("delivered", "", 1))
	f.deliver()
	f.expect(timers.NoTimer, f.cancel("cancelled", 2))
	f.expect(timers.Set, f.set("held", "held", 3))
	half := f.prepare(f.set("rolled back", "", 4))
	keys := []timers.Key{keyOf(half)}
	for _, name := range []string{"rolled back", "held", "delivered", "cancelled"} {
		keys = append(keys, timers.NameKey(lane.Topic, name))
	}
	keptAfter := func(d time.Duration, deadline int64) string {
		f.pass(d)
		f.ok(f.table.Sweep(f.Context(), deadline))
		records, err := f.store.Timers().Read(f.Context(), keys)
		f.ok(err)
		var kept []bool
		for _, r := range records {
			kept = append(kept, len(r) > 0)
		}
		return fmt.Sprint(kept)
	}
	equal(f, "after 9 minutes", keptAfter(9*time.Minute, 0), "[true true true true true]")
	equal(f, "after 2 hours", keptAfter(2*time.Hour, halfDeadline), "[true true true false false]")
	equal(f, "after the deadline", keptAfter(2*time.Hour, halfDeadline+1), "[false false true false false]")
	left, err := f.store.Timers().Expired(f.Context(), 1<<50, 10)
	f.ok(err)
	equal(f, "entries in the index by time", len(left), 0)
	f.expect(timers.Cancelled, f.cancel("held", 0))
}
