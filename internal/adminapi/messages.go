// Package adminapi is the JSON of /api/v1, and a client of it. The server, in package
// admin, publishes the same as an OpenAPI description.
package adminapi

import "fmt"

// State is where a held message stands.
type State string

// The states.
const (
	Waiting  State = "waiting"
	InFlight State = "in_flight"
	Parked   State = "parked"
	// Unconfirmed is the copy of a message that a broker has, but may yet lose.
	Unconfirmed State = "unconfirmed"
)

// Failure is the body of every answer but a success.
type Failure struct {
	Error string `json:"error,omitempty"`
}

// Message is a held message, without its body.
type Message struct {
	ID        string   `json:"id"`         // TMINUS_ID
	UniqueKey string   `json:"unique_key"` // the id that clients show
	Topic     string   `json:"topic"`
	Broker    string   `json:"broker"`
	Queue     int32    `json:"queue"`
	Level     int      `json:"level"`
	State     State    `json:"state"`
	Paused    bool     `json:"paused,omitempty"` // its topic is
	Due       Time     `json:"due"`
	Accepted  Time     `json:"accepted"`
	Timer     string   `json:"timer,omitempty"` // its name
	Keys      []string `json:"keys,omitempty"`
	Tag       string   `json:"tag,omitempty"`
	Size      int      `json:"size"` // of the body, as sent
	Remark    string   `json:"remark,omitempty"`
	MaybeSent bool     `json:"maybe_sent,omitempty"` // a broker may have it already
}

// Detail is all of a held message.
type Detail struct {
	Message
	Group      string            `json:"group"`
	AccessKey  string            `json:"access_key,omitempty"`
	Born       Time              `json:"born"`
	Properties map[string]string `json:"properties"`
	Body       string            `json:"body,omitempty"`
	Binary     []byte            `json:"body_base64,omitempty"` // in place of a body that is not UTF-8
	BodyNote   string            `json:"body_note,omitempty"`   // why it is not as the application gave it

	Compression string `json:"compression,omitempty"` // the one that the body was sent in, if it has been undone
}

// Page is some of a listing.
type Page struct {
	Messages []Message `json:"messages"`
	Next     string    `json:"next,omitempty"` // a cursor, unless this is the end
	Now      Time      `json:"now"`
}

// Lookup is what has become of some messages. One that is in neither list is gone, and it is not known how.
type Lookup struct {
	Messages []Message `json:"messages"`
	Ended    []Event   `json:"ended"`
	Now      Time      `json:"now"`
}

// Count is how many messages matched at some time.
type Count struct {
	Count       int64 `json:"count"`
	Unconfirmed int64 `json:"unconfirmed"` // how many of those are copies, which cannot be purged or exported
	Now         Time  `json:"now"`
}

// Verb is a change to the messages that one id names.
type Verb string

// The verbs.
const (
	Cancel     Verb = "cancel"
	Reschedule Verb = "reschedule"
	Release    Verb = "release"
	Retry      Verb = "retry"
)

// Edit is the body of a request with a [Verb]. A reschedule has one of Due, Delay and By.
type Edit struct {
	Topic string `json:"topic,omitempty"`
	All   bool   `json:"all,omitempty"`
	Due   Time   `json:"due,omitempty"`
	Delay string `json:"delay,omitempty"`  // from now
	By    string `json:"by,omitempty"`     // from each message's due time
	IfDue Time   `json:"if_due,omitempty"` // the due time that the message must have now
}

// Outcome is what came of an edit.
type Outcome string

// The outcomes.
const (
	Cancelled   Outcome = "cancelled"
	Rescheduled Outcome = "rescheduled"
	Released    Outcome = "released"
	TooLate     Outcome = "too_late"
	NotFound    Outcome = "not_found"
	Conflict    Outcome = "conflict"  // other edits got in the way, so nothing was done
	Unknown     Outcome = "unknown"   // the store failed
	Ambiguous   Outcome = "ambiguous" // several match, so nothing was done
)

// NoMatch explains [NotFound] for a search by id or key. That may have been limited to a topic,
// or to parked messages. ended may be nil.
func NoMatch(id, topic string, parked bool, ended *Event) string {
	what := "held message"
	why := "it has been delivered or cancelled, or was never held"
	if ended != nil {
		why = ended.Ending()
	}
	if parked {
		what = "parked message"
		why = "it is not parked, or " + why
	}
	if topic != "" {
		what += fmt.Sprintf(" in topic %.130q", topic)
	}
	if topic != "" && ended == nil {
		why = "it is in another topic, or " + why
	}
	return fmt.Sprintf("not found: no %s has the id or key %.200q; %s", what, id, why)
}

// Result is the outcome for one message, and the message as it then was.
type Result struct {
	Outcome Outcome `json:"outcome"`
	Message Message `json:"message"`
	Note    string  `json:"note,omitempty"`
}

// Results is the answer to an edit. Unless all went well, Outcome is that of the first that did not.
type Results struct {
	Failure
	Outcome Outcome  `json:"outcome"`
	Results []Result `json:"results"`
	Ended   *Event   `json:"ended,omitempty"` // how a message that is not found has ended
	Now     Time     `json:"now"`
}

// Purge asks for all that matches to be cancelled.
type Purge struct {
	Filter
	All        bool   `json:"all,omitempty"` // needed with an empty filter
	AcceptedBy Time   `json:"accepted_by,omitempty"`
	Limit      int64  `json:"limit,omitempty"`
	Cursor     string `json:"cursor,omitempty"`
}

// Purged is what a purge did, even if it then failed.
type Purged struct {
	Failure
	Cancelled int64  `json:"cancelled"`
	MaybeSent int64  `json:"maybe_sent"` // how many of the cancelled a broker may have already
	TooLate   int64  `json:"too_late"`
	Next      string `json:"next,omitempty"`
}
