package adminapi

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
)

// Event is one thing that has happened to a message.
type Event struct {
	At        Time     `json:"at"`
	Event     string   `json:"event"`
	ID        string   `json:"id"` // TMINUS_ID
	UniqueKey string   `json:"unique_key,omitempty"`
	Topic     string   `json:"topic"`
	Timer     string   `json:"timer,omitempty"`
	Keys      []string `json:"keys,omitempty"`
	Due       Time     `json:"due"`
	WasDue    Time     `json:"was_due,omitempty"` // before a reschedule or a retry

	// Who did it. All are empty for what tminus did by itself.
	Account  string `json:"account,omitempty"`
	Address  string `json:"address,omitempty"`
	Protocol string `json:"protocol,omitempty"`

	*Delivery
	// MaybeSent says that a send of the message was in flight or unanswered, so a broker may have it from that.
	MaybeSent bool   `json:"maybe_sent,omitempty"`
	Note      string `json:"note,omitempty"`
}

// Delivery is where a broker has stored a message, and how late.
type Delivery struct {
	Broker string `json:"broker"`
	Queue  int32  `json:"queue"`
	Offset int64  `json:"offset"`
	LateMs int64  `json:"late_ms"`
}

// History is the latest events of some messages, oldest first.
type History struct {
	Events  []Event `json:"events"`
	More    bool    `json:"more,omitempty"`     // there may be others
	KeptFor string  `json:"kept_for,omitempty"` // empty while history is off
	Now     Time    `json:"now"`
}

// History returns up to limit events of the messages with an id of any kind. topic may be "".
func (c Client) History(ctx context.Context, id, topic string, limit int) (History, error) {
	query := url.Values{"id": {id}, "limit": {strconv.Itoa(limit)}}
	if topic != "" {
		query.Set("topic", topic)
	}
	return call[History](ctx, c, "history", query, nil)
}

// Ending says how a message ended, as the end of a sentence.
func (e *Event) Ending() string {
	if e.Event == "handed_over" {
		return fmt.Sprintf("it was handed over at %s, %s, which delivers it", e.At, e.Note)
	}
	text := fmt.Sprintf("it was %s at %s", e.Event, e.At)
	if e.Delivery != nil {
		text += fmt.Sprintf(", to queue %d of %s at offset %d", e.Queue, e.Broker, e.Offset)
	} else if e.MaybeSent {
		text += ", but may have been delivered all the same"
	}
	return text
}
