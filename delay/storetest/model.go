package storetest

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/tminus-mq/tminus/delay"
)

// model is a store as a plain list, with the random choices that drive it.
type model struct {
	*fixture
	rand *rand.Rand
	term delay.Term
	held map[delay.ID]*delay.Message
	ever []delay.ID

	keepsCopies, editsIf bool // the store has these optional interfaces
}

func isHeld(m *delay.Message) bool { return m.State == delay.Waiting || m.State == delay.InFlight }

// agreesWithAModel makes random calls, and compares every answer.
func agreesWithAModel(f *fixture) {
	m := &model{fixture: f, rand: rand.New(rand.NewPCG(1, 2)), term: f.lead(), held: map[delay.ID]*delay.Message{}}
	steps := []func(){m.addSome, m.claimSome, m.settleSome, m.editOne, m.editOne, m.scanAll, m.tallyAll}
	_, m.editsIf = f.Store.(delay.ConditionalEditor)
	_, m.keepsCopies = f.Store.(delay.CopyKeeper)
	if m.keepsCopies {
		steps = append(steps, m.resolveSome)
	}
	if _, ok := f.Store.(delay.Bulk); ok {
		steps = append(steps, m.addSome, m.walkAll, m.getSome, m.cancelSome)
	}
	_, indexed := f.Store.(delay.LaneIndex)
	m.addSome()
	for step := range 1500 {
		steps[m.rand.IntN(len(steps))]()
		if step%500 == 250 {
			m.restart()
		}
		want := map[delay.Lane]delay.LaneInfo{}
		for _, e := range slices.Backward(m.sorted(func(*delay.Message) bool { return true })) {
			info := want[e.Lane]
			info.Lane = e.Lane
			switch e.State {
			case delay.Parked:
				info.Parked++
			case delay.UnconfirmedCopy:
				info.Unconfirmed++
			default:
				info.Head = e.Due
				info.Held++
			}
			want[e.Lane] = info
		}
		if indexed && step%10 == 0 {
			f.checkIndex(want, m.due())
		}
		if got := f.lanes(); !maps.Equal(got, want) {
			f.Fatalf("the lanes after step %d:\n got %+v\nwant %+v", step, got, want)
		}
	}
}

func (m *model) lane() delay.Lane {
	return delay.Lane{
		Broker: "b", Topic: fmt.Sprint("t", m.rand.IntN(2)), Queue: m.rand.Int32N(2), Level: 1 + m.rand.IntN(2),
	}
}

// due returns one of few times, so that many tie, in a few minutes of two hours.
func (m *model) due() int64 { return epoch + m.rand.Int64N(10) + m.rand.Int64N(4)*20*60_000 }

// anyID returns that of a message which is held, or has been.
func (m *model) anyID() delay.ID { return m.ever[m.rand.IntN(len(m.ever))] }

func (m *model) key() string { return fmt.Sprint("key", m.rand.IntN(5)) }

func (m *model) sorted(keep func(*delay.Message) bool) []delay.Entry {
	var entries []delay.Entry
	for _, held := range m.held {
		if keep(held) {
			entries = append(entries, held.Entry)
		}
	}
	slices.SortFunc(entries, func(a, b delay.Entry) int { return a.Position().Compare(b.Position()) })
	return entries
}

func (m *model) addSome() {
	var messages []delay.Message
	for range 1 + m.rand.IntN(3) {
		added := message(m.lane(), uint64(len(m.ever)), m.due()-epoch)
		added.Keys = []string{m.key()}
		added.Pinned = m.rand.IntN(2) == 0
		if m.rand.IntN(10) == 0 {
			added.State = delay.Parked
			added.Remark = "parked elsewhere"
		}
		messages = append(messages, added)
		added.State = cmp.Or(added.State, delay.Waiting)
		added.Size = len(added.Payload)
		m.held[added.ID] = &added
		m.ever = append(m.ever, added.ID)
	}
	m.add(messages...)
}

func (m *model) claimSome() {
	lane, w := m.lane(), delay.Window{Until: m.due(), Messages: 1 + m.rand.IntN(5), Bytes: 1 << 20}
	if m.rand.IntN(3) == 0 {
		w.After = delay.Position{Due: m.due(), ID: m.anyID()}
	}
	var want []delay.Message
	var wantNext int64
	for _, e := range m.sorted(func(h *delay.Message) bool {
		return h.Lane == lane && isHeld(h) && h.Position().Compare(w.After) > 0
	}) {
		if e.Due > w.Until || len(want) == w.Messages {
			wantNext = e.Due
			break
		}
		m.held[e.ID].State = delay.InFlight
		want = append(want, *m.held[e.ID])
	}
	got, next, err := m.Store.Claim(m.Context(), m.term, lane, w)
	m.ok(err)
	equal(m.fixture, "the claim", got, want)
	equal(m.fixture, "the next due time", next, wantNext)
}

func (m *model) settleSome() {
	var outcomes []delay.Outcome
	for _, e := range m.sorted(func(h *delay.Message) bool { return h.State == delay.InFlight }) {
		held := m.held[e.ID]
		o := delay.Outcome{ID: e.ID, MaybeSent: m.keepsCopies && m.rand.IntN(3) == 0}
		switch choice := m.rand.IntN(8); {
		case choice == 0:
			continue
		case choice == 1:
			o.Fate = delay.Return
			held.State = delay.Waiting
		case choice == 2:
			o.Fate = delay.Park
			o.Remark = "refused"
			held.State = delay.Parked
		case choice <= 4 && m.keepsCopies:
			o.Fate = delay.Keep
			o.Remark = unconfirmed
			held.State = delay.UnconfirmedCopy
		default:
			o.Fate = delay.Remove
			delete(m.held, e.ID)
		}
		held.Remark = o.Remark
		held.MaybeSent = held.MaybeSent || o.MaybeSent || o.Fate == delay.Keep
		outcomes = append(outcomes, o)
	}
	m.settle(m.term, outcomes...)
}

// resolveSome also names messages that are not copies.
func (m *model) resolveSome() {
	var outcomes []delay.Outcome
	for _, e := range m.sorted(func(*delay.Message) bool { return true }) {
		if m.rand.IntN(4) > 0 {
			continue
		}
		fate := []delay.Fate{delay.Remove, delay.Return}[m.rand.IntN(2)]
		outcomes = append(outcomes, delay.Outcome{ID: e.ID, Fate: fate})
		switch {
		case e.State != delay.UnconfirmedCopy:
		case fate == delay.Remove:
			delete(m.held, e.ID)
		default:
			m.held[e.ID].State = delay.Waiting
			m.held[e.ID].Remark = ""
		}
	}
	m.resolve(m.term, outcomes...)
}

func (m *model) editOne() {
	id := m.ever[len(m.ever)-1-m.rand.IntN(min(len(m.ever), 60))]
	change := delay.Change{Cancel: m.rand.IntN(2) == 0, Due: m.due(), Level: m.lane().Level}
	held := m.held[id]
	was, stale, err := m.edit(id, change)
	switch {
	case held == nil:
		m.is("editing what is gone", err, delay.ErrNotFound)
		return
	case held.State == delay.InFlight, held.State == delay.UnconfirmedCopy:
		m.is("editing what is in flight or delivered", err, delay.ErrTooLate)
		return
	case stale:
		m.is("editing what has changed", err, delay.ErrChanged)
		return
	}
	m.ok(err)
	equal(m.fixture, "what was edited", was, held.Entry)
	held.Due, held.Lane.Level, held.State, held.Remark = change.Due, change.Level, delay.Waiting, ""
	if change.Cancel {
		delete(m.held, id)
	} else {
		equal(m.fixture, "the rescheduled message", m.get(id), *held)
	}
}

// edit is often conditional, if the store allows. It reports whether the condition was out of date.
func (m *model) edit(id delay.ID, change delay.Change) (was delay.Entry, stale bool, err error) {
	if !m.editsIf || m.held[id] == nil || m.rand.IntN(2) == 0 {
		was, err = m.Store.Edit(m.Context(), id, change)
		return was, false, err
	}
	seen := m.held[id].Entry
	if m.rand.IntN(3) == 0 {
		seen.Due = m.due()
		seen.Lane.Level = m.lane().Level
	}
	was, err = m.editor().EditIf(m.Context(), seen, change)
	return was, seen.Due != m.held[id].Due || seen.Lane != m.held[id].Lane, err
}

func (m *model) filter() delay.Filter {
	states := int(delay.Parked)
	if m.keepsCopies {
		states = int(delay.UnconfirmedCopy)
	}
	var f delay.Filter
	for _, set := range []func(){
		func() { f.Topic = m.lane().Topic }, func() { f.Key = m.key() }, func() { f.Level = m.lane().Level },
		func() { f.State = delay.State(1 + m.rand.IntN(states)) }, func() { f.Until = m.due() },
	} {
		if m.rand.IntN(3) == 0 {
			set()
		}
	}
	return f
}

func (m *model) matching(f delay.Filter) []delay.Entry {
	return m.sorted(func(h *delay.Message) bool {
		return (f.Topic == "" || h.Lane.Topic == f.Topic) && (f.Key == "" || slices.Contains(h.Keys, f.Key)) &&
			(f.Level == 0 || h.Lane.Level == f.Level) && (f.State == 0 || h.State == f.State) &&
			(f.Until == 0 || h.Due <= f.Until)
	})
}

func (m *model) scanAll() {
	f := m.filter()
	want := m.matching(f)
	var after delay.Position
	for limit := 1 + m.rand.IntN(40); ; {
		page, err := m.Store.Scan(m.Context(), f, after, limit)
		m.ok(err)
		equal(m.fixture, fmt.Sprintf("a page of %+v", f), page, want[:min(limit, len(want))])
		if len(page) < limit {
			return
		}
		after = page[limit-1].Position()
		want = want[limit:]
	}
}

func (m *model) tallyAll() {
	first := delay.PeriodsOf(epoch)
	var periods []delay.Period
	for n := range int64(62) {
		periods = append(periods, delay.Period{Number: first[0].Number + n},
			delay.Period{Hour: true, Number: first[1].Number + n})
	}
	want := make([]int64, len(periods))
	for _, e := range m.sorted(isHeld) {
		want[2*(e.Due/60_000-epoch/60_000)]++
		want[2*(e.Due/3_600_000-epoch/3_600_000)+1]++
	}
	got, err := m.Store.Tally(m.Context(), periods)
	m.ok(err)
	equal(m.fixture, "the tallies", got, want)
}

// restart also changes the leader, who delivers what was left in flight.
func (m *model) restart() {
	m.Store, m.Meta = m.Restart()
	for _, owner := range []string{leader, "interim"} {
		_, err := m.Store.Lead(m.Context(), owner, 0)
		m.ok(err)
	}
	m.term = m.lead()
	if m.keepsCopies {
		m.adoptMarks()
	}
	for _, e := range m.sorted(func(h *delay.Message) bool { return h.State == delay.InFlight }) {
		w := delay.Window{After: delay.Position{Due: e.Due, ID: e.ID - 1}, Until: e.Due, Messages: 1}
		got, _, err := m.Store.Claim(m.Context(), m.term, e.Lane, w)
		m.ok(err)
		equal(m.fixture, "what was left in flight", got, []delay.Message{*m.held[e.ID]})
		m.settle(m.term, delay.Outcome{ID: e.ID, Fate: delay.Remove})
		delete(m.held, e.ID)
	}
}

// adoptMarks checks that a crash has marked what was in flight, and has cleared no mark. A store
// may mark more, so the model takes those over.
func (m *model) adoptMarks() {
	for id, held := range m.held {
		marked := m.get(id).MaybeSent
		if !marked && (held.MaybeSent || held.State == delay.InFlight) {
			m.Fatalf("after a restart, this is not marked as maybe sent: %+v", held.Entry)
		}
		held.MaybeSent = marked
	}
}
