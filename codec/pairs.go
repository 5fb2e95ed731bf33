package codec

import (
	"fmt"
	"slices"
	"strconv"
)

// Pair is a header field or a message property.
type Pair struct{ Name, Value string }

// Int returns a pair that holds n in decimal.
func Int[N ~int | ~int32 | ~int64](name string, n N) Pair {
	return Pair{name, strconv.FormatInt(int64(n), 10)}
}

// Pairs keeps the order of the wire. Where a name repeats, the last one counts,
// as it does in RocketMQ.
type Pairs []Pair

// Lookup returns the value under name, and whether there is one.
func (p Pairs) Lookup(name string) (string, bool) {
	for i := len(p) - 1; i >= 0; i-- {
		if p[i].Name == name {
			return p[i].Value, true
		}
	}
	return "", false
}

// Get returns the value under name, or "".
func (p Pairs) Get(name string) string {
	v, _ := p.Lookup(name)
	return v
}

// Int64 returns the integer under name, which must be present.
func (p Pairs) Int64(name string) (int64, error) { return parseInteger(Pair{name, p.Get(name)}, 64) }

// Int32 is [Pairs.Int64] for a value that must fit in 32 bits.
func (p Pairs) Int32(name string) (int32, error) {
	n, err := parseInteger(Pair{name, p.Get(name)}, 32)
	return int32(n), err
}

func parseInteger(f Pair, bits int) (int64, error) {
	n, err := strconv.ParseInt(f.Value, 10, bits)
	if err != nil {
		return 0, fmt.Errorf("%w field %s: %.40q is not a %d-bit integer", ErrMalformed, f.Name, f.Value, bits)
	}
	return n, nil
}

// Set makes value the only one under name.
func (p *Pairs) Set(name, value string) {
	p.Delete(name)
	*p = append(*p, Pair{name, value})
}

// Delete removes every pair that has one of the names.
func (p *Pairs) Delete(names ...string) {
	*p = slices.DeleteFunc(*p, func(f Pair) bool { return slices.Contains(names, f.Name) })
}
