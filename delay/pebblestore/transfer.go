package pebblestore

import (
	"context"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
)

// Transfer implements [delay.Transferer].
func (s *Store) Transfer(_ context.Context, seen delay.Entry, t delay.Transfer) error {
	// A cold disk is read without the lock. Under it, the same blocks come from the cache.
	if _, err := s.read(seen.ID); err != nil {
		return err
	}
	return s.write(0, func(tx *txn) error {
		r, err := s.read(seen.ID)
		if err != nil {
			return err
		}
		if s.flying[r.ID] != nil {
			r.State = delay.InFlight
		}
		if err := t.Check(&seen, &r.Entry, tx.events.Now); err != nil {
			return err
		}
		tx.remove(&r)
		tx.events.Transferred(&r.Entry, t)
		if t.Kind == delay.HandOver {
			return tx.endTimer(&r.Entry, history.HandedOver)
		}
		t.Apply(&r.Entry)
		tx.place(&r.Message)
		return nil
	})
}
