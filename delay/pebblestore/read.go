package pebblestore

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/delay"
)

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

// walk is each over one lane's waiting or parked messages.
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

// read follows the id index. It needs s.mu, or the message could move in between.
func (s *Store) read(id delay.ID) (delay.Message, error) {
	key, err := s.get(idKey(id))
	if err != nil {
		return delay.Message{}, err
	} else if key == nil {
		return delay.Message{}, delay.ErrNotFound
	}
	e, err := parseMessageKey(key)
	if err != nil {
		return delay.Message{}, err
	}
	value, err := s.get(key)
	if err != nil {
		return delay.Message{}, err
	}
	if s.flying[id] != nil {
		e.State = delay.InFlight
	}
	return parseRecord(e, value)
}

// Get implements [delay.Store].
func (s *Store) Get(_ context.Context, id delay.ID) (delay.Message, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.read(id)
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
	s.lastID = idOf(value)
	return err
}

// Lanes implements [delay.Store].
func (s *Store) Lanes(context.Context) ([]delay.LaneInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lanes := make([]delay.LaneInfo, 0, len(s.lanes))
	for lane, sum := range s.lanes {
		info := delay.LaneInfo{Lane: lane, Held: sum.held, Parked: sum.parked}
		if sum.held > 0 {
			info.Head = sum.head.Due
		}
		lanes = append(lanes, info)
	}
	return lanes, nil
}

// page gathers the first entries of a scan, from keys alone.
type page struct {
	filter  delay.Filter
	after   delay.Position
	limit   int
	entries []delay.Entry // in order
}

// wants reports whether an entry at p, or later in its lane, could still be on the page.
func (p *page) wants(at delay.Position) bool {
	return (p.filter.Until == 0 || at.Due <= p.filter.Until) &&
		(len(p.entries) < p.limit || at.Compare(p.entries[p.limit-1].Position()) < 0)
}

func (p *page) hasLane(l delay.Lane) bool {
	return (p.filter.Topic == "" || l.Topic == p.filter.Topic) && (p.filter.Level == 0 || l.Level == p.filter.Level)
}

func (p *page) offer(e delay.Entry) {
	at := e.Position()
	if at.Compare(p.after) <= 0 || !p.wants(at) || !p.hasLane(e.Lane) || p.filter.State != 0 && e.State != p.filter.State {
		return
	}
	i, found := slices.BinarySearchFunc(p.entries, at, func(e delay.Entry, at delay.Position) int { return e.Position().Compare(at) })
	if !found {
		p.entries = slices.Insert(p.entries[:min(len(p.entries), p.limit-1)], i, e)
	}
}

// Scan implements [delay.Store]. A page costs a seek in each lane that matches, or
// a look-up of each message that has the key. It holds the lock only briefly.
func (s *Store) Scan(ctx context.Context, f delay.Filter, after delay.Position, limit int) ([]delay.Entry, error) {
	var found []delay.Entry
	for len(found) < limit {
		p := &page{filter: f, after: after, limit: limit - len(found)}
		if err := s.fill(p); err != nil {
			return nil, err
		}
		for _, e := range p.entries {
			m, err := s.Get(ctx, e.ID)
			if err != nil && !errors.Is(err, delay.ErrNotFound) {
				return nil, err
			}
			// What has gone or moved since its key was read is left out, and the page topped up.
			if after = e.Position(); err == nil && m.Position() == after && (f.State == 0 || m.State == f.State) {
				found = append(found, m.Entry)
			}
		}
		if len(p.entries) < p.limit {
			break
		}
	}
	return found, nil
}

func (s *Store) fill(p *page) error {
	if p.filter.Key != "" {
		return s.fillByKey(p)
	}
	heads := map[delay.Lane]summary{}
	s.mu.Lock()
	for lane, sum := range s.lanes {
		if p.hasLane(lane) {
			heads[lane] = sum
		}
	}
	for _, e := range s.flying {
		p.offer(*e)
	}
	s.mu.Unlock()

	from := successor(p.after)
	for lane, sum := range heads {
		gather := func(prefix byte, state delay.State, from delay.Position) error {
			if p.filter.State != 0 && p.filter.State != state || !p.wants(from) {
				return nil
			}
			return s.walk(prefix, lane, from, func(it *pebble.Iterator) bool {
				at := positionOf(it.Key())
				p.offer(delay.Entry{ID: at.ID, Lane: lane, Due: at.Due, State: state})
				return p.wants(at)
			})
		}
		if sum.held > 0 {
			if err := gather(waitingPrefix, delay.Waiting, later(from, sum.head)); err != nil {
				return err
			}
		}
		if sum.parked > 0 {
			if err := gather(parkedPrefix, delay.Parked, from); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) fillByKey(p *page) (err error) {
	indexErr := s.each(indexKey(p.filter.Key, 0), indexKey(p.filter.Key, math.MaxUint64), func(it *pebble.Iterator) bool {
		var key []byte
		if key, err = s.get(idKey(idOf(it.Key()))); key == nil {
			return err == nil
		}
		var e delay.Entry
		if e, err = parseMessageKey(key); e.State == delay.Waiting && p.filter.State == delay.InFlight {
			e.State = delay.InFlight // a candidate: Scan reads the real state
		}
		p.offer(e)
		return err == nil
	})
	return errors.Join(err, indexErr)
}
