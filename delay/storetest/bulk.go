package storetest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tminus-mq/tminus/delay"
)

// bulk skips the test unless the store is a [delay.Bulk].
func (f *fixture) bulk() delay.Bulk {
	bulk, ok := f.Store.(delay.Bulk)
	if !ok {
		f.Skip("the store is not a delay.Bulk")
	}
	return bulk
}

func byPosition(a, b delay.Message) int { return a.Position().Compare(b.Position()) }

// walk returns what is yielded, in order of position.
func (f *fixture) walk(filter delay.Filter, after delay.Position) (all []delay.Message) {
	f.Helper()
	for messages, err := range f.bulk().Walk(f.Context(), filter, after) {
		f.ok(err)
		all = append(all, messages...)
	}
	slices.SortFunc(all, byPosition)
	return all
}

// aWalkFindsEachMessageOnce has more lanes, longer lanes and larger payloads than a store reads at a time.
func aWalkFindsEachMessageOnce(f *fixture) {
	f.bulk()
	var messages []delay.Message
	for n := range 2200 {
		lane := orders
		if n%2 == 0 {
			lane.Queue = int32(n / 2 % 70)
		}
		m := message(lane, uint64(n), int64(n*7%100))
		if n%500 == 0 {
			m.Payload = slices.Repeat(m.Payload, 60_000)
		}
		m.State = delay.Waiting
		m.Size = len(m.Payload)
		messages = append(messages, m)
	}
	f.add(messages...)
	slices.SortFunc(messages, byPosition)
	found := f.walk(delay.Filter{}, delay.Position{})
	equal(f, "how many were found", len(found), len(messages))
	for i := range found {
		equal(f, "an entry", found[i].Entry, messages[i].Entry)
		equal(f, "its payload is right", slices.Equal(found[i].Payload, messages[i].Payload), true)
	}
}

func aWalkFindsWhatIsParkedMeanwhile(f *fixture) {
	bulk := f.bulk()
	var messages []delay.Message
	for n := range uint64(2200) {
		messages = append(messages, message(orders, n, int64(n)))
	}
	f.add(messages...)
	last := messages[len(messages)-1]
	found := map[delay.ID]bool{}
	for some, err := range bulk.Walk(f.Context(), delay.Filter{}, delay.Position{}) {
		f.ok(err)
		if len(found) == 0 {
			term, window := f.lead(), everything
			window.After = delay.Position{Due: last.Due}
			f.claim(term, orders, window)
			f.settle(term, delay.Outcome{ID: last.ID, Fate: delay.Park, Remark: "no"})
		}
		for _, m := range some {
			found[m.ID] = true
		}
	}
	equal(f, "how many were found", len(found), len(messages))
}

func cancellingAllSparesAReservation(f *fixture) {
	bulk := f.bulk()
	f.add(message(orders, 1, 10), message(orders, 2, 10))
	seen := []delay.Entry{f.get(id(1)).Entry, f.get(id(2)).Entry}
	f.ok(f.transfer(seen[0], delay.Transfer{Kind: delay.Reserve, Reserved: farOff}))
	cancelled, err := bulk.CancelAll(f.Context(), seen, "")
	f.ok(err)
	equal(f, "cancelled", cancelled, seen[1:])
	cancelled, err = bulk.CancelAll(f.Context(), seen, "")
	f.ok(err)
	equal(f, "cancelled by a repeat", len(cancelled), 0)
}

func cancellingAllRacesClaims(f *fixture) {
	const count = 20
	bulk, term := f.bulk(), f.lead()
	for round := range uint64(10) {
		var messages []delay.Message
		var seen []delay.Entry
		for n := range uint64(count) {
			messages = append(messages, message(orders, round*count+n, 10))
			seen = append(seen, messages[n].Entry)
		}
		f.add(messages...)
		var cancelled []delay.Entry
		var cancelErr error
		var cancelling sync.WaitGroup
		cancelling.Go(func() { cancelled, cancelErr = bulk.CancelAll(f.Context(), seen, "") })
		claimed, _, err := f.Store.Claim(f.Context(), term, orders,
			delay.Window{Until: everything.Until, Messages: count / 2, Bytes: everything.Bytes})
		cancelling.Wait()
		f.ok(cmp.Or(err, cancelErr))

		taken := map[delay.ID]bool{}
		for _, e := range cancelled {
			taken[e.ID] = true
		}
		for _, m := range claimed {
			equal(f, "a claimed message was also cancelled", taken[m.ID], false)
			f.settle(term, delay.Outcome{ID: m.ID, Fate: delay.Remove})
		}
		equal(f, "claimed and cancelled", len(claimed)+len(cancelled), count)
	}
}

func (m *model) walkAll() {
	f := m.filter()
	f.Key = ""
	if f.State == delay.InFlight {
		f.State = 0
	}
	var after delay.Position
	if m.rand.IntN(3) == 0 {
		after = delay.Position{Due: m.due(), ID: m.anyID()}
	}
	var want []delay.Message
	for _, e := range m.matching(f) {
		if e.Position().Compare(after) > 0 {
			want = append(want, *m.held[e.ID])
		}
	}
	equal(m.fixture, fmt.Sprintf("a walk of %+v after %+v", f, after), m.walk(f, after), want)
}

func (m *model) getSome() {
	ids := make([]delay.ID, m.rand.IntN(8))
	want := make([]delay.Message, len(ids))
	for i := range ids {
		ids[i] = m.anyID()
		if held := m.held[ids[i]]; held != nil {
			want[i] = *held
		}
	}
	got, err := m.bulk().GetAll(m.Context(), ids)
	m.ok(err)
	equal(m.fixture, "some messages", got, want)
}

// cancelSome also names messages twice, and those that have changed, have gone or are out of reach.
func (m *model) cancelSome() {
	seen := []delay.Entry{message(m.lane(), 1<<30, 0).Entry}
	want := map[delay.ID]delay.Entry{}
	for _, e := range m.matching(delay.Filter{}) {
		switch m.rand.IntN(40) {
		case 0:
			e.Due++
			seen = append(seen, e)
		case 1:
			seen = append(seen, e, e)
			if e.State == delay.Waiting || e.State == delay.Parked {
				want[e.ID] = e
				delete(m.held, e.ID)
			}
		}
	}
	cancelled, err := m.bulk().CancelAll(m.Context(), seen, "")
	m.ok(err)
	slices.SortFunc(cancelled, byID)
	equal(m.fixture, "what was cancelled", cancelled, slices.SortedFunc(maps.Values(want), byID))
}

func byID(a, b delay.Entry) int { return cmp.Compare(a.ID, b.ID) }
