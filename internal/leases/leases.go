// Package leases is the stored state of consumer groups that receive and acknowledge: how far each queue
// has been handed out, and which messages are still unacknowledged. It keeps no bodies.
//
// Package consume makes every decision. A [Store] only checks that nothing has changed meanwhile, so any
// number of replicas can work on one group, and none leads. Package leasestest checks the contract.
package leases

import "context"

// Subscription is one group's reading of one topic, under the broker's names.
type Subscription struct{ Group, Topic string }

// Source says which topic a queue is of. The numbers are stored.
type Source uint8

// The sources.
const (
	Topic   Source = iota // the subscription's own
	Retries               // the group's retry topic, in which remoting consumers may have left messages
	Halves                // the staging topic; the subscription then has no group
)

// Queue is one of a subscription's queues.
type Queue struct {
	Broker string
	ID     int32
	Source Source
}

// Claim names one delivery of one message.
type Claim struct {
	Queue  Queue
	Offset int64
	Token  int64 // random, and above 0
}

// Lease is a message that has been handed out, and not acknowledged. Times are in epoch milliseconds.
type Lease struct {
	Claim
	Deadline int64 // from then on, it may be handed out again
	First    int64 // when it was first handed out

	Attempt, MaxAttempts int32
	// Renewed says that a replica moves the deadline, for as long as the consumer is alive.
	Renewed bool

	// Half is the id that a half has in the schedule, and Committed its producer's decision.
	Half      int64
	Committed bool
}

// IsLast reports whether the message is not to be handed out again.
func (l *Lease) IsLast() bool { return l.Attempt >= l.MaxAttempts }

// Mark is what is known of the group's offset at the broker.
type Mark struct {
	// Serial rises with each change. It is 0 for a queue that the store does not have.
	Serial int64
	// The broker has one of these two, unless somebody else has changed the offset.
	Committed, Committing int64
	// At is when Committed was set. Run names the broker's run, until that has surely saved the offset.
	At  int64
	Run string
	// Master is the address of the node that has told the offset.
	Master string
	// Born is when the subscription began, by the real clock.
	Born int64
}

// Position sums up a queue.
type Position struct {
	Queue Queue
	Next  int64 // the first offset that has not been handed out
	Mark  Mark

	Leases int
	Oldest int64 // the lowest offset that has a lease, or else Next
	// The earliest deadline of the leases that are not last, and of those that are. 0 is none.
	Deadline, LastDeadline int64
}

// NoteDeadline lowers one of the two deadlines to a lease's.
func (p *Position) NoteDeadline(l *Lease) {
	earliest := &p.Deadline
	if l.IsLast() {
		earliest = &p.LastDeadline
	}
	if *earliest == 0 || l.Deadline < *earliest {
		*earliest = l.Deadline
	}
}

// Step is one change to a queue. It is made whole, or not at all. The queue must have a mark.
type Step struct {
	Queue Queue
	// If these differ, the queue's Next must be From, and becomes To.
	From, To int64
	// Alone requires that the queue has no lease.
	Alone bool
	// Old must all be in the store, unchanged. They are removed.
	Old []Lease
	// New are added. Each replaces any lease at its offset.
	New []Lease
}

// Marking changes a queue's mark, if the stored one has the serial before Mark's.
type Marking struct {
	Queue Queue
	Mark  Mark
	// Restart also sets the queue's Next, and removes its leases. A queue's first marking needs it.
	Restart bool
	Next    int64
}

// Removal is what became of a claim.
type Removal uint8

// The removals.
const (
	Removed    Removal = iota + 1
	Gone               // the offset has no lease
	Superseded         // its lease has another token, and stays
)

// Store keeps the state of every subscription. Each call is atomic. A write is durable when it returns.
// After an error it may or may not have been made.
type Store interface {
	// Register adds a subscription to the list. It must come before the first write.
	Register(ctx context.Context, s Subscription) error
	// Subscriptions returns the list.
	Subscriptions(ctx context.Context) ([]Subscription, error)
	// Forget removes a subscription and its queues, unless it has a lease.
	Forget(ctx context.Context, s Subscription) error

	// Positions returns one for each queue that has a mark.
	Positions(ctx context.Context, s Subscription) ([]Position, error)
	// From returns a queue's first leases at or after an offset, in order.
	From(ctx context.Context, s Subscription, q Queue, offset int64, most int) ([]Lease, error)
	// Expired returns the leases whose deadline is now or before, the earliest first. They are either those
	// that are last, or the others.
	Expired(ctx context.Context, s Subscription, q Queue, last bool, now int64, most int) ([]Lease, error)

	// Apply takes the steps in order, and reports which of them it has made.
	Apply(ctx context.Context, s Subscription, steps []Step) ([]bool, error)
	// Remove ends the leases that have these tokens.
	Remove(ctx context.Context, s Subscription, claims []Claim) ([]Removal, error)
	// Mark reports whether it has made the change.
	Mark(ctx context.Context, s Subscription, m Marking) (bool, error)
}
