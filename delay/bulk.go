package delay

import (
	"context"
	"iter"
)

// LaneIndex is implemented by a [Store] that can answer for its lanes without going through them all.
// A [Scheduler] lists every lane of such a store once in a term, and of any other store once a second.
type LaneIndex interface {
	// DueLanes returns the first limit lanes whose head is no later than until, in order of head.
	// It leaves out those of some topics, which are given sorted.
	DueLanes(ctx context.Context, until int64, exceptTopics []string, limit int) ([]LaneInfo, error)

	// Total sums up the lanes of a topic and a level. Zero values match everything.
	// The result's Lane has those two.
	Total(ctx context.Context, topic string, level int) (LaneInfo, error)

	// Totals sums up each level, broker or topic that holds anything, in no order.
	// A result's Lane has only that field.
	Totals(ctx context.Context, by Grouping) ([]LaneInfo, error)
}

// Grouping is what [LaneIndex.Totals] sums by.
type Grouping uint8

// The groupings.
const (
	ByLevel Grouping = iota
	ByBroker
	ByTopic
)

// Bulk is implemented by a [Store] that can read and cancel many messages for less than one by one.
type Bulk interface {
	// Walk yields the messages that match f and come after a position, some at a time. f has no key, and
	// does not ask for [InFlight]. The order is whichever the store reads fastest.
	//
	// A message that is added, edited, moved or sent again meanwhile may be left out.
	// Such a message may also come twice, and so may one that is parked or delivered meanwhile.
	Walk(ctx context.Context, f Filter, after Position) iter.Seq2[[]Message, error]

	// GetAll is [Store.Get] for each id. One that is not held gets a zero Message.
	GetAll(ctx context.Context, ids []ID) ([]Message, error)

	// CancelAll cancels, in one write, those of the messages that [ConditionalEditor.EditIf] would
	// cancel, and returns them as they were. It passes over the rest. by is as in a [Change].
	CancelAll(ctx context.Context, seen []Entry, by string) ([]Entry, error)
}
