package redisstore

import (
	"slices"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/laneindex"
)

// plan is one atomic write: what it expects to find, and what it changes. It is worked out here, and
// sorted by key, so that the script does little for each message. If an expectation fails, nothing is
// written, and the caller reads again.
type plan struct {
	term    string // that must be the present one, unless it is empty
	receipt delay.Receipt
	adds    bool // it needs room in Redis and in the shard
	growth  int  // of the number of messages

	flights, marks []string // ids, and the marks that they must have
	landed         []string // ids that are no longer in flight

	hashNumbers map[hashID]int
	hashes      []hashChange
	lanes       map[delay.Lane]*laneChange
	buckets     map[uint16]*bucketChange
	tallies     map[delay.Period]int // by minute

	endings     []ending
	expiring    []any    // times, and the keys of timers' records
	notExpiring []string // keys
	events      history.Page

	oldIDs, oldPlaces []string // what it takes from format 1
}

type hashChange struct {
	id            hashID
	checks, heads []string // fields, and what each must start with; "" is absent
	puts          []any    // fields and values
	drops         []string
}

type laneChange struct {
	id               laneID
	leaving, joining [len(laneindex.States)][]item
}

type bucketChange struct{ leaving, joining []byte }

func (s *shard) newPlan() *plan {
	return &plan{
		events:      s.recorder.NewPage(),
		hashNumbers: map[hashID]int{}, lanes: map[delay.Lane]*laneChange{},
		buckets: map[uint16]*bucketChange{}, tallies: map[delay.Period]int{},
	}
}

// hash returns a pointer that is valid until the next call.
func (p *plan) hash(id hashID) *hashChange {
	n, ok := p.hashNumbers[id]
	if !ok {
		n = len(p.hashes)
		p.hashNumbers[id] = n
		p.hashes = append(p.hashes, hashChange{id: id})
	}
	return &p.hashes[n]
}

// lane also has the lane's summary brought up to date.
func (p *plan) lane(l delay.Lane) *laneChange {
	change := p.lanes[l]
	if change == nil {
		change = &laneChange{id: laneIDOf(l)}
		p.lanes[l] = change
	}
	return change
}

func (p *plan) expectMark(id delay.ID, mark string) {
	p.flights = append(p.flights, idText(id))
	p.marks = append(p.marks, mark)
}

func (p *plan) expectHead(id delay.ID, head string) {
	h := p.hash(recordsOf(id))
	h.checks = append(h.checks, fieldOf(id))
	h.heads = append(h.heads, head)
}

// expect makes the plan depend on a message being as it was read.
func (p *plan) expect(r *record) {
	p.expectMark(r.ID, r.mark)
	p.expectHead(r.ID, r.head)
}

func (p *plan) land(id delay.ID) { p.landed = append(p.landed, idText(id)) }

// add stores a message, whose id must be free.
func (p *plan) add(m delay.Message) {
	m.Size = len(m.Payload)
	if m.State != delay.Parked {
		m.State = delay.Waiting
	}
	p.growth++
	p.expectHead(m.ID, "")
	p.putRecord(&m)
	if !isInline(m.Size) {
		h := p.hash(payloadOf(m.ID))
		h.puts = append(h.puts, fieldOf(m.ID), m.Payload)
	}
	p.list(&m.Entry, joining)
	p.index(&m.Entry, joining)
}

// addAbsent adds the messages that were not found. With no records, it takes every id to be free.
func (p *plan) addAbsent(messages []delay.Message, found []record) {
	for i := range messages {
		if found == nil || found[i].isAbsent() {
			p.add(messages[i])
		}
	}
}

func (p *plan) remove(e *delay.Entry) {
	p.growth--
	p.drop(recordsOf(e.ID), e.ID)
	if !isInline(e.Size) {
		p.drop(payloadOf(e.ID), e.ID)
	}
	p.list(e, leaving)
	p.index(e, leaving)
}

// replace changes all but a message's payload and keys.
func (p *plan) replace(was *delay.Entry, is *delay.Message) {
	p.putRecord(is)
	if was.Due != is.Due || was.Lane != is.Lane || was.State != is.State {
		p.list(was, leaving)
		p.list(&is.Entry, joining)
	}
	if was.Due != is.Due {
		p.index(was, leaving)
		p.index(&is.Entry, joining)
	}
}

func (p *plan) putRecord(m *delay.Message) {
	stored := encodeRecord(m, p.lane(m.Lane).id)
	h := p.hash(recordsOf(m.ID))
	h.puts = append(h.puts, fieldOf(m.ID), stored)
}

func (p *plan) drop(from hashID, id delay.ID) {
	h := p.hash(from)
	h.drops = append(h.drops, fieldOf(id))
}

type direction int

const (
	leaving direction = -1
	joining direction = 1
)

// list changes the list of a message's state, and the tallies.
func (p *plan) list(e *delay.Entry, way direction) {
	lists := &p.lane(e.Lane).joining
	if way == leaving {
		lists = &p.lane(e.Lane).leaving
	}
	n := slices.Index(laneindex.States[:], e.State)
	lists[n] = append(lists[n], item{Position: e.Position(), size: e.Size})
	if e.State == delay.Waiting {
		p.tallies[delay.PeriodsOf(e.Due)[0]] += int(way)
	}
}

func (p *plan) index(e *delay.Entry, way direction) {
	for _, key := range e.Keys {
		bucket, start := hashKey(key)
		change := p.buckets[bucket]
		if change == nil {
			change = new(bucketChange)
			p.buckets[bucket] = change
		}
		entries := &change.joining
		if way == leaving {
			entries = &change.leaving
		}
		*entries = appendPosition(append(*entries, start[:]...), e.Position())
	}
}

// arguments returns those of write.lua, in the order in which it reads them. soon is the due time
// up to which the leader must be told of every new message. events are those of [historyArguments].
func (p *plan) arguments(soon int64, events []any) []any {
	limit := 0
	if p.adds {
		limit = shardLimit
	}
	args := make([]any, 0, 64+6*len(p.flights)+6*len(p.buckets))
	args = append(args, p.term, p.receipt.Name, p.receipt.Old, p.receipt.New, limit, p.growth, soon)
	args = appendList(appendList(args, p.flights), p.marks)
	args = appendByHash(args, p.hashes, func(h *hashChange) []string { return h.checks })
	args = appendByHash(args, p.hashes, func(h *hashChange) []string { return trimEmpty(h.heads) })
	if len(p.oldIDs) > 0 {
		args = appendList(appendList(args, p.oldIDs), p.oldPlaces)
	}
	args = appendByHash(args, p.hashes, func(h *hashChange) []any { return h.puts })
	args = appendByHash(args, p.hashes, func(h *hashChange) []string { return h.drops })
	args = appendList(args, p.landed)
	args = appendList(appendList(args, p.listChanges(leaving)), p.listChanges(joining))
	args = p.appendBuckets(args)
	args = p.appendTallies(args)
	args = appendList(args, p.summaryChanges())
	args = appendList(appendList(args, p.expiring), p.notExpiring)
	return appendList(args, events)
}

// appendList puts the list's length first.
func appendList[T any](args []any, list []T) []any { return appendAll(append(args, len(list)), list) }

func appendAll[T any](args []any, list []T) []any {
	for _, value := range list {
		args = append(args, value)
	}
	return args
}

// appendByHash appends the numbers of the hashes that have such a list, and then the lists.
func appendByHash[T any](args []any, hashes []hashChange, listOf func(*hashChange) []T) []any {
	var numbers []int
	for i := range hashes {
		if len(listOf(&hashes[i])) > 0 {
			numbers = append(numbers, i+1)
		}
	}
	args = appendList(args, numbers)
	for _, n := range numbers {
		args = appendList(args, listOf(&hashes[n-1]))
	}
	return args
}

// trimEmpty drops the empty texts at the end of a list. The script reads a missing one as empty.
func trimEmpty[T string | []byte](list []T) []T {
	for len(list) > 0 && len(list[len(list)-1]) == 0 {
		list = list[:len(list)-1]
	}
	return list
}

// listChanges returns the name of each list that items leave or join, and those items in order.
func (p *plan) listChanges(way direction) (changes [][]byte) {
	for _, lane := range p.lanes {
		lists := &lane.joining
		if way == leaving {
			lists = &lane.leaving
		}
		for n, items := range lists {
			if len(items) == 0 {
				continue
			}
			slices.SortFunc(items, func(a, b item) int { return a.Compare(b.Position) })
			packed := make([]byte, 0, len(items)*itemSize)
			for _, it := range items {
				packed = appendItem(packed, it)
			}
			changes = append(changes, []byte(listName(lane.id, laneindex.States[n])), packed)
		}
	}
	return changes
}

func (p *plan) appendBuckets(args []any) []any {
	var buckets, gone, added [][]byte
	for bucket, change := range p.buckets {
		buckets = append(buckets, be.AppendUint16(nil, bucket))
		gone = append(gone, change.leaving)
		added = append(added, change.joining)
	}
	return appendList(appendList(appendList(args, buckets), trimEmpty(gone)), trimEmpty(added))
}

func (p *plan) appendTallies(args []any) []any {
	byHour := map[string][]byte{}
	for minute, change := range p.tallies {
		hour := hourOf(minute)
		byHour[hour] = be.AppendUint32(append(byHour[hour], byte(minute.Number%60)), uint32(change))
	}
	var hours []string
	var changes [][]byte
	for hour, packed := range byHour {
		hours = append(hours, hour)
		changes = append(changes, packed)
	}
	return appendList(appendList(args, hours), changes)
}

// summaryChanges needs the items in order.
func (p *plan) summaryChanges() (changes [][]byte) {
	for name, lane := range p.lanes {
		var packed []byte
		for n := range laneindex.States {
			packed = be.AppendUint32(packed, uint32(len(lane.joining[n])-len(lane.leaving[n])))
		}
		var earliest int64
		if waiting := lane.joining[0]; len(waiting) > 0 {
			earliest = waiting[0].Due
		}
		packed = be.AppendUint64(packed, uint64(earliest))
		changes = append(changes, []byte(lane.id.text()), appendLane(nil, name), packed)
	}
	return changes
}
