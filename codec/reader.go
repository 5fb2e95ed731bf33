package codec

import "encoding/binary"

// reader consumes big-endian values. It remembers a short read and returns
// zeros from then on, so a decoder checks once, at the end.
type reader struct {
	b     []byte
	pos   int
	short bool
}

func (r *reader) left() int { return len(r.b) - r.pos }

func (r *reader) span(n int) span {
	if r.short || n < 0 || n > r.left() {
		r.short = true
		return span{}
	}
	r.pos += n
	return span{start: r.pos - n, end: r.pos}
}

func (r *reader) bytes(n int) []byte { return r.span(n).in(r.b) }

func (r *reader) uint8() int {
	if b := r.bytes(1); !r.short {
		return int(b[0])
	}
	return 0
}

func (r *reader) uint16() int {
	if b := r.bytes(2); !r.short {
		return int(binary.BigEndian.Uint16(b))
	}
	return 0
}

func (r *reader) int32() int32 {
	if b := r.bytes(4); !r.short {
		return int32(binary.BigEndian.Uint32(b))
	}
	return 0
}

func (r *reader) int64() int64 {
	if b := r.bytes(8); !r.short {
		return int64(binary.BigEndian.Uint64(b))
	}
	return 0
}

// span locates a value in a buffer. For a JSON string it leaves out the quotes.
type span struct {
	start, end int
	quoted     bool
	escaped    bool // holds a backslash, so the bytes are not yet the text
}

func (s span) in(b []byte) []byte { return b[s.start:s.end:s.end] }

func appendInt16(b []byte, n int) []byte   { return binary.BigEndian.AppendUint16(b, uint16(n)) }
func appendInt32(b []byte, n int32) []byte { return binary.BigEndian.AppendUint32(b, uint32(n)) }
func appendInt64(b []byte, n int64) []byte { return binary.BigEndian.AppendUint64(b, uint64(n)) }
func putLength(b []byte, n int)            { binary.BigEndian.PutUint32(b, uint32(n)) }
