// Package laneindex keeps the summaries of a store's lanes in memory, in order of due time and with
// running totals. A question then costs as much as its answer, however many lanes there are.
//
// Both stores implement [delay.LaneIndex] with an [Index].
//
// What it keeps for each lane has no pointers, so the garbage collector does not read it. With pointers,
// many lanes would make each collection long, and messages late.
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

// groups returns the parts of a lane that name each of its groups.
func (k key) groups() [kinds]key {
	return [kinds]key{
		ofLevel: {level: k.level}, ofBroker: {broker: k.broker}, ofTopic: {topic: k.topic},
		ofTopicAndLevel: {topic: k.topic, level: k.level},
	}
}

// group has the number 0 if it has no lanes.
type group struct {
	number uint64
	total  Summary // without a head
}

// place orders the lists of a group: those of copies, those of parked messages, and then those of
// waiting messages by their heads.
type place struct {
	group uint64
	rank  int64 // copiesRank, parkedRank or a due time
	lane  key
}

const copiesRank, parkedRank = -2, -1

func comparePlaces(a, b place) int {
	switch {
	case a.group != b.group:
		return cmp.Compare(a.group, b.group)
	case a.rank != b.rank:
		return cmp.Compare(a.rank, b.rank)
	}
	return compareKeys(a.lane, b.lane)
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

// mark is what the order has of one of a lane's lists.
type mark struct {
	present bool
	rank    int64
	headID  delay.ID
}

func (s Summary) marks() (marks [len(States)]mark) {
	if s.Held > 0 {
		marks[0] = mark{present: true, rank: max(s.Head.Due, 0), headID: s.Head.ID}
	}
	if s.Parked > 0 {
		marks[1] = mark{present: true, rank: parkedRank}
	}
	if s.Copies > 0 {
		marks[2] = mark{present: true, rank: copiesRank}
	}
	return marks
}

const treeDegree = 16

// ordered is the part of an index that can be cloned at no cost.
type ordered struct {
	heads *btreemap.BTreeMap[place, delay.ID]
	texts *nameTexts
}

// Index is not safe for concurrent use.
type Index struct {
	ordered
	names     names
	lanes     map[key]Summary
	groups    [kinds]map[key]group
	lastGroup uint64
}

// New returns an empty index.
func New() *Index {
	x := &Index{names: newNames(), lanes: map[key]Summary{}}
	x.ordered = ordered{heads: btreemap.New[place, delay.ID](treeDegree, comparePlaces), texts: x.names.texts}
	for kind := range x.groups {
		x.groups[kind] = map[key]group{}
	}
	return x
}

// Len returns the number of lanes that hold anything.
func (x *Index) Len() int { return len(x.lanes) }

// Get returns an empty summary for a lane that holds nothing.
func (x *Index) Get(lane delay.Lane) Summary { return x.lanes[x.names.key(lane)] }

// Set replaces a lane's summary. An empty one removes the lane.
func (x *Index) Set(lane delay.Lane, is Summary) {
	k := x.names.key(lane)
	was, known := x.lanes[k]
	if !known {
		x.names.count(lane, 1)
		k = x.names.key(lane)
	}
	x.regroup(k, was, is)
	if is.IsEmpty() {
		delete(x.lanes, k)
		x.names.count(lane, -1)
	} else {
		x.lanes[k] = is
	}
}

func (x *Index) regroup(k key, was, is Summary) {
	oldMarks, newMarks := was.marks(), is.marks()
	for kind, name := range k.groups() {
		g := x.groups[kind][name]
		if g.number == 0 {
			x.lastGroup++
			g.number = x.lastGroup
		}
		g.total.Held += is.Held - was.Held
		g.total.Parked += is.Parked - was.Parked
		g.total.Copies += is.Copies - was.Copies
		for i, old := range oldMarks {
			x.move(g, k, old, newMarks[i])
		}
		if g.total.IsEmpty() {
			delete(x.groups[kind], name)
		} else {
			x.groups[kind][name] = g
		}
	}
}

func (x *Index) move(g group, k key, was, is mark) {
	if was == is {
		return
	}
	if was.present {
		x.heads.Delete(place{group: g.number, rank: was.rank, lane: k})
	}
	if is.present {
		x.heads.ReplaceOrInsert(place{group: g.number, rank: is.rank, lane: k}, is.headID)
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
	for k, summary := range x.lanes {
		all = append(all, info(k.lane(x.texts), summary))
	}
	return all
}

// Due is [delay.LaneIndex.DueLanes].
func (x *Index) Due(until int64, exceptTopics []string, limit int) (due []delay.LaneInfo) {
	skipped := 0
	for list := range x.between(x.groupOf("", 0), 0, until) {
		if len(due) >= limit {
			break
		}
		if _, left := slices.BinarySearch(exceptTopics, list.Lane.Topic); !left {
			due = append(due, info(list.Lane, x.Get(list.Lane)))
			continue
		}
		skipped++
		if skipped > len(x.groups[ofTopic]) {
			return x.dueByTopic(until, exceptTopics, limit)
		}
	}
	return due
}

// dueByTopic is Due for when the topics that are left out have many lanes due. It does not visit those.
func (x *Index) dueByTopic(until int64, exceptTopics []string, limit int) (due []delay.LaneInfo) {
	for name, g := range x.groups[ofTopic] {
		if _, left := slices.BinarySearch(exceptTopics, name.lane(x.texts).Topic); left {
			continue
		}
		before := len(due)
		for list := range x.between(g, 0, until) {
			if len(due)-before >= limit {
				break
			}
			due = append(due, info(list.Lane, x.Get(list.Lane)))
		}
	}
	slices.SortFunc(due, func(a, b delay.LaneInfo) int { return cmp.Compare(a.Head, b.Head) })
	return due[:min(len(due), limit)]
}

func (x *Index) groupOf(topic string, level int) group {
	kind := ofAll
	switch {
	case topic != "" && level != 0:
		kind = ofTopicAndLevel
	case topic != "":
		kind = ofTopic
	case level != 0:
		kind = ofLevel
	}
	return x.groups[kind][x.names.key(delay.Lane{Topic: topic, Level: level})]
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
		totals = append(totals, x.total(name.lane(x.texts), g))
	}
	return totals
}

func (x *Index) total(name delay.Lane, g group) delay.LaneInfo {
	total := g.total
	for first := range x.between(g, 0, math.MaxInt64) {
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
		g = group{}
	}
	return ordered{heads: x.heads.Clone(), texts: x.texts.Clone()}.between(g, first, last)
}

// between yields a group's lists from one rank to another, with both ends.
func (o ordered) between(g group, first, last int64) iter.Seq[List] {
	return func(yield func(List) bool) {
		from := btreemap.GE(place{group: g.number, rank: first, lane: key{queue: math.MinInt32}})
		to := btreemap.LE(place{group: g.number, rank: last, lane: key{broker: unknownName}})
		o.heads.AscendFunc(from, to, func(p place, headID delay.ID) bool { return yield(o.list(p, headID)) })
	}
}

func (o ordered) list(p place, headID delay.ID) List {
	list := List{Lane: p.lane.lane(o.texts)}
	switch p.rank {
	case copiesRank:
		list.State = delay.UnconfirmedCopy
	case parkedRank:
		list.State = delay.Parked
	default:
		list.State = delay.Waiting
		list.Head = delay.Position{Due: p.rank, ID: headID}
	}
	return list
}
