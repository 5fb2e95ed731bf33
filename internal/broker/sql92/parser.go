package sql92

import (
	"strconv"
	"strings"

	"github.com/tminus-mq/tminus/codec"
)

// operand is a parsed expression, and what is known of it without a message.
type operand struct {
	eval     evaluator
	at       int
	boolean  bool   // a condition, TRUE, FALSE or NULL
	constant *value // a literal
	property string
}

// parser has a method for each level of precedence, the loosest first. NOT binds
// as tightly as a sign does: NOT a = 1 means (NOT a) = 1, as on Apache's brokers.
type parser struct {
	lexer
	depth int
}

func predicate(at int, eval evaluator) operand { return operand{eval: eval, at: at, boolean: true} }

func (p *parser) or() operand {
	left := p.and()
	for p.take("OR") {
		left = predicate(left.at, or(p.condition(left), p.condition(p.and())))
	}
	return left
}

func (p *parser) and() operand {
	left := p.equality()
	for p.take("AND") {
		left = predicate(left.at, and(p.condition(left), p.condition(p.equality())))
	}
	return left
}

func (p *parser) equality() operand {
	left := p.comparison()
	for {
		switch {
		case p.take("="):
			left = predicate(left.at, p.equal(left, p.comparison()))
		case p.take("<>"):
			left = predicate(left.at, not(p.equal(left, p.comparison())))
		case p.take("IS"):
			test := equal(left.eval, constant(value{}))
			if p.take("NOT") {
				test = not(test)
			}
			p.expect("NULL")
			left = predicate(left.at, test)
		default:
			return left
		}
	}
}

func (p *parser) equal(left, right operand) evaluator {
	for _, o := range []operand{left, right} {
		if o.constant != nil && o.constant.kind == null {
			p.fail(o.at, "nothing equals NULL; write IS NULL or IS NOT NULL")
		}
	}
	if left.constant != nil && right.constant != nil && left.boolean && !right.boolean {
		p.fail(right.at, "TRUE and FALSE cannot be compared with a number or with text")
	}
	return equal(left.eval, right.eval)
}

func (p *parser) comparison() operand {
	left := p.unary()
	for {
		var test evaluator
		switch operator := p.token.text; {
		case p.take("<"), p.take("<="), p.take(">"), p.take(">="):
			test = p.order(left, operator, p.unary())
		case p.take("BETWEEN"):
			low, high := p.limits()
			test = and(p.order(left, ">=", low), p.order(left, "<=", high))
			if low.constant != nil && high.constant != nil {
				if sign, _ := compare(*high.constant, *low.constant); sign < 0 {
					p.fail(low.at, "BETWEEN needs its lower limit first")
				}
			}
		case p.take("IN"):
			test = p.in(left)
		case p.take("NOT"):
			test = p.negated(left)
		default:
			return left
		}
		left = predicate(left.at, test)
	}
}

func (p *parser) negated(left operand) evaluator {
	if p.take("IN") {
		return not(p.in(left))
	}
	if !p.take("BETWEEN") {
		p.unexpected("IN or BETWEEN")
	}
	low, high := p.limits()
	return or(p.order(left, "<", low), p.order(left, ">", high))
}

func (p *parser) limits() (low, high operand) {
	low = p.unary()
	p.expect("AND")
	return low, p.unary()
}

func (p *parser) order(left operand, operator string, right operand) evaluator {
	for _, o := range []operand{left, right} {
		if o.boolean || o.constant != nil && o.constant.kind == text {
			p.fail(o.at, "only numbers and properties have an order")
		}
	}
	return order(left.eval, operator, right.eval)
}

func (p *parser) in(left operand) evaluator {
	if left.property == "" {
		p.fail(left.at, "IN needs the name of a property on its left")
	}
	p.expect("(")
	set := map[string]bool{}
	for ok := true; ok; ok = p.take(",") {
		if p.token.kind != quoted {
			p.unexpected("text between single quotes")
			break
		}
		set[unquote(p.token.text)] = true
		p.advance()
	}
	p.expect(")")
	return func(properties codec.Pairs) value {
		if v, ok := properties.Lookup(left.property); ok {
			return truth(set[v])
		}
		return value{}
	}
}

func (p *parser) unary() operand {
	at := p.token.at
	if p.depth > MaxDepth {
		p.fail(at, "it nests deeper than the limit of %d levels; flatten it", MaxDepth)
	}
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case p.take("+"):
		return p.unary()
	case p.take("-"):
		return operand{eval: negate(p.unary().eval), at: at}
	case p.take("NOT"):
		return predicate(at, not(p.condition(p.unary())))
	case p.take("("):
		inner := p.or()
		p.expect(")")
		return inner
	case p.token.kind == name:
		property := p.token.text
		p.advance()
		return operand{eval: lookUp(property), at: at, property: property}
	}
	v := p.literal()
	return operand{eval: constant(v), at: at, constant: &v, boolean: v.kind == boolean || v.kind == null}
}

func (p *parser) literal() (v value) {
	switch t := p.token; {
	case p.take("TRUE"), p.take("FALSE"):
		return truth(t.text == "TRUE")
	case p.take("NULL"):
		return value{}
	case t.kind == quoted:
		v = value{kind: text, text: unquote(t.text)}
	case t.kind == integer:
		n, err := strconv.ParseInt(strings.TrimRight(t.text, "lL"), 10, 64)
		if err != nil {
			p.fail(t.at, "%.40s does not fit in 64 bits", t.text)
		}
		v = value{kind: long, whole: n}
		if int64(int32(n)) == n {
			v.kind = short
		}
	case t.kind == decimal:
		f, err := strconv.ParseFloat(t.text, 64)
		if err != nil {
			p.fail(t.at, "%.40s is too large", t.text)
		} else if f == 0 {
			p.fail(t.at, "Apache's brokers refuse %.40s; write 0", t.text)
		}
		v = value{kind: double, real: f}
	default:
		p.unexpected("a property, a number, text between single quotes, or (")
	}
	p.advance()
	return v
}

func unquote(s string) string { return strings.ReplaceAll(s[1:len(s)-1], "''", "'") }

// condition makes an operand usable as true or false. A bare property is never
// true, as properties are text.
func (p *parser) condition(o operand) evaluator {
	if o.property != "" {
		return func(properties codec.Pairs) value {
			if _, ok := properties.Lookup(o.property); ok {
				return truth(false)
			}
			return value{}
		}
	}
	if !o.boolean {
		p.fail(o.at, "want a condition, such as a = 'x'")
	}
	return o.eval
}
