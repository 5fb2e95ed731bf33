package storage

import (
	"errors"
	"fmt"
	"math"
)

// Queue names one queue of one topic.
type Queue struct {
	Topic  TopicID
	Number int32
}

// Bounds is the offsets that a queue holds: from Min, up to but without Max.
type Bounds struct{ Min, Max int64 }

// queue is guarded by Store.mu.
type queue struct {
	Bounds
	next    int64         // ahead of Max by what is not yet durable
	oldest  entry         // the one at Min, if Min < next
	changed chan struct{} // nil while nobody watches
}

func (q *queue) announce() {
	if q.changed != nil {
		close(q.changed)
		q.changed = nil
	}
}

// queue returns a queue's state, which it makes on first use. It needs s.mu.
func (s *Store) queue(id Queue) (*queue, error) {
	q := s.queues[id]
	if q == nil {
		if !s.live[id.Topic] {
			return nil, fmt.Errorf("topic %w: it has been deleted", ErrNotFound)
		}
		q = &queue{}
		s.queues[id] = q
	}
	return q, nil
}

func (s *Store) loadQueues() error {
	if err := s.db.Each(minPrefix, func(key, value []byte) error {
		first := readInt64(value)
		s.queues[readQueue(key)] = &queue{Bounds: Bounds{first, first}, next: first}
		return nil
	}); err != nil {
		return err
	}
	it, err := s.db.Iterate(entryPrefix)
	if err != nil {
		return err
	}
	for ok := it.First(); ok; ok = it.Next() {
		id, q := readQueue(it.Key()[1:]), &queue{oldest: readEntry(it.Value())}
		q.Min = readInt64(it.Key()[9:])
		if !it.SeekLT(entryKey(nil, id, math.MaxInt64)) {
			break
		}
		q.Max = readInt64(it.Key()[9:]) + 1
		q.next = q.Max
		s.queues[id] = q
	}
	return errors.Join(it.Error(), it.Close())
}

// Bounds returns a queue's durable offsets. One that was never written has none.
func (s *Store) Bounds(id Queue) Bounds {
	s.mu.Lock()
	defer s.mu.Unlock()
	if q := s.queues[id]; q != nil {
		return q.Bounds
	}
	return Bounds{}
}

// Watch returns a channel that is closed once the queue no longer ends at end,
// or its topic is deleted.
func (s *Store) Watch(id Queue, end int64) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, err := s.queue(id)
	if err != nil || q.Max != end {
		already := make(chan struct{})
		close(already)
		return already
	}
	if q.changed == nil {
		q.changed = make(chan struct{})
	}
	return q.changed
}
