package delay

import (
	"container/heap"
	"container/list"
	"slices"
)

// runQueue decides whose turn it is, among the lanes of one scheduler. It does no I/O and is
// told the time. lane.go describes the states that it moves tasks through.
//
// Lines are served in rotation, and each line first come, first served. A lane with more to send
// goes to the back, so a backlog delays other lanes by one turn at most.
type runQueue struct {
	cfg      *Config
	wakeLoop chan<- struct{} // makes the scheduler's loop run
	paused   map[string]bool // topics
	indexed  bool            // the store is a LaneIndex

	lanes    map[Lane]*lane
	brokers  map[string]*brokerLines
	sleeping taskHeap
	rotation []*line      // those that are not empty
	inFlight map[Lane]int // messages in flight, by queue
	turns    int
}

// brokerLines is where a run queue's tasks wait for one broker's budgets.
type brokerLines struct {
	*broker
	directLine, detourLine line

	rerouting  bool      // its lanes have detours
	longOutage *downtime // the present one, once it has made back-offs long
}

type line struct {
	budget *budget
	tasks  list.List
}

func newRunQueue(cfg *Config, wakeLoop chan<- struct{}, paused map[string]bool) *runQueue {
	_, indexed := cfg.Store.(LaneIndex)
	return &runQueue{
		cfg: cfg, wakeLoop: wakeLoop, paused: paused, indexed: indexed,
		lanes: map[Lane]*lane{}, brokers: map[string]*brokerLines{}, inFlight: map[Lane]int{},
	}
}

func (t *task) line() *line {
	if t.elsewhere {
		return &t.lane.lines.detourLine
	}
	return &t.lane.lines.directLine
}

// noteHead records that a lane holds a message due at the given time. That may be known already.
func (q *runQueue) noteHead(key Lane, due int64, now instant) {
	if l := q.lanes[key]; l != nil {
		l.lowerHead(due)
		q.replanLane(l, now)
		return
	}
	if !q.keeps(due, now) {
		return
	}
	l := &lane{Lane: key, lines: q.linesOf(key.Broker), head: due, added: never}
	l.direct.lane = l
	q.lanes[key] = l
	q.schedule(l, now)
}

// keeps reports whether a lane with this head is worth remembering.
func (q *runQueue) keeps(head int64, now instant) bool {
	return head != never && (!q.indexed || head <= DueAt(now.wall.Add(farAhead)))
}

// noteNew is noteHead for a message that has just been put in the lane.
func (q *runQueue) noteNew(e *Entry, now instant) {
	if l := q.lanes[e.Lane]; l != nil {
		l.added = min(l.added, e.Due)
		if l.detour != nil && !e.Pinned {
			l.detour.added = min(l.detour.added, e.Due)
		}
	}
	q.noteHead(e.Lane, e.Due, now)
}

// recheckDetour makes a lane look for messages to reroute. A list of lanes names only their heads,
// so it does not tell what another process has added behind a skipped message.
func (q *runQueue) recheckDetour(key Lane, now instant) {
	if l := q.lanes[key]; l != nil && l.detour != nil && !l.running {
		l.detour.head = min(l.detour.head, l.detour.after.Due)
		q.replanLane(l, now)
	}
}

func (q *runQueue) linesOf(name string) *brokerLines {
	if q.brokers[name] == nil {
		b := q.cfg.Group.broker(name)
		q.brokers[name] = &brokerLines{
			broker: b, directLine: line{budget: &b.direct}, detourLine: line{budget: &b.detours},
		}
	}
	return q.brokers[name]
}

// schedule gives a lane that is not running the tasks that it should have, or forgets the lane.
// A task that is queued keeps its place.
func (q *runQueue) schedule(l *lane, now instant) {
	keep := q.keeps(l.head, now)
	if l.detour != nil && (!keep || !l.lines.rerouting) {
		q.remove(&l.detour.task)
		l.detour = nil
	}
	if !keep {
		q.remove(&l.direct)
		delete(q.lanes, l.Lane)
		return
	}
	if l.detour == nil && l.lines.rerouting {
		l.detour = &detour{task: task{lane: l, elsewhere: true}, added: never}
	}
	q.replanLane(l, now)
}

func (q *runQueue) wakeTime(t *task, now instant) int64 {
	if q.paused[t.lane.Topic] {
		return never
	}
	return t.wakeTime(now)
}

func (q *runQueue) sleep(t *task, now instant) {
	t.state = sleeping
	t.wake = q.wakeTime(t, now)
	heap.Push(&q.sleeping, t)
}

func (q *runQueue) remove(t *task) {
	switch t.state {
	case sleeping:
		heap.Remove(&q.sleeping, t.index)
	case queued:
		waiting := t.line()
		waiting.tasks.Remove(t.element)
		if waiting.tasks.Len() == 0 {
			q.rotation = slices.DeleteFunc(q.rotation, func(l *line) bool { return l == waiting })
			waiting.budget.leave(q)
		}
	case offQueue:
	}
	t.state = offQueue
	t.element = nil
}

func (q *runQueue) replanLane(l *lane, now instant) {
	q.replanTask(&l.direct, now)
	if l.detour != nil {
		q.replanTask(&l.detour.task, now)
	}
}

func (q *runQueue) replanTask(t *task, now instant) {
	switch {
	case t.state == offQueue && !t.lane.running:
		q.sleep(t, now)
	case t.state == sleeping:
		if wake := q.wakeTime(t, now); wake != t.wake {
			t.wake = wake
			heap.Fix(&q.sleeping, t.index)
		}
	}
}

// replan works out every wake time again.
func (q *runQueue) replan(now instant) {
	for _, t := range q.sleeping {
		t.wake = q.wakeTime(t, now)
	}
	heap.Init(&q.sleeping)
}

// applyBrokerHealth acts on changes in the brokers' health, which any scheduler of the group may have
// found. It starts and ends detours, and ends the back-offs that a long outage has made long.
func (q *runQueue) applyBrokerHealth(now instant) {
	for _, b := range q.brokers {
		b.forgetOldDowntime(now)
		recovered := b.longOutage != nil && b.longOutage != b.down
		b.longOutage = nil
		if b.down != nil && now.up-b.down.since >= longOutage {
			b.longOutage = b.down
		}
		rerouting := q.rerouteTime(b, now) == 0
		if !recovered && rerouting == b.rerouting {
			continue
		}
		b.rerouting = rerouting
		for _, l := range q.lanes {
			if l.lines != b || l.running {
				continue
			}
			if recovered {
				l.direct.retry.until = 0
			}
			q.schedule(l, now)
		}
	}
}

// rerouteTime returns when a broker's messages may start to go elsewhere, or 0 if they may now.
func (q *runQueue) rerouteTime(b *brokerLines, now instant) int64 {
	if b.down == nil || q.cfg.RerouteAfter == 0 {
		return never
	}
	return now.at(b.down.since + q.cfg.RerouteAfter)
}

// enqueueDue moves the tasks whose time has come into their lines.
func (q *runQueue) enqueueDue(now instant) {
	for len(q.sleeping) > 0 && q.sleeping[0].wake <= now.wall.UnixMilli() {
		t := q.sleeping[0]
		heap.Pop(&q.sleeping)
		waiting := t.line()
		if waiting.tasks.Len() == 0 {
			q.rotation = append(q.rotation, waiting)
		}
		t.state = queued
		t.element = waiting.tasks.PushBack(t)
	}
}

// nextWake returns when the passing of time will next give the queue something to do, or never.
func (q *runQueue) nextWake(now instant) int64 {
	wake := int64(never)
	if len(q.sleeping) > 0 {
		wake = q.sleeping[0].wake
	}
	for _, b := range q.brokers {
		if !b.rerouting {
			wake = min(wake, q.rerouteTime(b, now))
		}
		if b.down != nil && now.up < b.down.retry.until {
			wake = min(wake, now.at(b.down.retry.until))
		}
	}
	return wake
}

// nextTurn starts the next turn that the budgets admit, or returns nil.
func (q *runQueue) nextTurn(now instant) *turn {
	for {
		t := q.admitNext(now)
		if t == nil {
			return nil
		}
		if q.wakeTime(t, now) <= now.wall.UnixMilli() {
			return q.begin(t, now)
		}
		// While it queued, the clock went back, its topic was paused, or the lane's other task did the work.
		q.remove(t)
		q.sleep(t, now)
	}
}

// admitNext picks a task from the first line that may go, and sends that line to the back.
func (q *runQueue) admitNext(now instant) *task {
	for i, waiting := range q.rotation {
		t := q.firstWithRoom(waiting)
		if t == nil {
			waiting.budget.leave(q) // it waits for its own turns, and must not block other shards
			continue
		}
		first := waiting.budget.join(q)
		if first && q.cfg.Group.hasRoom(waiting.budget) && (t.elsewhere || t.lane.lines.admitsDirect(now)) {
			waiting.budget.leave(q)
			q.rotation = append(slices.Delete(q.rotation, i, i+1), waiting)
			return t
		}
	}
	return nil
}

// firstWithRoom returns the first task whose lane is free, and whose queue may have more messages in flight.
func (q *runQueue) firstWithRoom(waiting *line) *task {
	for e := waiting.tasks.Front(); e != nil; e = e.Next() {
		t, _ := e.Value.(*task)
		if !t.lane.running && q.inFlight[t.lane.queue()] < QueueFlight {
			return t
		}
	}
	return nil
}

// leaveBudgets gives up the queue's places at the budgets, when its scheduler can start no turns.
func (q *runQueue) leaveBudgets() {
	for _, waiting := range q.rotation {
		waiting.budget.leave(q)
	}
}

// idle reports that nothing runs, and that all that is queued waits for a broker that is down.
func (q *runQueue) idle() bool {
	for _, b := range q.brokers {
		if b.detourLine.tasks.Len() > 0 || b.directLine.tasks.Len() > 0 && b.down == nil {
			return false
		}
	}
	return q.turns == 0
}
