package adminapi

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

// Time is in epoch milliseconds. JSON has it in RFC 3339, and may give it as the number.
type Time int64

// lastTime is the end of the year 9999.
const lastTime Time = 253402300799999

// Time returns the instant, in local time.
func (t Time) Time() time.Time { return time.UnixMilli(int64(t)) }

// String gives the number for what RFC 3339 cannot, as a producer's born time may be anything.
func (t Time) String() string {
	if t < 0 || t > lastTime {
		return strconv.FormatInt(int64(t), 10)
	}
	return t.Time().UTC().Format("2006-01-02T15:04:05.000Z")
}

// ParseTime is the reverse of [Time.String]. It rounds up, so that nothing is early.
func ParseTime(text string) (Time, error) {
	text = strings.TrimSpace(text)
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil && (ms < 0 || ms >= 1e12) {
		return Time(ms), nil
	} else if err == nil {
		return 0, fmt.Errorf("%s is not in epoch milliseconds, which have 13 digits; if it is in seconds, add 000", text)
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return 0, fmt.Errorf("%.60q is not a time; write it like 2027-03-01T12:30:00+08:00 (in a URL, + is %%2B), or in epoch milliseconds", text)
	}
	return Time(delay.DueAt(t)), nil
}

// ParseShift reads a duration that may be negative.
func ParseShift(text string) (time.Duration, error) {
	length, back := strings.CutPrefix(strings.TrimSpace(text), "-")
	d, err := delay.ParseDuration(length)
	if back {
		d = -d
	}
	return d, err
}

// MarshalJSON implements [json.Marshaler].
func (t Time) MarshalJSON() ([]byte, error) { return []byte(`"` + t.String() + `"`), nil }

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Time) UnmarshalJSON(b []byte) (err error) {
	text := string(b)
	if text == "null" {
		return nil
	} else if b[0] == '"' {
		err = json.Unmarshal(b, &text)
	}
	if err == nil {
		*t, err = ParseTime(text)
	}
	return err
}
