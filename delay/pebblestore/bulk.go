package pebblestore

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/laneindex"
)

// A walk reads this much at a time. It keeps no iterator in between, since its caller may be slow.
const (
	readCount = 512
	readBytes = 1 << 20
)

// Walk implements [delay.Bulk]. It reads in the order of the keys. It takes the lanes anew for each
// state, so a message that is parked meanwhile is not missed.
func (s *Store) Walk(ctx context.Context, f delay.Filter, after delay.Position) iter.Seq2[[]delay.Message, error] {
	return func(yield func([]delay.Message, error) bool) {
		for state := range laneindex.StatesOf(f) {
			w := walker{s: s, last: lastOf(f), lists: s.listsInKeyOrder(f, state, after)}
			for len(w.lists) > 0 {
				messages, err := w.next()
				if err = cmp.Or(err, ctx.Err()); err != nil {
					yield(nil, err)
					return
				}
				s.markFlights(messages)
				messages = slices.DeleteFunc(messages,
					func(m delay.Message) bool { return f.State != 0 && m.State != f.State })
				if len(messages) > 0 && !yield(messages, nil) {
					return
				}
			}
		}
	}
}

// listsInKeyOrder moves each list's head past a position.
func (s *Store) listsInKeyOrder(f delay.Filter, state delay.State, after delay.Position) []laneindex.List {
	f.State = state
	s.mu.Lock()
	matching := s.lanes.Lists(f)
	s.mu.Unlock()
	lists := slices.Collect(matching)
	for i := range lists {
		lists[i].Head = later(lists[i].Head, successor(after))
	}
	slices.SortFunc(lists, func(a, b laneindex.List) int { return compareLanes(a.Lane, b.Lane) })
	return lists
}

type walker struct {
	s     *Store
	last  delay.Position
	lists []laneindex.List // the first one's head is where to go on from
}

func (w *walker) next() (messages []delay.Message, err error) {
	v, err := w.s.newView()
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, v.close()) }()
	size := 0
	isFull := func() bool { return len(messages) >= readCount || size >= readBytes }
	for len(w.lists) > 0 {
		list := &w.lists[0]
		var readErr error
		err := v.walk(list.State, list.Lane, list.Head, func(it *pebble.Iterator) bool {
			at := positionOf(it.Key())
			if at.Compare(w.last) > 0 {
				return false
			}
			var r record
			r, readErr = w.s.readAt(it, delay.Entry{ID: at.ID, Lane: list.Lane, Due: at.Due, State: list.State})
			r.Payload = bytes.Clone(r.Payload)
			messages = append(messages, r.Message)
			size += r.Size
			list.Head = successor(at)
			return readErr == nil && !isFull()
		})
		if err = cmp.Or(readErr, err); err != nil || isFull() {
			return messages, err
		}
		w.lists = w.lists[1:]
	}
	return messages, nil
}

func (s *Store) markFlights(messages []delay.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range messages {
		if m := &messages[i]; m.State == delay.Waiting && s.flying[m.ID] != nil {
			m.State = delay.InFlight
		}
	}
}

// GetAll implements [delay.Bulk].
func (s *Store) GetAll(_ context.Context, ids []delay.ID) (messages []delay.Message, err error) {
	v, err := s.newView()
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, v.close()) }()
	keys, err := v.recordKeys(ids)
	if err != nil {
		return nil, err
	}
	messages = make([]delay.Message, len(ids))
	if err := v.records(keys, func(i int, r *record) {
		messages[i] = delay.Message{Entry: r.Entry, Payload: bytes.Clone(r.Payload)}
	}); err != nil {
		return nil, err
	}
	s.markFlights(messages)
	return messages, nil
}

// CancelAll implements [delay.Bulk]. It reads under the lock: its caller has just seen the messages,
// so they come from a cache.
func (s *Store) CancelAll(_ context.Context, seen []delay.Entry, by string) ([]delay.Entry, error) {
	// The key of a record is made of its state, lane and position. So one that has changed is not found.
	keys := make([][]byte, len(seen))
	taken := make(map[delay.ID]bool, len(seen))
	for i := range seen {
		keys[i] = recordKey(&seen[i])
	}
	cancelled := make([]delay.Entry, 0, len(seen))
	err := s.write(len(seen)*320, func(tx *txn) error {
		v, err := tx.view()
		if err != nil {
			return err
		}
		var cancelErr error
		err = v.records(keys, func(_ int, r *record) {
			if !taken[r.ID] && !tx.isTooLate(r) {
				taken[r.ID] = true
				cancelled = append(cancelled, r.Entry)
				cancelErr = cmp.Or(cancelErr, tx.edit(r, delay.Change{Cancel: true, By: by}))
			}
		})
		return cmp.Or(err, cancelErr)
	})
	if err != nil {
		return nil, err
	}
	return cancelled, nil
}
