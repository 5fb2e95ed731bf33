package storetest

import (
	"bytes"
	"errors"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

func keepsEveryField(f *fixture) {
	m := message(orders, 1, 5)
	m.Keys = []string{"order 1", "订单\x00:{x}"}
	m.Pinned = true
	m.Payload = bytes.Repeat([]byte{0, 0xFF, '\n'}, 100_000)
	empty := message(orders, 2, 6)
	empty.Payload = nil
	f.add(m, empty)
	f.ok(f.Store.Writable(f.Context()))

	m.State = delay.Waiting
	m.Size = len(m.Payload)
	equal(f, "the entry", f.get(m.ID).Entry, m.Entry)
	for _, key := range m.Keys {
		found, err := f.Store.Scan(f.Context(), delay.Filter{Key: key}, delay.Position{}, 10)
		f.ok(err)
		equal(f, "the entries under "+key, found, []delay.Entry{m.Entry})
	}
	claimed, _, err := f.Store.Claim(f.Context(), f.lead(), orders, everything)
	f.ok(err)
	m.State = delay.InFlight
	empty.State = delay.InFlight
	equal(f, "the claim", len(claimed), 2)
	equal(f, "the claimed entry", claimed[0].Entry, m.Entry)
	equal(f, "the payload is intact", bytes.Equal(claimed[0].Payload, m.Payload), true)
	equal(f, "the empty message", claimed[1], empty)
}

func addingTwiceKeepsOne(f *fixture) {
	f.add(message(orders, 1, 5), message(orders, 1, 5))
	_, err := f.Store.Edit(f.Context(), id(1), delay.Change{Due: epoch + 9, Level: orders.Level})
	f.ok(err)
	f.add(message(orders, 1, 5))
	equal(f, "the lane", f.lanes()[orders], delay.LaneInfo{Lane: orders, Head: epoch + 9, Held: 1})
}

func restoringTwiceBringsNothingBack(f *fixture) {
	restore := func(old, value string) bool {
		done, err := f.Store.Restore(f.Context(), []delay.Message{message(orders, 1, 5)},
			delay.Receipt{Name: "backup", Old: []byte(old), New: []byte(value)})
		f.ok(err)
		return done
	}
	equal(f, "the first time", restore("", "\x00\x01"), true)
	_, err := f.Store.Edit(f.Context(), id(1), delay.Change{Cancel: true})
	f.ok(err)
	f.Store, f.Meta = f.Restart()
	equal(f, "the second time", restore("", "\x02"), false)
	equal(f, "the lanes", len(f.lanes()), 0)
	receipt, err := f.Store.Receipt(f.Context(), "backup")
	f.ok(err)
	equal(f, "from the receipt as it is", restore(string(receipt), "\x02"), true)
	equal(f, "what is held", f.lanes()[orders].Held, 1)
}

func aKeyFindsAMessageOnTheMove(f *fixture) {
	m := message(orders, 1, 5)
	m.Keys = []string{"order"}
	f.add(m)
	moved := make(chan error, 1)
	go func() {
		var err error
		for n := int64(0); n < 200 && err == nil; n++ {
			_, err = f.Store.Edit(f.Context(), m.ID, delay.Change{Due: epoch + n*7%50, Level: 1})
		}
		moved <- err
	}()
	misses := 0
	for len(moved) == 0 {
		if found, err := f.Store.Scan(f.Context(), delay.Filter{Key: "order"}, delay.Position{}, 10); err != nil ||
			len(found) != 1 {
			misses++
		}
	}
	f.ok(<-moved)
	equal(f, "look-ups that did not find it once", misses, 0)
}

func lanesDoNotMix(f *fixture) {
	lanes := []delay.Lane{
		{Broker: "a", Topic: "bc", Queue: 1, Level: 1},
		{Broker: "ab", Topic: "c", Queue: 1, Level: 1},
		{Broker: "a:b", Topic: "c", Queue: 1, Level: 1},
		{Broker: "a", Topic: "b:c", Queue: 1, Level: 1},
		{Broker: "a", Topic: "bc", Queue: 11, Level: 1},
		{Broker: "a", Topic: "bc", Queue: 1, Level: delay.MaxLevels},
		{Broker: "{a} b", Topic: "%主题|\n*", Queue: 1<<31 - 1, Level: 1},
	}
	for n, lane := range lanes {
		f.add(message(lane, uint64(n), 0))
	}
	term := f.lead()
	for n, lane := range lanes {
		equal(f, "the summary", f.lanes()[lane], delay.LaneInfo{Lane: lane, Head: epoch, Held: 1})
		got, _ := f.claim(term, lane, everything)
		equal(f, "the claim", got, []uint64{uint64(n)})
	}
}

func claimsInOrderWithinTheWindow(f *fixture) {
	f.add(message(orders, 4, 10), message(orders, 1, 30), message(orders, 300, 20), message(orders, 2, 20))
	term, size := f.lead(), len("payload 1")
	for _, c := range []struct {
		name string
		edit func(*delay.Window)
		want []uint64
		next int64
	}{
		{"all", func(*delay.Window) {}, []uint64{4, 2, 300, 1}, -1},
		{"nothing due", func(w *delay.Window) { w.Until = epoch + 9 }, nil, 10},
		{"due exactly", func(w *delay.Window) { w.Until = epoch + 20 }, []uint64{4, 2, 300}, 30},
		{"count", func(w *delay.Window) { w.Messages = 2 }, []uint64{4, 2}, 20},
		{"bytes", func(w *delay.Window) { w.Bytes = 2*size + 1 }, []uint64{4, 2}, 20},
		{"first is too large", func(w *delay.Window) { w.Bytes = 1 }, []uint64{4}, 20},
		{"after", func(w *delay.Window) { w.After = delay.Position{Due: epoch + 20, ID: id(2)} }, []uint64{300, 1}, -1},
	} {
		w := everything
		c.edit(&w)
		got, next := f.claim(term, orders, w)
		equal(f, c.name, got, c.want)
		equal(f, c.name+": next", next, c.next)
	}
}

func claimsAgainUntilSettled(f *fixture) {
	f.add(message(orders, 1, 10), message(orders, 2, 20), message(orders, 3, 30))
	term := f.lead()
	f.claim(term, orders, everything)
	f.add(message(orders, 4, 5))
	got, _ := f.claim(term, orders, everything)
	equal(f, "the second claim", got, []uint64{4, 1, 2, 3})

	f.settle(term, delay.Outcome{ID: id(4), Fate: delay.Remove},
		delay.Outcome{ID: id(1), Fate: delay.Park, Remark: "no"},
		delay.Outcome{ID: id(2), Fate: delay.Return})
	equal(f, "the lane", f.lanes()[orders], delay.LaneInfo{Lane: orders, Head: epoch + 20, Held: 2, Parked: 1})
	equal(f, "the states", []delay.State{f.get(id(1)).State, f.get(id(2)).State, f.get(id(3)).State},
		[]delay.State{delay.Parked, delay.Waiting, delay.InFlight})
	got, _ = f.claim(term, orders, everything)
	equal(f, "the third claim", got, []uint64{2, 3})
}

func settlingTwiceIsHarmless(f *fixture) {
	f.add(message(orders, 1, 10), message(orders, 2, 20), message(orders, 3, 30))
	term, w := f.lead(), everything
	w.Messages = 2
	f.claim(term, orders, w)
	outcomes := []delay.Outcome{
		{ID: id(1), Fate: delay.Remove}, {ID: id(1), Fate: delay.Remove}, {ID: id(2), Fate: delay.Park},
		{ID: id(3), Fate: delay.Remove}, // never claimed
	}
	f.settle(term, outcomes...)
	f.settle(term, outcomes...)
	equal(f, "the lane", f.lanes()[orders], delay.LaneInfo{Lane: orders, Head: epoch + 30, Held: 1, Parked: 1})
}

func oneLeaderAtATime(f *fixture) {
	const ttl = 300 * time.Millisecond
	first := f.lead()
	equal(f, "the term after a renewal", f.lead(), first)
	_, err := f.Store.Lead(f.Context(), "rival", forever)
	f.is("a rival", err, delay.ErrNotLeader)
	_, err = f.Store.Lead(f.Context(), "rival", 0)
	f.is("a rival handing back what it does not have", err, delay.ErrNotLeader)

	_, err = f.Store.Lead(f.Context(), leader, 0)
	f.ok(err)
	second, err := f.Store.Lead(f.Context(), "rival", ttl)
	f.ok(err)
	f.Pass(ttl + 50*time.Millisecond)
	if third := f.lead(); first == 0 || second <= first || third <= second {
		f.Fatalf("terms %d, %d, %d do not rise from 1 or more", first, second, third)
	}
}

func staleTermsAreRefused(f *fixture) {
	f.add(message(orders, 1, 10))
	_, _, err := f.Store.Claim(f.Context(), 0, orders, everything)
	f.is("a claim with no term", err, delay.ErrNotLeader)
	stale := f.lead()
	f.claim(stale, orders, everything)
	_, err = f.Store.Lead(f.Context(), leader, 0)
	f.ok(err)
	fresh, err := f.Store.Lead(f.Context(), "successor", forever)
	f.ok(err)

	_, _, err = f.Store.Claim(f.Context(), stale, orders, everything)
	f.is("a stale claim", err, delay.ErrNotLeader)
	f.is("a stale settlement", f.Store.Settle(f.Context(), stale, []delay.Outcome{{ID: id(1), Fate: delay.Remove}}),
		delay.ErrNotLeader)
	got, _ := f.claim(fresh, orders, everything)
	equal(f, "the successor's claim", got, []uint64{1})
}

func editsLoseToClaims(f *fixture) {
	f.add(message(orders, 1, 10))
	term := f.lead()
	f.claim(term, orders, everything)
	for _, change := range []delay.Change{{Cancel: true}, {Due: epoch + 99, Level: 1}} {
		_, err := f.Store.Edit(f.Context(), id(1), change)
		f.is("in flight", err, delay.ErrTooLate)
	}
	f.settle(term, delay.Outcome{ID: id(1), Fate: delay.Remove})
	_, err := f.Store.Edit(f.Context(), id(1), delay.Change{Cancel: true})
	f.is("delivered", err, delay.ErrNotFound)
	_, err = f.Store.Get(f.Context(), id(1))
	f.is("reading what was delivered", err, delay.ErrNotFound)
	equal(f, "the lanes", len(f.lanes()), 0)
}

// cancelRacesClaim checks that each message is either cancelled or claimed, and never both.
func cancelRacesClaim(f *fixture) {
	const count = 1000
	messages := make([]delay.Message, count)
	for n := range messages {
		messages[n] = message(orders, uint64(n), int64(n))
	}
	f.add(messages...)
	term, w := f.lead(), everything
	w.Messages = 7

	cancelled, claimed := make([]bool, count), make([]bool, count)
	for head := uint64(0); head < count; {
		var numbers []uint64
		var next int64
		var both sync.WaitGroup
		both.Go(func() {
			n := min(head+2, count-1) // one that the claim is about to read
			_, err := f.Store.Edit(f.Context(), id(n), delay.Change{Cancel: true})
			if cancelled[n] = err == nil; err != nil && !errors.Is(err, delay.ErrTooLate) {
				f.Error(err)
			}
		})
		both.Go(func() { numbers, next = f.claim(term, orders, w) })
		both.Wait()
		var outcomes []delay.Outcome
		for _, n := range numbers {
			claimed[n] = true
			outcomes = append(outcomes, delay.Outcome{ID: id(n), Fate: delay.Remove})
		}
		f.settle(term, outcomes...)
		head = uint64(next)
		if f.Failed() { // a next of -1 ends it too
			return
		}
	}
	for n := range count {
		if cancelled[n] == claimed[n] {
			f.Fatalf("message %d: cancelled %t, claimed %t", n, cancelled[n], claimed[n])
		}
	}
}

func reschedulingEndsParking(f *fixture) {
	f.add(message(orders, 1, 10))
	term := f.lead()
	f.claim(term, orders, everything)
	f.settle(term, delay.Outcome{ID: id(1), Fate: delay.Park, Remark: "code 13: too large"})
	equal(f, "the lane", f.lanes()[orders], delay.LaneInfo{Lane: orders, Parked: 1})

	was, err := f.Store.Edit(f.Context(), id(1), delay.Change{Due: epoch + 50, Level: 7})
	f.ok(err)
	equal(f, "its state before", was.State, delay.Parked)
	equal(f, "its remark before", was.Remark, "code 13: too large")
	want := message(orders, 1, 50)
	want.Lane.Level = 7
	want.State = delay.Waiting
	want.Size = len(want.Payload)
	equal(f, "what it is", f.get(id(1)), want)
	equal(f, "the lanes", f.lanes(),
		map[delay.Lane]delay.LaneInfo{want.Lane: {Lane: want.Lane, Head: epoch + 50, Held: 1}})
}

func writesSurviveARestart(f *fixture) {
	restart := func() { f.Store, f.Meta = f.Restart() }
	f.add(message(orders, 1, 10), message(orders, 2, 20), message(orders, 3, 30), message(orders, 4, 40))
	restart()
	f.add(message(orders, 4, 40))
	_, err := f.Store.Edit(f.Context(), id(4), delay.Change{Cancel: true})
	f.ok(err)
	restart()
	term := f.lead()
	f.claim(term, orders, everything)
	f.settle(term, delay.Outcome{ID: id(1), Fate: delay.Remove},
		delay.Outcome{ID: id(2), Fate: delay.Park, Remark: "no"})
	restart()
	_, err = f.Meta.Swap(f.Context(), "key", nil, []byte("value"))
	f.ok(err)
	restart()

	equal(f, "the lane", f.lanes()[orders], delay.LaneInfo{Lane: orders, Head: epoch + 30, Held: 1, Parked: 1})
	got, _ := f.claim(f.lead(), orders, everything)
	equal(f, "what was in flight", got, []uint64{3})
	equal(f, "the remark", f.get(id(2)).Remark, "no")
	value, err := f.Meta.Load(f.Context(), "key")
	f.ok(err)
	equal(f, "the value", string(value), "value")
}

func swapIsAtomic(f *fixture) {
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for range 25 {
				if err := delay.Update(f.Context(), f.Meta, "tally",
					func(old []byte) ([]byte, error) { return append(bytes.Clone(old), 'x'), nil }); err != nil {
					f.Error(err)
				}
			}
		})
	}
	writers.Wait()
	value, err := f.Meta.Load(f.Context(), "tally")
	f.ok(err)
	equal(f, "updates that took", len(value), 100)

	swapped, err := f.Meta.Swap(f.Context(), "tally", nil, []byte("lost"))
	f.ok(err)
	equal(f, "swapping from a wrong value", swapped, false)
	_, err = f.Meta.Swap(f.Context(), "tally", value, nil)
	f.ok(err)
	value, err = f.Meta.Load(f.Context(), "tally")
	f.ok(err)
	equal(f, "a deleted key is nil", value == nil, true)
}
