package pebblestore

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/laneindex"
)

// page gathers the first entries of a scan, from keys alone.
type page struct {
	filter delay.Filter
	after  delay.Position
	last   delay.Position // nothing later can be on the page
	limit  int
	flying map[delay.ID]bool
	found  []listing // in order only after a trim
}

type listing struct {
	delay.Position
	list *laneindex.List
}

func lastOf(f delay.Filter) delay.Position {
	return delay.Position{Due: cmp.Or(f.Until, math.MaxInt64), ID: math.MaxUint64}
}

// wants reports whether an entry at this position could still be on the page.
func (p *page) wants(at delay.Position) bool { return at.Compare(p.last) <= 0 }

func (p *page) stateOf(l listing) delay.State {
	if l.list.State == delay.Waiting && p.flying[l.ID] {
		return delay.InFlight
	}
	return l.list.State
}

func (p *page) offer(l listing) {
	f := p.filter
	lane := l.list.Lane
	if l.Compare(p.after) <= 0 || !p.wants(l.Position) || f.State != 0 && p.stateOf(l) != f.State ||
		f.Topic != "" && lane.Topic != f.Topic || f.Level != 0 && lane.Level != f.Level {
		return
	}
	p.found = append(p.found, l)
	if len(p.found)-p.limit > p.limit/2 {
		p.trim()
	}
}

// trim puts the entries in order, and drops those that there is no room for.
func (p *page) trim() {
	slices.SortFunc(p.found, func(a, b listing) int { return a.Compare(b.Position) })
	// The index by key may still have an entry from before a record was lost.
	p.found = slices.CompactFunc(p.found, func(a, b listing) bool { return a.Position == b.Position })
	if len(p.found) >= p.limit {
		p.found = p.found[:p.limit]
		p.last = p.found[p.limit-1].Position
	}
}

func listingOf(e *delay.Entry) listing {
	list := &laneindex.List{Lane: e.Lane, State: e.State}
	if e.State == delay.InFlight {
		list.State = delay.Waiting
	}
	return listing{e.Position(), list}
}

// Scan implements [delay.Store]. A page costs a seek in each lane that matches and starts before the
// page's end, or one in the index if the filter has a key. It holds the lock only briefly.
func (s *Store) Scan(
	ctx context.Context, f delay.Filter, after delay.Position, limit int,
) (entries []delay.Entry, err error) {
	if limit <= 0 || ctx.Err() != nil {
		return nil, ctx.Err()
	}
	p := &page{filter: f, after: after, last: lastOf(f), limit: limit, flying: map[delay.ID]bool{}}
	v, lists, err := s.beginScan(p)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, v.close()) }()
	if f.Key != "" {
		err = p.fillByKey(v)
	} else {
		err = p.fill(v, lists)
	}
	if err != nil {
		return nil, err
	}
	p.trim()
	return p.read(v)
}

// beginScan takes the database, the lanes and the flights as they are at one moment.
func (s *Store) beginScan(p *page) (*view, iter.Seq[laneindex.List], error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, r := range s.flying {
		p.flying[id] = true
		if p.filter.State == delay.InFlight && p.filter.Key == "" && !r.dropped {
			p.offer(listingOf(&r.Entry))
		}
	}
	v, err := s.newView()
	return v, s.lanes.Lists(p.filter), err
}

func (p *page) fill(v *view, lists iter.Seq[laneindex.List]) error {
	from := successor(p.after)
	for list := range lists {
		if list.Head.Due > p.last.Due {
			break
		}
		start := later(from, list.Head)
		if !p.wants(start) {
			continue
		}
		if err := v.walk(list.State, list.Lane, start, func(it *pebble.Iterator) bool {
			at := positionOf(it.Key())
			p.offer(listing{at, &list})
			return p.wants(at)
		}); err != nil {
			return err
		}
	}
	return nil
}

// fillByKey goes on through the index of ids, which tells the lanes.
func (p *page) fillByKey(v *view) error {
	for from := successor(p.after); len(p.found) < p.limit; {
		var ids []delay.ID
		most := min(p.limit, readCount)
		lower, upper := indexKey(p.filter.Key, from), indexKey(p.filter.Key, endOfLane)
		if err := v.each(lower, upper, func(it *pebble.Iterator) bool {
			at := positionOf(it.Key())
			if p.wants(at) {
				ids = append(ids, at.ID)
				from = successor(at)
			}
			return p.wants(at) && len(ids) < most
		}); err != nil || len(ids) == 0 {
			return err
		}
		keys, err := v.recordKeys(ids)
		if err != nil {
			return err
		}
		for _, key := range keys {
			if key == nil {
				continue
			}
			e, err := parseMessageKey(key)
			if err != nil {
				return err
			}
			p.offer(listingOf(&e))
		}
	}
	return nil
}

func (p *page) read(v *view) ([]delay.Entry, error) {
	keys := make([][]byte, len(p.found))
	for i, l := range p.found {
		keys[i] = messageKey(prefixOf(l.list.State), l.list.Lane, l.Position)
	}
	entries := make([]delay.Entry, len(keys))
	if err := v.records(keys, func(i int, r *record) {
		entries[i] = r.Entry
		entries[i].State = p.stateOf(p.found[i])
	}); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(entries, func(e delay.Entry) bool { return e.State == 0 }) {
		return nil, errCorrupt
	}
	return entries, nil
}
