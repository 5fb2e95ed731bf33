package pebblestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/packed"
	"github.com/tminus-mq/tminus/internal/pebbledb"
)

// maxLeases bounds the memory of all groups together, at about 250 MB.
const maxLeases = 2_000_000

// leaseStore reads from memory: leases come and go so fast that Pebble would mostly read deleted keys.
type leaseStore struct {
	db        *pebbledb.DB
	checkRoom func() error

	// mu is held until a write is visible, and not for its sync.
	mu    sync.Mutex
	state map[leases.Subscription]map[leases.Queue]*leasedQueue
	total int
}

type leasedQueue struct {
	key    []byte // the subscription and the queue
	next   int64
	mark   leases.Mark
	leases []*leases.Lease // by offset
}

// Leases is for tminus's own server.
func (s *Store) Leases() leases.Store { return &s.leases }

func (s *Store) loadLeases() error {
	s.leases.db = s.db
	// Consumers go on below the floor, but leave the room that giving space back needs.
	s.leases.checkRoom = func() error { return s.disk.Check(s.opts.MinFree / 2) }
	return s.leases.load()
}

func (s *leaseStore) load() error {
	s.state = map[leases.Subscription]map[leases.Queue]*leasedQueue{}
	err := s.db.Each(cursorPrefix, func(key, value []byte) error {
		r := packed.Reader{Rest: key}
		q := s.addQueue(leases.ReadSubscription(&r), leases.ReadQueue(&r))
		stored := packed.Reader{Rest: value}
		q.next = stored.Int()
		mark, err := leases.ParseMark(stored.Rest)
		q.mark = mark
		return cmp.Or(r.Err, err)
	})
	if err != nil {
		return err
	}
	return s.db.Each(leasePrefix, func(key, value []byte) error {
		r := packed.Reader{Rest: key}
		sub := leases.ReadSubscription(&r)
		lease, err := leases.ParseLease(leases.ReadQueue(&r), value)
		q := s.state[sub][lease.Queue]
		if err != nil || q == nil {
			return packed.ErrDamaged
		}
		q.leases = append(q.leases, &lease)
		s.total++
		return nil
	})
}

func (s *leaseStore) addQueue(sub leases.Subscription, name leases.Queue) *leasedQueue {
	if s.state[sub] == nil {
		s.state[sub] = map[leases.Queue]*leasedQueue{}
	}
	q := &leasedQueue{key: name.Append(sub.Append(nil))}
	s.state[sub][name] = q
	return q
}

func (q *leasedQueue) cursorKey() []byte { return append([]byte{cursorPrefix}, q.key...) }

func (q *leasedQueue) leaseKey(offset int64) []byte {
	return leases.AppendNumber(append([]byte{leasePrefix}, q.key...), offset)
}

func (q *leasedQueue) putCursor(b pebbledb.Batch) {
	b.Put(q.cursorKey(), q.mark.Append(packed.AppendInts(nil, q.next)))
}

// find returns the place of the first lease at or after an offset, and whether that has the offset.
func (q *leasedQueue) find(offset int64) (int, bool) {
	return slices.BinarySearchFunc(q.leases, offset, func(l *leases.Lease, offset int64) int {
		return cmp.Compare(l.Offset, offset)
	})
}

// write lets change edit the memory and fill a batch, and returns once that is synced.
// Pebble ends the process if it cannot write its log, so the two cannot come to differ.
func (s *leaseStore) write(change func(pebbledb.Batch)) error {
	if err := s.checkRoom(); err != nil {
		return err
	}
	b := s.db.Begin(0)
	s.mu.Lock()
	change(b)
	if b.Empty() {
		_ = b.LogData(nil, nil) // what it has found may not be synced yet
	}
	err := s.db.ApplyNoSyncWait(b.Batch, pebble.Sync)
	s.mu.Unlock()
	if err == nil {
		err = b.SyncWait()
	}
	return errors.Join(err, b.Close())
}

func (*leaseStore) Register(context.Context, leases.Subscription) error { return nil }

func (s *leaseStore) Subscriptions(context.Context) ([]leases.Subscription, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.state)), nil
}

func (s *leaseStore) Forget(_ context.Context, sub leases.Subscription) error {
	return s.write(func(b pebbledb.Batch) {
		for _, q := range s.state[sub] {
			if len(q.leases) > 0 {
				return
			}
		}
		for _, q := range s.state[sub] {
			b.Remove(q.cursorKey())
		}
		delete(s.state, sub)
	})
}

func (s *leaseStore) Positions(_ context.Context, sub leases.Subscription) (all []leases.Position, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, q := range s.state[sub] {
		p := leases.Position{Queue: name, Next: q.next, Mark: q.mark, Leases: len(q.leases), Oldest: q.next}
		if len(q.leases) > 0 {
			p.Oldest = q.leases[0].Offset
		}
		for _, l := range q.leases {
			p.NoteDeadline(l)
		}
		all = append(all, p)
	}
	return all, nil
}

func (s *leaseStore) From(
	_ context.Context, sub leases.Subscription, name leases.Queue, offset int64, most int,
) ([]leases.Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.state[sub][name]
	if q == nil {
		return nil, nil
	}
	first, _ := q.find(offset)
	return copyLeases(q.leases[first:], most), nil
}

func (s *leaseStore) Expired(
	_ context.Context, sub leases.Subscription, name leases.Queue, last bool, now int64, most int,
) ([]leases.Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.state[sub][name]
	if q == nil {
		return nil, nil
	}
	var expired []*leases.Lease
	for _, l := range q.leases {
		if l.Deadline <= now && l.IsLast() == last {
			expired = append(expired, l)
		}
	}
	slices.SortFunc(expired, func(a, b *leases.Lease) int {
		return cmp.Or(cmp.Compare(a.Deadline, b.Deadline), cmp.Compare(a.Offset, b.Offset))
	})
	return copyLeases(expired, most), nil
}

func copyLeases(from []*leases.Lease, most int) (copies []leases.Lease) {
	for _, l := range from[:min(len(from), most)] {
		copies = append(copies, *l)
	}
	return copies
}

func (s *leaseStore) Apply(_ context.Context, sub leases.Subscription, steps []leases.Step) ([]bool, error) {
	made := make([]bool, len(steps))
	var full error
	err := s.write(func(b pebbledb.Batch) {
		grows := func(step leases.Step) bool { return len(step.New) > len(step.Old) }
		if s.total >= maxLeases && slices.ContainsFunc(steps, grows) {
			full = fmt.Errorf("%w: consumers have left %d messages unacknowledged, which is the limit; "+
				"acknowledge them", delay.ErrFull, s.total)
			return
		}
		for i := range steps {
			q := s.state[sub][steps[i].Queue]
			made[i] = q != nil && q.allows(&steps[i])
			if made[i] {
				s.take(b, q, &steps[i])
			}
		}
	})
	return made, cmp.Or(err, full)
}

func (q *leasedQueue) allows(step *leases.Step) bool {
	if step.From != step.To && q.next != step.From || step.Alone && len(q.leases) > 0 {
		return false
	}
	return !slices.ContainsFunc(step.Old, func(old leases.Lease) bool {
		at, found := q.find(old.Offset)
		return !found || *q.leases[at] != old
	})
}

func (s *leaseStore) take(b pebbledb.Batch, q *leasedQueue, step *leases.Step) {
	if step.From != step.To {
		q.next = step.To
		q.putCursor(b)
	}
	for _, old := range step.Old {
		if at, found := q.find(old.Offset); found {
			s.removeAt(b, q, at)
		}
	}
	for _, l := range step.New {
		if at, found := q.find(l.Offset); found {
			q.leases[at] = &l
		} else {
			q.leases = slices.Insert(q.leases, at, &l)
			s.total++
		}
		b.Put(q.leaseKey(l.Offset), l.Append(nil))
	}
}

func (s *leaseStore) removeAt(b pebbledb.Batch, q *leasedQueue, at int) {
	b.Remove(q.leaseKey(q.leases[at].Offset))
	q.leases = slices.Delete(q.leases, at, at+1)
	s.total--
}

func (s *leaseStore) Remove(
	_ context.Context, sub leases.Subscription, claims []leases.Claim,
) ([]leases.Removal, error) {
	removals := slices.Repeat([]leases.Removal{leases.Gone}, len(claims))
	return removals, s.write(func(b pebbledb.Batch) {
		for i, c := range claims {
			q := s.state[sub][c.Queue]
			if q == nil {
				continue
			}
			if at, found := q.find(c.Offset); found && q.leases[at].Token == c.Token {
				s.removeAt(b, q, at)
				removals[i] = leases.Removed
			} else if found {
				removals[i] = leases.Superseded
			}
		}
	})
}

func (s *leaseStore) Mark(_ context.Context, sub leases.Subscription, m leases.Marking) (made bool, err error) {
	err = s.write(func(b pebbledb.Batch) {
		q := s.state[sub][m.Queue]
		if q == nil && m.Mark.Serial == 1 {
			q = s.addQueue(sub, m.Queue)
		}
		made = q != nil && q.mark.Serial == m.Mark.Serial-1
		if !made {
			return
		}
		q.mark = m.Mark
		if m.Restart {
			q.next = m.Next
			for len(q.leases) > 0 {
				s.removeAt(b, q, len(q.leases)-1)
			}
		}
		q.putCursor(b)
	})
	return made && err == nil, err
}
