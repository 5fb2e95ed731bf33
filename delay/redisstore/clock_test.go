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

func TestTheClockEnclosesRedissTime(t *testing.T) {
	const ms = time.Millisecond
	machine, origin := &uptime{}, time.UnixMilli(1_800_000_000_000)
	c := &clock{Clock: machine}
	for _, sample := range []struct {
		what              string
		step, there, back time.Duration
		behind, ahead     time.Duration
	}{
		{"the first sample", 0, ms, 5 * ms, 5 * ms, ms},
		{"a quicker one", 0, ms, ms, ms, ms},
		{"a slow answer", 0, ms, 900 * ms, ms + maxDrift, ms},
		{"a slow question", 0, 900 * ms, 2 * ms, ms + 2*maxDrift, ms + maxDrift},
		{"a step forward", 30 * time.Second, 3 * ms, ms, ms, 3 * ms},
		{"a step back", -time.Minute, 2 * ms, ms, ms, 2 * ms},
	} {
		origin = origin.Add(sample.step)
		asked := machine.up
		machine.up += sample.there + sample.back
		c.observe(origin.Add(asked+sample.there), asked, machine.up)
		machine.up += samplePeriod
		if behind := origin.Add(machine.up).Sub(c.Now()); behind != sample.behind {
			t.Errorf("after %s: %s behind Redis, want %s", sample.what, behind, sample.behind)
		}
		if ahead := delay.Latest(c).Sub(origin.Add(machine.up)); ahead != sample.ahead {
			t.Errorf("after %s: the latest time is %s ahead of Redis, want %s", sample.what, ahead, sample.ahead)
		}
	}
}

func TestABetterSampleDoesNotTurnTheLatestTimeBack(t *testing.T) {
	machine, origin := &uptime{up: time.Second}, time.UnixMilli(1_800_000_000_000)
	c := &clock{Clock: machine}
	c.observe(origin.Add(time.Second), 0, time.Second) // the question took a second
	before := c.Latest()
	c.observe(origin.Add(time.Second), time.Second, time.Second)
	if after := c.Latest(); !after.Equal(before) {
		t.Errorf("it moved by %s", after.Sub(before))
	}
	if machine.up += 2 * time.Second; !c.Latest().Equal(origin.Add(machine.up)) {
		t.Errorf("it is still %s ahead", c.Latest().Sub(origin.Add(machine.up)))
	}
}
