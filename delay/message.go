package delay

import (
	"cmp"
	"hash/crc32"
	"strconv"
	"time"
)

// Lane is one level of one queue.
type Lane struct {
	Broker string
	Topic  string
	Queue  int32
	Level  int
}

// Slot spreads queues over 256 values, and is the low byte of a message's [ID].
// A sharded store keeps all of a slot together, so an ID tells the shard. It is
// part of the stored format.
func (l Lane) Slot() uint8 {
	return uint8(crc32.ChecksumIEEE([]byte(l.Broker + "\x00" + l.Topic + "\x00" + strconv.Itoa(int(l.Queue)))))
}

// Position orders a lane. The zero value comes before every message.
type Position struct {
	Due int64 // epoch milliseconds, above 0
	ID  ID
}

// Compare returns -1, 0 or 1 as p comes before, with or after q.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Due, q.Due), cmp.Compare(p.ID, q.ID))
}

// State is where a held message stands.
type State uint8

// The states. Zero is none of them, and matches all in a [Filter].
const (
	Waiting  State = iota + 1
	InFlight       // claimed, and not yet settled
	Parked         // given up on, and kept until somebody edits it
	// UnconfirmedCopy is delivered, and kept in case the broker loses it. See [CopyKeeper].
	UnconfirmedCopy
)

// Entry is all that is known of a held message but its payload.
type Entry struct {
	ID       ID
	Lane     Lane
	Due      int64    // epoch milliseconds, above 0
	Accepted int64    // epoch milliseconds
	Keys     []string // what it can be looked up by
	Pinned   bool     // it must go to its own queue, and is never rerouted

	// A store without named timers and a history may drop these two. The scheduler reads neither.
	Timer  string // its name, if it is a named timer
	Origin string // who sent it, encoded

	State  State
	Remark string // why it is parked, or why a copy is kept
	Size   int    // of the payload; the store fills it in
	// MaybeSent says that a broker may have it already, so a cancel may come too late.
	MaybeSent bool
	// Reserved is when its latest reservation by a [Transferer] ends, in epoch milliseconds, or 0.
	// After that time, it says that a broker may be holding the message too.
	Reserved int64
}

// Position returns the entry's place in its lane.
func (e *Entry) Position() Position { return Position{Due: e.Due, ID: e.ID} }

// Message is a held message.
type Message struct {
	Entry
	Payload []byte
}

// DueAt converts an instant to a due time. It rounds up, so that nothing is early.
func DueAt(t time.Time) int64 { return t.Add(time.Millisecond - 1).UnixMilli() }
