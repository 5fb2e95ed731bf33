package sql92

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

type kind uint8

const (
	null    kind = iota
	failure      // an exception in Java: it ends the evaluation, and the message does not match
	boolean
	text
	short // 32 bits
	long
	double
)

type value struct {
	kind  kind
	whole int64 // of a short or a long; 1 for true
	real  float64
	text  string
}

func truth(b bool) value {
	if b {
		return value{kind: boolean, whole: 1}
	}
	return value{kind: boolean}
}

func (v value) isNumber() bool { return v.kind >= short }

func (v value) float() float64 {
	if v.kind == double {
		return v.real
	}
	return float64(v.whole)
}

// as reads text as the kind that it is compared with. So against the literal 5,
// neither "5.0" nor "3000000000" is a number.
func (v value) as(k kind) value {
	var err error
	out := value{kind: k}
	switch k {
	case boolean:
		return truth(strings.EqualFold(v.text, "true"))
	case short:
		out.whole, err = strconv.ParseInt(v.text, 10, 32)
	case long:
		out.whole, err = strconv.ParseInt(v.text, 10, 64)
	default:
		out.real, err = parseDouble(v.text)
	}
	if err != nil {
		return value{kind: failure}
	}
	return out
}

var javaDouble = regexp.MustCompile(
	`^[-+]?(?:NaN|Infinity|(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|0[xX][0-9a-fA-F.]+[pP][-+]?\d+)[fFdD]?)$`)

// parseDouble accepts what Java's Double.valueOf does.
func parseDouble(s string) (float64, error) {
	s = strings.TrimFunc(s, func(r rune) bool { return r <= ' ' })
	if !javaDouble.MatchString(s) {
		return 0, strconv.ErrSyntax
	}
	if strings.HasSuffix(s, "NaN") {
		return math.NaN(), nil
	}
	f, err := strconv.ParseFloat(strings.TrimRight(s, "fFdD"), 64)
	if errors.Is(err, strconv.ErrRange) {
		return f, nil
	}
	return f, err
}

// compare orders two values, neither of them null. Values that have nothing in
// common come out as less.
func compare(a, b value) (sign int, ok bool) {
	switch {
	case a.kind == text && b.kind == text:
		return strings.Compare(a.text, b.text), true
	case a.kind == text:
		a = a.as(b.kind)
	case b.kind == text && a.kind == boolean:
		return 0, false // Apache converts the wrong side here, and throws
	case b.kind == text:
		b = b.as(a.kind)
	}
	switch {
	case a.kind == failure || b.kind == failure:
		return 0, false
	case a.isNumber() != b.isNumber():
		return -1, true
	case a.kind == double || b.kind == double:
		return cmp.Compare(rank(a.float()), rank(b.float())), true
	}
	return cmp.Compare(a.whole, b.whole), true
}

// rank orders doubles as Java's compareTo does: -0 before 0, and NaN last.
func rank(f float64) int64 {
	if math.IsNaN(f) {
		return math.MaxInt64
	}
	bits := int64(math.Float64bits(f))
	if bits < 0 {
		return bits ^ math.MaxInt64
	}
	return bits
}
