package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"net/netip"
	"strings"
)

const (
	magicV1 = 0xDAA320A7
	magicV2 = 0xDAA320AB // the topic's length takes two bytes

	bornTimeAt = 40
)

// Record is a message as a broker stores it, and as pulls and queries return it.
type Record struct {
	Topic          string
	Queue          int32
	QueueOffset    int64
	LogOffset      int64
	Flag           int32
	SysFlag        int32 // without the two IPv6 bits, which follow from the hosts
	BornTime       int64
	BornHost       netip.AddrPort
	StoreTime      int64
	StoreHost      netip.AddrPort
	ReconsumeTimes int32
	PreparedOffset int64
	Properties     Pairs
	Body           []byte
}

// Append adds the record to b: in the V1 layout, unless the topic needs V2. Its
// properties must fit in [MaxPropertiesSize].
func (r *Record) Append(b []byte) []byte {
	start := len(b)
	long := len(r.Topic) > math.MaxInt8
	magic, sysFlag := uint32(magicV1), r.SysFlag&^(sysBornHostV6|sysStoreHostV6)
	if long {
		magic = magicV2
	}
	if r.BornHost.Addr().Is6() {
		sysFlag |= sysBornHostV6
	}
	if r.StoreHost.Addr().Is6() {
		sysFlag |= sysStoreHostV6
	}
	b = binary.BigEndian.AppendUint32(appendInt32(b, 0), magic)
	b = appendInt32(b, int32(crc32.ChecksumIEEE(r.Body)&math.MaxInt32))
	b = appendInt32(appendInt32(b, r.Queue), r.Flag)
	b = appendInt64(appendInt64(b, r.QueueOffset), r.LogOffset)
	b = appendInt32(b, sysFlag)
	b = appendHost(appendInt64(b, r.BornTime), r.BornHost, r.BornHost.Addr().Is6())
	b = appendHost(appendInt64(b, r.StoreTime), r.StoreHost, r.StoreHost.Addr().Is6())
	b = appendInt64(appendInt32(b, r.ReconsumeTimes), r.PreparedOffset)
	b = append(appendInt32(b, int32(len(r.Body))), r.Body...)
	if long {
		b = append(b, byte(len(r.Topic)>>8))
	}
	b = append(append(b, byte(len(r.Topic))), r.Topic...)
	b = appendProperties(appendInt16(b, PropertiesSize(r.Properties)), r.Properties)
	putLength(b[start:], len(b)-start)
	return b
}

// RawRecord is a record that is still in its buffer. Its setters edit that
// buffer; none of what they change is under the checksum.
type RawRecord struct {
	b                                            []byte
	bornHost, storeHost, body, topic, properties span
}

// NextRecord cuts the first record off a run of them.
func NextRecord(run []byte) (rec RawRecord, rest []byte, err error) {
	r := reader{b: run}
	r.span(4) // clients do not trust the size, and walk field by field
	magic := uint32(r.int32())
	r.span(28)
	sysFlag := r.int32()
	r.span(8)
	rec.bornHost = r.span(hostSize(sysFlag&sysBornHostV6 != 0))
	r.span(8)
	rec.storeHost = r.span(hostSize(sysFlag&sysStoreHostV6 != 0))
	r.span(12)
	rec.body = r.span(int(r.int32()))
	if magic == magicV2 {
		rec.topic = r.span(r.uint16())
	} else {
		rec.topic = r.span(r.uint8())
	}
	rec.properties = r.span(r.uint16())
	if r.short {
		return RawRecord{}, nil, fmt.Errorf("%w record: it runs past the %d bytes left", ErrMalformed, len(run))
	}
	if magic != magicV1 && magic != magicV2 {
		return RawRecord{}, nil, fmt.Errorf("%w record: unknown magic number %08X", ErrMalformed, magic)
	}
	rec.b = run[:r.pos]
	return rec, run[r.pos:], nil
}

// ParseRecords decodes a run of records, such as the body of a pull's reply.
func ParseRecords(run []byte) ([]Record, error) {
	var records []Record
	for len(run) > 0 {
		raw, rest, err := NextRecord(run)
		if err != nil {
			return records, err
		}
		records = append(records, raw.Decode())
		run = rest
	}
	return records, nil
}

// Bytes returns the record as it now stands.
func (r *RawRecord) Bytes() []byte { return r.b }

// Decode returns the record's fields.
func (r *RawRecord) Decode() Record {
	in := reader{b: r.b, pos: 12}
	rec := Record{Queue: in.int32(), Flag: in.int32(), QueueOffset: in.int64(), LogOffset: in.int64()}
	rec.SysFlag = in.int32() &^ (sysBornHostV6 | sysStoreHostV6)
	rec.BornTime = in.int64()
	rec.BornHost = parseHost(r.bornHost.in(r.b))
	in.pos = r.bornHost.end
	rec.StoreTime = in.int64()
	rec.StoreHost = parseHost(r.storeHost.in(r.b))
	in.pos = r.storeHost.end
	rec.ReconsumeTimes = in.int32()
	rec.PreparedOffset = in.int64()
	rec.Body = r.body.in(r.b)
	rec.Topic = string(r.topic.in(r.b))
	rec.Properties = ParseProperties(string(r.properties.in(r.b)))
	return rec
}

// SetStoreHost overwrites the store host, in the width that the record has for it.
func (r *RawRecord) SetStoreHost(host netip.AddrPort) {
	field := r.storeHost.in(r.b)
	appendHost(field[:0], host, len(field) == hostSize(true))
}

// SetBornTime overwrites the born time.
func (r *RawRecord) SetBornTime(ms int64) {
	binary.BigEndian.PutUint64(r.b[bornTimeAt:], uint64(ms))
}

// Topic returns the record's topic, which aliases it.
func (r *RawRecord) Topic() []byte { return r.topic.in(r.b) }

// RawProperties returns the record's properties as they are written, without a copy.
func (r *RawRecord) RawProperties() []byte { return r.properties.in(r.b) }

// Property returns a property's value, which aliases the record, or nil if there is none.
func (r *RawRecord) Property(name string) []byte {
	_, value := r.findProperty(name)
	return value
}

// CutProperty removes a property and returns its value. The record shrinks.
func (r *RawRecord) CutProperty(name string) (value string, found bool) {
	item, raw := r.findProperty(name)
	if raw == nil {
		return "", false
	}
	value = string(raw)
	r.cut(item)
	return value, true
}

// TrimPropertyName takes prefix off the name of a property, if there is one. The record shrinks.
func (r *RawRecord) TrimPropertyName(name, prefix string) {
	item, value := r.findProperty(name)
	if value != nil && strings.HasPrefix(name, prefix) {
		r.cut(span{start: item.start, end: item.start + len(prefix)})
	}
}

// findProperty returns a property's place, separator included, and its value or nil.
func (r *RawRecord) findProperty(name string) (item span, value []byte) {
	for start := r.properties.start; start < r.properties.end; {
		text, _, _ := bytes.Cut(r.b[start:r.properties.end], []byte(endOfValue))
		end := min(start+len(text)+1, r.properties.end)
		if len(text) > len(name) && text[len(name)] == endOfName[0] && string(text[:len(name)]) == name {
			return span{start: start, end: end}, text[len(name)+1:]
		}
		start = end
	}
	return span{}, nil
}

// cut removes a part of the properties.
func (r *RawRecord) cut(part span) {
	copy(r.b[part.start:], r.b[part.end:])
	r.properties.end -= part.end - part.start
	r.b = r.b[:r.properties.end]
	putLength(r.b, len(r.b))
	binary.BigEndian.PutUint16(r.b[r.properties.start-2:], uint16(r.properties.end-r.properties.start))
}

// EditRecords returns a run of records in which each has gone through edit. One that
// would outgrow the format, and all from the first that cannot be read, stay as they are.
func EditRecords(run []byte, edit func(*Record)) []byte {
	out := make([]byte, 0, len(run)+len(run)/8)
	for {
		raw, rest, err := NextRecord(run)
		if err != nil {
			return append(out, run...)
		}
		r := raw.Decode()
		edit(&r)
		if PropertiesSize(r.Properties) <= MaxPropertiesSize && len(r.Topic) <= MaxPropertiesSize {
			out = r.Append(out)
		} else {
			out = append(out, raw.Bytes()...)
		}
		run = rest
	}
}
