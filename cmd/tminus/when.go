package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

const (
	localLayout = "2006-01-02 15:04:05"
	exactLayout = localLayout + ".000 MST"
)

var (
	dateOnly = regexp.MustCompile(`^\d{4}-\d\d?-\d\d?$`)
	yearLast = regexp.MustCompile(`^\d\d?[-.]\d\d?[-.]\d{2,4}\b`)
)

// parseWhen reads a time that must be after now. One without a zone is in now's.
func parseWhen(text string, now time.Time) (time.Time, error) {
	t, err := readTime(text, now.Location())
	if err == nil && !t.After(now) {
		err = fmt.Errorf("%q is %s, which was %s ago; give a time in the future, or leave --at out to deliver at once",
			text, t.In(now.Location()).Format(localLayout+" MST"),
			delay.FormatDuration(now.Sub(t).Truncate(time.Second)))
	}
	return t, err
}

func readTime(text string, local *time.Location) (time.Time, error) {
	s := strings.ReplaceAll(strings.TrimSpace(text), "/", "-")
	if ms, err := strconv.ParseInt(s, 10, 64); err == nil {
		if ms < 1e12 || ms >= 1e13 {
			return time.Time{}, fmt.Errorf(
				"%s is not in epoch milliseconds, which have 13 digits; if it is in seconds, add 000", s)
		}
		return time.UnixMilli(ms), nil
	}
	switch t, zoned, ok := adminapi.ReadDateTime(text); {
	case zoned:
		return t, nil
	case ok:
		return inZone(t, local)
	case dateOnly.MatchString(s):
		return time.Time{}, fmt.Errorf(`%q names a day but no time; write "%s 00:00:00", in quotes, for its start`,
			text, s)
	case yearLast.MatchString(s):
		return time.Time{}, fmt.Errorf(
			`%.60q is ambiguous, as either the day or the month may come first; write it like "2027-03-01 12:30:00"`,
			text)
	}
	return time.Time{}, fmt.Errorf(
		`%.60q is not a time; write it like "2027-03-01 12:30:00" (local), 2027-03-01T12:30:00+08:00 or 1803875400000`,
		text)
}

// inZone finds the instant at which the local clock shows wall, which is given as if in
// UTC. When the clocks change there may be two, or none.
func inZone(wall time.Time, local *time.Location) (time.Time, error) {
	var found []time.Time
	for _, side := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(side).In(local).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(local)
		if _, actual := t.Zone(); actual == offset && (found == nil || !found[0].Equal(t)) {
			found = append(found, t)
		}
	}
	switch len(found) {
	case 0:
		return time.Time{}, fmt.Errorf(
			"%s does not exist here, as the clocks skip it; give another time, or add a UTC offset",
			wall.Format(localLayout))
	case 1:
		return found[0], nil
	}
	return time.Time{}, fmt.Errorf("%s is ambiguous, as the clocks go back and show it twice; write %s or %s",
		wall.Format(localLayout), found[0].Format(time.RFC3339), found[1].Format(time.RFC3339))
}
