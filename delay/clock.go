package delay

import "time"

// Clock is the only source of time for the scheduler and its callers.
type Clock interface {
	// Now is the wall clock, which decides what is due. It may step either way.
	Now() time.Time
	// Uptime never steps. It measures back-off and leases.
	Uptime() time.Duration
	// After signals once d has passed.
	After(d time.Duration) <-chan time.Time
}

// Latest returns the time from which a delay that starts now must count. A clock that
// follows another may be behind it. Such a clock has a Latest method, which is never behind.
func Latest(c Clock) time.Time {
	if follower, ok := c.(interface{ Latest() time.Time }); ok {
		return follower.Latest()
	}
	return c.Now()
}

// SystemClock returns the machine's clock.
func SystemClock() Clock { return systemClock{start: time.Now()} }

type systemClock struct{ start time.Time }

// Now drops Go's monotonic reading, which would hide steps from comparisons.
func (systemClock) Now() time.Time                         { return time.Now().Round(0) }
func (c systemClock) Uptime() time.Duration                { return time.Since(c.start) }
func (systemClock) After(d time.Duration) <-chan time.Time { return time.After(d) }
