// Package sql92 evaluates RocketMQ's SQL92 message filters.
//
// It gives the results of Apache RocketMQ 4.9.7, surprises included, so that a
// filter that works here works in production. Where that broker silently ignores
// the end of an expression, as it does from LIKE on, this package refuses it.
//
// Start with [Compile].
package sql92

import (
	"errors"
	"fmt"

	"github.com/tminus-mq/tminus/codec"
)

// Limits on an expression.
const (
	MaxLength = 16 << 10 // bytes
	MaxDepth  = 64       // parentheses, signs and NOTs inside one another
)

// ErrInvalid is wrapped by every error of [Compile].
var ErrInvalid = errors.New("invalid SQL92 filter")

// Filter is a compiled expression. It is safe for concurrent use.
type Filter struct{ root evaluator }

// Compile checks an expression and prepares it.
func Compile(expression string) (*Filter, error) {
	if len(expression) > MaxLength {
		return nil, fmt.Errorf("%w: it has %d bytes, and the limit is %d; shorten it",
			ErrInvalid, len(expression), MaxLength)
	}
	p := parser{lexer: lexer{text: expression}}
	p.advance()
	root := p.condition(p.or())
	if p.token.kind != end {
		p.unexpected("AND, OR, =, <>, <, <=, >, >=, BETWEEN, IN, IS or the end")
	}
	if p.err != nil {
		return nil, p.err
	}
	return &Filter{root}, nil
}

// Match reports whether the expression is true of a message. It is not when it
// is unknown, or when a property cannot be read as the number it is compared with.
func (f *Filter) Match(properties codec.Pairs) bool { return f.root(properties) == truth(true) }
