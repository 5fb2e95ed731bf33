package policy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
)

// askProperties is in order of precedence, which is RocketMQ 5's.
var askProperties = []struct{ name, meaning string }{
	{codec.PropertyDelayLevel, "a level from 1 up"},
	{compat.PropertyDelaySeconds, "a number of seconds"},
	{compat.PropertyDelayMillis, "a number of milliseconds"},
	{compat.PropertyDeliverAt, "a time in epoch milliseconds"},
	{compat.PropertyStartDeliverTime, "a time in epoch milliseconds"},
}

// plausibleMillis is March 1973. Epoch seconds stay below it for three thousand years.
const plausibleMillis = 100_000_000_000

// Ask is the delay that a send asks for. The zero value asks for none.
type Ask struct {
	Property string
	Value    int64 // clamped, if the text is beyond 64 bits
	// Timer is the name of the timer that it sets, or with Cancel cancels. A cancel has no delay.
	Timer  string
	Cancel bool
	// Kept says that it is a half that no broker coordinates. tminus holds it from its commit, even with no delay.
	Kept bool
	// Parts are the messages of a batch that are to be held.
	Parts []Part

	text          string
	renewed       bool // it outranks properties that a broker would prefer to it
	needsCleaning bool // some delay property is written so that Java would not parse it
}

// Part is what one message of a batch asks for. The first has the index 0.
type Part struct {
	Index int
	Ask   Ask
}

// String returns the property as the producer wrote it.
func (a Ask) String() string {
	if a.Property == "" && a.Timer == "" {
		return "no delay"
	}
	if a.Property == "" {
		return fmt.Sprintf("%s=%.60q", PropertyTimer, a.Timer)
	}
	return a.Property + "=" + a.text
}

// IsLevel reports whether the ask is a DELAY level, whose meaning depends on a table.
func (a Ask) IsLevel() bool { return a.Property == codec.PropertyDelayLevel }

// IsRelative reports whether the ask counts from the send's arrival.
func (a Ask) IsRelative() bool { return a.Property != "" && !a.IsAbsolute() }

// IsAbsolute reports whether the ask names a time.
func (a Ask) IsAbsolute() bool {
	return a.Property == compat.PropertyDeliverAt || a.Property == compat.PropertyStartDeliverTime
}

// Suspicious reports a time so far back that it is probably a duration, or seconds.
func (a Ask) Suspicious() bool { return a.IsAbsolute() && a.Value != 0 && a.Value < plausibleMillis }

// Matters reports whether a send with this ask, arriving now, needs a [Plan].
func (a Ask) Matters(now time.Time) bool {
	return a.needsCleaning || a.mustBeHeld(now) || len(a.Parts) > 0
}

// mustBeHeld reports whether a single send cannot simply be delivered.
func (a Ask) mustBeHeld(now time.Time) bool { return a.Timer != "" || a.Kept || a.isFuture(now) }

func (a Ask) isFuture(now time.Time) bool {
	if a.IsAbsolute() {
		return a.Value > now.UnixMilli()
	}
	return a.Value > 0
}

// due returns the due time of a future ask. It saturates, so that no value can wrap round to the past.
func (a Ask) due(arrived time.Time, levels delay.Levels) int64 {
	wait := a.Value
	switch a.Property {
	case codec.PropertyDelayLevel:
		wait = levels.Duration(a.level(levels)).Milliseconds()
	case compat.PropertyDelaySeconds:
		wait = min(a.Value, math.MaxInt64/1000) * 1000
	case compat.PropertyDelayMillis:
	default:
		return a.Value
	}
	start := delay.DueAt(arrived)
	return start + min(wait, math.MaxInt64-max(start, 0))
}

func (a Ask) level(levels delay.Levels) int { return int(min(a.Value, int64(len(levels)))) }

// IsPlain reports, from a glance at its bytes, that a send asks for no delay, has no name and is no
// transaction, so that it need not be decoded. It says no whenever in doubt.
func IsPlain(send codec.Frame) bool {
	header := send[:len(send)-len(send.Body())]
	searched := header
	if mayBeBatch(send.Body()) { // it has properties in its body
		searched = send
	}
	// An escape other than for a control code could spell anything.
	return !bytes.Contains(searched, []byte("DELAY")) && !bytes.Contains(searched, []byte("DELIVER")) &&
		!bytes.Contains(searched, []byte(ownPrefix)) && !bytes.Contains(header, []byte(codec.PropertyTransaction)) &&
		bytes.Count(header, []byte(`\`)) == bytes.Count(header, []byte(`\u000`))
}

// mayBeBatch reports whether the first entry of a batch would fit in the body. With text, it never does.
func mayBeBatch(body []byte) bool {
	const lengthAt = 16 // of the entry's own body
	return len(body) >= lengthAt+4 && int64(binary.BigEndian.Uint32(body[lengthAt:])) <= int64(len(body))
}

// ReadAsk finds the property that counts. Any of the five that is not an integer
// is refused, even one that is outranked: consumers would choke on it.
func ReadAsk(properties codec.Pairs) (Ask, error) {
	var ask Ask
	for _, p := range askProperties {
		raw := properties.Get(p.name)
		if raw == "" || isSpent(properties, p.name) {
			continue
		}
		text := strings.TrimSpace(raw)
		n, err := parseClamped(text)
		if text != "" && err != nil {
			return Ask{}, Illegal(ReasonMalformed, "%s=%.60q is not an integer; set it to %s, or leave it out", p.name,
				raw, p.meaning)
		}
		isLevel := p.name == codec.PropertyDelayLevel
		ask.needsCleaning = ask.needsCleaning || text != raw || n == math.MinInt64 || isLevel && int64(int32(n)) != n
		if ask.Property == "" && text != "" && (!isLevel || n > 0) {
			ask.Property = p.name
			ask.Value = n
			ask.text = text[:min(len(text), 60)]
		}
	}
	return ask, nil
}

// renewal finds a new delivery time on a message that was consumed and is being sent
// again. Such a message still carries the DELAY or timer of its first life, which would
// outrank that time; but an instant from its first life cannot be in the future.
func renewal(properties codec.Pairs, now time.Time) (Ask, bool) {
	if properties.Get(codec.PropertyRealTopic) == "" && properties.Get(propertyTimerOut) == "" {
		return Ask{}, false
	}
	for _, name := range []string{compat.PropertyDeliverAt, compat.PropertyStartDeliverTime} {
		ask, err := ReadAsk(codec.Pairs{{Name: name, Value: properties.Get(name)}})
		if err == nil && ask.isFuture(now) {
			ask.renewed = true
			return ask, true
		}
	}
	return Ask{}, false
}

func parseClamped(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	// ParseInt reports the overflow without reading on, so the rest may not be digits.
	if errors.Is(err, strconv.ErrRange) && strings.Trim(text[1:], "0123456789") == "" {
		return n, nil
	}
	return n, err
}

// cleaned returns a copy of the properties in which the five are plain digits, or gone if blank.
func cleaned(properties codec.Pairs) codec.Pairs {
	out := make(codec.Pairs, 0, len(properties)+1)
next:
	for _, p := range properties {
		for _, ask := range askProperties {
			if p.Name != ask.name {
				continue
			}
			n, err := parseClamped(strings.TrimSpace(p.Value))
			if err != nil {
				continue next
			}
			if p.Name == codec.PropertyDelayLevel {
				n = min(n, math.MaxInt32)
			}
			p = codec.Int(p.Name, max(n, 0))
		}
		out = append(out, p)
	}
	return out
}

// DropTimer takes the timer properties off a send that is to go at once, for a broker that would
// refuse them. It reports whether there were any.
func DropTimer(send *codec.Send) bool {
	before := len(send.Properties)
	send.Properties.Delete(compat.PropertyDelaySeconds, compat.PropertyDelayMillis, compat.PropertyDeliverAt)
	return len(send.Properties) < before
}
