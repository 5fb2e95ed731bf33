package redisstore

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/timers"
)

// formatVersion is that of the layout below, which the scripts in lua share. format1.go has format 1.
//
// A shard's keys are named tminus:{NAME:SHARD}:PART, so they share a Cluster slot. No key's name has
// anything in it that a client chose, and none expires.
//
//	state       hash        format, shards, messages, upgrading, history (bytes);
//	                        the lease's owner, term, since and ttl
//	records:N   hash        the end of an id → record, for the 2,048 sequence numbers that N starts
//	payload:ID  hash        the end of the id → a payload that is too large for its record
//	order       sorted set  the pages of three lists for each lane: waiting, parked, and copies
//	flying      hash        id → the serial number of its latest claim; and an empty field, as padding
//	summaries   hash        lane id → summary
//	lane-names  hash        lane id → lane
//	changes     list        the latest changes to the summaries, if there are many lanes; see changes.go
//	buckets     hash        one of 8,192 buckets → up to 48 entries of the index by key
//	overflow    sorted set  the entries for which their bucket had no room
//	tallies     hash        an hour's number, in digits → for each of its minutes, how many wait (4)
//	receipts    hash        name → receipt
//	timers:N    hash        key → the record of a named timer or of a half; the key's last byte picks one of 16
//	expiries    sorted set  those keys, scored by when their records expire
//	pages, generations (lists) and page-index (hash) are the history; see history.go
//	owners      sorted set  the processes able to lead, scored by until when
//
// Redis spends about 100 bytes and a few microseconds on each member of a set. So a message has one
// field to itself, its record, and shares a page and a bucket with its neighbours.
//
// Numbers are big-endian, so bytes sort as values do. Sizes are in brackets.
//
//	lane      broker and topic, each after its length as a varint; queue (4), level (2)
//	lane id   the start of the SHA-256 of a lane without its level (8), level (2)
//	list      "w", "p" or "c", lane id
//	position  due (7), id (8)
//	item      position, payload size (4)
//	page      list, up to 32 items
//	entry     bytes 2 to 5 of the SHA-256 of a key (4), position. Bytes 0 and 1 pick the bucket
//	summary   head (8), held (8), parked (8), copies (8), lane
//	record    see record.go
//
// The hash tminus:{NAME:meta}:values is the [delay.Meta]. On the channel tminus:{NAME:SHARD}:wake, a due
// time (8) and a lane tell of a new message, and an empty notice of a change among the owners.
// leases.go has the keys of consumer groups.
const formatVersion = 2

const (
	itemSize    = 19 // also that of an entry
	summarySize = 32
	bucketCount = 1 << 13
	// fieldBits is how much of an id is its field: 11 bits of the sequence number, and the slot.
	fieldBits = 19
	// maxDue is the largest whole number that Lua holds exactly.
	maxDue = 1<<53 - 1
	// shardLimit bounds a shard's messages, and its overflow. It keeps those keys that grow with
	// the shard well below the 512 MB that Redis can move to another node.
	shardLimit = 10_000_000
	// orphaned is the mark in flying of what a former leader claimed. It is above every serial number.
	orphaned = "9007199254740991"
)

var (
	be           = binary.BigEndian
	errDamaged   = errors.New("a value in Redis is damaged")
	lastPosition = delay.Position{Due: maxDue, ID: math.MaxUint64}
)

func keyPrefix(name, shard string) string { return "tminus:{" + name + ":" + shard + "}:" }

// hashID names one of the hashes that hold records, payloads and timers.
type hashID struct {
	kind   string
	number uint64
}

func recordsOf(id delay.ID) hashID { return hashID{"records:", uint64(id) >> fieldBits} }
func payloadOf(id delay.ID) hashID { return hashID{"payload:", uint64(id)} }
func timersOf(k timers.Key) hashID { return hashID{"timers:", uint64(k[len(k)-1] % 16)} }

func (h hashID) part() string { return h.kind + strconv.FormatUint(h.number, 16) }

// fieldOf returns a message's field in the first two.
func fieldOf(id delay.ID) string {
	id &= 1<<fieldBits - 1
	return string([]byte{byte(id >> 16), byte(id >> 8), byte(id)})
}

func idText(id delay.ID) string { return string(be.AppendUint64(nil, uint64(id))) }

func parseID(text string) delay.ID { return delay.ID((&decoder{rest: text}).number(8)) }

func appendName(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

func appendLane(b []byte, l delay.Lane) []byte {
	b = appendName(appendName(b, l.Broker), l.Topic)
	return be.AppendUint16(be.AppendUint32(b, uint32(l.Queue)), uint16(l.Level))
}

// laneID stands for a lane where its name would take too much room.
type laneID struct {
	queue uint64
	level uint16
}

func laneIDOf(l delay.Lane) laneID {
	name := appendLane(make([]byte, 0, 128), l)
	sum := sha256.Sum256(name[:len(name)-2])
	return laneID{queue: be.Uint64(sum[:]), level: uint16(l.Level)}
}

func (l laneID) text() string {
	return string(be.AppendUint16(be.AppendUint64(nil, l.queue), l.level))
}

// listName returns the name of the list that has a lane's messages in some state.
func listName(lane laneID, state delay.State) string {
	switch state {
	case delay.Parked:
		return "p" + lane.text()
	case delay.UnconfirmedCopy:
		return "c" + lane.text()
	default:
		return "w" + lane.text()
	}
}

func appendPosition(b []byte, p delay.Position) []byte {
	var due [8]byte
	be.PutUint64(due[:], uint64(min(max(p.Due, 0), maxDue)))
	return be.AppendUint64(append(b, due[1:]...), uint64(p.ID))
}

// successor returns the first position after p.
func successor(p delay.Position) delay.Position {
	if p.ID == math.MaxUint64 {
		return delay.Position{Due: min(p.Due, maxDue) + 1}
	}
	return delay.Position{Due: p.Due, ID: p.ID + 1}
}

// item is what a list says of a message.
type item struct {
	delay.Position
	size int
}

func appendItem(b []byte, it item) []byte {
	return be.AppendUint32(appendPosition(b, it.Position), uint32(it.size))
}

func parseItems(text string) []item {
	d := decoder{rest: text}
	items := make([]item, len(text)/itemSize)
	for i := range items {
		items[i] = item{Position: d.position(), size: int(d.number(4))}
	}
	return items
}

// hashKey returns a key's bucket, and what its entries start with.
func hashKey(key string) (bucket uint16, start [4]byte) {
	sum := sha256.Sum256([]byte(key))
	return be.Uint16(sum[:]) % bucketCount, [4]byte(sum[2:6])
}

// hourOf returns the field of the tallies that has a period.
func hourOf(p delay.Period) string {
	if p.Hour {
		return strconv.FormatInt(p.Number, 10)
	}
	return strconv.FormatInt(p.Number/60, 10)
}

// countIn returns a period's count from the tally of its hour. An absent or damaged tally counts nothing.
func countIn(tally string, p delay.Period) (count int64) {
	if len(tally) != 4*60 {
		return 0
	}
	d := decoder{rest: tally}
	for minute := range int64(60) {
		if n := d.number(4); p.Hour || minute == p.Number%60 {
			count += int64(n)
		}
	}
	return count
}

// parseSummary also checks that the summary is that of the field which it was found in.
func parseSummary(field, summary string) (delay.LaneInfo, error) {
	d := decoder{rest: summary}
	info := d.summary()
	if !d.done() || laneIDOf(info.Lane).text() != field {
		return delay.LaneInfo{}, fmt.Errorf("%w: the summary %.80q", errDamaged, summary)
	}
	return info, nil
}

func (d *decoder) summary() delay.LaneInfo {
	return delay.LaneInfo{
		Head: int64(d.number(8)), Held: int64(d.number(8)), Parked: int64(d.number(8)),
		Unconfirmed: int64(d.number(8)), Lane: d.lane(),
	}
}

func parseNotice(notice string) (info delay.LaneInfo, ok bool) {
	d := decoder{rest: notice}
	info = delay.LaneInfo{Head: int64(d.number(8)), Lane: d.lane()}
	return info, d.done() && info.Head > 0
}
