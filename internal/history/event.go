// Package history is what has happened to held messages: the events, their stored form, and the search.
//
// A store writes the events of one change as one [Page], in the same write as the change. No event is
// stored when a message is accepted, because the held message itself says when that was, and by whom.
// Every later event repeats that, so [WithAccepted] can put the first event back.
//
// A store embeds a [Recorder], and implements [Store].
package history

import (
	"cmp"
	"slices"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/packed"
)

// Kind is what happened. The numbers are stored.
type Kind uint8

// The kinds.
const (
	Accepted Kind = iota + 1
	Rescheduled
	Replaced
	Cancelled
	Parked
	Retried
	Delivered
	Moved
	HandedOver
)

var kindNames = map[Kind]string{
	Accepted: "accepted", Rescheduled: "rescheduled", Replaced: "replaced", Cancelled: "cancelled",
	Parked: "parked", Retried: "retried", Delivered: "delivered", Moved: "moved", HandedOver: "handed_over",
}

// String returns the name that the API uses.
func (k Kind) String() string { return cmp.Or(kindNames[k], "unknown") }

// Ends reports whether the message is gone after such an event.
func (k Kind) Ends() bool {
	return k == Replaced || k == Cancelled || k == Delivered || k == HandedOver
}

// Event is one thing that happened to a message. Times are in epoch milliseconds.
type Event struct {
	Kind Kind
	At   int64
	// Message is as it was before. What is stored of it is its id, topic, times, keys, timer and origin,
	// and whether it may have been sent.
	Message delay.Entry
	// By is an encoded [Actor], or "" for tminus itself.
	By       string
	NewDue   int64 // after a reschedule or a retry
	Remark   string
	Delivery delay.Delivery
}

// Removal is the event for a message that is replaced or cancelled. One in flight may still arrive.
func Removal(kind Kind, m delay.Entry, at int64, by string) Event {
	m.MaybeSent = m.MaybeSent || m.State == delay.InFlight
	return Event{Kind: kind, At: max(at, m.Accepted), Message: m, By: by} // sends that race may swap
}

func (e *Event) append(b []byte) []byte {
	m := &e.Message
	d := &e.Delivery
	b = packed.AppendInts(b, int64(e.Kind), e.At, int64(m.ID), m.Due-e.At, m.Accepted-e.At, e.NewDue)
	b = packed.AppendInts(b, int64(d.Queue), d.QueueOffset, d.LogOffset)
	b = packed.AppendBool(b, m.MaybeSent)
	b = packed.AppendTexts(b, m.Lane.Topic, m.Timer, m.Origin, e.By, e.Remark, d.Broker)
	b = packed.AppendInts(b, int64(len(m.Keys)))
	return packed.AppendTexts(b, m.Keys...)
}

func readEvent(r *packed.Reader) Event {
	e := Event{Kind: Kind(r.Int()), At: r.Int()}
	m := &e.Message
	m.ID = delay.ID(r.Int())
	m.Due = e.At + r.Int()
	m.Accepted = e.At + r.Int()
	e.NewDue = r.Int()
	e.Delivery = delay.Delivery{Queue: int32(r.Int()), QueueOffset: r.Int(), LogOffset: r.Int()}
	m.MaybeSent = r.Bool()
	m.Lane.Topic = r.Text()
	m.Timer = r.Text()
	m.Origin = r.Text()
	e.By = r.Text()
	e.Remark = r.Text()
	e.Delivery.Broker = r.Text()
	for range r.Count() {
		m.Keys = append(m.Keys, r.Text())
	}
	return e
}

// WithAccepted adds the first event of each message that has events or is held. The events of one
// message must be in order. The result is in order of time.
func WithAccepted(events []Event, held []delay.Entry) []Event {
	all := slices.Clone(events)
	seen := map[delay.ID]bool{}
	accept := func(m delay.Entry) {
		if !seen[m.ID] {
			seen[m.ID] = true
			m.MaybeSent = false
			all = append(all, Event{Kind: Accepted, At: m.Accepted, Message: m, By: ParseOrigin(m.Origin).By})
		}
	}
	for i := range events {
		if m := events[i].Message; events[i].Kind == Accepted { // by an import
			seen[m.ID] = true
		} else {
			accept(m)
		}
	}
	for _, m := range held {
		accept(m)
	}
	rank := func(e Event) int {
		if e.Kind == Accepted {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(all, func(a, b Event) int {
		return cmp.Or(cmp.Compare(max(a.At, a.Message.Accepted), max(b.At, b.Message.Accepted)),
			cmp.Compare(a.Message.Accepted, b.Message.Accepted), cmp.Compare(a.Message.ID, b.Message.ID),
			cmp.Compare(rank(a), rank(b)))
	})
	return all
}
