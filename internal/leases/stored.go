package leases

import (
	"encoding/binary"

	"github.com/tminus-mq/tminus/internal/packed"
)

// The stored forms, which both stores use. Their version is that of the store.
//
//	subscription  group, topic (packed)
//	queue         broker, id, source (packed). No queue's bytes start with another's
//	lease         offset (8), token (8), 1 if it is last (1), deadline (8); the rest is packed
//	mark          serial (8); the rest is packed
//
// Sizes are in brackets. Those numbers are big-endian, so they sort as bytes. Redis's scripts read them.

var be = binary.BigEndian

// leaseHead is the size of a lease's fixed part.
const leaseHead = 25

// Append adds the stored form to b.
func (s Subscription) Append(b []byte) []byte { return packed.AppendTexts(b, s.Group, s.Topic) }

// ReadSubscription is the reverse of [Subscription.Append].
func ReadSubscription(r *packed.Reader) Subscription {
	return Subscription{Group: r.Text(), Topic: r.Text()}
}

// Append adds the stored form to b.
func (q Queue) Append(b []byte) []byte {
	return packed.AppendInts(packed.AppendTexts(b, q.Broker), int64(q.ID), int64(q.Source))
}

// ReadQueue is the reverse of [Queue.Append].
func ReadQueue(r *packed.Reader) Queue {
	return Queue{Broker: r.Text(), ID: int32(r.Int()), Source: Source(r.Int())}
}

// AppendNumber adds an offset, a token, a deadline or a serial.
func AppendNumber(b []byte, n int64) []byte { return be.AppendUint64(b, uint64(n)) }

// AppendExpiry adds the part of a lease that follows its token.
func AppendExpiry(b []byte, last bool, deadline int64) []byte {
	var flag byte
	if last {
		flag = 1
	}
	return AppendNumber(append(b, flag), deadline)
}

// Append adds the stored form to b, without the queue.
func (l *Lease) Append(b []byte) []byte {
	b = AppendNumber(AppendNumber(b, l.Offset), l.Token)
	b = AppendExpiry(b, l.IsLast(), l.Deadline)
	b = packed.AppendInts(b, l.First, int64(l.Attempt), int64(l.MaxAttempts), l.Half)
	return packed.AppendBool(packed.AppendBool(b, l.Renewed), l.Committed)
}

// ParseLease is the reverse of [Lease.Append].
func ParseLease(q Queue, b []byte) (Lease, error) {
	if len(b) < leaseHead {
		return Lease{}, packed.ErrDamaged
	}
	r := packed.Reader{Rest: b[leaseHead:]}
	l := Lease{
		Claim:    Claim{Queue: q, Offset: int64(be.Uint64(b)), Token: int64(be.Uint64(b[8:]))},
		Deadline: int64(be.Uint64(b[17:])),
		First:    r.Int(), Attempt: int32(r.Int()), MaxAttempts: int32(r.Int()), Half: r.Int(),
		Renewed: r.Bool(), Committed: r.Bool(),
	}
	return l, r.Err
}

// Append adds the stored form to b.
func (m Mark) Append(b []byte) []byte {
	b = packed.AppendInts(AppendNumber(b, m.Serial), m.Committed, m.Committing, m.At, m.Born)
	return packed.AppendTexts(b, m.Run, m.Master)
}

// ParseMark is the reverse of [Mark.Append].
func ParseMark(b []byte) (Mark, error) {
	if len(b) < 8 {
		return Mark{}, packed.ErrDamaged
	}
	r := packed.Reader{Rest: b[8:]}
	m := Mark{
		Serial: int64(be.Uint64(b)), Committed: r.Int(), Committing: r.Int(), At: r.Int(), Born: r.Int(),
		Run: r.Text(), Master: r.Text(),
	}
	return m, r.Err
}
