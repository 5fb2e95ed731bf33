// Package yamlfile walks a YAML file of settings, so that every error names its line.
// Values stay text: a secret like 0123456 is not a number. No error of this package
// quotes the file.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// lineError is an error that has its line already.
type lineError struct{ error }

func at(node *yaml.Node, err error) error {
	if err == nil || errors.As(err, &lineError{}) {
		return err
	}
	return lineError{fmt.Errorf("line %d: %w", node.Line, err)}
}

var (
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	errUnquoted   = errors.New("a value that starts with * must be in quotes")
)

// Settings visits each key at the top of the file, in all its documents.
func Settings(text []byte, visit func(key string, value *yaml.Node) error) error {
	seen := map[string]int{}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return syntaxError(text, err)
		}
		if err := pairs(document.Content[0], seen, visit); err != nil {
			return err
		}
	}
}

func syntaxError(text []byte, err error) error {
	// the library quotes the value, and gives no line
	if anchor := unknownAnchor.FindStringSubmatch(err.Error()); anchor != nil {
		before, _, _ := bytes.Cut(text, []byte("*"+anchor[1]))
		return fmt.Errorf("line %d: %w", 1+bytes.Count(before, []byte("\n")), errUnquoted)
	}
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasPrefix(problem, "line ") {
		return errors.New(problem)
	}
	// The library leaves out the number of the first line, and of one with a bad byte.
	for n, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) || bytes.ContainsFunc(line, func(r rune) bool {
			return unicode.IsControl(r) && !unicode.IsSpace(r)
		}) {
			return fmt.Errorf("line %d: %s; save the file as plain UTF-8 text", n+1, problem)
		}
	}
	return errors.New("line 1: " + problem)
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// Pairs visits each key of a mapping, and those that it merges in with "<<". A key that repeats is an error.
func Pairs(node *yaml.Node, visit func(key string, value *yaml.Node) error) error {
	return pairs(node, map[string]int{}, visit)
}

func pairs(node *yaml.Node, seen map[string]int, visit func(string, *yaml.Node) error) error {
	content, err := merged(node, 0)
	if err != nil {
		return err
	}
	for i := 0; i < len(content); i += 2 {
		key := content[i]
		if first := seen[key.Value]; first != 0 {
			return at(key, fmt.Errorf("%s is already set on line %d; keep one", key.Value, first))
		}
		seen[key.Value] = key.Line
		if err := visit(key.Value, resolve(content[i+1])); err != nil {
			return at(key, err)
		}
	}
	return nil
}

// maxMergeDepth stops a mapping that merges itself.
const maxMergeDepth = 3

// merged returns a mapping's keys and values in turn. Its own keys win over those
// that it merges in, and of those the first wins.
func merged(node *yaml.Node, depth int) ([]*yaml.Node, error) {
	node = resolve(node)
	if node.Kind != yaml.MappingNode && !isNull(node) {
		return nil, at(node, errors.New(`want one setting a line, as "key: value" with a space after the colon`))
	}
	if depth > maxMergeDepth {
		return nil, at(node, fmt.Errorf(`"<<" nests more than %d deep; write the keys out`, maxMergeDepth))
	}
	var content, inherited []*yaml.Node
	taken := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Tag != "!!merge" {
			content = append(content, pair...)
			taken[pair[0].Value] = true
			continue
		}
		err := Items(pair[1], func(item *yaml.Node) error {
			more, err := merged(item, depth+1)
			inherited = append(inherited, more...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	for pair := range slices.Chunk(inherited, 2) {
		if !taken[pair[0].Value] {
			content = append(content, pair...)
			taken[pair[0].Value] = true
		}
	}
	return content, nil
}

// Items visits each item of a list. A single value is a list of one, and no value a list of none.
func Items(node *yaml.Node, visit func(item *yaml.Node) error) error {
	if isNull(node) {
		return nil
	} else if node.Kind != yaml.SequenceNode {
		return at(node, visit(node))
	}
	for _, item := range node.Content {
		if isNull(item) {
			continue
		} else if err := visit(resolve(item)); err != nil {
			return at(item, err)
		}
	}
	return nil
}

// Text returns a plain value as it is written, or "" if there is none.
func Text(node *yaml.Node) (string, error) {
	if node.Kind != yaml.ScalarNode {
		return "", errors.New("want a plain value here; put it in quotes if it has brackets, braces or a colon")
	} else if isNull(node) {
		return "", nil
	}
	return node.Value, nil
}

// Texts is [Items] for a list of plain values. It skips empty ones.
func Texts(node *yaml.Node, visit func(string) error) error {
	return Items(node, func(item *yaml.Node) error {
		text, err := Text(item)
		if err != nil || text == "" {
			return err
		}
		return visit(text)
	})
}
