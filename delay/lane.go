package delay

import (
	"math"
	"time"
)

// never is a due time that does not come.
const never = math.MaxInt64

// instant is one reading of both of a clock's hands.
type instant struct {
	wall time.Time
	up   time.Duration
}

// at converts an uptime to the wall clock, as the two stand now.
func (now instant) at(up time.Duration) int64 {
	if up <= now.up {
		return 0
	}
	return DueAt(now.wall.Add(up - now.up))
}

// spell is a stretch of time that may not have begun.
type spell struct {
	on    bool
	since time.Duration // uptime
}

func (s *spell) begin(now instant) {
	if !s.on {
		*s = spell{on: true, since: now.up}
	}
}

// backOff is a doubling wait. Its zero value does not wait.
type backOff struct {
	wait  time.Duration
	until time.Duration // uptime
}

func (b *backOff) extend(now instant) {
	b.wait = min(max(minBackOff, 2*b.wait), maxBackOff)
	b.until = now.up + b.wait
}

type laneState uint8

const (
	sleeping laneState = iota // in the board's heap
	ready                     // in its broker's line
	busy                      // taking a turn
)

// lane is what the scheduler remembers of a [Lane] that holds messages.
type lane struct {
	Lane
	broker *broker
	state  laneState
	wake   int64 // when to look at it again, while sleeping
	index  int   // in the heap

	// head is no later than the first message's due time. Too early is harmless: it
	// costs an empty claim, which corrects it.
	head    int64
	behind  bool // its last turn was full
	retry   backOff
	refused spell // the broker answers, and will not take the first message

	// While the broker is unavailable, messages that are not pinned overtake those
	// that are. detourAfter saves reading the pinned ones again.
	stuck       bool
	detourAfter Position
	detourHead  int64 // as head, for what comes after detourAfter
	detourRetry backOff
}

// directAt returns when the lane can next try its own broker.
func (l *lane) directAt(now instant) int64 { return max(l.head, now.at(l.retry.until)) }

// detourAt returns when the lane can next try another broker.
func (l *lane) detourAt(now instant, rerouteAfter time.Duration) int64 {
	if !l.stuck || !l.broker.down.on || rerouteAfter == 0 {
		return never
	}
	return max(l.head, l.detourHead, now.at(l.broker.down.since+rerouteAfter), now.at(l.detourRetry.until))
}

func (l *lane) unstick() {
	l.stuck, l.detourAfter, l.detourHead, l.detourRetry = false, Position{}, 0, backOff{}
}

// queue is a lane without its level.
func (l *lane) queue() Lane { return Lane{Broker: l.Broker, Topic: l.Topic, Queue: l.Queue} }

// laneHeap orders sleeping lanes by wake, for container/heap.
type laneHeap []*lane

func (h laneHeap) Len() int           { return len(h) }
func (h laneHeap) Less(i, j int) bool { return h[i].wake < h[j].wake }

func (h laneHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *laneHeap) Push(x any) {
	l, _ := x.(*lane)
	l.index, *h = len(*h), append(*h, l)
}

func (h *laneHeap) Pop() any {
	last := len(*h) - 1
	l := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return l
}
