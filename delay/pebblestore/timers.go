package pebblestore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/pebbledb"
	"github.com/tminus-mq/tminus/internal/timers"
)

// Timers is for tminus's own server.
func (s *Store) Timers() timers.Store { return timerStore{s} }

type timerStore struct{ s *Store }

func timerKey(key timers.Key) []byte { return append([]byte{timerPrefix}, key[:]...) }

func expiryKey(at int64, key timers.Key) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{expiryPrefix}, uint64(at)), key[:]...)
}

// readTimer takes a record in a damaged file for an absent one.
func (s *Store) readTimer(key timers.Key) ([]byte, error) {
	stored, err := s.db.Read(timerKey(key))
	if pebbledb.IsLostValue(err) {
		return nil, nil
	}
	return stored, err
}

func (t timerStore) Read(_ context.Context, keys []timers.Key) (records [][]byte, err error) {
	records = make([][]byte, len(keys))
	for i, key := range keys {
		if records[i], err = t.s.readTimer(key); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func (t timerStore) Write(ctx context.Context, w *timers.Write) (bool, error) {
	s := t.s
	if w.Grows() {
		if err := s.Writable(ctx); err != nil {
			return false, err
		}
	}
	return wasWritten(s.write(batchSize(w.Add), func(tx *txn) error {
		for _, swap := range w.Swaps {
			if stored, err := s.readTimer(swap.Key); err != nil || !bytes.Equal(stored, swap.Old) {
				return cmp.Or(err, errNotAsExpected)
			}
			tx.swapTimer(swap)
		}
		for _, e := range w.Events {
			tx.events.Add(e)
		}
		if w.Remove != nil {
			if err := tx.drop(w.Remove); err != nil {
				return err
			}
		}
		return tx.add(w.Add, w.Receipt)
	}))
}

// drop removes a message, even one in flight.
func (tx *txn) drop(seen *delay.Entry) error {
	r, err := tx.s.read(seen.ID)
	if err != nil && !errors.Is(err, delay.ErrNotFound) {
		return err
	}
	if tx.s.flying[seen.ID] != nil {
		r.State = delay.InFlight
	}
	if err != nil || !timers.Unchanged(seen, &r.Entry) {
		return errNotAsExpected
	}
	tx.remove(&r)
	tx.dropped = seen.ID
	return nil
}

func (tx *txn) swapTimer(swap timers.Swap) {
	if swap.OldExpiry != 0 {
		tx.batch.Remove(expiryKey(swap.OldExpiry, swap.Key))
	}
	if swap.NewExpiry != 0 {
		tx.batch.Put(expiryKey(swap.NewExpiry, swap.Key), nil)
	}
	if len(swap.New) == 0 {
		tx.batch.Remove(timerKey(swap.Key))
	} else {
		tx.batch.Put(timerKey(swap.Key), swap.New)
	}
}

// endTimer updates the record of a message's name, if it has one.
func (tx *txn) endTimer(m *delay.Entry, how history.Kind) error {
	if m.Timer == "" {
		return nil
	}
	stored, err := tx.s.readTimer(timers.NameKey(m.Lane.Topic, m.Timer))
	if err == nil {
		tx.swapTimer(timers.End(stored, m, how, tx.events.Now))
	}
	return err
}

// Expired starts where the last call found the first entry, so that it need not cross the tombstones
// before that. New entries come later, unless the clock has gone back.
func (t timerStore) Expired(_ context.Context, now int64, most int) (expired []timers.Expiry, err error) {
	from := t.s.firstExpiry.Load()
	if from > now {
		from = 0
	}
	err = t.s.each(expiryKey(from, timers.Key{}), expiryKey(now+1, timers.Key{}), func(it *pebble.Iterator) bool {
		d := decoder{b: it.Key()[1:]}
		e := timers.Expiry{At: int64(d.fixed(8))}
		copy(e.Key[:], d.b)
		expired = append(expired, e)
		return len(expired) < most
	})
	if len(expired) > 0 {
		t.s.firstExpiry.Store(expired[0].At)
	} else if err == nil {
		t.s.firstExpiry.Store(now)
	}
	return expired, err
}
