package hold

import (
	"slices"
	"time"
)

// LatenessBounds are the upper ends of the buckets that lateness is counted in.
var LatenessBounds = [...]time.Duration{
	time.Millisecond, 2 * time.Millisecond, 5 * time.Millisecond,
	10 * time.Millisecond, 20 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 5 * time.Second, 30 * time.Second, 5 * time.Minute,
}

// Lateness is how long after their due times the broker acknowledged some releases.
type Lateness struct {
	Count   int64
	Seconds float64 // in all
	Max     time.Duration
	Buckets [len(LatenessBounds) + 1]int64 // the last has no upper end
}

func (l *Lateness) observe(late time.Duration) {
	i, _ := slices.BinarySearch(LatenessBounds[:], late)
	l.Buckets[i]++
	l.Count++
	l.Seconds += late.Seconds()
	l.Max = max(l.Max, late)
}

// Add takes other in.
func (l *Lateness) Add(other Lateness) {
	for i, n := range other.Buckets {
		l.Buckets[i] += n
	}
	l.Count += other.Count
	l.Seconds += other.Seconds
	l.Max = max(l.Max, other.Max)
}

// AtMost returns a lateness that the given share of the releases did not exceed.
func (l *Lateness) AtMost(share float64) time.Duration {
	var seen int64
	for i, bound := range LatenessBounds {
		seen += l.Buckets[i]
		if float64(seen) >= share*float64(l.Count) {
			return min(bound, l.Max)
		}
	}
	return l.Max
}

// recentSeconds is how far back [Service.Recent] goes.
const recentSeconds = 60

// Second is what happened in one.
type Second struct {
	Accepted, Refused int64
	Released          Lateness

	number int64 // of uptime
}

// recent is a ring, with room for the second that is still going on.
type recent [recentSeconds + 1]Second

func (r *recent) at(uptime time.Duration) *Second {
	number := int64(uptime/time.Second) + recentSeconds // which keeps the time before the start above 0
	s := &r[number%int64(len(r))]
	if s.number != number {
		*s = Second{number: number}
	}
	return s
}

// Recent returns the last minute's whole seconds, oldest first.
func (s *Service) Recent() []Second {
	c := &s.counters
	c.mu.Lock()
	defer c.mu.Unlock()
	seconds, now := make([]Second, recentSeconds), c.clock.Uptime().Truncate(time.Second)
	for i := range seconds {
		seconds[i] = *c.recent.at(now - time.Duration(recentSeconds-i)*time.Second)
	}
	return seconds
}
