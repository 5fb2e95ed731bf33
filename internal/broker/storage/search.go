package storage

import (
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/codec"
)

// StoreTime returns when the message at an offset was stored, or [ErrNotFound].
func (s *Store) StoreTime(id Queue, offset int64) (int64, error) {
	e, err := s.entry(id, offset)
	return e.storeTime, err
}

func (s *Store) entry(id Queue, offset int64) (entry, error) {
	b, err := s.get(entryKey(nil, id, offset))
	if err != nil {
		return entry{}, err
	}
	return readEntry(b), nil
}

// Search returns the offset of the first message stored at or after a time, or
// else the end of the queue.
func (s *Store) Search(id Queue, storeTime int64) (int64, error) {
	offset, _, err := s.bisect(id, s.Bounds(id), func(e entry) bool { return e.storeTime >= storeTime })
	return offset, err
}

// bisect finds the first entry within b that is wanted. All after it must be too.
func (s *Store) bisect(id Queue, b Bounds, wanted func(entry) bool) (offset int64, found entry, err error) {
	it, err := s.db.NewIter(&pebble.IterOptions{
		LowerBound: entryKey(nil, id, b.Min), UpperBound: entryKey(nil, id, b.Max),
	})
	if err != nil {
		return 0, entry{}, err
	}
	n := sort.Search(int(b.Max-b.Min), func(i int) bool {
		if !it.SeekGE(entryKey(nil, id, b.Min+int64(i))) {
			err = errors.Join(err, it.Error())
			return true
		}
		e := readEntry(it.Value())
		if !wanted(e) {
			return false
		}
		found = e
		return true
	})
	return b.Min + int64(n), found, errors.Join(err, it.Close())
}

// Query asks for messages by one of their KEYS, or by their UNIQ_KEY.
type Query struct {
	Topic Topic
	Key   string
	// From and Until bound the store time, and are both included.
	From, Until int64
	// Messages and Bytes of bodies yield to the first match.
	Messages, Bytes int
}

// Find returns the latest messages that match, oldest first.
func (s *Store) Find(q Query) (found []codec.Record, err error) {
	extent := s.Extent()
	it, err := s.db.Iterate(indexPrefix)
	if err != nil {
		return nil, err
	}
	defer func() {
		slices.Reverse(found)
		err = errors.Join(err, it.Close())
	}()
	bytes := 0
	for segment := extent.Max >> segmentBits; segment >= extent.Min>>segmentBits; segment-- {
		prefix := indexKey(nil, segment, q.Topic.ID, q.Key)
		it.SetBounds(prefix, appendInt64(slices.Clone(prefix), math.MaxInt64))
		for ok := it.Last(); ok; ok = it.Prev() {
			if stored := readInt64(it.Value()); stored < q.From || stored > q.Until {
				continue
			}
			r, err := s.Record(readInt64(it.Key()[len(prefix):]))
			if errors.Is(err, ErrNotFound) {
				return found, nil // retention has come this far
			} else if err != nil {
				return nil, err
			}
			if r.Topic != q.Topic.Name || !slices.Contains(slices.Collect(lookupKeys(r.Properties)), q.Key) {
				continue // the hashes collide
			}
			bytes += len(r.Body)
			if len(found) > 0 && bytes > q.Bytes {
				return found, nil
			}
			found = append(found, r)
			if len(found) >= q.Messages {
				return found, nil
			}
		}
		if err := it.Error(); err != nil {
			return nil, err
		}
	}
	return found, nil
}
