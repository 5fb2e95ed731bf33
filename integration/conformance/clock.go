package conformance

import (
	"time"

	"github.com/dustin/go-humanize"
)

// A clock is a broker's, as far as it can be known from here: ahead of ours by
// something from least to most.
type clock struct{ least, most time.Duration }

// A reading is a time, in whole milliseconds, that a broker took between two of ours.
type reading struct {
	before, after time.Time
	theirs        int64
}

// estimateClock returns the offsets that fit every reading. If none does, the broker's
// clock is coarse or has moved, and it returns those that fit any.
func estimateClock(readings []reading) clock {
	var every, some clock
	for i, r := range readings {
		c := clock{least: time.UnixMilli(r.theirs).Sub(r.after), most: time.UnixMilli(r.theirs + 1).Sub(r.before)}
		if i == 0 {
			every = c
			some = c
		}
		every = clock{max(every.least, c.least), min(every.most, c.most)}
		some = clock{min(some.least, c.least), max(some.most, c.most)}
	}
	if every.least > every.most {
		return some
	}
	return every
}

// earliest and latest bound what the broker's clock showed at a time of ours.
func (c clock) earliest(ours time.Time) int64 { return ours.Add(c.least).UnixMilli() }
func (c clock) latest(ours time.Time) int64   { return ours.Add(c.most).UnixMilli() }

// in returns a time on the broker's clock that is at least d away.
func (c clock) in(d time.Duration) int64 { return c.latest(time.Now().Add(d)) }

func millis(ms int64) string { return humanize.Comma(ms) + " ms" }
