package storage

import (
	"encoding/binary"
	"errors"

	"github.com/cespare/xxhash/v2"
)

// The layout. Numbers are big-endian; a queue is its topic's id and its number, 4 bytes each.
const (
	countersKey   = 'c' // → counters
	floorKey      = 'd' // → the log offset of the oldest record kept
	formatKey     = 'f' // → the format version, in decimal
	groupPrefix   = 'g' // name → GroupConfig as JSON
	halfPrefix    = 'h' // log offset → the record of an undecided transaction
	indexPrefix   = 'k' // segment, topic id, length, key or its hash, log offset → store time
	minPrefix     = 'm' // queue → its first offset, once retention has moved that
	offsetPrefix  = 'o' // queue, group → the group's offset
	entryPrefix   = 'q' // queue, queue offset → entry
	topicPrefix   = 't' // name → Topic as JSON
	pendingPrefix = 'u' // log offset → Half as JSON
	logPrefix     = 'z' // log offset → record, as a pull returns it
)

// segmentBits cuts the key index into one part for each 64 MiB of log. Retention
// drops whole parts, and compaction never has to revisit a finished one.
const segmentBits = 26

const maxPlainKey = 64

var be = binary.BigEndian

func appendInt64(b []byte, n int64) []byte { return be.AppendUint64(b, uint64(n)) }
func readInt64(b []byte) int64             { return int64(be.Uint64(b)) }

func offsetKey(b []byte, prefix byte, logOffset int64) []byte {
	return appendInt64(append(b, prefix), logOffset)
}

func topicKey(b []byte, prefix byte, id TopicID) []byte {
	return be.AppendUint32(append(b, prefix), uint32(id))
}

func queueKey(b []byte, prefix byte, q Queue) []byte {
	return be.AppendUint32(topicKey(b, prefix, q.Topic), uint32(q.Number))
}

func readQueue(b []byte) Queue {
	return Queue{Topic: TopicID(be.Uint32(b)), Number: int32(be.Uint32(b[4:]))}
}

func entryKey(b []byte, q Queue, offset int64) []byte {
	return appendInt64(queueKey(b, entryPrefix, q), offset)
}

func nameKey(prefix byte, name string) []byte { return append([]byte{prefix}, name...) }

func segmentKey(b []byte, segment int64) []byte {
	return be.AppendUint32(append(b, indexPrefix), uint32(segment))
}

// indexKey keeps a key's text unless it is long. A producer's UNIQ_KEYs rise, so
// they are then inserted side by side, which costs far less than at random.
func indexKey(b []byte, segment int64, topic TopicID, key string) []byte {
	b = be.AppendUint32(segmentKey(b, segment), uint32(topic))
	if len(key) > maxPlainKey {
		return be.AppendUint64(append(b, maxPlainKey+1), xxhash.Sum64String(key))
	}
	return append(append(b, byte(len(key))), key...)
}

// TagHash is what a queue's index knows of a message's tag.
func TagHash(tag string) uint64 { return xxhash.Sum64String(tag) }

// entry is a message's line in its queue's index.
type entry struct {
	logOffset int64
	storeTime int64
	tagHash   uint64
	size      int
}

func (e entry) append(b []byte) []byte {
	b = appendInt64(appendInt64(b, e.logOffset), e.storeTime)
	return be.AppendUint32(be.AppendUint64(b, e.tagHash), uint32(e.size))
}

func readEntry(b []byte) entry {
	return entry{
		logOffset: readInt64(b), storeTime: readInt64(b[8:]), tagHash: be.Uint64(b[16:]), size: int(be.Uint32(b[24:])),
	}
}

// counters are written with every commit, so that no number is given out twice.
type counters struct {
	logEnd    int64
	halves    int64
	lastTopic TopicID
}

func (c counters) append(b []byte) []byte {
	return be.AppendUint32(appendInt64(appendInt64(b, c.logEnd), c.halves), uint32(c.lastTopic))
}

func (s *Store) loadCounters() error {
	return errors.Join(
		s.db.Each(countersKey, func(_, b []byte) error {
			s.counters = counters{logEnd: readInt64(b), halves: readInt64(b[8:]), lastTopic: TopicID(be.Uint32(b[16:]))}
			return nil
		}),
		s.db.Each(floorKey, func(_, b []byte) error {
			s.floor = readInt64(b)
			return nil
		}))
}
