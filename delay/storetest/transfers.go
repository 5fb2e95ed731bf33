package storetest

import (
	"errors"
	"sync"

	"github.com/tminus-mq/tminus/delay"
)

// farOff is a time that no store's clock has reached.
const farOff = 1 << 46

// transfer skips the test unless the store makes transfers.
func (f *fixture) transfer(seen delay.Entry, t delay.Transfer) error {
	store, ok := f.Store.(delay.Transferer)
	if !ok {
		f.Skip("the store is not a delay.Transferer")
	}
	return store.Transfer(f.Context(), seen, t)
}

func aMoveChangesOnlyTheQueue(f *fixture) {
	other := delay.Lane{Broker: "broker-b", Topic: orders.Topic, Queue: 2, Level: orders.Level}
	move := delay.Transfer{Kind: delay.Move, Broker: other.Broker, Queue: other.Queue}
	waiting, parked := message(orders, 1, 10), message(orders, 2, 20)
	waiting.Keys = []string{"key"}
	waiting.Payload = make([]byte, 20<<10)
	parked.State = delay.Parked
	parked.Remark = "no"
	f.add(waiting, parked, message(orders, 3, 30))
	for _, n := range []uint64{1, 2} {
		want := f.get(id(n))
		f.ok(f.transfer(want.Entry, move))
		f.is("a repeat", f.transfer(want.Entry, move), delay.ErrChanged)
		want.Lane = other
		equal(f, "what was moved", f.get(id(n)), want)
	}
	f.Store, f.Meta = f.Restart()
	equal(f, "the lanes", f.lanes(), map[delay.Lane]delay.LaneInfo{
		orders: {Lane: orders, Head: epoch + 30, Held: 1},
		other:  {Lane: other, Head: epoch + 10, Held: 1, Parked: 1},
	})
	found, err := f.Store.Scan(f.Context(), delay.Filter{Key: "key"}, delay.Position{}, 10)
	f.ok(err)
	seen := f.get(id(1)).Entry
	equal(f, "found by its key", found, []delay.Entry{seen})

	term := f.lead()
	claimed, _, err := f.Store.Claim(f.Context(), term, other, everything)
	f.ok(err)
	equal(f, "claimed from its new lane", len(claimed), 1)
	f.is("in flight", f.transfer(seen, move), delay.ErrTooLate)
	f.settle(term, delay.Outcome{ID: id(1), Fate: delay.Remove})
	f.is("gone", f.transfer(seen, move), delay.ErrNotFound)
}

func aReservationKeepsEditsAway(f *fixture) {
	reserve := delay.Transfer{Kind: delay.Reserve, Reserved: farOff}
	f.add(message(orders, 1, 10))
	free := f.get(id(1))
	f.ok(f.transfer(free.Entry, reserve))
	f.Store, f.Meta = f.Restart()
	reserved := f.get(id(1)).Entry
	equal(f, "maybe sent, and reserved", reserved.MaybeSent && reserved.Reserved == farOff, true)
	_, err := f.Store.Edit(f.Context(), id(1), delay.Change{Cancel: true})
	f.is("a cancel", err, delay.ErrTooLate)
	f.is("a second reservation", f.transfer(reserved, reserve), delay.ErrTooLate)
	f.is("a move", f.transfer(reserved, delay.Transfer{Kind: delay.Move, Broker: "b"}), delay.ErrTooLate)

	f.ok(f.transfer(reserved, delay.Transfer{Kind: delay.Unreserve}))
	equal(f, "after the reservation", f.get(id(1)), free)
	f.ok(f.transfer(free.Entry, reserve))
	f.ok(f.transfer(reserved, delay.Transfer{Kind: delay.HandOver}))
	f.is("a repeat", f.transfer(reserved, delay.Transfer{Kind: delay.HandOver}), delay.ErrNotFound)
	equal(f, "the lanes", len(f.lanes()), 0)
}

func aReservationRunsOut(f *fixture) {
	f.add(message(orders, 1, 10))
	f.ok(f.transfer(f.get(id(1)).Entry, delay.Transfer{Kind: delay.Reserve, Reserved: 1}))
	reserved := f.get(id(1)).Entry
	f.is("taking the mark off", f.transfer(reserved, delay.Transfer{Kind: delay.Unreserve}), delay.ErrTooLate)
	was, err := f.Store.Edit(f.Context(), id(1), delay.Change{Due: epoch + 20, Level: orders.Level})
	f.ok(err)
	equal(f, "maybe sent", was.MaybeSent, true)
	f.is("a late end", f.transfer(reserved, delay.Transfer{Kind: delay.HandOver}), delay.ErrChanged)
	numbers, _ := f.claim(f.lead(), orders, everything)
	equal(f, "claimed", numbers, []uint64{1})
}

func cancelRacesReservation(f *fixture) {
	for n := range uint64(30) {
		f.add(message(orders, n, 10))
		seen := f.get(id(n)).Entry
		f.is("unchanged", f.transfer(delay.Entry{ID: id(n)}, delay.Transfer{Kind: delay.Reserve}), delay.ErrChanged)
		var cancelErr error
		var cancelling sync.WaitGroup
		cancelling.Go(func() { _, cancelErr = f.Store.Edit(f.Context(), id(n), delay.Change{Cancel: true}) })
		err := f.transfer(seen, delay.Transfer{Kind: delay.Reserve, Reserved: farOff})
		cancelling.Wait()
		reserved := err == nil && errors.Is(cancelErr, delay.ErrTooLate)
		cancelled := cancelErr == nil && errors.Is(err, delay.ErrNotFound)
		if !reserved && !cancelled {
			f.Fatalf("the reservation got %v, and the cancel %v", err, cancelErr)
		}
	}
}
