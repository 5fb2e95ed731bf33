package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// maxDepth bounds nesting. Real headers and bodies stay below ten.
const maxDepth = 32

// scanner walks the JSON that fastjson writes, in which a map key may be a bare
// number or an object. It yields positions instead of values, so that a header
// can be read without allocating and a body edited without re-encoding it.
// Like reader, it remembers its first error.
type scanner struct {
	b     []byte
	pos   int
	depth int
	err   error
}

// newScanner skips a byte-order mark, as a 4.x broker does.
func newScanner(b []byte) scanner {
	return scanner{b: b, pos: len(b) - len(bytes.TrimPrefix(b, []byte("\ufeff")))}
}

func (s *scanner) fail(want string) {
	if s.err == nil {
		s.err = fmt.Errorf("%w JSON: want %s at byte %d", ErrMalformed, want, s.pos)
	}
	s.pos = len(s.b)
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for s.pos < len(s.b) {
		if c := s.b[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
		s.pos++
	}
	return 0
}

func (s *scanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

// hasAt reports whether two given bytes stand at i. It is for the short cuts that JSON without white space allows.
func (s *scanner) hasAt(i int, first, second byte) bool {
	return i+1 < len(s.b) && s.b[i] == first && s.b[i+1] == second
}

// open enters an object or an array. It reports false for null, an empty one
// or an error; otherwise the caller reads items for as long as more allows.
func (s *scanner) open(opener, closer byte) bool {
	if s.peek() == 'n' && bytes.HasPrefix(s.b[s.pos:], []byte("null")) {
		s.pos += len("null")
		return false
	}
	if !s.take(opener) {
		s.fail(strconv.QuoteRune(rune(opener)))
		return false
	}
	if s.take(closer) {
		return false
	}
	s.depth++
	if s.depth > maxDepth {
		s.fail(fmt.Sprintf("at most %d levels of nesting", maxDepth))
	}
	return s.err == nil
}

// more allows a comma after the last item, as brokers do.
func (s *scanner) more(closer byte) bool {
	if s.hasAt(s.pos, ',', '"') {
		s.pos++
		return true
	}
	if s.take(',') && s.peek() != closer {
		return true
	}
	if !s.take(closer) {
		s.fail("',' or " + strconv.QuoteRune(rune(closer)))
	}
	s.depth--
	return false
}

// object calls member for each key. It must consume the value.
func (s *scanner) object(member func(key span)) {
	for ok := s.open('{', '}'); ok; ok = s.more('}') {
		member(s.key())
	}
}

// key consumes a member's key and the colon after it.
func (s *scanner) key() span {
	if start := s.pos + 1; start < len(s.b) && s.b[s.pos] == '"' {
		if end := quoteOrEscape(s.b, start); s.hasAt(end, '"', ':') {
			s.pos = end + 2
			return span{start: start, end: end, quoted: true}
		}
	}
	key := s.value()
	if !s.take(':') {
		s.fail("':'")
	}
	return key
}

// array calls item for each element. It must consume the element.
func (s *scanner) array(item func()) {
	for ok := s.open('[', ']'); ok; ok = s.more(']') {
		item()
	}
}

// value consumes one value of any kind.
func (s *scanner) value() span {
	c := s.peek()
	b, start := s.b, s.pos
	switch c {
	case '"':
		escaped := false
		for i := quoteOrEscape(b, start+1); i < len(b); i = quoteOrEscape(b, i+2) {
			if b[i] == '"' {
				s.pos = i + 1
				return span{start: start + 1, end: i, quoted: true, escaped: escaped}
			}
			escaped = true
		}
		s.fail("a closing quote")
		return span{}
	case '{', '[':
		s.skipNested(c)
	default:
		end := start
		for end < len(b) && isLiteral(b[end]) {
			end++
		}
		s.pos = end
		if end == start {
			s.fail("a value")
		}
	}
	return span{start: start, end: s.pos}
}

func (s *scanner) skipNested(opener byte) {
	if opener == '{' {
		s.object(func(span) { s.value() })
	} else {
		s.array(func() { s.value() })
	}
}

func isLiteral(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || c == '-' || c == '+' || c == '.' || c == 'E'
}

// quoteOrEscape returns the first place from i on that holds either, or one past the end.
// It looks at eight bytes at a time, as this is most of what reading a header costs.
func quoteOrEscape(b []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(b); i += 8 {
		word := binary.LittleEndian.Uint64(b[i:])
		quotes, escapes := word^'"'*ones, word^'\\'*ones // now a match is a zero byte
		if found := ((quotes-ones)&^quotes | (escapes-ones)&^escapes) & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(b) && b[i] != '"' && b[i] != '\\' {
		i++
	}
	return i
}

// text returns a value's text. Unless it was escaped, that aliases the input.
func (s *scanner) text(v span) []byte {
	if v.escaped {
		return appendUnescaped(nil, v.in(s.b))
	}
	return v.in(s.b)
}

func (s *scanner) isNull(v span) bool { return !v.quoted && string(v.in(s.b)) == "null" }

// int32 consumes an integer, quoted or not. As on a broker, null and "" are 0, and so is 0.0.
func (s *scanner) int32() int32 {
	if n, ok := s.shortNumber(); ok {
		return n
	}
	v := s.value()
	digits := bytes.TrimSuffix(v.in(s.b), []byte(".0"))
	if len(digits) == 0 || s.isNull(v) {
		return 0
	}
	n, err := strconv.Atoi(string(digits))
	if err != nil || n != int(int32(n)) {
		s.fail("a 32-bit integer")
	}
	return int32(n)
}

// shortNumber consumes up to nine digits, if a comma follows them. That is the usual form of a number.
func (s *scanner) shortNumber() (n int32, ok bool) {
	for i, c := range s.b[s.pos:min(s.pos+10, len(s.b))] {
		if c == ',' && i > 0 {
			s.pos += i
			return n, true
		}
		if c < '0' || c > '9' {
			break
		}
		n = 10*n + int32(c-'0')
	}
	return 0, false
}

// finish returns the first error, or complains of what follows the document.
// Brokers allow the zero byte that ends a string in C.
func (s *scanner) finish() error {
	s.peek()
	if rest := s.b[s.pos:]; len(rest) > 0 && string(rest) != "\x00" {
		s.fail("the end")
	}
	return s.err
}

// appendUnescaped decodes the inside of a JSON string. Bytes that are not UTF-8 are
// kept, and an unknown escape stands for its own character. fastjson's own escapes
// (\xHH, \0 to \7, \v and \F) mean what they do to a broker.
func appendUnescaped(out, b []byte) []byte {
	out = slices.Grow(out, len(b))
	for {
		i := bytes.IndexByte(b, '\\')
		if i < 0 || i == len(b)-1 {
			return append(out, b...)
		}
		out = append(out, b[:i]...)
		b = b[i:]
		if r, ok := hexEscape(b, 'u', 4); ok {
			b = b[6:]
			if low, ok := hexEscape(b, 'u', 4); ok && utf16.DecodeRune(r, low) != utf8.RuneError {
				r = utf16.DecodeRune(r, low)
				b = b[6:]
			}
			out = utf8.AppendRune(out, r)
			continue
		}
		if r, ok := hexEscape(b, 'x', 2); ok {
			out = utf8.AppendRune(out, r)
			b = b[4:]
			continue
		}
		c := b[1]
		if i := bytes.IndexByte([]byte("bfnrtvF01234567"), c); i >= 0 {
			c = "\b\f\n\r\t\v\f\x00\x01\x02\x03\x04\x05\x06\x07"[i]
		}
		out = append(out, c)
		b = b[2:]
	}
}

// hexEscape reads a leading backslash, letter, and that many hex digits, as in \uXXXX and \xHH.
func hexEscape(b []byte, letter byte, digits int) (rune, bool) {
	if len(b) < 2+digits || b[0] != '\\' || b[1] != letter {
		return 0, false
	}
	var unit [2]byte
	_, err := hex.Decode(unit[2-digits/2:], b[2:2+digits])
	return rune(unit[0])<<8 | rune(unit[1]), err == nil
}

// appendQuoted escapes only what JSON requires: rocketmq-client-go cuts
// addresses out of a route without decoding them.
func appendQuoted(b []byte, s string) []byte {
	const digits = "0123456789abcdef"
	b = append(b, '"')
	plain := 0
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		b = append(b, s[plain:i]...)
		plain = i + 1
		if c < ' ' {
			b = append(b, '\\', 'u', '0', '0', digits[c>>4], digits[c&15])
		} else {
			b = append(b, '\\', c)
		}
	}
	return append(append(b, s[plain:]...), '"')
}
