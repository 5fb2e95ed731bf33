package adminapi

import (
	"context"
	"slices"
)

// Bulk asks for one stretch of a change to all that matches.
type Bulk struct {
	Filter
	All    bool   `json:"all,omitempty"` // needed with an empty filter
	Limit  int64  `json:"limit,omitempty"`
	Cursor string `json:"cursor,omitempty"`
}

// Move asks for one broker's messages to go to another. It needs no filter.
type Move struct {
	Bulk
	From string `json:"from_broker"`
	To   string `json:"to_broker"`
}

// Handover asks for messages to be given to their brokers' timers or levels.
type Handover struct {
	Bulk
	MaxLate string `json:"max_late,omitempty"`
	DryRun  bool   `json:"dry_run,omitempty"`
}

// Reason is why a change has left a message as it was.
type Reason string

// The reasons.
const (
	Busy          Reason = "busy" // it is being delivered or handed over, or keeps changing
	IsParked      Reason = "parked"
	IsPaused      Reason = "paused"
	DueSoon       Reason = "due_soon"
	NoFit         Reason = "no_fit" // neither the broker's timer nor a level would deliver it in time
	BrokerDown    Reason = "broker_down"
	BrokerRefuses Reason = "refused"
	CannotBeSent  Reason = "cannot_be_sent"
	NoQueue       Reason = "no_queue" // on the broker that it was to move to
)

// Left counts the messages that were left for one reason.
type Left struct {
	Reason  Reason `json:"reason"`
	Count   int64  `json:"count"`
	LastDue Time   `json:"last_due"`
	Example string `json:"example,omitempty"` // the details for one of them
}

// Progress is what a bulk change did, even if it then failed.
type Progress struct {
	Failure
	Seen      int64  `json:"seen"` // how many it has looked at
	Changed   int64  `json:"changed"`
	MaybeSent int64  `json:"maybe_sent"` // how many of the changed a broker may have already
	Left      []Left `json:"left,omitempty"`
	Next      string `json:"next,omitempty"`
}

// Add adds the counts of a further step.
func (p *Progress) Add(more Progress) {
	p.Seen += more.Seen
	p.Changed += more.Changed
	p.MaybeSent += more.MaybeSent
	for _, left := range more.Left {
		i := slices.IndexFunc(p.Left, func(l Left) bool { return l.Reason == left.Reason })
		if i < 0 {
			p.Left = append(p.Left, left)
			continue
		}
		p.Left[i].Count += left.Count
		p.Left[i].LastDue = max(p.Left[i].LastDue, left.LastDue)
	}
}

// RetryAll tries the parked messages that match again.
func (c Client) RetryAll(ctx context.Context, b Bulk) (Progress, error) {
	return post[Progress](ctx, c, "retry", b)
}

// Move gives messages another broker.
func (c Client) Move(ctx context.Context, m Move) (Progress, error) {
	return post[Progress](ctx, c, "move", m)
}

// HandOver gives messages to their brokers.
func (c Client) HandOver(ctx context.Context, h Handover) (Progress, error) {
	return post[Progress](ctx, c, "handover", h)
}
