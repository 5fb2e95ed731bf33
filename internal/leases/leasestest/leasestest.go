// Package leasestest checks the contract of [leases.Store].
package leasestest

import (
	"cmp"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tminus-mq/tminus/internal/leases"
)

// Open returns an empty store, and a function that returns it again after a crash.
type Open func(t *testing.T) (store leases.Store, crash func() leases.Store)

// Run runs every case.
func Run(t *testing.T, open Open) {
	for name, run := range map[string]func(*fixture){
		"steps":         stepsNeedTheirConditions,
		"removals":      removalsGoByToken,
		"readings":      readingsAreInOrder,
		"marks":         marksFollowOneAnother,
		"subscriptions": subscriptionsAreApart,
		"races":         racesHaveOneWinner,
		"model":         followsAModel,
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{T: t, sub: leases.Subscription{Group: "shop {1}", Topic: "orders"}}
			f.store, f.restart = open(t)
			f.begin(f.sub, queue, 10)
			run(f)
		})
	}
}

var queue = leases.Queue{Broker: "broker-a", ID: 1}

type fixture struct {
	*testing.T
	store   leases.Store
	restart func() leases.Store
	sub     leases.Subscription
}

func (f *fixture) crash() { f.store = f.restart() }

func same[T any](f *fixture, what string, got T, err error, want T) {
	f.Helper()
	if err != nil || !reflect.DeepEqual(got, want) {
		f.Fatalf("%s:\n got %+v (%v)\nwant %+v", what, got, err, want)
	}
}

func (f *fixture) begin(sub leases.Subscription, q leases.Queue, next int64) {
	f.Helper()
	registered := f.store.Register(f.Context(), sub)
	first := leases.Marking{Queue: q, Mark: leases.Mark{Serial: 1}, Restart: true, Next: next}
	made, err := f.store.Mark(f.Context(), sub, first)
	same(f, "the first mark", made, cmp.Or(registered, err), true)
}

func lease(offset, deadline int64) leases.Lease {
	claim := leases.Claim{Queue: queue, Offset: offset, Token: 1<<63 - 1 - offset}
	return leases.Lease{Claim: claim, Deadline: deadline, First: 7, Attempt: 1, MaxAttempts: 3, Renewed: true}
}

func last(l leases.Lease) leases.Lease {
	l.Attempt = l.MaxAttempts
	return l
}

func list(all ...leases.Lease) []leases.Lease { return all }

func (f *fixture) apply(want bool, step leases.Step) {
	f.Helper()
	step.Queue = queue
	made, err := f.store.Apply(f.Context(), f.sub, []leases.Step{step})
	same(f, "whether the step was made", made, err, []bool{want})
}

func (f *fixture) expectLeases(want ...leases.Lease) {
	f.Helper()
	got, err := f.store.From(f.Context(), f.sub, queue, 0, 1000)
	same(f, "the leases", got, err, want)
}

func (f *fixture) expectPosition(want leases.Position) {
	f.Helper()
	want.Queue = queue
	want.Mark.Serial = cmp.Or(want.Mark.Serial, 1)
	got, err := f.store.Positions(f.Context(), f.sub)
	same(f, "the positions", got, err, []leases.Position{want})
}

func stepsNeedTheirConditions(f *fixture) {
	a, b := lease(10, 500), lease(12, 400)
	f.apply(false, leases.Step{From: 9, To: 13, New: list(a)})
	f.apply(true, leases.Step{From: 10, To: 13, Alone: true, New: list(a, b)})
	f.apply(false, leases.Step{From: 10, To: 13, New: list(a, b)})
	f.apply(false, leases.Step{From: 13, To: 14, Alone: true, New: list(lease(13, 1))})

	later, changed := lease(10, 900), lease(12, 401)
	f.apply(false, leases.Step{Old: list(a, changed), New: list(later)})
	f.expectLeases(a, b)
	f.apply(true, leases.Step{Old: list(a), New: list(later)})
	f.apply(true, leases.Step{New: list(last(changed))})
	f.crash()
	f.expectLeases(later, last(changed))
	f.expectPosition(leases.Position{Next: 13, Leases: 2, Oldest: 10, Deadline: 900, LastDeadline: 401})

	made, err := f.store.Apply(f.Context(), f.sub, []leases.Step{
		{Queue: leases.Queue{Broker: "unknown"}, New: list(a)},
		{Queue: queue, Old: list(later, last(changed))}, {Queue: queue, From: 13, To: 20, Alone: true},
	})
	same(f, "steps in a row", made, err, []bool{false, true, true})
	f.expectPosition(leases.Position{Next: 20, Oldest: 20})
}

func removalsGoByToken(f *fixture) {
	a, b := lease(10, 500), lease(11, 500)
	f.apply(true, leases.Step{From: 10, To: 12, New: list(a, b)})
	older, elsewhere := b.Claim, b.Claim
	older.Token = 1
	elsewhere.Queue.Source = leases.Retries
	got, err := f.store.Remove(f.Context(), f.sub, []leases.Claim{a.Claim, a.Claim, older, elsewhere})
	same(f, "the removals", got, err, []leases.Removal{leases.Removed, leases.Gone, leases.Superseded, leases.Gone})
	f.crash()
	f.expectLeases(b)
}

func readingsAreInOrder(f *fixture) {
	a, b, c, d := lease(255, 300), lease(256, 255), last(lease(257, 100)), lease(1<<40, 256)
	f.apply(true, leases.Step{New: list(d, c, b, a)})
	got, err := f.store.From(f.Context(), f.sub, queue, 256, 2)
	same(f, "from an offset", got, err, list(b, c))
	for _, want := range []struct {
		last   bool
		now    int64
		most   int
		leases []leases.Lease
	}{
		{false, 254, 9, nil}, {false, 255, 9, list(b)}, {false, 300, 9, list(b, d, a)}, {false, 300, 2, list(b, d)},
		{true, 99, 9, nil}, {true, 300, 9, list(c)},
	} {
		got, err := f.store.Expired(f.Context(), f.sub, queue, want.last, want.now, want.most)
		same(f, "the expired", got, err, want.leases)
	}
}

func marksFollowOneAnother(f *fixture) {
	mark := func(want bool, m leases.Marking) {
		f.Helper()
		m.Queue = queue
		made, err := f.store.Mark(f.Context(), f.sub, m)
		same(f, "whether the mark was made", made, err, want)
	}
	f.apply(true, leases.Step{From: 10, To: 11, New: list(lease(10, 5))})
	second := leases.Mark{Serial: 2, Committed: -1, Committing: 10, At: 3, Run: "started 1", Master: "a:1", Born: 4}
	mark(false, leases.Marking{Mark: leases.Mark{Serial: 1}, Restart: true})
	mark(false, leases.Marking{Mark: leases.Mark{Serial: 3}})
	mark(true, leases.Marking{Mark: second})
	mark(false, leases.Marking{Mark: second})
	f.crash()
	f.expectPosition(leases.Position{Mark: second, Next: 11, Leases: 1, Oldest: 10, Deadline: 5})

	mark(true, leases.Marking{Mark: leases.Mark{Serial: 3}, Restart: true, Next: 2})
	f.crash()
	f.expectPosition(leases.Position{Mark: leases.Mark{Serial: 3}, Next: 2, Oldest: 2})
	got, err := f.store.Expired(f.Context(), f.sub, queue, false, 9, 9)
	same(f, "the expired", got, err, nil)
}

func subscriptionsAreApart(f *fixture) {
	other := leases.Subscription{Group: "shop {1}o", Topic: "rders"}
	f.begin(other, queue, 0)
	f.apply(true, leases.Step{New: list(lease(10, 5))})
	for _, sub := range []leases.Subscription{f.sub, other} {
		same(f, "forgetting", f.store.Forget(f.Context(), sub), nil, nil)
	}
	f.crash()
	all, err := f.store.Subscriptions(f.Context())
	same(f, "the subscriptions", all, err, []leases.Subscription{f.sub})
	positions, err := f.store.Positions(f.Context(), other)
	same(f, "the forgotten one's positions", positions, err, nil)
	f.expectLeases(lease(10, 5))
}

func racesHaveOneWinner(f *fixture) {
	var winners atomic.Int32
	var all sync.WaitGroup
	for n := range int64(16) {
		all.Go(func() {
			step := leases.Step{Queue: queue, From: 10, To: 11, New: list(lease(10, 1+n))}
			if made, err := f.store.Apply(f.Context(), f.sub, []leases.Step{step}); err == nil && made[0] {
				winners.Add(1)
			}
		})
	}
	all.Wait()
	same(f, "the winners", winners.Load(), nil, 1)
}

// followsAModel keeps a neighbour beside the queue, whose name starts alike.
func followsAModel(f *fixture) {
	neighbour := leases.Queue{Broker: queue.Broker, ID: queue.ID, Source: leases.Retries}
	f.begin(f.sub, neighbour, 0)
	beside := lease(10, 1)
	beside.Queue = neighbour
	made, err := f.store.Apply(f.Context(), f.sub, []leases.Step{{Queue: neighbour, New: list(beside)}})
	same(f, "the neighbour's step", made, err, []bool{true})

	random := rand.New(rand.NewPCG(1, 2))
	var model []leases.Lease
	for next := int64(10); next < 70; {
		switch at := random.IntN(len(model) + 2); {
		case at >= len(model):
			model = append(model, lease(next, 1+random.Int64N(1000)))
			f.apply(true, leases.Step{From: next, To: next + 1, New: model[len(model)-1:]})
			next++
		case random.IntN(3) == 0:
			old := model[at]
			model[at].Deadline = 1 + random.Int64N(1000)
			model[at].Attempt++
			f.apply(true, leases.Step{Old: list(old), New: list(model[at])})
		default:
			got, err := f.store.Remove(f.Context(), f.sub, []leases.Claim{model[at].Claim})
			same(f, "the removal", got, err, []leases.Removal{leases.Removed})
			model = slices.Delete(model, at, at+1)
		}
		want := leases.Position{
			Queue: queue, Mark: leases.Mark{Serial: 1}, Next: next, Oldest: next, Leases: len(model),
		}
		for i := range model {
			want.Oldest = min(want.Oldest, model[i].Offset)
			want.NoteDeadline(&model[i])
		}
		got, err := f.store.Positions(f.Context(), f.sub)
		got = slices.DeleteFunc(got, func(p leases.Position) bool { return p.Queue == neighbour })
		same(f, "the positions", got, err, []leases.Position{want})
	}
}
