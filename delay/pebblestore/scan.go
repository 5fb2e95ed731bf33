package pebblestore

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/delay"
)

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
	if at.Compare(p.after) <= 0 || !p.wants(at) || !p.hasLane(e.Lane) ||
		p.filter.State != 0 && e.State != p.filter.State {
		return
	}
	i, found := slices.BinarySearchFunc(p.entries, at,
		func(e delay.Entry, at delay.Position) int { return e.Position().Compare(at) })
	if !found {
		p.entries = slices.Insert(p.entries[:min(len(p.entries), p.limit-1)], i, e)
	}
}

// Scan implements [delay.Store]. A page costs a seek in each lane that matches, or
// one in the index if the filter has a key. It holds the lock only briefly.
func (s *Store) Scan(ctx context.Context, f delay.Filter, after delay.Position, limit int) ([]delay.Entry, error) {
	var found []delay.Entry
	for from := after; len(found) < limit && ctx.Err() == nil; {
		p := &page{filter: f, after: from, limit: limit - len(found)}
		if err := s.fill(p); err != nil {
			return nil, err
		}
		moved := false
		for _, e := range p.entries {
			m, err := s.Get(ctx, e.ID)
			if err != nil && !errors.Is(err, delay.ErrNotFound) {
				return nil, err
			}
			// What has gone or moved since its key was read is left out, and the page topped up.
			from = e.Position()
			if err == nil && m.Position() != from {
				moved = true
			} else if err == nil && (f.State == 0 || m.State == f.State) {
				found = append(found, m.Entry)
			}
		}
		if moved && f.Key != "" {
			found = nil
			from = after
		} else if len(p.entries) < p.limit {
			break
		}
	}
	return found, ctx.Err()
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
	for _, r := range s.flying {
		p.offer(r.Entry)
	}
	s.mu.Unlock()

	from := successor(p.after)
	for lane, sum := range heads {
		gather := func(state delay.State, count int64, from delay.Position) error {
			if count == 0 || p.filter.State != 0 && p.filter.State != state || !p.wants(from) {
				return nil
			}
			return s.walk(prefixOf(state), lane, from, func(it *pebble.Iterator) bool {
				at := positionOf(it.Key())
				p.offer(delay.Entry{ID: at.ID, Lane: lane, Due: at.Due, State: state})
				return p.wants(at)
			})
		}
		err := cmp.Or(
			gather(delay.Waiting, sum.held, later(from, sum.head)),
			gather(delay.Parked, sum.parked, from),
			gather(delay.UnconfirmedCopy, sum.copies, from),
		)
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) fillByKey(p *page) (err error) {
	indexErr := s.each(indexKey(p.filter.Key, successor(p.after)), indexKey(p.filter.Key, endOfLane),
		func(it *pebble.Iterator) bool {
			at := positionOf(it.Key())
			if !p.wants(at) {
				return false
			}
			var key []byte
			key, err = s.db.Read(idKey(at.ID))
			if key == nil {
				return err == nil
			}
			var e delay.Entry
			e, err = parseMessageKey(key)
			if e.State == delay.Waiting && p.filter.State == delay.InFlight {
				e.State = delay.InFlight // a candidate: Scan reads the real state
			}
			p.offer(e)
			return err == nil
		})
	return errors.Join(err, indexErr)
}
