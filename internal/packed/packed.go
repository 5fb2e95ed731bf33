// Package packed reads and writes values that are stored back to back: numbers as varints, and
// texts after their length.
package packed

import (
	"encoding/binary"
	"errors"
)

// ErrDamaged is the error for bytes that end too early.
var ErrDamaged = errors.New("a stored value is damaged")

// AppendInts adds numbers.
func AppendInts(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.AppendVarint(b, n)
	}
	return b
}

// AppendTexts adds texts.
func AppendTexts(b []byte, texts ...string) []byte {
	for _, text := range texts {
		b = append(binary.AppendVarint(b, int64(len(text))), text...)
	}
	return b
}

// AppendBool adds a truth value.
func AppendBool(b []byte, value bool) []byte {
	if value {
		return AppendInts(b, 1)
	}
	return AppendInts(b, 0)
}

// Reader remembers a short read, so that its user checks once, at the end.
type Reader struct {
	Rest []byte
	Err  error
}

// Int reads a number.
func (r *Reader) Int() int64 {
	n, size := binary.Varint(r.Rest)
	if size <= 0 {
		*r = Reader{Err: ErrDamaged}
		return 0
	}
	r.Rest = r.Rest[size:]
	return n
}

// Count reads the number of items that follow. Each takes a byte at least.
func (r *Reader) Count() int {
	n := r.Int()
	if n < 0 || n > int64(len(r.Rest)) {
		*r = Reader{Err: ErrDamaged}
		return 0
	}
	return int(n)
}

// Bytes reads a text, and does not copy it.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	text := r.Rest[:n]
	r.Rest = r.Rest[n:]
	return text
}

// Text reads a text.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Bool reads a truth value.
func (r *Reader) Bool() bool { return r.Int() != 0 }
