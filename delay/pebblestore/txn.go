package pebblestore

import (
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/pebbledb"
)

// txn is one atomic write. It keeps the indexes and the lanes' summaries in step
// with the messages.
type txn struct {
	s     *Store
	batch pebbledb.Batch
	// The indexes' changes go in after the records', as Pebble is quicker with keys that follow one another.
	ids, keys pebbledb.Batch
	lanes     map[delay.Lane]*laneChange
	tallies   map[delay.Period]int64 // changes
	scratch   []byte
	opened    *view             // nil until it is needed
	landed    map[delay.ID]bool // no longer in flight once this is written
	dropped   delay.ID          // removed, though it may be in flight
	deletes   bool
	events    history.Page
	pages     pageRange
}

type laneChange struct {
	summary
	added   delay.Position          // the earliest one, or endOfLane
	removed map[delay.Position]bool // waiting ones
}

// write runs change under the lock, and returns once its batch is synced.
func (s *Store) write(sizeHint int, change func(*txn) error) error {
	tx := &txn{
		s: s, batch: s.db.Begin(sizeHint), ids: s.db.Begin(0), keys: s.db.Begin(0),
		lanes: map[delay.Lane]*laneChange{}, tallies: map[delay.Period]int64{}, landed: map[delay.ID]bool{},
	}
	s.mu.Lock()
	tx.events = s.recorder.NewPage()
	tx.pages = s.pages
	err := change(tx)
	if err == nil {
		err = tx.apply()
	}
	s.mu.Unlock()
	if tx.opened != nil {
		_ = tx.opened.close() // each read has returned its own error
	}
	if err == nil {
		err = tx.batch.SyncWait()
	}
	return errors.Join(err, tx.batch.Close(), tx.ids.Close(), tx.keys.Close())
}

// view returns the database as it is before this write.
func (tx *txn) view() (*view, error) {
	if tx.opened == nil {
		v, err := tx.s.newView()
		if err != nil {
			return nil, err
		}
		tx.opened = v
	}
	return tx.opened, nil
}

func (tx *txn) apply() error {
	if err := errors.Join(tx.batch.Apply(tx.ids.Batch, nil), tx.batch.Apply(tx.keys.Batch, nil)); err != nil {
		return err
	}
	for lane, c := range tx.lanes {
		if err := tx.findHead(lane, c); err != nil {
			return err
		}
		if c.IsEmpty() {
			tx.batch.Remove(laneKey(lanePrefix, lane))
		} else {
			tx.batch.Put(laneKey(lanePrefix, lane), encodeSummary(c.summary))
		}
	}
	for p, change := range tx.tallies {
		if change != 0 {
			_ = tx.batch.Merge(tallyKey(p), binary.AppendVarint(nil, change), nil)
		}
	}
	tx.writeHistory()
	if tx.batch.Empty() {
		// A repeat finds the first attempt visible, which does not yet mean synced.
		_ = tx.batch.LogData(nil, nil)
	}
	tx.s.db.Pacer.Wrote(tx.batch.Len())
	if err := tx.s.db.ApplyNoSyncWait(tx.batch.Batch, pebble.Sync); err != nil {
		return err
	}
	for lane, c := range tx.lanes {
		tx.s.lanes.Set(lane, c.summary)
		for r := range tx.s.readings {
			if r.lane == lane {
				for p := range c.removed {
					r.moved[p.ID] = true
				}
			}
		}
	}
	tx.s.pages = tx.pages
	if tx.deletes {
		tx.s.deleted.Store(true)
	}
	if flight := tx.s.flying[tx.dropped]; flight != nil {
		flight.dropped = true
	}
	for id := range tx.landed {
		delete(tx.s.flying, id)
	}
	return nil
}

// findHead moves the lane's head past what was removed, and back to what was added.
func (tx *txn) findHead(lane delay.Lane, c *laneChange) error {
	from := c.Head
	if tx.s.lanes.Get(lane).Held == int64(len(c.removed)) {
		c.Head = endOfLane
	} else if c.removed[from] {
		c.Head = endOfLane
		v, err := tx.view()
		if err != nil {
			return err
		}
		if err := v.walk(delay.Waiting, lane, from, func(it *pebble.Iterator) bool {
			if p := positionOf(it.Key()); !c.removed[p] {
				c.Head = p
			}
			return c.Head == endOfLane
		}); err != nil {
			return err
		}
	}
	if c.added.Compare(c.Head) < 0 {
		c.Head = c.added
	}
	return nil
}

func (tx *txn) lane(l delay.Lane) *laneChange {
	c := tx.lanes[l]
	if c == nil {
		c = &laneChange{summary: tx.s.lanes.Get(l), added: endOfLane}
		tx.lanes[l] = c
	}
	return c
}

func (tx *txn) tally(due, change int64) {
	for _, p := range delay.PeriodsOf(due) {
		tx.tallies[p] += change
	}
}

// place writes a message, in the place for its state.
func (tx *txn) place(m *delay.Message) {
	c := tx.lane(m.Lane)
	switch m.State {
	case delay.Parked:
		c.Parked++
	case delay.UnconfirmedCopy:
		c.Copies++
	default:
		c.Held++
		tx.tally(m.Due, 1)
		if m.Position().Compare(c.added) < 0 {
			c.added = m.Position()
		}
	}
	key := recordKey(&m.Entry)
	tx.scratch = appendRecord(tx.scratch[:0], m, tx.s.stops.count)
	tx.batch.Put(key, tx.scratch)
	tx.ids.Put(idKey(m.ID), key)
	for _, text := range m.Keys {
		tx.keys.Put(indexKey(text, m.Position()), nil)
	}
}

// placeWaiting writes a record that has been removed, as a waiting message.
func (tx *txn) placeWaiting(r *record) {
	r.State = delay.Waiting
	if !r.lost {
		r.Remark = ""
	}
	tx.place(&r.Message)
}

// remove undoes place.
func (tx *txn) remove(r *record) {
	e := &r.Entry
	tx.deletes = true
	c := tx.lane(e.Lane)
	switch e.State {
	case delay.Parked:
		c.Parked--
	case delay.UnconfirmedCopy:
		c.Copies--
	default:
		if c.removed == nil {
			c.removed = map[delay.Position]bool{}
		}
		c.Held--
		c.removed[e.Position()] = true
		tx.tally(e.Due, -1)
	}
	// The size tells compaction how much it would free by dropping the tombstone. A wrong one slows it down.
	_ = tx.batch.DeleteSized(recordKey(e), uint32(r.length), nil)
	tx.ids.Remove(idKey(e.ID))
	for _, text := range e.Keys {
		tx.keys.Remove(indexKey(text, e.Position()))
	}
}
