package redisstore

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"strings"

	"github.com/tminus-mq/tminus/delay"
)

// A record is a head, and then the payload unless that is larger than maxInline. The head is:
//
//   - the flags (1), and the first part of the lane id (8);
//   - as varints: the level, the due time, that less the time of acceptance, and the payload's size;
//   - unless it waits, the remark, after its length;
//   - the timer's name and the origin, each after its length, if it has either;
//   - the end of its reservation, as a varint, if it has had one;
//   - the number of keys, and each key after twice its length. A key of capital hexadecimal digits,
//     as most UNIQ_KEYs are, is stored as the bytes that they spell, after twice their number plus one.
const (
	pinnedFlag = 1 << iota
	maybeSentFlag
	parkedFlag
	copyFlag
	originFlag
	reservedFlag
)

// maxInline bounds the size of a hash of records, and what a scan reads in vain.
const maxInline = 8 << 10

func isInline(size int) bool { return size <= maxInline }

func flagsOf(e *delay.Entry) (flags byte) {
	if e.Pinned {
		flags |= pinnedFlag
	}
	if e.MaybeSent {
		flags |= maybeSentFlag
	}
	if e.State == delay.Parked {
		flags |= parkedFlag
	}
	if e.State == delay.UnconfirmedCopy {
		flags |= copyFlag
	}
	if e.Timer != "" || e.Origin != "" {
		flags |= originFlag
	}
	if e.Reserved != 0 {
		flags |= reservedFlag
	}
	return flags
}

// encodeRecord goes by the message's Size.
func encodeRecord(m *delay.Message, lane laneID) []byte {
	flags := flagsOf(&m.Entry)
	b := append(make([]byte, 0, 128+min(len(m.Payload), maxInline)), flags)
	b = be.AppendUint64(b, lane.queue)
	for _, n := range [...]int64{int64(lane.level), m.Due, m.Due - m.Accepted, int64(m.Size)} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	if flags&(parkedFlag|copyFlag) != 0 {
		b = appendName(b, m.Remark)
	}
	if flags&originFlag != 0 {
		b = appendName(appendName(b, m.Timer), m.Origin)
	}
	if flags&reservedFlag != 0 {
		b = binary.AppendUvarint(b, uint64(m.Reserved))
	}
	b = binary.AppendUvarint(b, uint64(len(m.Keys)))
	for _, key := range m.Keys {
		b = appendKey(b, key)
	}
	if isInline(m.Size) {
		b = append(b, m.Payload...)
	}
	return b
}

func appendKey(b []byte, key string) []byte {
	if len(key)%2 != 0 || strings.Trim(key, "0123456789ABCDEF") != "" {
		return append(binary.AppendUvarint(b, uint64(2*len(key))), key...)
	}
	b, _ = hex.AppendDecode(binary.AppendUvarint(b, uint64(len(key)+1)), []byte(key)) // it has just been checked
	return b
}

// record is a message as it was read.
type record struct {
	// Message lacks its lane's name until [shard.nameLane], and a payload that is not inline until
	// [shard.readPayloads]. Its state is that of its list, and so never in flight.
	delay.Message
	lane laneID
	// head is what a write expects to find: all of an unreadable record, and nothing of an absent one.
	head    string
	damaged bool
	mark    string // of its flight, if any
}

func (r *record) isAbsent() bool { return r.head == "" }
func (r *record) isWhole() bool  { return !r.isAbsent() && !r.damaged }

// isReadable is also true of a record that is damaged only in that it names no known lane.
func (r *record) isReadable() bool { return r.State != 0 }

// entry returns the message as a store's user sees it.
func (r *record) entry() delay.Entry {
	e := r.Entry
	if r.mark != "" && e.State == delay.Waiting {
		e.State = delay.InFlight
		e.MaybeSent = e.MaybeSent || r.mark == orphaned
	}
	return e
}

// parseRecord takes an empty text for an absent record.
func parseRecord(id delay.ID, stored string) record {
	d := decoder{rest: stored}
	flags := d.number(1)
	r := record{lane: laneID{queue: d.number(8), level: uint16(d.varint())}}
	r.ID = id
	r.Due = int64(d.varint())
	r.Accepted = r.Due - int64(d.varint())
	size := d.varint()
	r.Size = int(size)
	r.Pinned = flags&pinnedFlag != 0
	r.MaybeSent = flags&maybeSentFlag != 0
	switch flags &^ (pinnedFlag | maybeSentFlag | originFlag | reservedFlag) {
	case 0:
		r.State = delay.Waiting
	case parkedFlag:
		r.State = delay.Parked
		r.Remark = strings.Clone(d.name())
	case copyFlag:
		r.State = delay.UnconfirmedCopy
		r.Remark = strings.Clone(d.name())
	default:
		d.fail()
	}
	if flags&originFlag != 0 {
		r.Timer = strings.Clone(d.name())
		r.Origin = strings.Clone(d.name())
	}
	if flags&reservedFlag != 0 {
		r.Reserved = int64(d.varint())
	}
	for count := d.varint(); count > 0 && !d.short; count-- {
		r.Keys = append(r.Keys, d.key())
	}
	if d.short || checkDue(r.Due) != nil || size > math.MaxInt32 {
		return record{Message: delay.Message{Entry: delay.Entry{ID: id}}, head: stored, damaged: stored != ""}
	}
	r.head = stored[:len(stored)-len(d.rest)]
	r.Payload = []byte(d.rest)
	return r
}

// key returns a copy, so that an entry does not keep the record's payload in memory.
func (d *decoder) key() string {
	n := d.varint()
	stored := d.take(n / 2)
	if n%2 == 0 {
		return strings.Clone(stored)
	}
	return strings.ToUpper(hex.EncodeToString([]byte(stored)))
}
