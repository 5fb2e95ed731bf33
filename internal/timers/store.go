// Package timers is the rules for named timers, and for the halves of transactions that wait for a commit.
//
// Each name has a small record, in the shard that the name picks. It says which message is the timer
// now, and what became of recent sends. A [Table] reads the record, decides, and has the [Store] write
// the record and the messages together, if nothing has changed meanwhile. When a named message leaves
// in any other way, the store itself updates the record, with [End].
//
// Times are in epoch milliseconds, on the schedule's clock.
package timers

import (
	"context"
	"crypto/sha256"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/packed"
)

// Key names a record. Its first byte is a slot, which tells the shard. It is part of the stored formats.
type Key [16]byte

// NameKey returns the key of a timer.
func NameKey(topic, name string) Key {
	sum := sha256.Sum256(packed.AppendTexts(nil, topic, name))
	return Key(sum[:])
}

// HalfKey returns the key of a half, from all that its broker was given. So only those exact bytes
// can commit it. id is that of its message.
func HalfKey(id delay.ID, staged []byte) Key {
	sum := sha256.Sum256(staged)
	sum[0] = id.Slot()
	return Key(sum[:])
}

// Place returns an id with the key's slot, so that the message is in the shard of its record.
func (k Key) Place(id delay.ID) delay.ID { return id&^0xFF | delay.ID(k[0]) }

// Store keeps the records of one shard. No record is the start of another.
type Store interface {
	// Read returns a record for each key. An absent one is empty.
	Read(ctx context.Context, keys []Key) ([][]byte, error)
	// Write is durable and atomic. It writes nothing, and reports false, if anything is not as w expects.
	// A full store refuses it if it [Write.Grows].
	Write(ctx context.Context, w *Write) (bool, error)
	// Expired returns some of the records that expire by now.
	Expired(ctx context.Context, now int64, most int) ([]Expiry, error)
}

// Expiry is an entry of a store's index by time.
type Expiry struct {
	Key Key
	At  int64
}

// Swap replaces a record. An empty one is absent, and an expiry of 0 is never.
type Swap struct {
	Key                  Key
	Old, New             []byte
	OldExpiry, NewExpiry int64
}

// Write is one change.
type Write struct {
	Swaps []Swap
	// Add is as for [delay.Store.Add].
	Add []delay.Message
	// Remove, if set, must be [Unchanged]. It is removed even if it is in flight. Settling that flight
	// then changes nothing, but a delivery is still added to the history.
	Remove *delay.Entry
	// Receipt, if it has a name, is as for [delay.Store.Restore].
	Receipt delay.Receipt
	Events  []history.Event
}

// Grows reports whether the write needs room. Cancelling a timer makes room.
func (w *Write) Grows() bool {
	for _, s := range w.Swaps {
		if len(s.Old) == 0 && len(s.New) > 0 {
			return true
		}
	}
	return len(w.Add) > 0
}

// Unchanged reports whether a message is still as a decision has seen it.
func Unchanged(seen, now *delay.Entry) bool {
	return seen.State == now.State && seen.Lane == now.Lane && seen.Due == now.Due && seen.MaybeSent == now.MaybeSent
}

// End returns the change to a timer's record when its message has been delivered, handed over, or
// cancelled by an edit. stored is the record under the message's [NameKey].
func End(stored []byte, m *delay.Entry, event history.Kind, now int64) Swap {
	r := openRecord(NameKey(m.Lane.Topic, m.Timer), stored)
	if r.life.id == m.ID && r.life.isHeld() {
		how := removalOf(m)
		switch event {
		case history.Delivered:
			how = wasDelivered
		case history.HandedOver:
			how = handedOver
		}
		r.endMessage(m, how, now)
	}
	return r.swap(now)
}
