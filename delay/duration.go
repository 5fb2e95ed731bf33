package delay

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// ParseDuration is [time.ParseDuration] with days, which must come first: "40d",
// "1.5d", "1d12h", "90s". It refuses negative durations.
func ParseDuration(s string) (time.Duration, error) {
	bad := fmt.Errorf(
		`%.40q is not a duration from 0 to 292 years; write a number and a unit, like 500ms, 90s, 15m, 2h or 40d`, s)
	var total time.Duration
	rest := strings.TrimSpace(s)
	if digits, after, ok := strings.Cut(rest, "d"); ok {
		hours, err := time.ParseDuration(digits + "h")
		_, notNumber := strconv.ParseFloat(digits, 64)
		if err != nil || notNumber != nil || hours < 0 || hours > math.MaxInt64/24 {
			return 0, bad
		}
		total = hours * 24
		rest = after
		if rest == "" {
			return total, nil
		}
	}
	d, err := time.ParseDuration(rest)
	if err != nil || d < 0 || d > math.MaxInt64-total {
		return 0, bad
	}
	return total + d, nil
}

// FormatDuration is the reverse of [ParseDuration], for d from 0 up.
func FormatDuration(d time.Duration) string {
	days := ""
	if d >= day {
		days = strconv.FormatInt(int64(d/day), 10) + "d"
		d %= day
		if d == 0 {
			return days
		}
	}
	s := d.String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return days + s
}
