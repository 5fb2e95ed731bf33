package onshttp

import (
	"bufio"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
)

// These are more than any request needs.
const (
	maxChildren = 2048
	maxTag      = 1024
)

var errLongTag = fmt.Errorf("a tag takes more than %d bytes; leave its attributes out", maxTag)

// tokens reads XML, and bounds each tag. The library keeps all of a tag's attributes, at many times their size.
type tokens struct {
	*bufio.Reader
	decoder *xml.Decoder
	read    int64
	end     int64 // of the room for this token
}

func newTokens(r io.Reader) *tokens {
	t := &tokens{Reader: bufio.NewReader(r)}
	t.decoder = xml.NewDecoder(t)
	return t
}

// ReadByte is the only method that the decoder calls.
func (t *tokens) ReadByte() (byte, error) {
	if t.read == t.end {
		return 0, errLongTag
	}
	t.read++
	return t.Reader.ReadByte()
}

func (t *tokens) next() (xml.Token, error) {
	start, err := t.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	offset := t.decoder.InputOffset()
	if offset < t.read { // the decoder has read the < that ends a text
		start = append([]byte{'<'}, start...)
	}
	t.end = math.MaxInt64
	if len(start) > 1 && start[0] == '<' && start[1] != '!' {
		t.end = offset + maxTag
	}
	return t.decoder.Token()
}

// element is a child of a document's root, by its local name. SDKs differ in their namespaces.
type element struct{ name, text string }

// readDocument reads XML whose root has that name, and whose other elements have only text. It stops
// at the first thing that does not belong.
func readDocument(r io.Reader, root string) (children []element, err error) {
	tokens := newTokens(r)
	var text strings.Builder
	depth := 0
	hasRoot := false
	for {
		token, err := tokens.next()
		_, isSyntax := errors.AsType[*xml.SyntaxError](err)
		switch {
		case errors.Is(err, io.EOF) && hasRoot:
			return children, nil
		case errors.Is(err, io.EOF):
			return nil, fmt.Errorf("the body has no <%s> element", root)
		case isSyntax:
			return nil, fmt.Errorf("the body is not XML in UTF-8; use Base64 for binary data: %w", err)
		case err != nil:
			return nil, fmt.Errorf("the body cannot be read: %w", err)
		}

		switch t := token.(type) {
		case xml.StartElement:
			depth++
			switch name := t.Name.Local; {
			case depth == 1 && (hasRoot || name != root):
				return nil, fmt.Errorf("the body must be one <%s> element, and has <%.60s>", root, name)
			case depth == 2 && len(children) == maxChildren:
				return nil, fmt.Errorf("<%s> has more than %d elements; send fewer", root, maxChildren)
			case depth > 2:
				return nil, fmt.Errorf("<%.60s> is inside an element that may have only text; escape it", name)
			}
			hasRoot = true
		case xml.EndElement:
			if depth == 2 {
				children = append(children, element{name: t.Name.Local, text: text.String()})
				text.Reset()
			}
			depth--
		case xml.CharData:
			if depth == 2 {
				text.Write(t)
			}
		case xml.Directive:
			return nil, errors.New("the body has a DOCTYPE or another directive; leave it out")
		}
	}
}
