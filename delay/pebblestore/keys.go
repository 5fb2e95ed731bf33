package pebblestore

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"strings"

	"github.com/tminus-mq/tminus/delay"
)

// The key space, by first byte. Text is prefixed by its length as a uvarint, and
// integers are big-endian. A lane is its broker, topic, queue (4) and level (2).
//
//	a group queue        a consumer group's next offset and mark; package leases has the forms
//	b group queue offset a consumer's lease
//	c name               a value of delay.Meta
//	e place time         a page of the history; see history.go
//	f part hash rest     nothing: the page at that part and rest of a place has a key with that hash
//	h                    the first place of the history, and the next
//	i id                 the message's w, p or u key
//	k text due id        nothing: the message has that key
//	l lane               the lane's summary
//	m key                the record of a named timer, or of a half
//	n                    the highest id ever added
//	p lane due id        a parked message's record
//	r name               a receipt
//	s                    the number of unclean stops, the last one's time, and whether the store is in use
//	t unit number        how many waiting messages are due in a minute (m) or an hour (h)
//	u lane due id        an unconfirmed copy's record
//	w lane due id        a waiting message's record
//	x time key           nothing: that m record expires then
const (
	cursorPrefix  = 'a'
	leasePrefix   = 'b'
	metaPrefix    = 'c'
	pagePrefix    = 'e'
	hashPrefix    = 'f'
	historyKey    = 'h'
	idPrefix      = 'i'
	keyPrefix     = 'k'
	lanePrefix    = 'l'
	timerPrefix   = 'm'
	lastIDKey     = 'n'
	parkedPrefix  = 'p'
	receiptPrefix = 'r'
	stopsKey      = 's'
	tallyPrefix   = 't'
	copyPrefix    = 'u'
	waitingPrefix = 'w'
	expiryPrefix  = 'x'

	positionSize = 16
)

var errCorrupt = errors.New("the store holds a record that cannot be read")

// endOfLane is after every message, and is its own successor.
var endOfLane = delay.Position{Due: math.MaxInt64, ID: math.MaxUint64}

func metaKey(name string) []byte { return append([]byte{metaPrefix}, name...) }

func receiptKey(name string) []byte { return append([]byte{receiptPrefix}, name...) }

func idKey(id delay.ID) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 9), idPrefix), uint64(id))
}

func indexKey(text string, p delay.Position) []byte {
	return appendPosition(appendText(append(make([]byte, 0, len(text)+4+positionSize), keyPrefix), text), p)
}

func tallyKey(p delay.Period) []byte {
	key := append(make([]byte, 0, 10), tallyPrefix, 'm')
	if p.Hour {
		key[1] = 'h'
	}
	return binary.BigEndian.AppendUint64(key, uint64(p.Number))
}

func laneKey(prefix byte, l delay.Lane) []byte {
	b := append(make([]byte, 0, len(l.Broker)+len(l.Topic)+11+positionSize), prefix)
	b = binary.BigEndian.AppendUint32(appendText(appendText(b, l.Broker), l.Topic), uint32(l.Queue))
	return binary.BigEndian.AppendUint16(b, uint16(l.Level))
}

func messageKey(prefix byte, l delay.Lane, p delay.Position) []byte {
	return appendPosition(laneKey(prefix, l), p)
}

// listBounds returns the range of a lane's records in one state, from a position on.
func listBounds(state delay.State, l delay.Lane, from delay.Position) (lower, upper []byte) {
	return messageKey(prefixOf(state), l, from), messageKey(prefixOf(state), l, endOfLane)
}

// compareLanes follows the order of their keys, for names of up to 255 bytes.
func compareLanes(a, b delay.Lane) int {
	compareTexts := func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }
	return cmp.Or(compareTexts(a.Broker, b.Broker), compareTexts(a.Topic, b.Topic),
		cmp.Compare(a.Queue, b.Queue), a.Level-b.Level)
}

func recordKey(e *delay.Entry) []byte {
	return messageKey(prefixOf(e.State), e.Lane, e.Position())
}

func prefixOf(state delay.State) byte {
	switch state {
	case delay.Parked:
		return parkedPrefix
	case delay.UnconfirmedCopy:
		return copyPrefix
	}
	return waitingPrefix
}

func appendPosition(b []byte, p delay.Position) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, uint64(p.Due)), uint64(p.ID))
}

func appendText(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// successor returns the least position after p.
func successor(p delay.Position) delay.Position {
	switch {
	case p == endOfLane:
		return p
	case p.ID == math.MaxUint64:
		return delay.Position{Due: p.Due + 1}
	}
	return delay.Position{Due: p.Due, ID: p.ID + 1}
}

func later(p, q delay.Position) delay.Position {
	if p.Compare(q) > 0 {
		return p
	}
	return q
}

// positionOf reads the end of a k, p, u or w key.
func positionOf(key []byte) delay.Position {
	d := decoder{b: key[max(0, len(key)-positionSize):]}
	return d.position()
}

// idOf reads the value of the n key.
func idOf(key []byte) delay.ID {
	d := decoder{b: key[max(0, len(key)-8):]}
	return delay.ID(d.fixed(8))
}

// parseMessageKey returns what a w, p or u key says of its message.
func parseMessageKey(key []byte) (delay.Entry, error) {
	d := decoder{b: key}
	e := delay.Entry{State: delay.Waiting}
	switch d.fixed(1) {
	case parkedPrefix:
		e.State = delay.Parked
	case copyPrefix:
		e.State = delay.UnconfirmedCopy
	}
	e.Lane = d.lane()
	p := d.position()
	e.Due = p.Due
	e.ID = p.ID
	return e, d.err
}

// decoder reads keys and values. It remembers a short read, so callers check once.
type decoder struct {
	b   []byte
	err error
}

func (d *decoder) take(n uint64) []byte {
	if n > uint64(len(d.b)) {
		d.b = nil
		d.err = errCorrupt
		return nil
	}
	b := d.b[:n]
	d.b = d.b[n:]
	return b
}

func (d *decoder) fixed(size uint64) (n uint64) {
	for _, c := range d.take(size) {
		n = n<<8 | uint64(c)
	}
	return n
}

func (d *decoder) uvarint() uint64 {
	n, size := binary.Uvarint(d.b)
	if size <= 0 {
		d.b = nil
		d.err = errCorrupt
		return 0
	}
	d.b = d.b[size:]
	return n
}

func (d *decoder) text() string { return string(d.take(d.uvarint())) }

func (d *decoder) lane() delay.Lane {
	return delay.Lane{Broker: d.text(), Topic: d.text(), Queue: int32(d.fixed(4)), Level: int(d.fixed(2))}
}

func (d *decoder) position() delay.Position {
	return delay.Position{Due: int64(d.fixed(8)), ID: delay.ID(d.fixed(8))}
}
