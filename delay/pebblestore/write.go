package pebblestore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
)

// Add implements [delay.Store].
func (s *Store) Add(ctx context.Context, messages []delay.Message) error {
	return s.add(ctx, messages, delay.Receipt{})
}

var errNotAsExpected = errors.New("the store has changed since it was read")

// wasWritten gives the result of a write that has a condition.
func wasWritten(err error) (bool, error) {
	if errors.Is(err, errNotAsExpected) {
		return false, nil
	}
	return err == nil, err
}

// Restore implements [delay.Store].
func (s *Store) Restore(ctx context.Context, messages []delay.Message, r delay.Receipt) (bool, error) {
	return wasWritten(s.add(ctx, messages, r))
}

// Receipt implements [delay.Store].
func (s *Store) Receipt(_ context.Context, name string) ([]byte, error) {
	return s.db.Read(receiptKey(name))
}

func (s *Store) add(ctx context.Context, messages []delay.Message, r delay.Receipt) error {
	if err := s.Writable(ctx); err != nil {
		return err
	}
	return s.write(batchSize(messages), func(tx *txn) error {
		return tx.add(messages, r)
	})
}

// batchSize returns about how many bytes it takes to add some messages.
func batchSize(messages []delay.Message) (size int) {
	for i := range messages {
		size += len(messages[i].Payload) + 320
	}
	return size
}

func (tx *txn) add(messages []delay.Message, r delay.Receipt) error {
	s := tx.s
	if r.Name != "" {
		if current, err := s.db.Read(receiptKey(r.Name)); err != nil || !bytes.Equal(current, r.Old) {
			return cmp.Or(err, errNotAsExpected)
		}
		tx.batch.Put(receiptKey(r.Name), r.New)
	}
	taken, err := tx.findHeld(messages)
	if err != nil {
		return err
	}
	for _, m := range messages {
		if taken[m.ID] {
			continue
		}
		s.added.note(m.ID)
		taken[m.ID] = true
		if m.State != delay.Parked {
			m.State = delay.Waiting
			m.Remark = ""
		}
		tx.place(&m)
	}
	tx.batch.Put([]byte{lastIDKey}, idKey(s.added.highest)[1:])
	return nil
}

// findHeld returns the ids of those messages that are stored already.
func (tx *txn) findHeld(messages []delay.Message) (map[delay.ID]bool, error) {
	held := make(map[delay.ID]bool, len(messages))
	var ids []delay.ID
	for i := range messages {
		if id := messages[i].ID; tx.s.added.mayHave(id) {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return held, nil
	}
	v, err := tx.view()
	if err != nil {
		return nil, err
	}
	keys, err := v.recordKeys(ids)
	for i, key := range keys {
		held[ids[i]] = key != nil
	}
	return held, err
}

// Edit implements [delay.Store].
func (s *Store) Edit(_ context.Context, id delay.ID, change delay.Change) (delay.Entry, error) {
	return s.edit(id, nil, change)
}

// EditIf implements [delay.ConditionalEditor].
func (s *Store) EditIf(_ context.Context, seen delay.Entry, change delay.Change) (delay.Entry, error) {
	return s.edit(seen.ID, &seen, change)
}

// edit is conditional unless seen is nil.
func (s *Store) edit(id delay.ID, seen *delay.Entry, change delay.Change) (was delay.Entry, err error) {
	if !change.Cancel && change.Due <= 0 {
		return was, fmt.Errorf("reschedule to %d: a due time is above 0", change.Due)
	}
	// A cold disk is read without the lock. Under it, the same blocks come from the cache.
	if _, err := s.read(id); err != nil {
		return was, err
	}
	err = s.write(0, func(tx *txn) error {
		if _, ok := s.flying[id]; ok { // even if a step on its name has removed it
			return delay.ErrTooLate
		}
		r, err := s.read(id)
		if err != nil {
			return err
		}
		if tx.isTooLate(&r) {
			return delay.ErrTooLate
		}
		// The key of a record is made of its state, lane and position.
		if seen != nil && !bytes.Equal(recordKey(seen), recordKey(&r.Entry)) {
			return delay.ErrChanged
		}
		was = r.Entry
		return tx.edit(&r, change)
	})
	return was, err
}

// isTooLate reports whether a message is out of the reach of edits.
func (tx *txn) isTooLate(r *record) bool {
	return tx.s.flying[r.ID] != nil || r.State == delay.UnconfirmedCopy || r.IsReserved(tx.events.Now)
}

func (tx *txn) edit(r *record, change delay.Change) error {
	tx.remove(r)
	tx.events.Edited(&r.Entry, change)
	if change.Cancel {
		return tx.endTimer(&r.Entry, history.Cancelled)
	}
	r.Due = change.Due
	r.Lane.Level = change.Level
	tx.placeWaiting(r)
	return nil
}
