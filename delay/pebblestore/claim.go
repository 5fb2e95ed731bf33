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
		s.abandoned = s.abandoned || len(s.flying) > 0
		clear(s.flying)
	}
	s.lease.until = now + ttl
	return s.lease.term, nil
}

// Claim implements [delay.Store]. Payloads are read without the lock, since they
// may be on a cold disk; whatever was edited meanwhile is then left out.
func (s *Store) Claim(
	_ context.Context, term delay.Term, lane delay.Lane, w delay.Window,
) ([]delay.Message, int64, error) {
	s.mu.Lock()
	c := &reading{lane: lane, moved: map[delay.ID]bool{}}
	s.readings[c] = struct{}{}
	sum := s.lanes.Get(lane)
	s.mu.Unlock()

	var (
		records []record
		next    int64
		err     error
	)
	if sum.Held > 0 {
		records, next, err = s.readWindow(lane, later(sum.Head, successor(w.After)), w)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.readings, c)
	if !s.lease.is(term) {
		return nil, 0, delay.ErrNotLeader
	} else if err != nil {
		return nil, 0, err
	}
	messages := make([]delay.Message, 0, len(records))
	for i := range records {
		if r := &records[i]; !c.moved[r.ID] {
			messages = append(messages, r.Message)
			r.Payload = nil
			s.flying[r.ID] = r
		}
	}
	return messages, next, nil
}

// reading is a claim that is reading messages, and those moved or removed since it began.
type reading struct {
	lane  delay.Lane
	moved map[delay.ID]bool
}

func (s *Store) readWindow(lane delay.Lane, from delay.Position, w delay.Window) ([]record, int64, error) {
	var (
		records []record
		next    int64
		bytes   int
		readErr error
	)
	lower, upper := listBounds(delay.Waiting, lane, from)
	walkErr := s.each(lower, upper, func(it *pebble.Iterator) bool {
		p := positionOf(it.Key())
		next = p.Due
		if p.Due > w.Until || len(records) >= w.Messages {
			return false
		}
		var r record
		r, readErr = s.readAt(it, delay.Entry{ID: p.ID, Lane: lane, Due: p.Due, State: delay.InFlight})
		bytes += r.Size
		if readErr != nil || bytes > w.Bytes && len(records) > 0 {
			return false
		}
		r.Payload = slices.Clone(r.Payload)
		records = append(records, r)
		next = 0
		return true
	})
	return records, next, errors.Join(readErr, walkErr)
}
