package storage

import (
	"iter"
	"strings"

	"github.com/tminus-mq/tminus/codec"
)

const (
	// MaxIndexedKeys is how many of a message's KEYS it can be found by.
	MaxIndexedKeys = 256

	maxScratch = 64 << 10
)

// Append adds records to the end of a queue, together, and fills in their
// offsets. It keeps no reference to them. A deleted topic gets [ErrNotFound].
func (s *Store) Append(id Queue, records []codec.Record) (*Commit, error) {
	if err := s.db.Damaged(); err != nil {
		return nil, err
	}
	return s.write(func(c *Commit) error {
		q, err := s.queue(id)
		if err != nil {
			return err
		}
		for i := range records {
			s.place(c, id, q, &records[i])
		}
		return nil
	})
}

// place needs s.mu.
func (s *Store) place(c *Commit, id Queue, q *queue, r *codec.Record) {
	r.Queue = id.Number
	r.QueueOffset = q.next
	r.LogOffset = s.counters.logEnd
	encoded := r.Append(s.scratch[:0])
	if cap(encoded) <= maxScratch {
		s.scratch = encoded
	}
	e := entry{
		logOffset: r.LogOffset, storeTime: r.StoreTime, tagHash: TagHash(r.Properties.Get(codec.PropertyTags)),
		size: len(encoded),
	}

	var key [96]byte
	var value [32]byte
	c.batch.Put(offsetKey(key[:0], logPrefix, r.LogOffset), encoded)
	c.batch.Put(entryKey(key[:0], id, r.QueueOffset), e.append(value[:0]))
	for name := range lookupKeys(r.Properties) {
		c.batch.Put(appendInt64(indexKey(key[:0], r.LogOffset>>segmentBits, id.Topic, name), r.LogOffset),
			appendInt64(value[:0], r.StoreTime))
	}

	if q.Min == q.next {
		q.oldest = e
	}
	q.next++
	c.tails[q] = q.next
	s.counters.logEnd += int64(e.size)
}

// lookupKeys yields what a message can be found by.
func lookupKeys(p codec.Pairs) iter.Seq[string] {
	return func(yield func(string) bool) {
		if unique := p.Get(codec.PropertyUniqueKey); unique != "" && !yield(unique) {
			return
		}
		rest := p.Get(codec.PropertyKeys)
		for n := 0; rest != "" && n < MaxIndexedKeys; {
			var key string
			key, rest, _ = strings.Cut(rest, " ")
			if key == "" {
				continue
			}
			n++
			if !yield(key) {
				return
			}
		}
	}
}
