package delay

// The life of a lane
//
// The scheduler remembers a lane for as long as it holds a waiting message. If the store has an index,
// that message must also be due within farAhead. The poll finds the other lanes in time. A lane delivers in
// turns: it claims some messages, sends them, and stores the outcome. It asks for a turn through
// a task. Every lane has a direct task, which sends to the lane's own broker. While that broker has
// been down for longer than RerouteAfter, the lane also has a detour task, which sends to another.
//
//	          its wake time comes                 a budget admits it
//	sleeping ─────────────────────► queued ──────────────────────────► running
//	   ▲  ▲                           │                                   │
//	   │  └───────────────────────────┘                                   │
//	   │    a pause, a clock set back, or nothing left for it to do       │
//	   └──────────────────────────────────────────────────────────────────┘
//	        the turn ends. If the lane is empty then, it is forgotten
//
// While one task of a lane runs, the other cannot start, but keeps its place if it is queued.
// A task's wake time is its first message's due time, or the end of its back-off if that is later.
//
//	The turn ends with   The task                     The broker
//	all stored           ends its back-off            is up
//	a refusal            backs off; see refusals      is as it was
//	no answer, or busy   backs off                    is down, unless it stored others meanwhile
//	a failing store      backs off                    is as it was
//
// A broker that is down admits one direct turn at a time, of one message: the probe. Lanes
// take it in the order in which they queued. Detours have a budget of their own, so the requests
// that hang on a frozen broker take nothing from them. A detour does not test the lane's broker.
//
// Invariants
//
//  1. A message is sent only if it is due by a reading of the clock that was taken after its claim.
//  2. A lane has one turn at a time, and the next starts only when the outcome is stored. A turn
//     stops at the first message that must be tried again. So first deliveries keep the lane's order.
//     There is one exception. A detour skips pinned messages, and those that a direct turn would park.
//  3. A message leaves the store only after a broker has said that it has it.
//  4. A lane's head is never later than the due time of its first waiting message. A turn resets the
//     head when it starts and lowers it when it ends, so what is noted during the turn is not lost.
//     For a message that was left to the poll, this holds from pollAhead before its due time.
//  5. Every task that is not running is either sleeping or queued.
//  6. Only the lane's own broker can have a message parked.
//  7. A message may be added before the place where a turn is reading. It still goes before all that is
//     due later: a turn that has read ahead stops for it, and a detour goes back for it.
//
// What can be delivered is delivered, within these bounds:
//
//   - Behind other lanes: one turn of each lane that queued before it.
//   - Behind refused messages: ParkAfter and one back-off, however many they are.
//   - After its broker is back: the probe that hangs, if any, and one back-off.
//   - While its broker is down, unless it is pinned: RerouteAfter, and one request that hangs.

import (
	"container/list"
	"time"
)

// lane is what the scheduler remembers of a [Lane] that holds messages.
type lane struct {
	Lane
	lines   *brokerLines
	running bool
	backlog bool // its last direct turn could not claim all that was due

	// head may be too early. That costs an empty claim, which corrects it.
	head int64
	// added is the earliest due time that has been added since the last turn began, or never.
	added  int64
	direct task
	detour *detour // nil unless the broker's messages are being rerouted
}

type taskState uint8

const (
	offQueue taskState = iota // it is running, or new
	sleeping                  // in the run queue's heap
	queued                    // in a line
)

// task is a lane's request for a turn, with the back-off and refusals of its earlier turns.
type task struct {
	lane      *lane
	elsewhere bool // it is a detour's

	state   taskState
	wake    int64         // while sleeping, in epoch milliseconds
	index   int           // while sleeping, in the heap
	element *list.Element // while queued

	retry    backOff
	refusals refusals
}

// detour is how far a lane has been searched for messages to reroute.
type detour struct {
	task
	// after is zero until a message is skipped. From then on, it keeps skipped messages from being read again.
	after Position
	// head is like the lane's, for the messages that follow after.
	head int64
	// added is the earliest due time of an unpinned message added since its last turn began, or never.
	added int64
	// rescanAt is the uptime at which the search starts again from the lane's head. That gives
	// refused messages another try, and finds an addition whose hint was lost.
	rescanAt time.Duration
}

// refusals measures how long refused messages have blocked a task. Delivering other messages does
// not reset it. Otherwise each of many refused messages would block the lane for the whole period.
type refusals struct {
	stopwatch
	message ID // the one that is being refused
}

// wakeTime returns when the task can next take a turn.
func (t *task) wakeTime(now instant) int64 {
	l := t.lane
	wake := max(l.head, now.at(t.retry.until))
	if t.elsewhere {
		wake = max(wake, min(l.detour.head, l.detour.added, now.at(l.detour.rescanAt)))
	}
	return wake
}

// begin starts a turn, and returns the position after which it is to read.
func (d *detour) begin(now instant, rescanEvery time.Duration) Position {
	caughtUp := d.head > now.wall.UnixMilli()
	if now.up >= d.rescanAt && (caughtUp || d.after == Position{}) {
		d.after = Position{}
		d.rescanAt = now.up + rescanEvery
	}
	if d.added <= d.after.Due {
		d.after = Position{Due: d.added}
	}
	d.added = never
	d.head = never
	return d.after
}

// lowerHead records that the lane holds a message with this due time.
func (l *lane) lowerHead(due int64) {
	l.head = min(l.head, due)
	if l.detour != nil && due > l.detour.after.Due {
		l.detour.head = min(l.detour.head, due)
	}
}

// queue is a lane without its level.
func (l *lane) queue() Lane { return Lane{Broker: l.Broker, Topic: l.Topic, Queue: l.Queue} }

// update changes the lane by a turn that has ended.
func (l *lane) update(t *turn, r *report, now instant) {
	if t.fromHead() {
		l.head = min(l.head, r.head)
	}
	if d := l.detour; d != nil && t.task == &d.task {
		d.head = min(d.head, r.resume)
		if r.passed.Compare(d.after) > 0 {
			d.after = r.passed
		}
	}
	if !t.task.elsewhere {
		l.backlog = r.full
	}
	t.task.update(r, now)
	if l.detour != nil && !t.task.elsewhere && r.unavailable() {
		// A probe that hangs keeps the whole lane waiting. The detour gets some time before the next one.
		l.direct.retry.until = max(l.direct.retry.until, now.up+min(r.roundTrip, maxBackOff))
	}
}

func (t *task) update(r *report, now instant) {
	caughtUp := r.stopped == nil && !r.failed && r.resume > now.wall.UnixMilli()
	if r.refusalPassed || caughtUp {
		t.refusals = refusals{}
	}
	if r.refused() {
		t.refusals.start(now)
		t.refusals.message = r.stoppedAt
	} else {
		t.refusals.pause(now)
	}

	mustWait := r.stopped != nil || r.failed
	if r.stored > 0 || !mustWait {
		t.retry = backOff{}
	}
	if mustWait {
		t.retry.extend(now, maxBackOff)
	}
}
