package pebblestore

import (
	"cmp"
	"encoding/binary"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/laneindex"
)

const (
	pinnedFlag    = 1
	maybeSentFlag = 2
	stopsFlag     = 4
	originFlag    = 8
	reservedFlag  = 16
)

// record is a message as it is stored.
type record struct {
	delay.Message
	stops   uint64 // how many unclean stops the store had had when this was written
	length  int    // of the stored value
	dropped bool   // it was removed during its flight
	lost    bool   // the value cannot be read, so only what the key says is known
}

// appendRecord writes what a message's key does not hold: flags (1), the number of unclean stops if
// there were any, the accepted time (8), the remark, the timer's name and the origin if it has either,
// the end of its reservation if it has had one, the number of keys and each key, and then the payload.
func appendRecord(b []byte, m *delay.Message, stops uint64) []byte {
	var flags byte
	if m.Pinned {
		flags |= pinnedFlag
	}
	if m.MaybeSent {
		flags |= maybeSentFlag
	}
	if m.Timer != "" || m.Origin != "" {
		flags |= originFlag
	}
	if m.Reserved != 0 {
		flags |= reservedFlag
	}
	if stops > 0 {
		b = binary.AppendUvarint(append(b, flags|stopsFlag), stops)
	} else {
		b = append(b, flags)
	}
	b = binary.BigEndian.AppendUint64(b, uint64(m.Accepted))
	b = appendText(b, m.Remark)
	if flags&originFlag != 0 {
		b = appendText(appendText(b, m.Timer), m.Origin)
	}
	if flags&reservedFlag != 0 {
		b = binary.AppendUvarint(b, uint64(m.Reserved))
	}
	b = binary.AppendUvarint(b, uint64(len(m.Keys)))
	for _, key := range m.Keys {
		b = appendText(b, key)
	}
	return append(b, m.Payload...)
}

// parseRecord completes an entry that was read from a key. The payload aliases value.
func parseRecord(e delay.Entry, value []byte) (record, error) {
	r := record{length: len(value)}
	d := decoder{b: value}
	flags := d.fixed(1)
	if flags&stopsFlag != 0 {
		r.stops = d.uvarint()
	}
	e.Pinned = flags&pinnedFlag != 0
	e.MaybeSent = flags&maybeSentFlag != 0
	e.Accepted = int64(d.fixed(8))
	e.Remark = d.text()
	if flags&originFlag != 0 {
		e.Timer = d.text()
		e.Origin = d.text()
	}
	if flags&reservedFlag != 0 {
		e.Reserved = int64(d.uvarint())
	}
	for n := d.uvarint(); n > 0 && d.err == nil; n-- {
		e.Keys = append(e.Keys, d.text())
	}
	e.Size = len(d.b)
	r.Message = delay.Message{Entry: e, Payload: d.b}
	return r, d.err
}

// lostRecord stands in for one that cannot be read. Its payload is empty, so its release parks it.
// It is pinned, so that the messages behind it can be rerouted without it.
//
// Its keys are not known, so they stay in the index for good. They find the message while it is
// held, and nothing afterwards, because a look-up goes on through the index of ids.
func lostRecord(e delay.Entry, cause error) record {
	e.Pinned = true
	e.Remark = "the message is lost: " + cause.Error()
	return record{Message: delay.Message{Entry: e}, lost: true}
}

// summary is stored for each lane, in the same batch as every change to it.
// Reading starts at its head, and so never crosses the tombstones of delivered
// messages, which after a burst would cost hundreds of milliseconds a claim.
type summary = laneindex.Summary

// encodeSummary stores the number of copies only if there are any.
func encodeSummary(s summary) []byte {
	b := appendPosition(nil, s.Head)
	b = binary.AppendUvarint(b, uint64(s.Held))
	b = binary.AppendUvarint(b, uint64(s.Parked))
	if s.Copies > 0 {
		b = binary.AppendUvarint(b, uint64(s.Copies))
	}
	return b
}

// parseSummary takes the key without its prefix.
func parseSummary(key, value []byte) (delay.Lane, summary, error) {
	k := decoder{b: key}
	lane := k.lane()
	v := decoder{b: value}
	s := summary{Head: v.position(), Held: int64(v.uvarint()), Parked: int64(v.uvarint())}
	if len(v.b) > 0 {
		s.Copies = int64(v.uvarint())
	}
	return lane, s, cmp.Or(k.err, v.err)
}
