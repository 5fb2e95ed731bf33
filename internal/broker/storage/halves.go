package storage

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tminus-mq/tminus/codec"
)

// MaxHalves bounds the undecided transactions of one store.
const MaxHalves = 100_000

// Half is an undecided transaction, without its message.
type Half struct {
	// LogOffset and Number are what the producer must quote to decide it.
	LogOffset int64   `json:"logOffset"`
	Number    int64   `json:"number"`
	Topic     TopicID `json:"topic"`
	Group     string  `json:"group"`
	Checks    int     `json:"checks"`  // how often its producer has been asked
	CheckAt   int64   `json:"checkAt"` // when to ask next, in epoch milliseconds
}

func (s *Store) loadHalves() error {
	return s.db.Each(pendingPrefix, func(_, value []byte) error {
		var h Half
		err := json.Unmarshal(value, &h)
		s.halves[h.LogOffset] = h
		return err
	})
}

// Prepare stores the message of a new transaction, out of any queue's sight, and
// fills in its offsets: the queue offset is the transaction's number.
func (s *Store) Prepare(h Half, r *codec.Record) (*Commit, error) {
	return s.write(func(c *Commit) error {
		if len(s.halves) >= MaxHalves {
			return fmt.Errorf("%w: %d transactions are undecided; start their producers, so that they can be asked",
				ErrLimit, MaxHalves)
		}
		h.LogOffset = s.counters.logEnd
		h.Number = s.counters.halves
		s.counters.logEnd++ // an id of its own, but no bytes of the log
		s.counters.halves++
		r.LogOffset = h.LogOffset
		r.QueueOffset = h.Number
		c.batch.Put(offsetKey(nil, halfPrefix, h.LogOffset), r.Append(nil))
		s.putHalf(c, h)
		return nil
	})
}

func (s *Store) putHalf(c *Commit, h Half) {
	s.halves[h.LogOffset] = h
	setJSON(c, offsetKey(nil, pendingPrefix, h.LogOffset), h)
}

func (s *Store) dropHalf(c *Commit, logOffset int64) {
	delete(s.halves, logOffset)
	c.batch.Remove(offsetKey(nil, halfPrefix, logOffset))
	c.batch.Remove(offsetKey(nil, pendingPrefix, logOffset))
}

// Half returns an undecided transaction and its message, or [ErrNotFound].
func (s *Store) Half(logOffset int64) (Half, codec.Record, error) {
	s.mu.Lock()
	h, ok := s.halves[logOffset]
	s.mu.Unlock()
	if !ok {
		return Half{}, codec.Record{}, ErrNotFound
	}
	r, err := s.record(halfPrefix, logOffset)
	return h, r, err
}

// DueHalves returns the transactions to ask about at a time, oldest first.
func (s *Store) DueHalves(now int64) []Half {
	var due []Half
	s.mu.Lock()
	for _, h := range s.halves {
		if h.CheckAt <= now {
			due = append(due, h)
		}
	}
	s.mu.Unlock()
	slices.SortFunc(due, func(a, b Half) int { return cmp.Compare(a.Number, b.Number) })
	return due
}

// NoteCheck counts a question to a transaction's producer, and sets the time of the next.
func (s *Store) NoteCheck(logOffset, next int64) error {
	_, err := s.write(func(c *Commit) error {
		if h, ok := s.halves[logOffset]; ok {
			h.Checks++
			h.CheckAt = next
			s.putHalf(c, h)
		}
		return nil
	})
	return err
}

// Decide ends a transaction and, in the same write, appends r to a queue, unless
// r is nil or the queue's topic has been deleted. It succeeds once: a second
// decision gets [ErrNotFound].
func (s *Store) Decide(logOffset int64, to Queue, r *codec.Record) (*Commit, error) {
	return s.write(func(c *Commit) error {
		if _, ok := s.halves[logOffset]; !ok {
			return ErrNotFound
		}
		s.dropHalf(c, logOffset)
		if r != nil {
			if q, err := s.queue(to); err == nil {
				s.place(c, to, q, r)
			}
		}
		return nil
	})
}
