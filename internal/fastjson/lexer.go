package fastjson

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
)

// maxDepth bounds nesting. Real bodies stay below ten.
const maxDepth = 64

// lexer walks a document. It remembers its first error, and then behaves as if at the end.
type lexer struct {
	text  []byte
	pos   int
	depth int
	err   error
}

func (l *lexer) fail(want string) {
	if l.err == nil {
		l.err = fmt.Errorf("want %s at byte %d", want, l.pos)
	}
	l.pos = len(l.text)
}

// peek skips white space and comments, and returns the next byte, or 0 at the end.
// A NUL, which C programs leave after a document, is white space.
func (l *lexer) peek() byte {
	for l.pos < len(l.text) {
		switch rest := l.text[l.pos:]; {
		case rest[0] <= ' ':
			l.pos++
		case bytes.HasPrefix(rest, []byte("//")):
			l.skipComment("\n")
		case bytes.HasPrefix(rest, []byte("/*")):
			l.skipComment("*/")
		default:
			return rest[0]
		}
	}
	return 0
}

func (l *lexer) skipComment(end string) {
	_, after, _ := bytes.Cut(l.text[l.pos+2:], []byte(end))
	l.pos = len(l.text) - len(after)
}

func (l *lexer) take(c byte) bool {
	if l.peek() != c {
		return false
	}
	l.pos++
	return true
}

func (l *lexer) colon() {
	if !l.take(':') {
		l.fail("':'")
	}
}

// items enters the object or array that is next, and calls item to consume each of its items.
// Commas may be repeated, and may come first or last.
func (l *lexer) items(closer byte, item func()) {
	l.pos++
	l.depth++
	if l.depth > maxDepth {
		l.fail(fmt.Sprintf("at most %d levels of nesting", maxDepth))
	}
	for l.err == nil && !l.take(closer) {
		if l.take(',') {
			continue
		}
		item()
		if next := l.peek(); next != ',' && next != closer {
			l.fail(fmt.Sprintf("',' or %q", closer))
		}
	}
	l.depth--
}

// members enters the object that is next, and calls member to consume the value of each key.
func (l *lexer) members(member func(key string)) {
	l.items('}', func() {
		key := l.value()
		l.colon()
		member(key)
	})
}

// value consumes a value of any kind, and returns it as text.
func (l *lexer) value() string {
	first := l.peek()
	start := l.pos
	if first == '"' || first == '\'' {
		return l.quoted()
	}
	l.skip()
	return string(l.text[start:l.pos])
}

// skip consumes a value of any kind.
func (l *lexer) skip() {
	switch l.peek() {
	case '"', '\'':
		l.quoted()
	case '{':
		l.items('}', func() {
			l.skip()
			l.colon()
			l.skip()
		})
	case '[':
		l.items(']', l.skip)
	default:
		l.word()
	}
}

// word consumes a number, a literal or a key without quotes.
func (l *lexer) word() {
	start := l.pos
	for l.pos < len(l.text) && l.text[l.pos] > ' ' && strings.IndexByte(`,:{}[]"'/`, l.text[l.pos]) < 0 {
		l.pos++
	}
	if l.pos == start {
		l.fail("a value")
	}
}

// quoted consumes a string. Control characters and bytes that are not UTF-8 are kept as they are.
func (l *lexer) quoted() string {
	quote := l.text[l.pos]
	l.pos++
	var text strings.Builder
	for l.pos < len(l.text) {
		c := l.text[l.pos]
		l.pos++
		switch {
		case c == quote:
			return text.String()
		case c == '\\' && l.pos < len(l.text):
			text.WriteRune(l.escape())
		default:
			text.WriteByte(c)
		}
	}
	l.fail("a closing quote")
	return ""
}

// escape consumes what follows a backslash.
func (l *lexer) escape() rune {
	const names, meanings = `"'\/bfFnrtv01234567`, "\"'\\/\b\f\f\n\r\t\v\x00\x01\x02\x03\x04\x05\x06\x07"
	c := l.text[l.pos]
	l.pos++
	if i := strings.IndexByte(names, c); i >= 0 {
		return rune(meanings[i])
	}
	switch c {
	case 'x':
		return l.hex(2)
	case 'u':
		r := l.hex(4)
		if utf16.IsSurrogate(r) && bytes.HasPrefix(l.text[l.pos:], []byte(`\u`)) {
			l.pos += 2
			return utf16.DecodeRune(r, l.hex(4))
		}
		return r
	}
	l.fail("a known escape")
	return 0
}

func (l *lexer) hex(digits int) rune {
	end := min(l.pos+digits, len(l.text))
	n, err := strconv.ParseUint(string(l.text[l.pos:end]), 16, 16)
	if err != nil {
		l.fail(fmt.Sprintf("%d hexadecimal digits", digits))
		return 0
	}
	l.pos = end
	return rune(n)
}
