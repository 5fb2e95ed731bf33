package delay

import (
	"context"
	"errors"
	"fmt"
)

// Transferer is implemented by a [Store] whose messages can go to another queue, or be handed over to
// a broker that then holds them.
//
// A handover reserves the message, sends it, and then records that with [HandOver] or [Unreserve]. If it
// never gets that far, the reservation runs out, and the message is released as one that may have been sent.
type Transferer interface {
	// Transfer changes the message seen, if [Transfer.Check] allows it. It is atomic against Claim
	// and Edit. A message that is gone gets [ErrNotFound].
	Transfer(ctx context.Context, seen Entry, t Transfer) error
}

// TransferKind is what a [Transfer] does.
type TransferKind uint8

// The kinds.
const (
	// Move puts the message in the lane of Broker and Queue. It keeps its ID, level and state.
	Move TransferKind = iota + 1
	// Reserve marks the message as maybe sent, and keeps edits away from it until Reserved.
	Reserve
	// Unreserve puts back Reserved and MaybeSent as they were before the reservation.
	Unreserve
	// HandOver removes a reserved message. MaybeSent is as it was before the reservation.
	HandOver
)

// Transfer is one write of a [Transferer].
type Transfer struct {
	Kind      TransferKind
	Broker    string
	Queue     int32
	Reserved  int64
	MaybeSent bool
	// By and Remark are for a store that keeps a history.
	By, Remark string
}

// IsReserved reports whether a handover is in progress at a time, in epoch milliseconds.
func (e *Entry) IsReserved(now int64) bool { return e.Reserved > now }

// Check returns why the transfer cannot be made to a message as it is now: [ErrTooLate] or [ErrChanged].
func (t Transfer) Check(seen, is *Entry, now int64) error {
	starts := t.Kind == Move || t.Kind == Reserve
	switch {
	case is.State == InFlight, is.State == UnconfirmedCopy, starts && is.IsReserved(now):
		return ErrTooLate
	case t.Kind == Unreserve && !is.IsReserved(now): // a release may have sent it since
		return ErrTooLate
	case seen.Lane != is.Lane, seen.Due != is.Due, (seen.State == Parked) != (is.State == Parked),
		seen.MaybeSent != is.MaybeSent, seen.Reserved != is.Reserved:
		return ErrChanged
	}
	return nil
}

// Apply changes the entry of a message that stays in the store.
func (t Transfer) Apply(e *Entry) {
	switch t.Kind {
	case Move:
		e.Lane.Broker = t.Broker
		e.Lane.Queue = t.Queue
	case Reserve:
		e.Reserved = t.Reserved
		e.MaybeSent = true
	case Unreserve:
		e.Reserved = t.Reserved
		e.MaybeSent = t.MaybeSent
	case HandOver:
	}
}

// Transfer is [Transferer.Transfer], and has a moved message released on time. With a store that is
// not a Transferer it fails with [errors.ErrUnsupported].
func (s *Scheduler) Transfer(ctx context.Context, seen Entry, t Transfer) error {
	store, ok := s.cfg.Store.(Transferer)
	if !ok {
		return fmt.Errorf("a transfer in a %T: %w", s.cfg.Store, errors.ErrUnsupported)
	}
	err := store.Transfer(ctx, seen, t)
	if err == nil && t.Kind != HandOver {
		t.Apply(&seen)
		s.Notice([]Message{{Entry: seen}})
	}
	return err
}
