package codec

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Bits of [Head.Flag].
const (
	FlagReply  = 1
	FlagOneWay = 2
)

// Head is the fixed part of a header.
type Head struct {
	Encoding Encoding
	Code     Code
	Version  int32 // the ordinal of the sender's release
	Opaque   int32 // pairs a reply with its request; each direction counts on its own
	Flag     int32
}

// IsReply tells a reply from a request.
func (h Head) IsReply() bool { return h.Flag&FlagReply != 0 }

// IsOneWay reports that the sender wants no reply. rocketmq-client-go and
// ali-ons never say so, and discard what they did not want.
func (h Head) IsOneWay() bool { return h.Flag&FlagOneWay != 0 }

// languages lists the names of the JSON header by their number in the binary one.
var languages = []string{
	"JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", "OTHER", "HTTP", "GO", "PHP", "OMS", "RUST",
	"NODE_JS",
}

const otherLanguage = 7

func languageName(number int) string {
	if number < 0 || number >= len(languages) {
		number = otherLanguage
	}
	return languages[number]
}

// maxFields is fifty times what any header has.
const maxFields = 1024

// scannedHeader locates the variable parts in the header's bytes.
type scannedHeader struct {
	Head
	language       span // JSON
	languageNumber int  // binary
	remark         span
	fields         int
}

// scanHeader calls field, unless it is nil, for each of the named fields.
func (f Frame) scanHeader(field func(key, value span)) (h scannedHeader, err error) {
	if Encoding(f[4]) == Binary {
		err = h.scanBinary(f.header(), field)
	} else {
		err = h.scanJSON(f.header(), field)
	}
	if h.fields > maxFields {
		err = fmt.Errorf("%w header: it has %d fields, and the limit is %d", ErrMalformed, h.fields, maxFields)
	}
	if err != nil {
		return scannedHeader{}, err
	}
	return h, nil
}

var headerKeys = [...]string{"code", "extFields", "flag", "language", "opaque", "remark", "version"}

// seenKeys tells which of headerKeys a header has had so far.
type seenKeys [len(headerKeys)]bool

// name returns the one of headerKeys that a key stands for, or "". As on a 4.x broker,
// another spelling, such as "Code", counts unless the header has had that key already.
func (seen *seenKeys) name(key []byte) string {
	if string(key) == "serializeTypeCurrentRPC" { // Java always sends it
		return ""
	}
	for i, name := range &headerKeys {
		if len(key) == len(name) && key[0] == name[0] && string(key) == name {
			seen[i] = true
			return name
		}
	}
	for i, name := range &headerKeys {
		if !seen[i] && sameKey(key, name) {
			seen[i] = true
			return name
		}
	}
	return ""
}

// scanJSON passes over unknown keys (ons-client 1.8.8 adds one), and takes
// numbers and booleans in extFields as their text (ali-ons and C++ send them).
func (h *scannedHeader) scanJSON(b []byte, field func(key, value span)) error {
	s := newScanner(b)
	var seen seenKeys
	if s.peek() != '{' {
		s.fail("'{'")
	}
	for ok := s.open('{', '}'); ok; ok = s.more('}') {
		switch seen.name(s.text(s.key())) {
		case "code":
			h.Code = Code(s.int32())
		case "version":
			h.Version = s.int32()
		case "opaque":
			h.Opaque = s.int32()
		case "flag":
			h.Flag = s.int32()
		case "language":
			if v := s.value(); !s.isNull(v) {
				h.language = v
			}
		case "remark":
			if v := s.value(); !s.isNull(v) {
				h.remark = v
			}
		case "extFields":
			for ok := s.open('{', '}'); ok; ok = s.more('}') {
				if key, v := s.key(), s.value(); !s.isNull(v) && h.count() && field != nil {
					field(key, v)
				}
			}
		default:
			s.value()
		}
	}
	if err := s.finish(); err != nil {
		return fmt.Errorf("header: %w", err)
	}
	return nil
}

func (h *scannedHeader) scanBinary(b []byte, field func(key, value span)) error {
	r := reader{b: b}
	h.Encoding = Binary
	h.Code = Code(int16(r.uint16()))
	h.languageNumber = r.uint8()
	h.Version = int32(int16(r.uint16()))
	h.Opaque = r.int32()
	h.Flag = r.int32()
	h.remark = r.span(int(r.int32()))
	all := r.span(int(r.int32()))
	fields := reader{b: b[:all.end], pos: all.start}
	for fields.left() > 0 && !fields.short {
		if key, v := fields.span(fields.uint16()), fields.span(int(fields.int32())); h.count() && field != nil {
			field(key, v)
		}
	}
	if r.short || fields.short {
		return fmt.Errorf("%w binary header: a length runs past its %d bytes", ErrMalformed, len(b))
	}
	return nil
}

// count reports whether one more field is within the limit.
func (h *scannedHeader) count() bool {
	h.fields++
	return h.fields <= maxFields
}

func (c *Command) appendJSONHeader(b []byte) []byte {
	b = strconv.AppendInt(append(b, `{"code":`...), int64(c.Code), 10)
	if c.Language != "" { // to a broker, none means Java, and an empty one is a null that it trips over
		b = appendQuoted(append(b, `,"language":`...), c.Language)
	}
	b = strconv.AppendInt(append(b, `,"version":`...), int64(c.Version), 10)
	b = strconv.AppendInt(append(b, `,"opaque":`...), int64(c.Opaque), 10)
	b = strconv.AppendInt(append(b, `,"flag":`...), int64(c.Flag), 10)
	if c.Remark != "" {
		b = appendQuoted(append(b, `,"remark":`...), c.Remark)
	}
	b = append(b, `,"extFields":{`...)
	for i, f := range c.Fields {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendQuoted(append(appendQuoted(b, f.Name), ':'), f.Value)
	}
	return append(b, "}}"...)
}

// fitsBinary is false for the 16-bit overflows that only JSON can carry, such as pop's codes.
func (c *Command) fitsBinary() bool {
	return Code(int16(c.Code)) == c.Code && int32(int16(c.Version)) == c.Version &&
		!slices.ContainsFunc(c.Fields, func(f Pair) bool { return len(f.Name) > math.MaxInt16 })
}

func (c *Command) appendBinaryHeader(b []byte) []byte {
	language := slices.Index(languages, c.Language)
	if language < 0 {
		language = otherLanguage
	}
	b = append(appendInt16(b, int(c.Code)), byte(language))
	b = appendInt16(b, int(c.Version))
	b = appendInt32(appendInt32(b, c.Opaque), c.Flag)
	b = append(appendInt32(b, int32(len(c.Remark))), c.Remark...)
	b = appendInt32(b, 0)
	start := len(b)
	for _, f := range c.Fields {
		b = append(appendInt16(b, len(f.Name)), f.Name...)
		b = append(appendInt32(b, int32(len(f.Value))), f.Value...)
	}
	putLength(b[start-4:], len(b)-start)
	return b
}
