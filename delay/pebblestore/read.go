package pebblestore

import (
	"cmp"
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/pebbledb"
)

// maxRereads is far more moves than one read can be overtaken by.
const maxRereads = 100

// each calls visit at every key from lower up to upper, until it returns false.
func (s *Store) each(lower, upper []byte, visit func(*pebble.Iterator) bool) error {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return err
	}
	for ok := it.First(); ok && visit(it); {
		ok = it.Next()
	}
	return pebbledb.Cause(it.Close())
}

// walk is each over one lane's messages in one state.
func (s *Store) walk(prefix byte, lane delay.Lane, from delay.Position, visit func(*pebble.Iterator) bool) error {
	return s.each(messageKey(prefix, lane, from), messageKey(prefix, lane, endOfLane), visit)
}

// complete makes a record of an entry that was read from a key, and the outcome of reading its value.
// The payload aliases value.
func (s *Store) complete(e delay.Entry, value []byte, readErr error) (record, error) {
	if readErr != nil && !pebbledb.IsLostValue(readErr) {
		return record{}, readErr
	}
	r, parseErr := parseRecord(e, value)
	if cause := cmp.Or(readErr, parseErr); cause != nil {
		r = lostRecord(e, cause)
	}
	r.MaybeSent = r.MaybeSent || s.stops.mayHaveCut(&r)
	return r, nil
}

// readAt completes e from the iterator's value, which the payload aliases.
func (s *Store) readAt(it *pebble.Iterator, e delay.Entry) (record, error) {
	lazy := it.LazyValue() // unlike ValueAndErr, this leaves the iterator usable after an error
	value, _, err := lazy.Value(nil)
	return s.complete(e, value, pebbledb.Cause(err))
}

// readKey returns the record under a w, p or u key, or [delay.ErrNotFound].
func (s *Store) readKey(key []byte) (record, error) {
	e, err := parseMessageKey(key)
	if err != nil {
		return record{}, err
	}
	value, err := s.db.Read(key)
	if err == nil && value == nil {
		return record{}, delay.ErrNotFound
	}
	return s.complete(e, value, err)
}

// read follows the id index, again if the message moves in between. It knows nothing of flights.
func (s *Store) read(id delay.ID) (record, error) {
	for range maxRereads {
		key, err := s.db.Read(idKey(id))
		if err != nil || key == nil {
			return record{}, cmp.Or(err, delay.ErrNotFound)
		}
		if r, err := s.readKey(key); !errors.Is(err, delay.ErrNotFound) {
			return r, err
		}
	}
	return record{}, errCorrupt
}

// Get implements [delay.Store]. A message whose record is damaged has an empty payload, and a remark.
func (s *Store) Get(_ context.Context, id delay.ID) (delay.Message, error) {
	r, err := s.read(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.flying[id] != nil {
		r.State = delay.InFlight
	}
	return r.Message, err
}

func (s *Store) loadLanes() error {
	return s.db.Each(lanePrefix, func(key, value []byte) error {
		lane, sum, err := parseSummary(key, value)
		s.lanes[lane] = sum
		return err
	})
}

func (s *Store) loadLastID() error {
	value, err := s.db.Read([]byte{lastIDKey})
	s.added.reset(idOf(value))
	return err
}

// Lanes implements [delay.Store].
func (s *Store) Lanes(context.Context) ([]delay.LaneInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lanes := make([]delay.LaneInfo, 0, len(s.lanes))
	for lane, sum := range s.lanes {
		info := delay.LaneInfo{Lane: lane, Held: sum.held, Parked: sum.parked, Unconfirmed: sum.copies}
		if sum.held > 0 {
			info.Head = sum.head.Due
		}
		lanes = append(lanes, info)
	}
	return lanes, nil
}
