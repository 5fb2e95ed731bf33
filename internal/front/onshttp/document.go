package onshttp

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
)

// maxChildren is more than any request needs.
const maxChildren = 2048

// element is a child of a document's root, by its local name. SDKs differ in their namespaces.
type element struct{ name, text string }

// readDocument reads XML whose root has that name, and whose other elements have only text. It stops
// at the first thing that does not belong.
func readDocument(r io.Reader, root string) (children []element, err error) {
	decoder := xml.NewDecoder(r)
	var text strings.Builder
	depth := 0
	hasRoot := false
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && hasRoot {
			return children, nil
		} else if errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("the body has no <%s> element", root)
		} else if err != nil {
			return nil, fmt.Errorf("the body is not XML in UTF-8; use Base64 for binary data: %w", err)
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
