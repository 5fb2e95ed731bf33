package history

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/s2"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/packed"
)

// maxPageBytes is more than the events of one write can take. It guards against a damaged length.
const maxPageBytes = 64 << 20

// Page gathers the events of one write. It is stored as those events back to back, compressed with S2.
type Page struct {
	// Now is the time of the write, on the schedule's clock.
	Now int64

	on     bool
	count  int
	events []byte
	hashes []uint64
}

// Add does nothing while history is off.
func (p *Page) Add(e Event) {
	if !p.on {
		return
	}
	p.count++
	p.events = e.append(p.events)
	p.hashes = append(p.hashes, hashID(e.Message.ID))
	for _, key := range e.Message.Keys {
		p.hashes = append(p.hashes, xxhash.Sum64String(key))
	}
}

// Settled adds the event for the end of a flight, if there is one.
func (p *Page) Settled(m *delay.Entry, o *delay.Outcome) {
	e := Event{Kind: Delivered, At: o.Delivery.At, Message: *m, Remark: o.Remark, Delivery: o.Delivery}
	if e.At == 0 {
		e.At = p.Now
	}
	if o.Fate == delay.Park {
		e.Kind = Parked
		e.Message.MaybeSent = m.MaybeSent || o.MaybeSent
	}
	if o.Fate != delay.Return {
		p.Add(e)
	}
}

// Edited adds the event for an edit.
func (p *Page) Edited(was *delay.Entry, change delay.Change) {
	e := Event{Kind: Rescheduled, At: p.Now, Message: *was, By: change.By, NewDue: change.Due}
	switch {
	case change.Cancel:
		e = Removal(Cancelled, *was, p.Now, change.By)
	case was.State == delay.Parked && change.Due <= p.Now:
		e.Kind = Retried
	}
	p.Add(e)
}

// Transferred adds the event for a transfer, if there is one.
func (p *Page) Transferred(was *delay.Entry, t delay.Transfer) {
	e := Event{At: p.Now, Message: *was, By: t.By, Remark: t.Remark}
	switch t.Kind {
	case delay.Move:
		e.Kind = Moved
		e.Remark = fmt.Sprintf("from queue %d of %s to queue %d of %s",
			was.Lane.Queue, was.Lane.Broker, t.Queue, t.Broker)
	case delay.HandOver:
		e.Kind = HandedOver
		e.Message.MaybeSent = t.MaybeSent
	default:
		return
	}
	p.Add(e)
}

// Len returns the number of events.
func (p *Page) Len() int { return p.count }

// Encode returns the stored form, and the hashes that it must be found by, in order and without repeats.
func (p *Page) Encode() (stored []byte, hashes []uint64) {
	slices.Sort(p.hashes)
	p.hashes = slices.Compact(p.hashes)
	return s2.Encode(nil, p.events), p.hashes
}

// idsInBlock is how many neighbouring ids of one slot share a hash. They are often delivered together, and
// then need only one entry in the index.
const idsInBlock = 32

func hashID(id delay.ID) uint64 {
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], id.Sequence()/idsInBlock<<8|uint64(id.Slot()))
	return xxhash.Sum64(b[:])
}

func parsePage(stored []byte) (events []Event, err error) {
	if size, err := s2.DecodedLen(stored); err != nil || size > maxPageBytes {
		return nil, packed.ErrDamaged
	}
	plain, err := s2.Decode(nil, stored)
	r := packed.Reader{Rest: plain, Err: err}
	for r.Err == nil && len(r.Rest) > 0 {
		events = append(events, readEvent(&r))
	}
	if r.Err != nil {
		return nil, r.Err
	}
	return events, nil
}
