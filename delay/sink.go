package delay

import "context"

// Sink is where due messages go.
type Sink interface {
	// Deliver sends a batch in order, and returns a result for each of its first
	// messages, at least one. It must stop at the first that is [Unavailable] or
	// [Refused], or in a batch for elsewhere [Rejected]; those it has no result for wait again. It must return in bounded
	// time. It is called for many lanes at once, but never twice at once for one.
	Deliver(ctx context.Context, b Batch) []Result
}

// Batch is some due messages of one lane, in order.
type Batch struct {
	Lane     Lane
	Messages []Message
	// Elsewhere says that the lane's broker has been unavailable for too long, and
	// asks for another broker of the topic. None of the messages is pinned.
	Elsewhere bool
}

// Status is the answer that one message got.
type Status uint8

// The statuses.
const (
	// Unavailable means no answer, or a busy broker. The lane backs off, for ever.
	Unavailable Status = iota
	// Delivered means that the broker has stored it.
	Delivered
	// Refused means a refusal that may pass. The lane backs off, and after
	// [Config.ParkAfter] the message is parked.
	Refused
	// Rejected means a refusal that will not pass. The message is parked at once.
	Rejected
)

// Result is a [Status], and the reason for any but [Delivered].
type Result struct {
	Status Status
	Remark string
}
