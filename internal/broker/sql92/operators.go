package sql92

import (
	"strings"

	"github.com/tminus-mq/tminus/codec"
)

// An evaluator gives an expression's value for one message.
type evaluator func(properties codec.Pairs) value

func constant(v value) evaluator { return func(codec.Pairs) value { return v } }

func lookUp(property string) evaluator {
	return func(p codec.Pairs) value {
		if v, ok := p.Lookup(property); ok {
			return value{kind: text, text: v}
		}
		return value{}
	}
}

func and(left, right evaluator) evaluator { return junction(left, right, truth(false)) }
func or(left, right evaluator) evaluator  { return junction(left, right, truth(true)) }

// junction is three-valued logic. It stops at the first decisive side, so a
// failure on the right may go unnoticed, but never one on the left.
func junction(left, right evaluator, decisive value) evaluator {
	return func(p codec.Pairs) value {
		a := left(p)
		if a == decisive || a.kind == failure {
			return a
		}
		if b := right(p); b == decisive || b.kind != boolean {
			return b
		}
		return a
	}
}

func not(operand evaluator) evaluator {
	return func(p codec.Pairs) value {
		v := operand(p)
		if v.kind == boolean {
			v.whole ^= 1
		}
		return v
	}
}

func negate(operand evaluator) evaluator {
	return func(p codec.Pairs) value {
		v := operand(p)
		if !v.isNumber() && v.kind != failure {
			return value{}
		}
		v.whole = -v.whole
		v.real = -v.real
		return v
	}
}

// equal is not symmetric: a missing left side is unknown, a missing right side
// false, and two missing sides are equal.
func equal(left, right evaluator) evaluator {
	return func(p codec.Pairs) value {
		a, b := left(p), right(p)
		switch {
		case a.kind == failure || b.kind == failure:
			return value{kind: failure}
		case b.kind == null:
			return truth(a.kind == null)
		case a.kind == null:
			return a
		}
		if sign, ok := compare(a, b); ok {
			return truth(sign == 0)
		}
		return value{kind: failure}
	}
}

func order(left evaluator, operator string, right evaluator) evaluator {
	less := strings.Contains(operator, "<")
	same := strings.Contains(operator, "=")
	greater := strings.Contains(operator, ">")
	return func(p codec.Pairs) value {
		a := left(p)
		if a.kind == null || a.kind == failure {
			return a
		}
		b := right(p)
		if b.kind == null || b.kind == failure {
			return b
		}
		if a.kind == text && b.kind == text {
			a = a.as(double)
			b = b.as(double)
		}
		if sign, ok := compare(a, b); ok {
			return truth(sign < 0 && less || sign == 0 && same || sign > 0 && greater)
		}
		return value{kind: failure}
	}
}
