package adminapi

import (
	"encoding/json"
	"fmt"
	"regexp"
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

// ParseTime is the reverse of [Time.String], and takes any time of [ReadDateTime] that has a
// UTC offset. It rounds up, so that nothing is early.
func ParseTime(text string) (Time, error) {
	text = strings.TrimSpace(text)
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil && (ms < 0 || ms >= 1e12) {
		return Time(ms), nil
	} else if err == nil {
		return 0, fmt.Errorf("%s is not in epoch milliseconds, which have 13 digits; if it is in seconds, add 000",
			text)
	}
	if t, err := time.Parse(time.RFC3339, text); err == nil { // an export has millions, so they take the quick way
		return Time(delay.DueAt(t)), nil
	}
	t, zoned, ok := ReadDateTime(text)
	if !ok || !zoned {
		return 0, fmt.Errorf("%.60q is not a time with a UTC offset; "+
			"write it like 2027-03-01T12:30:00+08:00 (in a URL, + is %%2B), or in epoch milliseconds", text)
	}
	return Time(delay.DueAt(t)), nil
}

var (
	// Go's layouts take fractions of a second without being told.
	clockLayouts  = []string{"2006-1-2 15:04:05", "2006-1-2 15:04"}
	offsetLayouts = []string{"Z07:00", " Z07:00", "Z0700", " Z0700", "Z07", " Z07"}

	isoSeparator = regexp.MustCompile(`(\d)T(\d)`)
	utcByName    = regexp.MustCompile(` ?(UTC|GMT)$`)
	// Java's ZonedDateTime and Go's Time print a zone's name after the offset, which is enough.
	zoneAfterOffset = regexp.MustCompile(`(:\d\d[.,\d]* ?(Z|[+-][\d:]+))(\[[^\]]+\]| [A-Z]{3,5})$`)
)

// ReadDateTime reads a date and a time of day, as people type them and as Python, Java and Go
// print them. Without a UTC offset, zoned is false and the time is returned as if it were in UTC.
func ReadDateTime(text string) (t time.Time, zoned, ok bool) {
	text = strings.ToUpper(strings.Join(strings.Fields(text), " "))
	text, _, _ = strings.Cut(text, " M=") // Go prints its monotonic clock there
	text = zoneAfterOffset.ReplaceAllString(text, "$1")
	text = utcByName.ReplaceAllString(text, "Z")
	text = isoSeparator.ReplaceAllString(text, "$1 $2")
	text = strings.ReplaceAll(text, "/", "-")
	for _, clock := range clockLayouts {
		for _, offset := range offsetLayouts {
			if t, err := time.Parse(clock+offset, text); err == nil {
				return t, true, true
			}
		}
		if t, err := time.Parse(clock, text); err == nil {
			return t, false, true
		}
	}
	return time.Time{}, false, false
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
	}
	if strings.Contains(text, `\`) {
		err = json.Unmarshal(b, &text)
	} else {
		text = strings.Trim(text, `"`) // an export has millions, so they take the quick way
	}
	if err == nil {
		*t, err = ParseTime(text)
	}
	return err
}
