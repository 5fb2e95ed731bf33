package delay

import (
	"context"
	"time"
)

// Sink is where due messages go.
type Sink interface {
	// Deliver sends a batch in order, and returns a result for each of its first messages, at
	// least one. Those that it has no result for wait again. It must stop after the first request
	// that is [Unavailable] or [Refused], or in a batch for elsewhere [Rejected]. If that request
	// held several messages and may have been stored, each needs a result that says so.
	//
	// It must return in bounded time. It is called for many lanes at once, but never twice at
	// once for one.
	Deliver(ctx context.Context, b Batch) []Result
}

// Confirmer is implemented by a [Sink] that may answer [Unconfirmed].
type Confirmer interface {
	// Confirm says what is to become of the copy of a message. The message was answered
	// Unconfirmed with this remark, no later than the given [Clock.Uptime]. The answer is [Remove]
	// if the message is safe now, [Return] if it must be sent again, and otherwise [Keep].
	// It must not block.
	Confirm(remark string, answered time.Duration) Fate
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
	// Refused means a refusal that may be temporary. The lane backs off, and after
	// [Config.ParkAfter] the message is parked.
	Refused
	// Rejected means a permanent refusal. The message is parked at once.
	Rejected
	// Unconfirmed means that the broker has stored it, but has not flushed or replicated it.
	// The lane goes on, and a copy is kept until the [Confirmer] knows more. The remark must be
	// the same for all the messages that the same event would confirm or lose.
	Unconfirmed
)

// Result is a [Status], and the reason for any but [Delivered].
type Result struct {
	Status Status
	Remark string
	// MaybeSent says that a broker may have stored the message, though it did not say so.
	MaybeSent bool
	// Moved says that the sink sent a lane's message to another broker, though it was not asked
	// to. The result then says nothing about the health of the lane's own broker.
	Moved bool
	// Sender names the account that the message was sent as, if any. Once a broker has refused
	// an account on a topic for [Config.ParkAfter], further refusals of it park at once.
	Sender string
	// Delivery may say where a message has been stored. The scheduler fills in the time.
	Delivery Delivery
}

// Delivery is where a broker has stored a message, and when it said so.
type Delivery struct {
	Broker      string
	Queue       int32
	QueueOffset int64
	LogOffset   int64
	At          int64 // epoch milliseconds
}
