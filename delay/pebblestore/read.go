package pebblestore

import (
	"cmp"
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/delay"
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
	return it.Close()
}

// walk is each over one lane's messages in one state.
func (s *Store) walk(prefix byte, lane delay.Lane, from delay.Position, visit func(*pebble.Iterator) bool) error {
	return s.each(messageKey(prefix, lane, from), messageKey(prefix, lane, endOfLane), visit)
}

// readAt completes e from the iterator's value, which the payload aliases.
func readAt(it *pebble.Iterator, e delay.Entry) (delay.Message, error) {
	value, err := it.ValueAndErr()
	if err != nil {
		return delay.Message{}, err
	}
	return parseRecord(e, value)
}

// read follows the id index, again if the message moves in between. It knows nothing of flights.
func (s *Store) read(id delay.ID) (delay.Message, error) {
	for range maxRereads {
		key, err := s.get(idKey(id))
		if err != nil || key == nil {
			return delay.Message{}, cmp.Or(err, delay.ErrNotFound)
		}
		e, err := parseMessageKey(key)
		if err != nil {
			return delay.Message{}, err
		}
		if value, err := s.get(key); err != nil {
			return delay.Message{}, err
		} else if value != nil {
			return parseRecord(e, value)
		}
	}
	return delay.Message{}, errCorrupt
}

// Get implements [delay.Store].
func (s *Store) Get(_ context.Context, id delay.ID) (delay.Message, error) {
	m, err := s.read(id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.flying[id] != nil {
		m.State = delay.InFlight
	}
	return m, err
}

func (s *Store) loadLanes() (err error) {
	lanesErr := s.each([]byte{lanePrefix}, []byte{lanePrefix + 1}, func(it *pebble.Iterator) bool {
		var value []byte
		if value, err = it.ValueAndErr(); err != nil {
			return false
		}
		lane, sum, parseErr := parseSummary(it.Key(), value)
		s.lanes[lane], err = sum, parseErr
		return err == nil
	})
	return errors.Join(err, lanesErr)
}

func (s *Store) loadLastID() error {
	value, err := s.get([]byte{lastIDKey})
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
