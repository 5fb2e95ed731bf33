package redisstore

import (
	"encoding/binary"

	"github.com/tminus-mq/tminus/delay"
)

// decoder reads stored bytes. It remembers a short read, so that its user checks once.
type decoder struct {
	rest  string
	short bool
}

func (d *decoder) done() bool { return !d.short && d.rest == "" }

func (d *decoder) fail() {
	d.rest = ""
	d.short = true
}

func (d *decoder) take(n uint64) (s string) {
	if n > uint64(len(d.rest)) {
		d.fail()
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

func (d *decoder) varint() uint64 {
	n, size := binary.Uvarint([]byte(d.rest[:min(len(d.rest), binary.MaxVarintLen64)]))
	if size <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) name() string { return d.take(d.varint()) }

func (d *decoder) lane() delay.Lane {
	return delay.Lane{Broker: d.name(), Topic: d.name(), Queue: int32(d.number(4)), Level: int(d.number(2))}
}

func (d *decoder) position() delay.Position {
	return delay.Position{Due: int64(d.number(7)), ID: delay.ID(d.number(8))}
}
