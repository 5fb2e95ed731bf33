package pebblestore

import (
	"bytes"
	"context"
	"errors"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
)

// Settle implements [delay.Store].
func (s *Store) Settle(_ context.Context, term delay.Term, outcomes []delay.Outcome) error {
	reread, size, err := s.rereadFlights(outcomes)
	if err != nil {
		return err
	}
	return s.write(size+len(outcomes)*160, func(tx *txn) error {
		if !s.lease.is(term) {
			return delay.ErrNotLeader
		}
		tx.sweepTallies()
		for _, o := range outcomes {
			flight := s.flying[o.ID]
			if flight == nil || tx.landed[o.ID] {
				continue
			}
			tx.landed[o.ID] = true
			if err := tx.land(flight, o, reread[flight]); err != nil {
				return err
			}
		}
		return nil
	})
}

// rewrites reports whether an outcome needs the flight's record to be written again.
func rewrites(flight *record, o delay.Outcome) bool {
	if o.Fate == delay.Return {
		return o.MaybeSent && !flight.MaybeSent
	}
	return o.Fate != delay.Remove
}

// rereadFlights returns the whole records that the outcomes need, by flight, and their size. It reads
// without the lock: a record may be removed while its flight lasts, but cannot change.
func (s *Store) rereadFlights(outcomes []delay.Outcome) (reread map[*record]*record, size int, err error) {
	var flights []*record
	s.mu.Lock()
	for _, o := range outcomes {
		if flight := s.flying[o.ID]; flight != nil && rewrites(flight, o) {
			flights = append(flights, flight)
		}
	}
	s.mu.Unlock()

	reread = make(map[*record]*record, len(flights))
	for _, flight := range flights {
		r, err := s.readKey(recordKey(&flight.Entry))
		if errors.Is(err, delay.ErrNotFound) {
			continue // another call has settled it
		}
		if err != nil {
			return nil, 0, err
		}
		reread[flight] = &r
		size += r.length
	}
	return reread, size, nil
}

// land gives a flight its fate. r is its whole record, or nil if that has not been read.
func (tx *txn) land(flight *record, o delay.Outcome, r *record) error {
	delivered := o.Fate == delay.Remove || o.Fate == delay.Keep
	if delivered || !flight.dropped {
		tx.events.Settled(&flight.Entry, &o)
	}
	if flight.dropped {
		return nil
	}
	if delivered {
		if err := tx.endTimer(&flight.Entry, history.Delivered); err != nil {
			return err
		}
	}
	if o.Fate == delay.Remove {
		tx.remove(flight)
		return nil
	}
	if !rewrites(flight, o) {
		return nil
	}
	if r == nil { // it was claimed again while this call was reading
		current, err := tx.s.read(o.ID)
		if err != nil {
			return err
		}
		r = &current
	}
	tx.remove(flight)
	m := r.Message
	o.Apply(&m.Entry)
	if r.lost {
		m.Remark = r.Remark // it names the damaged file
	}
	tx.place(&m)
	return nil
}

// Resolve implements [delay.CopyKeeper]. The copies are read without the lock, since they may
// be on a cold disk. Under it, only the index of ids is read, to see that they are still there.
func (s *Store) Resolve(_ context.Context, term delay.Term, outcomes []delay.Outcome) error {
	copies := make(map[delay.ID]*record, len(outcomes))
	for _, o := range outcomes {
		r, err := s.read(o.ID)
		if err != nil && !errors.Is(err, delay.ErrNotFound) {
			return err
		}
		if r.State != delay.UnconfirmedCopy || copies[o.ID] != nil {
			continue
		}
		if o.Fate != delay.Return {
			r.Payload = nil
		}
		copies[o.ID] = &r
	}
	return s.write(0, func(tx *txn) error {
		if !s.lease.is(term) {
			return delay.ErrNotLeader
		}
		for _, o := range outcomes {
			r := copies[o.ID]
			if r == nil {
				continue
			}
			delete(copies, o.ID)
			key, err := s.db.Read(idKey(o.ID))
			if err != nil {
				return err
			}
			if !bytes.Equal(key, recordKey(&r.Entry)) {
				continue
			}
			tx.remove(r)
			if o.Fate == delay.Return {
				tx.placeWaiting(r)
			}
		}
		return nil
	})
}
