package timers

import (
	"slices"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/packed"
)

const (
	// undoMemory is how long a send that a later step has undone is refused if it comes again.
	undoMemory = int64(30 * time.Second / time.Millisecond)
	// endMemory is how long a delivery, a cancel or a half is remembered.
	endMemory = int64(10 * time.Minute / time.Millisecond)
	// maxPast bounds the sends that one name remembers. The oldest goes first.
	maxPast = 128
)

// ending is how a timer's life ended. The numbers are stored.
type ending uint8

const (
	notEnded     ending = iota
	wasDelivered        // a broker has it
	wasRemoved          // and no broker has it
	mayBeSent           // it was removed, but a broker may have it
	handedOver          // a broker holds it until it is due
)

func removalOf(m *delay.Entry) ending {
	if m.MaybeSent || m.State == delay.InFlight {
		return mayBeSent
	}
	return wasRemoved
}

// life is the latest message of a name.
type life struct {
	id       delay.ID // 0 if none is known
	twin     int64    // see [Step.Twin]
	absolute bool
	ending   ending
	endedAt  int64
	// heldUntil is its due time, if it has ended and a broker may be holding it until then.
	heldUntil int64
}

// forgottenAt returns until when a life that has ended is remembered.
func (l life) forgottenAt() int64 { return max(l.endedAt, l.heldUntil) + endMemory }

func (l life) isHeld() bool { return l.id != 0 && l.ending == notEnded }

// fate is what has become of an earlier send. The numbers are stored.
type fate uint8

const (
	undone    fate = iota + 1 // it was replaced or cancelled; or it was a cancel, and a set has followed
	delivered                 // at the absolute time that it asked for
	standing                  // it is a cancel, and no set has followed
	prepared                  // it is a half, and is not committed
)

// pastSend lets a client's retry be told from a new step.
type pastSend struct {
	twin  int64
	fate  fate
	until int64
	ref   int64 // the id of a delivered one, or the number of a prepared one
}

// lastStep is the latest step that has taken effect.
type lastStep struct {
	number            int64
	cancel            bool
	at                int64
	by                string
	process, sequence int64
}

// record is what is stored for a name, or for a half. All its fields are stored, in this order.
type record struct {
	expiry int64

	// Of a name:
	steps  int64 // how many have been given a number, which they get as they arrive
	halves int64 // that wait for a commit, and so keep the record
	last   lastStep
	life   life
	past   []pastSend

	// Of a half:
	number   int64 // among the steps of its name
	deadline int64 // on the real clock, by which brokers keep it
	name     Key   // zero if it has none
}

// openedRecord is a record that is being changed.
type openedRecord struct {
	record
	key       Key
	stored    []byte
	oldExpiry int64
}

// openRecord takes a damaged record for an absent one, so that the name stays in use.
func openRecord(key Key, stored []byte) *openedRecord {
	r, _ := parseRecord(stored)
	return &openedRecord{record: r, key: key, stored: stored, oldExpiry: r.expiry}
}

func (r *record) isHalf() bool { return r.deadline != 0 }

// forgottenAt returns until when the latest use of a name is remembered.
func (r *record) forgottenAt() int64 { return max(r.last.at+endMemory, r.life.forgottenAt()) }

// swap returns the change. It deletes a name's record when nothing in it matters any more.
func (r *openedRecord) swap(now int64) Swap {
	s := Swap{Key: r.key, Old: r.stored, OldExpiry: r.oldExpiry}
	if !r.isHalf() {
		r.forget(now)
		r.expiry = r.forgottenAt()
		if r.life.isHeld() || r.halves > 0 {
			r.expiry = 0
		} else if r.expiry <= now {
			return s
		}
	}
	s.New = r.encode()
	s.NewExpiry = r.expiry
	return s
}

// forget drops what is too old, so that answers do not depend on when the record is deleted.
func (r *record) forget(now int64) {
	r.past = slices.DeleteFunc(r.past, func(p pastSend) bool { return p.until <= now })
	if r.life.ending != notEnded && r.life.forgottenAt() <= now {
		r.life = life{}
	}
}

// recall returns what is remembered of a send, or the zero value.
func (r *record) recall(twin int64) pastSend {
	if i := slices.IndexFunc(r.past, func(p pastSend) bool { return p.twin == twin }); i >= 0 {
		return r.past[i]
	}
	return pastSend{}
}

func (r *record) forgetSend(twin int64) {
	r.past = slices.DeleteFunc(r.past, func(p pastSend) bool { return p.twin == twin })
}

func (r *record) remember(p pastSend) {
	if p.twin == 0 {
		return
	}
	r.forgetSend(p.twin)
	r.past = append(r.past, p)
	r.past = r.past[max(len(r.past)-maxPast, 0):]
}

// endMessage is end for a message that is at hand.
func (r *record) endMessage(m *delay.Entry, how ending, now int64) {
	r.end(how, now)
	if m.Reserved != 0 {
		r.life.heldUntil = m.Due
	}
}

// end records that the timer's message has gone.
func (r *record) end(how ending, now int64) {
	l := &r.life
	l.ending = how
	l.endedAt = now
	if how != wasDelivered && how != handedOver {
		r.remember(pastSend{twin: l.twin, fate: undone, until: now + undoMemory})
	} else if l.absolute {
		r.remember(pastSend{twin: l.twin, fate: delivered, until: now + endMemory, ref: int64(l.id)})
	}
}

func (r *record) encode() []byte {
	b := packed.AppendInts(make([]byte, 0, 96), r.expiry, r.steps, r.halves)
	b = packed.AppendInts(b, r.last.number, r.last.at, r.last.process, r.last.sequence)
	b = packed.AppendTexts(packed.AppendBool(b, r.last.cancel), r.last.by)
	b = packed.AppendInts(b, int64(r.life.id), r.life.twin, int64(r.life.ending), r.life.endedAt, r.life.heldUntil)
	b = packed.AppendInts(packed.AppendBool(b, r.life.absolute), int64(len(r.past)))
	for _, p := range r.past {
		b = packed.AppendInts(b, p.twin, int64(p.fate), p.until, p.ref)
	}
	b = packed.AppendInts(b, r.number, r.deadline)
	if r.name == (Key{}) {
		return packed.AppendTexts(b, "")
	}
	return packed.AppendTexts(b, string(r.name[:]))
}

func parseRecord(stored []byte) (record, error) {
	in := packed.Reader{Rest: stored}
	r := record{expiry: in.Int(), steps: in.Int(), halves: in.Int()}
	r.last = lastStep{
		number: in.Int(), at: in.Int(), process: in.Int(), sequence: in.Int(), cancel: in.Bool(), by: in.Text(),
	}
	r.life = life{
		id: delay.ID(in.Int()), twin: in.Int(), ending: ending(in.Int()), endedAt: in.Int(),
		heldUntil: in.Int(), absolute: in.Bool(),
	}
	for range in.Count() {
		r.past = append(r.past, pastSend{twin: in.Int(), fate: fate(in.Int()), until: in.Int(), ref: in.Int()})
	}
	r.number = in.Int()
	r.deadline = in.Int()
	copy(r.name[:], in.Bytes())
	if in.Err != nil {
		return record{}, in.Err
	}
	return r, nil
}
