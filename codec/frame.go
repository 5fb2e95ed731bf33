package codec

import (
	"encoding/binary"
	"fmt"
)

// MaxFrameSize is the largest frame that Apache's clients and brokers accept.
const MaxFrameSize = 16 << 20

// prefixSize covers the frame length, the encoding byte and the header length.
const prefixSize = 8

// Encoding is the form of a frame's header. A connection may carry both.
type Encoding uint8

// The two header encodings.
const (
	JSON   Encoding = 0
	Binary Encoding = 1
)

// Frame is one whole command as it travels, length prefix included. Its methods
// expect bytes that [FrameSize] has measured.
type Frame []byte

// FrameSize returns the size of the frame that starts b, which may be more than
// len(b), or 0 if b is too short to tell. It fails as soon as the first bytes
// show a frame larger than limit, or no frame at all.
func FrameSize(b []byte, limit int) (int, error) {
	if len(b) < 4 {
		return 0, nil
	}
	size := int64(binary.BigEndian.Uint32(b)) + 4
	if size < prefixSize || size > int64(limit) {
		return 0, fmt.Errorf(
			"%w frame: it starts % x, which announces %d bytes; a RocketMQ remoting frame has %d to %d",
			ErrMalformed, b[:4], size, prefixSize, limit)
	}
	if len(b) < prefixSize {
		return 0, nil
	}
	if Encoding(b[4]) > Binary {
		return 0, fmt.Errorf("%w frame: header encoding %d is neither JSON (0) nor binary (1)", ErrMalformed, b[4])
	}
	if end := Frame(b).headerEnd(); int64(end) > size {
		return 0, fmt.Errorf("%w frame: a header of %d bytes in a frame of %d", ErrMalformed, end-prefixSize, size)
	}
	return int(size), nil
}

// NextFrame cuts the first frame off a run of whole frames.
func NextFrame(run []byte) (f Frame, rest []byte) {
	size := int(binary.BigEndian.Uint32(run)) + 4
	return Frame(run[:size:size]), run[size:]
}

func (f Frame) headerEnd() int { return prefixSize + int(binary.BigEndian.Uint32(f[4:])&0xFFFFFF) }
func (f Frame) header() []byte { return f[prefixSize:f.headerEnd()] }

// Body returns the frame's body, which aliases it.
func (f Frame) Body() []byte { return f[f.headerEnd():] }

// TrimBody keeps the first n bytes of the body. It edits f in place.
func (f Frame) TrimBody(n int) Frame {
	f = f[:f.headerEnd()+n]
	putLength(f, len(f)-4)
	return f
}

// Head reads the fixed part of the header, without allocating.
func (f Frame) Head() (Head, error) {
	h, err := f.scanHeader(nil)
	return h.Head, err
}

// RawField returns a named field's bytes as they stand in the frame, JSON
// escapes included, or nil. Writing to them edits the frame.
func (f Frame) RawField(name string) []byte {
	var found []byte
	header := f.header()
	if _, err := f.scanHeader(func(key, value span) {
		if string(key.in(header)) == name {
			found = value.in(header)
		}
	}); err != nil {
		return nil
	}
	return found
}
