// Package laneindex keeps the summaries of a store's lanes in memory, in order of due time and with
// running totals. A question then costs as much as its answer, however many lanes there are.
//
// Both stores implement [delay.LaneIndex] with an [Index].
package laneindex

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/RaduBerinde/btreemap"

	"github.com/tminus-mq/tminus/delay"
)

// Summary is what a store knows of a lane without reading its messages.
type Summary struct {
	// Head is no later than the first waiting message, if Held is above 0.
	Head                 delay.Position
	Held, Parked, Copies int64
}

// IsEmpty reports whether the lane holds nothing.
func (s Summary) IsEmpty() bool { return s.Held == 0 && s.Parked == 0 && s.Copies == 0 }

// Each lane is in one group of each kind.
const (
	ofAll = iota
	ofLevel
	ofBroker
	ofTopic
	ofTopicAndLevel
	kinds
)

// groupNames returns the parts of a lane that name each of its groups.
func groupNames(l delay.Lane) [kinds]delay.Lane {
	return [kinds]delay.Lane{
		ofLevel: {Level: l.Level}, ofBroker: {Broker: l.Broker}, ofTopic: {Topic: l.Topic},
		ofTopicAndLevel: {Topic: l.Topic, Level: l.Level},
	}
}

type group struct {
	number uint64
	total  Summary // without a head
}

// place orders the lists of a group: those of copies, those of parked messages, and then those of
// waiting messages by their heads.
type place struct {
	group uint64
	rank  int64 // copiesRank, parkedRank or a due time
	lane  uint64
}

const copiesRank, parkedRank = -2, -1

func comparePlaces(a, b place) int {
	switch {
	case a.group != b.group:
		return cmp.Compare(a.group, b.group)
	case a.rank != b.rank:
		return cmp.Compare(a.rank, b.rank)
	}
	return cmp.Compare(a.lane, b.lane)
}

// List is a lane's messages in one state: [delay.Waiting], which includes those in flight,
// [delay.Parked] or [delay.UnconfirmedCopy].
type List struct {
	Lane  delay.Lane
	State delay.State
	Head  delay.Position // no message is earlier
}

// States are those that have a list, in the order of a summary's counts.
var States = [...]delay.State{delay.Waiting, delay.Parked, delay.UnconfirmedCopy}

// StatesOf yields those of [States] that a filter takes.
func StatesOf(f delay.Filter) iter.Seq[delay.State] {
	if f.State != 0 {
		return slices.Values([]delay.State{f.State})
	}
	return slices.Values(States[:])
}

func (l *List) rank() int64 {
	switch l.State {
	case delay.Parked:
		return parkedRank
	case delay.UnconfirmedCopy:
		return copiesRank
	}
	return max(l.Head.Due, 0)
}

type lane struct {
	Summary
	number uint64
	lists  [len(States)]*List // nil if empty. A list is never changed, since snapshots share it
}

// Index is not safe for concurrent use.
type Index struct {
	lanes    map[delay.Lane]*lane
	groups   [kinds]map[delay.Lane]*group
	order    *btreemap.BTreeMap[place, *List]
	numbered uint64 // lanes and groups, so far
}

// New returns an empty index.
func New() *Index {
	x := &Index{lanes: map[delay.Lane]*lane{}, order: btreemap.New[place, *List](16, comparePlaces)}
	for kind := range x.groups {
		x.groups[kind] = map[delay.Lane]*group{}
	}
	return x
}

// Len returns the number of lanes that hold anything.
func (x *Index) Len() int { return len(x.lanes) }

// Get returns an empty summary for a lane that holds nothing.
func (x *Index) Get(name delay.Lane) Summary {
	if l := x.lanes[name]; l != nil {
		return l.Summary
	}
	return Summary{}
}

// Set replaces a lane's summary. An empty one removes the lane.
func (x *Index) Set(name delay.Lane, is Summary) {
	l := x.lanes[name]
	if l == nil {
		l = &lane{number: x.nextNumber()}
		x.lanes[name] = l
	}
	was := *l
	l.update(name, is)
	for kind, groupName := range groupNames(name) {
		g := x.groups[kind][groupName]
		if g == nil {
			g = &group{number: x.nextNumber()}
			x.groups[kind][groupName] = g
		}
		g.total.Held += is.Held - was.Held
		g.total.Parked += is.Parked - was.Parked
		g.total.Copies += is.Copies - was.Copies
		x.reorder(g, &was, l)
		if g.total.IsEmpty() {
			delete(x.groups[kind], groupName)
		}
	}
	if is.IsEmpty() {
		delete(x.lanes, name)
	}
}

func (x *Index) nextNumber() uint64 {
	x.numbered++
	return x.numbered
}

func (l *lane) update(name delay.Lane, is Summary) {
	l.Summary = is
	for i, count := range [...]int64{is.Held, is.Parked, is.Copies} {
		list := List{Lane: name, State: States[i]}
		if list.State == delay.Waiting {
			list.Head = is.Head
		}
		if count == 0 {
			l.lists[i] = nil
		} else if l.lists[i] == nil || l.lists[i].Head != list.Head {
			l.lists[i] = new(list)
		}
	}
}

func (x *Index) reorder(g *group, was, is *lane) {
	for i, list := range is.lists {
		old := was.lists[i]
		if old != list && old != nil {
			x.order.Delete(place{group: g.number, rank: old.rank(), lane: is.number})
		}
		if old != list && list != nil {
			x.order.ReplaceOrInsert(place{group: g.number, rank: list.rank(), lane: is.number}, list)
		}
	}
}

func info(name delay.Lane, s Summary) delay.LaneInfo {
	l := delay.LaneInfo{Lane: name, Held: s.Held, Parked: s.Parked, Unconfirmed: s.Copies}
	if s.Held > 0 {
		l.Head = s.Head.Due
	}
	return l
}

// All is [delay.Store.Lanes].
func (x *Index) All() []delay.LaneInfo {
	all := make([]delay.LaneInfo, 0, len(x.lanes))
	for name, l := range x.lanes {
		all = append(all, info(name, l.Summary))
	}
	return all
}

// Due is [delay.LaneIndex.DueLanes].
func (x *Index) Due(until int64, exceptTopics []string, limit int) (due []delay.LaneInfo) {
	for list := range between(x.order, x.groupOf("", 0), 0, until) {
		if len(due) >= limit {
			break
		}
		if _, left := slices.BinarySearch(exceptTopics, list.Lane.Topic); !left {
			due = append(due, info(list.Lane, x.Get(list.Lane)))
		}
	}
	return due
}

// groupOf returns nil if no lane matches.
func (x *Index) groupOf(topic string, level int) *group {
	kind := ofAll
	switch {
	case topic != "" && level != 0:
		kind = ofTopicAndLevel
	case topic != "":
		kind = ofTopic
	case level != 0:
		kind = ofLevel
	}
	return x.groups[kind][delay.Lane{Topic: topic, Level: level}]
}

// Total is [delay.LaneIndex.Total].
func (x *Index) Total(topic string, level int) delay.LaneInfo {
	return x.total(delay.Lane{Topic: topic, Level: level}, x.groupOf(topic, level))
}

// Totals is [delay.LaneIndex.Totals].
func (x *Index) Totals(by delay.Grouping) []delay.LaneInfo {
	groups := x.groups[ofLevel]
	switch by {
	case delay.ByBroker:
		groups = x.groups[ofBroker]
	case delay.ByTopic:
		groups = x.groups[ofTopic]
	}
	totals := make([]delay.LaneInfo, 0, len(groups))
	for name, g := range groups {
		totals = append(totals, x.total(name, g))
	}
	return totals
}

func (x *Index) total(name delay.Lane, g *group) delay.LaneInfo {
	if g == nil {
		return delay.LaneInfo{Lane: name}
	}
	total := g.total
	for first := range between(x.order, g, 0, math.MaxInt64) {
		total.Head = first.Head
		break
	}
	return info(name, total)
}

// Lists yields the lists that may have a message which matches, in order of head. It ignores the
// filter's key, and yields nothing for [delay.InFlight].
//
// It yields them as they are at the call, which copies nothing. So the result can be used
// while the index changes, and needs no lock.
func (x *Index) Lists(f delay.Filter) iter.Seq[List] {
	g := x.groupOf(f.Topic, f.Level)
	first, last := int64(copiesRank), cmp.Or(f.Until, math.MaxInt64)
	switch f.State {
	case delay.Waiting:
		first = 0
	case delay.Parked:
		first, last = parkedRank, parkedRank
	case delay.UnconfirmedCopy:
		last = copiesRank
	case delay.InFlight:
		g = nil
	}
	return between(x.order.Clone(), g, first, last)
}

// between yields a group's lists from one rank to another, with both ends. A nil group has none.
func between(order *btreemap.BTreeMap[place, *List], g *group, first, last int64) iter.Seq[List] {
	return func(yield func(List) bool) {
		if g == nil {
			return
		}
		from := btreemap.GE(place{group: g.number, rank: first})
		to := btreemap.LE(place{group: g.number, rank: last, lane: math.MaxUint64})
		order.AscendFunc(from, to, func(_ place, list *List) bool { return yield(*list) })
	}
}
