package sql92

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

type tokenKind uint8

const (
	end    tokenKind = iota
	symbol           // an operator, or a keyword in upper case
	name
	quoted
	integer
	decimal
)

type token struct {
	kind tokenKind
	text string
	at   int
}

var (
	keywords = []string{"AND", "BETWEEN", "FALSE", "IN", "IS", "NOT", "NULL", "OR", "TRUE"}

	// Two dashes start a comment only if a line break ends it.
	blank = regexp.MustCompile(`^(?:[ \t\n\r\f]|--[^\n\r]*[\n\r]|(?s:/\*.*?\*/))*`)

	shapes = []struct {
		kind    tokenKind
		pattern *regexp.Regexp
	}{
		{name, regexp.MustCompile(`^[A-Za-z_$][A-Za-z0-9_$]*`)},
		{quoted, regexp.MustCompile(`^'(?:[^']|'')*'`)},
		{decimal, regexp.MustCompile(`^(?:(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)`)},
		{integer, regexp.MustCompile(`^(?:0|[1-9]\d*[lL]?)`)},
		{symbol, regexp.MustCompile(`^(?:<>|<=|>=|[-+=<>(),])`)},
	}
)

// lexer remembers its first error, and yields only the end from then on.
type lexer struct {
	text  string
	pos   int
	token token
	err   error
}

func (l *lexer) fail(at int, format string, args ...any) {
	if l.err == nil {
		l.err = fmt.Errorf("%w: at byte %d: %s", ErrInvalid, at, fmt.Sprintf(format, args...))
	}
	l.pos = len(l.text)
	l.token = token{at: len(l.text)}
}

func (l *lexer) advance() {
	l.pos += len(blank.FindString(l.text[l.pos:]))
	rest := l.text[l.pos:]
	l.token = token{at: l.pos}
	if rest == "" {
		return
	}
	for _, shape := range shapes {
		text := shape.pattern.FindString(rest)
		if text == "" {
			continue
		}
		l.pos += len(text)
		l.token.kind = shape.kind
		l.token.text = text
		if upper := strings.ToUpper(text); shape.kind == name && slices.Contains(keywords, upper) {
			l.token.kind = symbol
			l.token.text = upper
		}
		return
	}
	l.fail(l.pos, "cannot read %.20q; text goes between single quotes, and not-equal is <>", rest)
}

// take consumes the given symbol, if it is next.
func (l *lexer) take(text string) bool {
	if l.token.kind != symbol || l.token.text != text {
		return false
	}
	l.advance()
	return true
}

func (l *lexer) expect(text string) {
	if !l.take(text) {
		l.unexpected(text)
	}
}

func (l *lexer) unexpected(want string) {
	if l.token.kind == end {
		l.fail(l.token.at, "it ends where %s should follow", want)
	} else {
		l.fail(l.token.at, "found %.20q, want %s", l.token.text, want)
	}
}
