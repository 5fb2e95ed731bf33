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

// each is [view.each] on a view of its own.
func (s *Store) each(lower, upper []byte, visit func(*pebble.Iterator) bool) error {
	v, err := s.newView()
	if err != nil {
		return err
	}
	return cmp.Or(v.each(lower, upper, visit), v.close())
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

func (s *Store) loadLastID() error {
	value, err := s.db.Read([]byte{lastIDKey})
	s.added.reset(idOf(value))
	return err
}
