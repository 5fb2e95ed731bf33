package delay

import (
	"context"
	"errors"
	"time"
)

// Errors that a [Store] wraps, for callers to branch on.
var (
	ErrNotFound    = errors.New("no such message is held")
	ErrTooLate     = errors.New("too late: the message is being delivered")
	ErrChanged     = errors.New("the message has changed since it was read")
	ErrNotLeader   = errors.New("another owner leads this store")
	ErrFull        = errors.New("the store is full")
	ErrNewerFormat = errors.New("written by a newer tminus")
)

// Term numbers a period of leadership. It is never 0.
type Term uint64

// Store keeps one shard of the schedule. Package storetest checks the contract.
//
// Every write is durable when it returns, atomic, and safe to run twice: after an
// error, the caller cannot tell whether it took effect, and may repeat it.
type Store interface {
	// Add stores messages as waiting, or as parked if their State says so. One whose
	// ID is already held is left as it is.
	Add(ctx context.Context, messages []Message) error

	// Restore is Add together with the swap of a receipt, which is a small value of this
	// shard's own. If that no longer holds r.Old, nothing is written and it reports false.
	// So unlike Add it cannot bring back what has been delivered since a first attempt.
	Restore(ctx context.Context, messages []Message, r Receipt) (bool, error)

	// Receipt returns what Restore last stored under a name, or nil.
	Receipt(ctx context.Context, name string) ([]byte, error)

	// Writable returns why Add would fail now, such as [ErrFull], or nil.
	Writable(ctx context.Context) error

	// Lead takes or renews the right to claim and settle, for ttl. It fails with
	// [ErrNotLeader] while another owner has it. A change of owner starts a new
	// term. A ttl of 0 hands the right back.
	//
	// What the old term left in flight can be claimed again. If the old owner may be
	// alive and still sending, it stays in flight until it is delivered or parked.
	Lead(ctx context.Context, owner string, ttl time.Duration) (Term, error)

	// Lanes lists the lanes that hold anything, without reading messages.
	Lanes(ctx context.Context) ([]LaneInfo, error)

	// Claim marks a lane's first unsettled messages within w as in flight, and
	// returns them in order. Those already in flight are returned again, so a lost
	// reply needs no recovery. next is the due time of the message after them, or
	// 0 if there is none. A stale term gets [ErrNotLeader].
	Claim(ctx context.Context, term Term, lane Lane, w Window) (messages []Message, next int64, err error)

	// Settle ends the flight of claimed messages. It passes over those that are not
	// in flight. A stale term gets [ErrNotLeader]. Only a [CopyKeeper] is given [Keep].
	Settle(ctx context.Context, term Term, outcomes []Outcome) error

	// Edit cancels or reschedules a waiting or parked message, and returns it as it
	// was. It is atomic against Claim: a message in flight or reserved gets [ErrTooLate],
	// and one that is gone [ErrNotFound].
	Edit(ctx context.Context, id ID, change Change) (Entry, error)

	// Get returns one message, or [ErrNotFound].
	Get(ctx context.Context, id ID) (Message, error)

	// Scan returns the first limit entries that match f and come after the given
	// position, in order of position across all lanes. One that is moved meanwhile may be
	// left out, unless f has a key.
	Scan(ctx context.Context, f Filter, after Position, limit int) ([]Entry, error)

	// Tally returns how many messages, waiting or in flight, are due in each period.
	Tally(ctx context.Context, periods []Period) ([]int64, error)

	// Wake tells of messages that other processes have added or moved, with the earliest of their due
	// times as Head. It is a hint, which may be lost; and nil for a store that one process has to itself.
	Wake() <-chan LaneInfo

	// Close releases the store. No call may be running, or follow.
	Close() error
}

// Rota is implemented by a [Store] that several processes share, to spread the
// leading of its shards evenly over them. It only advises: [Store.Lead] alone keeps
// two from leading at once.
type Rota interface {
	// Stand counts owner among those able to lead, for ttl, and reports whether this
	// shard falls to it. A ttl of 0 withdraws it.
	Stand(ctx context.Context, owner string, ttl time.Duration) (chosen bool, err error)

	// Changes tells that an owner has come or gone, or has handed the lease back. It
	// is a hint, which may be lost.
	Changes() <-chan struct{}
}

// CopyKeeper is implemented by a [Store] that can keep a copy of a message that a broker
// has stored, but may yet lose. With any other store, such a message counts as delivered.
//
// Settling with [Keep] makes the message an [UnconfirmedCopy]. Get and Scan find it, Claim
// and Tally leave it out, and Edit answers [ErrTooLate].
//
// Such a store also sets [Entry.MaybeSent] on a message that has been settled with Keep or
// [Outcome.MaybeSent], and on one whose flight may have been cut short by a crash.
type CopyKeeper interface {
	// Resolve ends the keeping of copies. [Remove] deletes one, and [Return] makes it wait
	// again in its old place. It passes over messages that are not such copies. A stale term
	// gets [ErrNotLeader].
	Resolve(ctx context.Context, term Term, outcomes []Outcome) error
}

// ConditionalEditor is implemented by a [Store] that can make an edit depend on what its
// caller has read.
type ConditionalEditor interface {
	// EditIf is [Store.Edit] for the message seen. It fails with [ErrChanged] if the message
	// could be edited, but its due time, level or parking differs from seen's.
	EditIf(ctx context.Context, seen Entry, change Change) (Entry, error)
}

// Receipt is a change to a value that says what has been restored. Neither Name nor New is empty.
type Receipt struct {
	Name     string
	Old, New []byte
}

// LaneInfo sums up a lane.
type LaneInfo struct {
	Lane   Lane
	Head   int64 // the earliest due time among the held, or 0 if there are none
	Held   int64 // waiting or in flight
	Parked int64
	// Unconfirmed counts the copies of a [CopyKeeper].
	Unconfirmed int64
}

// Window bounds a claim.
type Window struct {
	After    Position // zero starts at the head
	Until    int64    // the latest due time to include
	Messages int
	Bytes    int // of payloads; the first message is taken whatever its size
}

// Fate is how a flight ended.
type Fate uint8

// The fates.
const (
	Return Fate = iota // it waits again, in the same place
	Remove             // it was delivered
	Park
	Keep // a broker has it but may lose it, so a copy is kept
)

// Outcome is the fate of one claimed message.
type Outcome struct {
	ID     ID
	Fate   Fate
	Remark string // kept with a parked message, or with a copy
	// MaybeSent says that a broker may have stored the message, though it did not say so.
	MaybeSent bool
	// Delivery is set if a broker has said that it has the message.
	Delivery Delivery
}

// Apply changes the entry of a message that stays in the store after its flight.
func (o Outcome) Apply(e *Entry) {
	e.MaybeSent = e.MaybeSent || o.MaybeSent
	switch o.Fate {
	case Park:
		e.State = Parked
		e.Remark = o.Remark
	case Keep:
		e.State = UnconfirmedCopy
		e.Remark = o.Remark
		e.MaybeSent = true
		e.Timer = "" // the name is free again
	case Return, Remove:
	}
}

// Change is an edit. Unless it cancels, it makes the message wait, under the same
// ID, for a new time in the lane of a new level; that also ends parking.
type Change struct {
	Cancel bool
	Due    int64
	Level  int
	By     string // who makes it, encoded; for a store that keeps a history
}

// Filter selects entries. Zero fields match everything.
type Filter struct {
	Topic string
	Key   string
	Level int
	State State
	Until int64 // the latest due time to include; a scan's position gives the earliest
}

// Meta keeps the few small values that all users of a schedule must agree on.
type Meta interface {
	// Load returns the value under key, or nil.
	Load(ctx context.Context, key string) ([]byte, error)
	// Swap durably replaces old by value, and reports false if the key no longer
	// holds old. An empty value stands for an absent key, on both sides.
	Swap(ctx context.Context, key string, old, value []byte) (bool, error)
}

// Update replaces the value under key by what change makes of it. If another
// writer gets in between, change runs again.
func Update(ctx context.Context, m Meta, key string, change func(old []byte) ([]byte, error)) error {
	for ctx.Err() == nil {
		old, err := m.Load(ctx, key)
		if err != nil {
			return err
		}
		value, err := change(old)
		if err != nil || string(value) == string(old) {
			return err
		}
		if swapped, err := m.Swap(ctx, key, old, value); swapped || err != nil {
			return err
		}
	}
	return ctx.Err()
}
