package codec

import (
	"fmt"
	"slices"
	"strconv"
)

// What tminus says of itself in the commands that it makes.
const (
	// ownVersion is that of RocketMQ 4.9.7: recent enough for clients to allow SQL
	// filters, and old enough that no 5.x server answers with GO_AWAY.
	ownVersion = 407
	// ownLanguage is the one name that every client, however old, can decode.
	ownLanguage = "JAVA"
)

// Command is a decoded request or reply.
type Command struct {
	Head
	Language string
	Remark   string
	Fields   Pairs // extFields
	Body     []byte
}

// NewRequest returns a request with a JSON header. The sender sets Opaque.
func NewRequest(code Code, fields ...Pair) *Command {
	return &Command{Head: Head{Code: code, Version: ownVersion}, Language: ownLanguage, Fields: fields}
}

// Reply returns a reply to the request with this head, in its encoding.
func (h Head) Reply(code Code, remark string, fields ...Pair) *Command {
	return &Command{
		Head:     Head{Encoding: h.Encoding, Code: code, Version: ownVersion, Opaque: h.Opaque, Flag: FlagReply},
		Language: ownLanguage,
		Remark:   remark,
		Fields:   fields,
	}
}

// Decode reads one whole frame. The command's Body aliases it.
func Decode(f Frame) (*Command, error) {
	size, err := FrameSize(f, len(f))
	if err != nil {
		return nil, err
	}
	if size == 0 || size != len(f) {
		return nil, fmt.Errorf("%w frame: %d bytes are not one whole frame", ErrMalformed, len(f))
	}
	header := f.header()
	copied := string(header) // one allocation serves every value that has no escapes
	text := func(v span) string {
		if v.escaped {
			return string(appendUnescaped(make([]byte, 0, 512), v.in(header)))
		}
		return copied[v.start:v.end]
	}
	c := &Command{Body: f.Body()}
	h, err := f.scanHeader(func(key, value span) {
		if c.Fields == nil {
			c.Fields = make(Pairs, 0, 16)
		}
		c.Fields = append(c.Fields, Pair{text(key), text(value)})
	})
	if err != nil {
		return nil, err
	}
	c.Head = h.Head
	c.Language = text(h.language)
	c.Remark = text(h.remark)
	if h.Encoding == Binary {
		c.Language = languageName(h.languageNumber)
	} else if !h.language.quoted && c.Language != "" { // JSON may give the number too
		number, err := strconv.Atoi(c.Language)
		if err == nil {
			c.Language = languageName(number)
		}
	}
	return c, nil
}

// Encode returns the command as a frame. A header that the binary form cannot
// hold is written as JSON.
func (c *Command) Encode() Frame { return c.Append(nil) }

// EncodeHeader returns all of the command's frame but the body, which is to follow it.
func (c *Command) EncodeHeader() []byte {
	bare := *c
	bare.Body = nil
	b := bare.Append(nil)
	putLength(b, len(b)-4+len(c.Body))
	return b
}

// Append adds the command's frame to b.
func (c *Command) Append(b []byte) []byte {
	size := 128 + len(c.Remark) + len(c.Body)
	for _, f := range c.Fields {
		size += len(f.Name) + len(f.Value) + len(f.Value)/2 + 6
	}
	start := len(b)
	b = append(slices.Grow(b, size), make([]byte, prefixSize)...)
	encoding := JSON
	if c.Encoding == Binary && c.fitsBinary() {
		encoding = Binary
		b = c.appendBinaryHeader(b)
	} else {
		b = c.appendJSONHeader(b)
	}
	putLength(b[start+4:], len(b)-start-prefixSize)
	b[start+4] = byte(encoding)
	b = append(b, c.Body...)
	putLength(b[start:], len(b)-start-4)
	return b
}
