package delay

import (
	"container/heap"
	"slices"
	"time"
)

// board decides whose turn it is. It does no I/O and is told the time.
//
// A lane sleeps in a heap until it has work, then queues in its broker's line.
// Brokers are served in rotation and lanes first come, first served; a lane with
// more to send goes to the back. So a backlog delays others by one turn at most.
type board struct {
	rerouteAfter time.Duration
	paused       map[string]bool // topics

	lanes    map[Lane]*lane
	brokers  map[string]*broker
	asleep   laneHeap
	rotation []*broker    // those with a line
	flying   map[Lane]int // messages in flight, by queue
	bytes    int
	turns    int
}

// broker is what the lanes of one broker share.
type broker struct {
	lanes int
	line  []*lane
	bytes int
	down  spell // no lane has had an answer from it

	quickest                    time.Duration // round trip
	quickestUntil, crowdedUntil time.Duration // uptime
}

// turn is one claim, delivery and settlement on one lane.
type turn struct {
	lane      *lane
	term      Term
	window    Window
	elsewhere bool
	ahead     bool // its window reaches into the future
	full      bool // more was due than it could claim
	refused   spell
	head      int64 // the lane's, before the turn
	first     int64 // the due time of the first that it claimed

	messages, bytes int // what it is charged
}

func newBoard(rerouteAfter time.Duration, paused map[string]bool) board {
	return board{rerouteAfter: rerouteAfter, paused: paused, lanes: map[Lane]*lane{}, brokers: map[string]*broker{}, flying: map[Lane]int{}}
}

// note records that a lane holds a message due at the given time.
func (b *board) note(key Lane, due int64, now instant) {
	l := b.lanes[key]
	if l == nil {
		if b.brokers[key.Broker] == nil {
			b.brokers[key.Broker] = &broker{}
		}
		l = &lane{Lane: key, broker: b.brokers[key.Broker], head: due}
		l.broker.lanes++
		b.lanes[key] = l
		b.sleep(l, now)
		return
	}
	l.head = min(l.head, due)
	if due >= l.detourAfter.Due {
		l.detourHead = min(l.detourHead, due)
	}
	if wake := b.wakeOf(l, now); l.state == sleeping && wake < l.wake {
		l.wake = wake
		heap.Fix(&b.asleep, l.index)
	}
}

// recheckDetour has a stuck lane look for messages to reroute. A list of lanes names
// only their heads, so it does not tell what another process has added behind one.
func (b *board) recheckDetour(key Lane, now instant) {
	if l := b.lanes[key]; l != nil && l.stuck && l.state == sleeping {
		b.note(key, max(l.head, l.detourAfter.Due), now)
	}
}

func (b *board) wakeOf(l *lane, now instant) int64 {
	if b.paused[l.Topic] {
		return never
	}
	return min(l.directAt(now), l.detourAt(now, b.rerouteAfter))
}

// sleep puts a lane in the heap, or forgets it if it is empty.
func (b *board) sleep(l *lane, now instant) {
	if l.head == never {
		delete(b.lanes, l.Lane)
		if l.broker.lanes--; l.broker.lanes == 0 {
			delete(b.brokers, l.Broker)
		}
		return
	}
	l.state, l.wake = sleeping, b.wakeOf(l, now)
	heap.Push(&b.asleep, l)
}

// replan works out every wake again.
func (b *board) replan(now instant) {
	for _, l := range b.asleep {
		l.wake = b.wakeOf(l, now)
	}
	heap.Init(&b.asleep)
}

func (b *board) nextWake() (int64, bool) {
	if len(b.asleep) == 0 || b.asleep[0].wake == never {
		return 0, false
	}
	return b.asleep[0].wake, true
}

// promote moves the lanes that have work into line.
func (b *board) promote(now instant) {
	for len(b.asleep) > 0 && b.asleep[0].wake <= now.wall.UnixMilli() {
		l := b.asleep[0]
		heap.Pop(&b.asleep)
		if len(l.broker.line) == 0 {
			b.rotation = append(b.rotation, l.broker)
		}
		l.state, l.broker.line = ready, append(l.broker.line, l)
	}
}

// nextTurn starts the next turn that the budgets allow, or returns nil.
func (b *board) nextTurn(now instant) *turn {
	for i := 0; i < len(b.rotation); i++ {
		br := b.rotation[i]
		// A broker with nothing in flight always gets a turn, however many frozen ones hold the rest.
		if br.bytes > 0 && (br.bytes+turnBytes > brokerBytes || b.bytes+turnBytes > totalBytes) {
			continue
		}
		first := slices.IndexFunc(br.line, func(l *lane) bool { return b.flying[l.queue()] < QueueFlight })
		if first < 0 {
			continue
		}
		l := br.line[first]
		copy(br.line[1:], br.line[:first])
		br.line[0], br.line = nil, br.line[1:]
		if b.rotation = slices.Delete(b.rotation, i, i+1); len(br.line) > 0 {
			b.rotation = append(b.rotation, br)
		}
		if b.wakeOf(l, now) > now.wall.UnixMilli() { // while it queued, the clock went back or its topic was paused
			b.sleep(l, now)
			i = -1
			continue
		}
		return b.begin(l, now)
	}
	return nil
}

// readAhead widens the window of a turn that has just begun, if all is calm.
func (t *turn) readAhead(pick func(Lane) bool) {
	l := t.lane
	if t.ahead = pick != nil && !t.elsewhere && l.retry.wait == 0 && l.broker.bytes <= aheadBytes+turnBytes && pick(l.Lane); t.ahead {
		t.window.Until += readAhead.Milliseconds()
	}
}

func (b *board) begin(l *lane, now instant) *turn {
	until := now.wall.UnixMilli()
	t := &turn{
		lane: l, refused: l.refused, head: l.head, elsewhere: l.directAt(now) > until,
		window: Window{Until: until, Messages: QueueFlight - b.flying[l.queue()], Bytes: turnBytes},
	}
	if now.up < l.broker.crowdedUntil {
		t.window.Bytes = shortTurnBytes
	}
	// The head is reset now and lowered at the end, so what is noted meanwhile stands.
	retry := l.retry
	if t.elsewhere {
		t.window.After, l.detourHead, retry = l.detourAfter, never, l.detourRetry
	} else {
		l.head = never
	}
	if retry.wait > 0 {
		t.window.Messages = 1 // enough to learn whether the trouble is over
	}
	l.state = busy
	b.turns++
	b.charge(t, t.window.Messages, turnBytes)
	return t
}

// charge sets what a turn holds of the budgets.
func (b *board) charge(t *turn, messages, bytes int) {
	q := t.lane.queue()
	if b.flying[q] += messages - t.messages; b.flying[q] == 0 {
		delete(b.flying, q)
	}
	t.lane.broker.bytes += bytes - t.bytes
	b.bytes += bytes - t.bytes
	t.messages, t.bytes = messages, bytes
}

// report is how a turn went.
type report struct {
	head     int64         // the due time of the first message left in the window or after it
	passed   Position      // a detour has dealt with everything up to here
	answered bool          // the broker gave an answer other than "unavailable"
	took     bool          // and stored something
	stopped  *Result       // what ended the batch early
	failed   bool          // the store did, or the lease ran out
	late     time.Duration // of the latest delivery
	trip     time.Duration // how long the sink took over the last one
}

// finish ends a turn.
func (b *board) finish(t *turn, r report, now instant) {
	l := t.lane
	b.charge(t, 0, 0)
	b.turns--
	if t.elsewhere {
		l.finishDetour(r, now)
	} else {
		b.finishDirect(t, r, now)
	}
	b.sleep(l, now)
}

func (l *lane) finishDetour(r report, now instant) {
	l.detourHead = min(l.detourHead, r.head)
	if r.passed.Compare(l.detourAfter) > 0 {
		l.detourAfter = r.passed
	}
	if r.stopped != nil || r.failed {
		l.detourRetry.extend(now)
	} else {
		l.detourRetry = backOff{}
	}
}

func (b *board) finishDirect(t *turn, r report, now instant) {
	l, behind := t.lane, t.full
	l.head = min(l.head, r.head)
	if r.took {
		l.refused = spell{}
		if br := l.broker; r.trip <= br.quickest || now.up >= br.quickestUntil {
			br.quickest, br.quickestUntil = r.trip, now.up+tripMemory
		}
	}
	if r.late-l.broker.quickest > crowdedLate && !l.behind && !behind {
		l.broker.crowdedUntil = now.up + crowdedFor
	}
	if l.behind = behind; r.answered {
		l.unstick()
		b.revive(l.broker, now)
	}
	switch {
	case r.stopped == nil && !r.failed:
		l.retry = backOff{}
		return
	case r.failed:
	case r.stopped.Status == Refused:
		l.refused.begin(now)
	default:
		l.stuck, l.refused = true, spell{}
		l.broker.down.begin(now)
	}
	if r.took {
		l.retry = backOff{}
	}
	l.retry.extend(now)
}

// revive ends an outage, and the waits of all the lanes that it stopped.
func (b *board) revive(br *broker, now instant) {
	was := br.down
	if br.down = (spell{}); !was.on || now.up-was.since < maxSleep {
		return // after a hiccup the waits are short anyway, and not worth a pass over every lane
	}
	for _, l := range b.lanes {
		if l.broker == br && l.stuck {
			l.retry.until = 0
		}
	}
	b.replan(now)
}
