package redisstore

import (
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

// uptime has no wall time: asking for it panics.
type uptime struct {
	delay.Clock
	up time.Duration
}

func (u *uptime) Uptime() time.Duration { return u.up }

func TestTheClockFollowsRedisAndIsNeverAhead(t *testing.T) {
	const ms = time.Millisecond
	machine, origin := &uptime{}, time.UnixMilli(1_800_000_000_000)
	c := &clock{Clock: machine}
	for _, sample := range []struct {
		what              string
		step, there, back time.Duration
		behind            time.Duration
	}{
		{"the first sample", 0, ms, 5 * ms, 5 * ms},
		{"a quicker one", 0, ms, ms, ms},
		{"a slow answer", 0, ms, 900 * ms, ms + maxDrift},
		{"a slow question", 0, 900 * ms, 2 * ms, ms + 2*maxDrift},
		{"a step forward", 30 * time.Second, ms, ms, ms},
		{"a step back", -time.Minute, ms, ms, ms},
	} {
		origin = origin.Add(sample.step)
		asked := machine.up
		machine.up += sample.there + sample.back
		c.observe(origin.Add(asked+sample.there), asked, machine.up)
		machine.up += samplePeriod
		if behind := origin.Add(machine.up).Sub(c.Now()); behind != sample.behind {
			t.Errorf("after %s: %s behind Redis, want %s", sample.what, behind, sample.behind)
		}
	}
}
