package storetest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/tminus-mq/tminus/delay"
)

// index skips the test unless the store is a [delay.LaneIndex].
func (f *fixture) index() delay.LaneIndex {
	index, ok := f.Store.(delay.LaneIndex)
	if !ok {
		f.Skip("the store is not a delay.LaneIndex")
	}
	return index
}

// theIndexFollowsManyLanes never lists the lanes, which could make a store start its index afresh.
func theIndexFollowsManyLanes(f *fixture) {
	const count = 120
	f.index()
	lanes := map[delay.Lane]delay.LaneInfo{}
	var added []delay.Message
	for n := range count {
		lane := delay.Lane{
			Broker: fmt.Sprint("b", n%2), Topic: fmt.Sprint("t", n%5), Queue: int32(n / 3), Level: 1 + n%3,
		}
		added = append(added, message(lane, uint64(n), int64(n*7%count)))
	}
	for some := range slices.Chunk(added, 10) {
		f.add(some...)
		for _, m := range some {
			lanes[m.Lane] = delay.LaneInfo{Lane: m.Lane, Head: m.Due, Held: 1}
		}
		f.checkIndex(lanes, epoch+count/2)
	}
	f.Store, f.Meta = f.Restart()
	for n, m := range added {
		if n%8 == 0 {
			f.checkIndex(lanes, epoch+count/2)
		}
		change := delay.Change{Cancel: n%10 > 0, Due: m.Due + count/2, Level: m.Lane.Level}
		_, err := f.Store.Edit(f.Context(), m.ID, change)
		f.ok(err)
		lanes[m.Lane] = delay.LaneInfo{Lane: m.Lane, Head: change.Due, Held: 1}
		if change.Cancel {
			delete(lanes, m.Lane)
		}
	}
	f.checkIndex(lanes, epoch+count)
}

// checkIndex compares the answers of a [delay.LaneIndex] with what the lanes should be.
func (f *fixture) checkIndex(lanes map[delay.Lane]delay.LaneInfo, until int64) {
	f.Helper()
	index := f.index()
	for by, nameOf := range map[delay.Grouping]func(delay.Lane) delay.Lane{
		delay.ByLevel:  func(l delay.Lane) delay.Lane { return delay.Lane{Level: l.Level} },
		delay.ByBroker: func(l delay.Lane) delay.Lane { return delay.Lane{Broker: l.Broker} },
		delay.ByTopic:  func(l delay.Lane) delay.Lane { return delay.Lane{Topic: l.Topic} },
	} {
		got, err := index.Totals(f.Context(), by)
		f.ok(err)
		want := slices.Collect(maps.Values(sumBy(lanes, nameOf)))
		equal(f, fmt.Sprint("the totals of grouping ", by), sortedByHead(got), sortedByHead(want))
	}
	for _, name := range []delay.Lane{{}, {Topic: "t1"}, {Level: 2}, {Topic: "t1", Level: 2}, {Topic: "absent"}} {
		got, err := index.Total(f.Context(), name.Topic, name.Level)
		f.ok(err)
		want := sumBy(lanes, func(l delay.Lane) delay.Lane {
			if l.Topic == cmp.Or(name.Topic, l.Topic) && l.Level == cmp.Or(name.Level, l.Level) {
				return name
			}
			return l
		})[name]
		want.Lane = name
		equal(f, "a total", got, want)
	}
	for _, except := range [][]string{nil, {"absent", "t0"}, {"t0", "t1", "t2", "t4"}} {
		f.checkDueLanes(lanes, until, except)
	}
}

func (f *fixture) checkDueLanes(lanes map[delay.Lane]delay.LaneInfo, until int64, except []string) {
	f.Helper()
	index := f.index()
	due := slices.DeleteFunc(sortedByHead(slices.Collect(maps.Values(lanes))),
		func(l delay.LaneInfo) bool {
			return l.Held == 0 || l.Head > until || slices.Contains(except, l.Lane.Topic)
		})
	got, err := index.DueLanes(f.Context(), until, except, math.MaxInt)
	f.ok(err)
	equal(f, "the due lanes are in order", slices.IsSortedFunc(got, byHead), true)
	equal(f, "the due lanes", sortedByHead(got), due)
	first, err := index.DueLanes(f.Context(), until, except, 1)
	f.ok(err)
	equal(f, "how many a limit of 1 gives", len(first), min(len(due), 1))
	for _, l := range first {
		equal(f, "the head of the first due lane", l.Head, due[0].Head)
	}
}

func byHead(a, b delay.LaneInfo) int { return cmp.Compare(a.Head, b.Head) }

// sortedByHead also gives equal heads a fixed order.
func sortedByHead(lanes []delay.LaneInfo) []delay.LaneInfo {
	slices.SortFunc(lanes, func(a, b delay.LaneInfo) int {
		return cmp.Or(byHead(a, b), cmp.Compare(fmt.Sprint(a.Lane), fmt.Sprint(b.Lane)))
	})
	return lanes
}

func sumBy(lanes map[delay.Lane]delay.LaneInfo, nameOf func(delay.Lane) delay.Lane) map[delay.Lane]delay.LaneInfo {
	sums := map[delay.Lane]delay.LaneInfo{}
	for _, l := range lanes {
		name := nameOf(l.Lane)
		sum := sums[name]
		if l.Held > 0 && (sum.Held == 0 || l.Head < sum.Head) {
			sum.Head = l.Head
		}
		sum.Lane = name
		sum.Held += l.Held
		sum.Parked += l.Parked
		sum.Unconfirmed += l.Unconfirmed
		sums[name] = sum
	}
	return sums
}
