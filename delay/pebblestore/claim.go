package pebblestore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/delay"
)

// The lease and the flights live in memory: they end with the one process that
// can have the store open.
type lease struct {
	owner string
	term  delay.Term
	until time.Duration // uptime
}

func (l lease) is(term delay.Term) bool { return term != 0 && term == l.term }

// Lead implements [delay.Store].
func (s *Store) Lead(_ context.Context, owner string, ttl time.Duration) (delay.Term, error) {
	now := s.opts.Clock.Uptime()
	s.mu.Lock()
	defer s.mu.Unlock()
	if owner != s.lease.owner || s.lease.term == 0 {
		if now < s.lease.until {
			return 0, delay.ErrNotLeader
		}
		s.lease = lease{owner: owner, term: s.lease.term + 1}
		clear(s.flying)
	}
	s.lease.until = now + ttl
	return s.lease.term, nil
}

// Claim implements [delay.Store]. Payloads are read without the lock, since they
// may be on a cold disk; whatever was edited meanwhile is then left out.
func (s *Store) Claim(_ context.Context, term delay.Term, lane delay.Lane, w delay.Window) ([]delay.Message, int64, error) {
	s.mu.Lock()
	c := &reading{lane: lane, moved: map[delay.ID]bool{}}
	s.readings[c] = struct{}{}
	sum := s.lanes[lane]
	s.mu.Unlock()

	var (
		messages []delay.Message
		next     int64
		err      error
	)
	if sum.held > 0 {
		messages, next, err = s.readWindow(lane, later(sum.head, successor(w.After)), w)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.readings, c)
	if !s.lease.is(term) {
		return nil, 0, delay.ErrNotLeader
	} else if err != nil {
		return nil, 0, err
	}
	messages = slices.DeleteFunc(messages, func(m delay.Message) bool { return c.moved[m.ID] })
	entries := make([]delay.Entry, len(messages))
	for i := range messages {
		entries[i] = messages[i].Entry
		s.flying[entries[i].ID] = &entries[i]
	}
	return messages, next, nil
}

// reading is a claim that is reading messages, and those moved or removed since it began.
type reading struct {
	lane  delay.Lane
	moved map[delay.ID]bool
}

func (s *Store) readWindow(lane delay.Lane, from delay.Position, w delay.Window) (messages []delay.Message, next int64, err error) {
	bytes := 0
	walkErr := s.walk(waitingPrefix, lane, from, func(it *pebble.Iterator) bool {
		p := positionOf(it.Key())
		if next = p.Due; p.Due > w.Until || len(messages) >= w.Messages {
			return false
		}
		var m delay.Message
		if m, err = readAt(it, delay.Entry{ID: p.ID, Lane: lane, Due: p.Due, State: delay.InFlight}); err != nil {
			return false
		}
		if bytes += m.Size; bytes > w.Bytes && len(messages) > 0 {
			return false
		}
		m.Payload = slices.Clone(m.Payload)
		messages, next = append(messages, m), 0
		return true
	})
	return messages, next, errors.Join(err, walkErr)
}

// Settle implements [delay.Store].
func (s *Store) Settle(ctx context.Context, term delay.Term, outcomes []delay.Outcome) error {
	var changed map[delay.Lane]*laneChange
	err := s.write(len(outcomes)*160, func(tx *txn) error {
		changed = tx.lanes
		if !s.lease.is(term) {
			return delay.ErrNotLeader
		}
		tx.sweepTallies()
		for _, o := range outcomes {
			e := s.flying[o.ID]
			if e == nil || tx.landed[o.ID] {
				continue
			}
			tx.landed[o.ID] = true
			if err := tx.land(e, o); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && errors.Is(s.Writable(ctx), delay.ErrFull) {
		drained := map[delay.Lane]delay.Position{}
		for lane, c := range changed {
			drained[lane] = c.head
		}
		s.reclaim(drained)
	}
	return err
}

// land gives a message in flight its fate.
func (tx *txn) land(e *delay.Entry, o delay.Outcome) error {
	if o.Fate == delay.Remove {
		tx.remove(e)
		return nil
	}
	if o.Fate == delay.Return && (e.MaybeSent || !o.MaybeSent) {
		return nil // its record is right as it is
	}
	m, err := tx.s.read(o.ID)
	if err != nil {
		return err
	}
	tx.remove(e)
	m.MaybeSent = m.MaybeSent || o.MaybeSent || o.Fate == delay.Keep
	switch o.Fate {
	case delay.Park:
		m.State, m.Remark = delay.Parked, o.Remark
	case delay.Keep:
		m.State, m.Remark = delay.UnconfirmedCopy, o.Remark
	}
	tx.place(&m)
	return nil
}

// Resolve implements [delay.CopyKeeper].
func (s *Store) Resolve(_ context.Context, term delay.Term, outcomes []delay.Outcome) error {
	return s.write(0, func(tx *txn) error {
		if !s.lease.is(term) {
			return delay.ErrNotLeader
		}
		done := make(map[delay.ID]bool, len(outcomes))
		for _, o := range outcomes {
			m, err := s.read(o.ID)
			if err != nil && !errors.Is(err, delay.ErrNotFound) {
				return err
			}
			if m.State != delay.UnconfirmedCopy || done[o.ID] {
				continue
			}
			done[o.ID] = true
			tx.remove(&m.Entry)
			if o.Fate == delay.Return {
				m.State, m.Remark = delay.Waiting, ""
				tx.place(&m)
			}
		}
		return nil
	})
}
