package tminustest

import (
	"context"
	"time"
)

// maxEvents is how many of the latest events [Server.History] returns.
const maxEvents = 1000

// Event is one thing that has happened to a delayed message.
type Event struct {
	// Kind is "accepted", "rescheduled", "replaced", "cancelled", "parked", "retried" or "delivered".
	Kind string
	// ID is the message's, as in [Message].
	ID    string
	Topic string
	Timer string
	// At is when it happened, and Due when the message was then due. Each [Server.Advance] moves both
	// into the past, as if that time had passed.
	At, Due time.Time
}

// History returns what has happened to the messages with an id, a key or a timer's name, oldest first.
func (s *Server) History(id string) []Event {
	s.check(s.server.TakeCommits(context.Background()))
	found, err := s.server.Pending.History(context.Background(), id, "", maxEvents)
	s.check(err)
	var events []Event
	for _, e := range found.Events {
		events = append(events, Event{
			Kind: e.Event, ID: e.UniqueKey, Topic: e.Topic, Timer: e.Timer, At: e.At.Time(), Due: e.Due.Time(),
		})
	}
	return events
}
