package redisstore

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/tminus-mq/tminus/delay"
)

// formatVersion is that of the layout below, which the scripts in lua share.
//
// A shard is fifteen keys, named tminus:{NAME:SHARD}:PART, so they share a Cluster slot.
// No key's name has anything in it that a client chose, and none expires.
//
//	lease     hash        owner, term, since, ttl, and a count of writes
//	entries   hash        id → entry
//	payloads  hash        id → payload
//	waiting   sorted set  the places of messages that wait or are in flight
//	parked    sorted set  the places of the rest
//	flying    hash        id → the serial number of its latest claim
//	remarks   hash        id → why it is parked, or why its copy is kept
//	lanes     hash        lane → summary
//	index     sorted set  key, position
//	replicas  sorted set  the owners able to lead, scored by until when
//	tallies   hash        "m" or "h", and a minute's or an hour's number in digits → how many wait for it
//	receipts  hash        name → receipt
//
// Version 2 adds three keys for unconfirmed copies, and the flag for a message that may have
// been sent. A running replica of version 1 sees neither, and takes a copy for delivered.
//
//	copies       hash        id → entry
//	copy-places  sorted set  their places
//	copy-lanes   hash        lane → how many it has, in digits
//
// Numbers are big-endian, so bytes sort as values do. Sizes are in brackets.
//
//	text      length (4), bytes
//	lane      broker and topic, each after its length as a varint; queue (4), level (2)
//	position  due (8), id (8)
//	place     lane, position
//	entry     place as text, payload size (4), flags (1), accepted (8), each key as text
//	summary   head (8), held (8), parked (8)
//
// The hash tminus:{NAME:meta}:values is the [delay.Meta]. On the channel
// tminus:{NAME:SHARD}:wake, a summary and a lane tell of an earlier head, and an
// empty notice of a change among the owners.
const formatVersion = 2

// The parts of a shard, in the order of KEYS in prelude.lua.
const (
	leasePart = iota
	entriesPart
	payloadsPart
	waitingPart
	parkedPart
	flyingPart
	remarksPart
	lanesPart
	indexPart
	replicasPart
	talliesPart
	receiptsPart
	copiesPart
	copyPlacesPart
	copyLanesPart
)

var partNames = [...]string{
	leasePart: "lease", entriesPart: "entries", payloadsPart: "payloads", waitingPart: "waiting", parkedPart: "parked",
	flyingPart: "flying", remarksPart: "remarks", lanesPart: "lanes", indexPart: "index", replicasPart: "replicas",
	talliesPart: "tallies", receiptsPart: "receipts",
	copiesPart: "copies", copyPlacesPart: "copy-places", copyLanesPart: "copy-lanes",
}

const (
	positionSize  = 16
	summarySize   = 24
	pinnedFlag    = 1
	maybeSentFlag = 2
)

var (
	be         = binary.BigEndian
	errDamaged = errors.New("a value in Redis is damaged")
)

func keyName(name, shard, part string) string { return "tminus:{" + name + ":" + shard + "}:" + part }

func appendText(b []byte, s string) []byte { return append(be.AppendUint32(b, uint32(len(s))), s...) }

func appendID(b []byte, id delay.ID) []byte { return be.AppendUint64(b, uint64(id)) }

func appendLane(b []byte, l delay.Lane) []byte {
	b = append(binary.AppendUvarint(b, uint64(len(l.Broker))), l.Broker...)
	b = append(binary.AppendUvarint(b, uint64(len(l.Topic))), l.Topic...)
	return be.AppendUint16(be.AppendUint32(b, uint32(l.Queue)), uint16(l.Level))
}

func appendPosition(b []byte, p delay.Position) []byte {
	return appendID(be.AppendUint64(b, uint64(max(p.Due, 0))), p.ID)
}

func encodeEntry(m *delay.Message) []byte {
	b := appendPosition(appendLane(make([]byte, 4, 160), m.Lane), m.Position())
	be.PutUint32(b, uint32(len(b)-4))
	var flags byte
	if m.Pinned {
		flags |= pinnedFlag
	}
	if m.MaybeSent {
		flags |= maybeSentFlag
	}
	b = be.AppendUint64(append(be.AppendUint32(b, uint32(len(m.Payload))), flags), uint64(m.Accepted))
	for _, key := range m.Keys {
		b = appendText(b, key)
	}
	return b
}

var states = map[string]delay.State{
	"waiting": delay.Waiting, "flying": delay.InFlight, "parked": delay.Parked, "copy": delay.UnconfirmedCopy,
}

func parseEntry(stored string, state delay.State, remark string) (delay.Entry, error) {
	d := decoder{rest: stored}
	place := decoder{rest: d.text()}
	lane, at := place.lane(), place.position()
	e := delay.Entry{ID: at.ID, Lane: lane, Due: at.Due, State: state, Remark: remark}
	e.Size = int(d.number(4))
	flags := d.number(1)
	e.Pinned = flags&pinnedFlag != 0
	e.MaybeSent = flags&maybeSentFlag != 0
	e.Accepted = int64(d.number(8))
	for d.rest != "" {
		e.Keys = append(e.Keys, d.text())
	}
	if d.short || !place.done() {
		return delay.Entry{}, fmt.Errorf("%w: the entry %.80q", errDamaged, stored)
	}
	return e, nil
}

// parseNotice reads a summary and the lane that follows it.
func parseNotice(notice string) (delay.LaneInfo, error) {
	d := decoder{rest: notice}
	info := delay.LaneInfo{
		Head: int64(d.number(8)), Held: int64(d.number(8)), Parked: int64(d.number(8)), Lane: d.lane(),
	}
	if !d.done() {
		return delay.LaneInfo{}, fmt.Errorf("%w: the lane %.80q", errDamaged, notice)
	}
	return info, nil
}

// positionOf reads the end of a place, or of a member of the index.
func positionOf(member string) delay.Position {
	d := decoder{rest: member[max(len(member)-positionSize, 0):]}
	return d.position()
}

// decoder remembers a short read, so that its user checks once.
type decoder struct {
	rest  string
	short bool
}

func (d *decoder) done() bool { return !d.short && d.rest == "" }

func (d *decoder) take(n uint64) (s string) {
	if n > uint64(len(d.rest)) {
		d.rest = ""
		d.short = true
		return ""
	}
	s = d.rest[:n]
	d.rest = d.rest[n:]
	return s
}

func (d *decoder) number(size uint64) (n uint64) {
	for _, b := range []byte(d.take(size)) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (d *decoder) text() string { return d.take(d.number(4)) }

func (d *decoder) name() string {
	n, size := binary.Uvarint([]byte(d.rest[:min(len(d.rest), binary.MaxVarintLen64)]))
	if size <= 0 {
		d.rest = ""
		d.short = true
		return ""
	}
	d.rest = d.rest[size:]
	return d.take(n)
}

func (d *decoder) lane() delay.Lane {
	return delay.Lane{Broker: d.name(), Topic: d.name(), Queue: int32(d.number(4)), Level: int(d.number(2))}
}

func (d *decoder) position() delay.Position {
	return delay.Position{Due: int64(d.number(8)), ID: delay.ID(d.number(8))}
}
