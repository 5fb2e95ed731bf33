package storetest

import (
	"fmt"

	"github.com/tminus-mq/tminus/delay"
)

const unconfirmed = "the broker has not replicated it"

// keeper skips the test unless the store keeps copies.
func (f *fixture) keeper() delay.CopyKeeper {
	keeper, ok := f.Store.(delay.CopyKeeper)
	if !ok {
		f.Skip("the store is not a delay.CopyKeeper")
	}
	return keeper
}

func (f *fixture) resolve(term delay.Term, outcomes ...delay.Outcome) {
	f.Helper()
	f.ok(f.keeper().Resolve(f.Context(), term, outcomes))
}

// addCopies adds messages, and leaves them as unconfirmed copies. The lane must have no others.
func (f *fixture) addCopies(messages ...delay.Message) {
	f.Helper()
	f.keeper()
	f.add(messages...)
	term := f.lead()
	f.claim(term, orders, everything)
	var outcomes []delay.Outcome
	for _, m := range messages {
		outcomes = append(outcomes, delay.Outcome{ID: m.ID, Fate: delay.Keep, Remark: unconfirmed})
	}
	f.settle(term, outcomes...)
	f.settle(term, outcomes...)
}

func (f *fixture) scan(filter delay.Filter) []delay.Entry {
	f.Helper()
	found, err := f.Store.Scan(f.Context(), filter, delay.Position{}, 100)
	f.ok(err)
	return found
}

func aCopyIsInSightAndOutOfReach(f *fixture) {
	m := message(orders, 1, 10)
	m.Keys = []string{"order"}
	f.addCopies(m)
	f.add(m) // a repeated write must not bring it back
	f.Store, f.Meta = f.Restart()

	m.State = delay.UnconfirmedCopy
	m.Remark = unconfirmed
	m.Size = len(m.Payload)
	m.MaybeSent = true
	equal(f, "the copy", f.get(m.ID), m)
	equal(f, "the lane", f.lanes()[orders], delay.LaneInfo{Lane: orders, Unconfirmed: 1})
	for _, filter := range []delay.Filter{{}, {Key: "order"}, {State: m.State}, {Key: "order", State: m.State}} {
		equal(f, fmt.Sprintf("a scan for %+v", filter), f.scan(filter), []delay.Entry{m.Entry})
	}
	for _, state := range []delay.State{delay.Waiting, delay.InFlight, delay.Parked} {
		equal(f, "a scan for another state", f.scan(delay.Filter{State: state}), nil)
		equal(f, "a scan by key for another state", f.scan(delay.Filter{State: state, Key: "order"}), nil)
	}
	claimed, next := f.claim(f.lead(), orders, everything)
	equal(f, "the claim", claimed, nil)
	equal(f, "the next due time", next, -1)
	periods := delay.PeriodsOf(m.Due)
	tallies, err := f.Store.Tally(f.Context(), periods[:])
	f.ok(err)
	equal(f, "the tallies", tallies, []int64{0, 0})
	for _, change := range []delay.Change{{Cancel: true}, {Due: epoch + 99, Level: 1}} {
		_, err := f.Store.Edit(f.Context(), m.ID, change)
		f.is("editing a copy", err, delay.ErrTooLate)
	}
}

func resolvingEndsACopy(f *fixture) {
	safe := message(orders, 1, 10)
	safe.Keys = []string{"safe"}
	lost := message(orders, 2, 20)
	f.addCopies(safe, lost, message(orders, 3, 30))
	f.add(message(orders, 4, 40))
	outcomes := []delay.Outcome{
		{ID: id(1), Fate: delay.Remove}, {ID: id(1), Fate: delay.Remove},
		{ID: id(2), Fate: delay.Return}, {ID: id(2), Fate: delay.Return},
		{ID: id(4), Fate: delay.Remove}, // not a copy
		{ID: id(5), Fate: delay.Return}, // never held
	}
	f.resolve(f.lead(), outcomes...)
	f.resolve(f.lead(), outcomes...)
	f.Store, f.Meta = f.Restart()

	equal(f, "the lane", f.lanes()[orders], delay.LaneInfo{Lane: orders, Head: lost.Due, Held: 2, Unconfirmed: 1})
	_, err := f.Store.Get(f.Context(), safe.ID)
	f.is("reading a removed copy", err, delay.ErrNotFound)
	equal(f, "its key", f.scan(delay.Filter{Key: "safe"}), nil)
	lost.State = delay.Waiting
	lost.Size = len(lost.Payload)
	lost.MaybeSent = true
	equal(f, "the returned message", f.get(lost.ID), lost)
	claimed, _ := f.claim(f.lead(), orders, everything)
	equal(f, "the claim", claimed, []uint64{2, 4})
}

func aStaleTermResolvesNothing(f *fixture) {
	f.addCopies(message(orders, 1, 10))
	stale := f.lead()
	_, err := f.Store.Lead(f.Context(), leader, 0)
	f.ok(err)
	_, err = f.Store.Lead(f.Context(), "successor", forever)
	f.ok(err)
	for _, term := range []delay.Term{0, stale} {
		err := f.keeper().Resolve(f.Context(), term, []delay.Outcome{{ID: id(1), Fate: delay.Remove}})
		f.is("a stale resolution", err, delay.ErrNotLeader)
	}
	equal(f, "the state", f.get(id(1)).State, delay.UnconfirmedCopy)
}

func maybeSentIsRemembered(f *fixture) {
	f.keeper()
	imported := message(orders, 4, 40)
	imported.MaybeSent = true
	f.add(message(orders, 1, 10), message(orders, 2, 20), message(orders, 3, 30), imported)
	term := f.lead()
	f.claim(term, orders, everything)
	f.settle(term, delay.Outcome{ID: id(1), Fate: delay.Return, MaybeSent: true},
		delay.Outcome{ID: id(2), Fate: delay.Park, MaybeSent: true},
		delay.Outcome{ID: id(3), Fate: delay.Return}, delay.Outcome{ID: id(4), Fate: delay.Return})
	equal(f, "a message that was certainly not sent", f.get(id(3)).MaybeSent, false)

	// Neither a later flight that ends in a clear refusal, nor a move, nor a restart clears it.
	f.claim(term, orders, everything)
	f.settle(term, delay.Outcome{ID: id(1), Fate: delay.Park}, delay.Outcome{ID: id(3), Fate: delay.Remove},
		delay.Outcome{ID: id(4), Fate: delay.Return})
	marked := []delay.ID{id(1), id(2), id(4)}
	for _, id := range marked {
		was, err := f.Store.Edit(f.Context(), id, delay.Change{Due: epoch + 99, Level: 1})
		f.ok(err)
		equal(f, "the mark at a reschedule", was.MaybeSent, true)
	}
	f.Store, f.Meta = f.Restart()
	for _, id := range marked {
		was, err := f.Store.Edit(f.Context(), id, delay.Change{Cancel: true})
		f.ok(err)
		equal(f, "the mark at a cancel", was.MaybeSent, true)
	}
}

// aCrashMarksWhatWasInFlight allows a store to mark more than that.
func aCrashMarksWhatWasInFlight(f *fixture) {
	f.keeper()
	f.add(message(orders, 1, 10), message(orders, 2, 20))
	f.claim(f.lead(), orders, everything)
	f.Store, f.Meta = f.Restart()
	_, err := f.Store.Lead(f.Context(), leader, 0)
	f.ok(err)
	term, err := f.Store.Lead(f.Context(), "successor", forever)
	f.ok(err)
	equal(f, "the mark before the next claim", f.get(id(1)).MaybeSent, true)

	f.claim(term, orders, everything)
	f.settle(term, delay.Outcome{ID: id(1), Fate: delay.Park}, delay.Outcome{ID: id(2), Fate: delay.Return})
	equal(f, "the mark after a return", f.get(id(2)).MaybeSent, true)
	was, err := f.Store.Edit(f.Context(), id(1), delay.Change{Cancel: true})
	f.ok(err)
	equal(f, "the mark at a cancel", was.MaybeSent, true)
}
