package timerstest

import (
	"fmt"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/timers"
)

func aSetReplacesAndACancelRemoves(f *fixture) {
	const name = "订单 {17}:*\x00"
	f.expect(timers.NoTimer, f.cancel(name, 0))
	f.expect(timers.Set, f.set("other", "other", 0))
	f.expect(timers.Set, f.set(name, "first", 0))
	moved := f.set(name, "second", 0)
	moved.Message.Lane = delay.Lane{Broker: "broker-b", Topic: lane.Topic, Queue: 3, Level: 9}
	f.expect(timers.Set, moved)
	f.expectHeld("other", "second")

	elsewhere := f.cancel(name, 0)
	elsewhere.Message.Lane.Topic = "coupons"
	f.expect(timers.NoTimer, elsewhere)
	f.expect(timers.Cancelled, f.cancel(name, 0))
	f.expect(timers.Cancelled, f.cancel(name, 0))
	f.expectHeld("other")
	f.expectStory(name, "replaced cancelled")
}

func aCancelIsTooLateOnceItIsSent(f *fixture) {
	f.expect(timers.Set, f.set("done", "done", 0))
	f.deliver()
	delivered := f.now()
	equal(f, "when it was delivered", f.expect(timers.WasDelivered, f.cancel("done", 0)).At, delivered)

	f.expect(timers.Set, f.set("flying", "flying", 0))
	flight := f.claim()
	f.expect(timers.MayArrive, f.cancel("flying", 0))
	f.expect(timers.MayArrive, f.cancel("flying", 0))
	f.settle(delay.Remove, flight)
	f.expectStory("flying", "cancelled? delivered")

	id := f.expect(timers.Set, f.set("unanswered", "unanswered", 1)).ID
	f.claim()
	f.ok(f.store.Settle(f.Context(), f.term, []delay.Outcome{{ID: id, Fate: delay.Return, MaybeSent: true}}))
	f.expect(timers.Set, f.set("unanswered", "unanswered", 1)) // a retry does not hide that
	f.expect(timers.MayArrive, f.cancel("unanswered", 0))
	f.expectHeld()
}

func aFlightThatWasReplacedIsNotRepeated(f *fixture) {
	for _, fate := range []delay.Fate{delay.Return, delay.Park, delay.Remove} {
		name := fmt.Sprint("fate ", fate)
		f.expect(timers.Set, f.set(name, "old", 0))
		flight := f.claim()
		f.expect(timers.Set, f.set(name, "new", 0))
		f.settle(fate, flight)
		f.expectHeld("new")
		f.expect(timers.Cancelled, f.cancel(name, 0))
		equal(f, "left to claim", len(f.claim()), 0)
	}
}

func aParkedTimerIsReplaced(f *fixture) {
	f.expect(timers.Set, f.set("name", "old", 0))
	f.settle(delay.Park, f.claim())
	f.expect(timers.Set, f.set("name", "new", 0))
	f.expectHeld("new")
	f.expectStory("name", "parked replaced")
}

func editsKeepTheName(f *fixture) {
	edit := func(id delay.ID, change delay.Change) {
		_, err := f.store.Edit(f.Context(), id, change)
		f.ok(err)
	}
	id := f.expect(timers.Set, f.set("name", "first", 0)).ID
	edit(id, delay.Change{Due: f.now() + 5000, Level: lane.Level + 1})
	id = f.expect(timers.Set, f.set("name", "second", 1)).ID
	f.expectHeld("second")

	f.settle(delay.Park, f.claim())
	edit(id, delay.Change{Due: f.now(), Level: lane.Level})
	edit(id, delay.Change{Cancel: true})
	f.expect(timers.Refused, f.set("name", "second", 1))
	f.expect(timers.Cancelled, f.cancel("name", 0))
	f.expectStory("name", "rescheduled replaced parked retried cancelled")
}

func cancellingAllEndsEachName(f *fixture) {
	names := []string{"first", "second"}
	for _, name := range names {
		f.expect(timers.Set, f.set(name, name, 1))
	}
	seen, err := f.store.Scan(f.Context(), delay.Filter{}, delay.Position{}, len(names))
	f.ok(err)
	by := history.Actor{Protocol: history.API}.Encode()
	_, err = f.store.CancelAll(f.Context(), seen, by)
	f.ok(err)
	for _, name := range names {
		f.expect(timers.Refused, f.set(name, name, 1))
		f.expect(timers.Cancelled, f.cancel(name, 0))
		f.expectStory(name, "cancelled")
		equal(f, "who cancelled it", f.events(history.Query{Key: name})[0].By, by)
	}
	f.expectHeld()
}

func aRetryUndoesNothing(f *fixture) {
	f.expect(timers.Set, f.set("name", "first", 1))
	f.expect(timers.Set, f.set("name", "first", 1))
	f.expectHeld("first")
	f.expect(timers.Set, f.set("name", "second", 2))
	f.expect(timers.Refused, f.set("name", "first", 1))
	f.expect(timers.Cancelled, f.cancel("name", 3))
	f.expect(timers.Cancelled, f.cancel("name", 3))
	f.expect(timers.Refused, f.set("name", "second", 2))
	f.expectHeld()

	f.expect(timers.Set, f.set("name", "third", 4))
	f.pass(29 * time.Second)
	f.expect(timers.Refused, f.cancel("name", 3))
	f.expectHeld("third")
	f.pass(time.Second)
	f.expect(timers.Cancelled, f.cancel("name", 3))
	f.expect(timers.Set, f.set("name", "first", 1))
	f.expectHeld("first")
}

func aRetryOfADeliveredTimer(f *fixture) {
	id := f.expect(timers.Set, f.set("at", "at", 1)).ID
	flight := f.claim()
	equal(f, "the id, in flight", f.expect(timers.Repeated, f.set("at", "at", 1)).ID, id)
	f.settle(delay.Remove, flight)
	f.pass(10*time.Minute - time.Second)
	equal(f, "the id", f.expect(timers.Repeated, f.set("at", "at", 1)).ID, id)
	f.pass(time.Second)
	f.expect(timers.Set, f.set("at", "at", 1))
	f.deliver()

	for range 2 { // a message that is sent again with a delay means a new timer
		step := f.set("after", "after", 2)
		step.Absolute = false
		f.expect(timers.Set, step)
		f.deliver()
	}
	f.expectStory("after", "delivered delivered")
}

func racingStepsLeaveOneTimer(f *fixture) {
	const replicas, each = 4, 15
	var all sync.WaitGroup
	for range replicas {
		table := f.newReplica()
		all.Go(func() {
			for range each {
				if answer, err := table.Apply(f.Context(), f.set("name", "racing", 0)); answer.Result != timers.Set {
					f.Errorf("got %+v, %v", answer, err)
				}
			}
		})
	}
	all.Wait()
	f.expectHeld("racing")
	equal(f, "replaced", len(f.events(historyOf("name"))), replicas*each-1)

	// One that reached the process first, and the store last, does not win.
	early := f.set("name", "early", 0)
	f.expect(timers.Set, f.set("name", "late", 0))
	f.expect(timers.Set, early)
	f.expectHeld("late")

	// But it wins over a retry of what came before it.
	f.expect(timers.Set, f.set("name", "retried", 1))
	slow := f.cancel("name", 2)
	f.expect(timers.Set, f.set("name", "retried", 1))
	f.expect(timers.Cancelled, slow)
	f.expectHeld()
}

func aRestoreKeepsNewerTimers(f *fixture) {
	f.expect(timers.Set, f.set("held", "newer", 0))
	f.expect(timers.NoTimer, f.cancel("cancelled", 0))
	var export []delay.Message
	for _, name := range []string{"held", "cancelled", "free", ""} {
		export = append(export, f.set(name, "imported "+name, 0).Message)
	}
	passed, stored, err := f.table.Restore(f.Context(), export, delay.Receipt{}, false)
	f.ok(err)
	equal(f, "stored", stored, true)
	equal(f, "left out", passed, timers.Passed{Held: 1, Gone: 1})
	f.expectHeld("newer", "imported free", "imported ")
	f.expect(timers.Cancelled, f.cancel("free", 0))
	f.expectHeld("newer", "imported ")
}
