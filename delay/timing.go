package delay

import (
	"math"
	"time"
)

// never is a due time that does not come.
const never = math.MaxInt64

// instant is one reading of the wall clock and of the uptime.
type instant struct {
	wall time.Time
	up   time.Duration
}

// at converts an uptime to a wall time in epoch milliseconds. It is 0 for one that has passed.
func (now instant) at(up time.Duration) int64 {
	if up <= now.up {
		return 0
	}
	return DueAt(now.wall.Add(up - now.up))
}

// since returns how long ago a due time was.
func (now instant) since(due int64) time.Duration { return now.wall.Sub(time.UnixMilli(due)) }

// backOff is a doubling wait. Its zero value does not wait.
type backOff struct {
	wait  time.Duration
	until time.Duration // uptime
}

func (b *backOff) extend(now instant, limit time.Duration) {
	b.wait = min(max(minBackOff, 2*b.wait), limit)
	b.until = now.up + b.wait
}

// stopwatch adds up periods of uptime.
type stopwatch struct {
	running bool
	started time.Duration
	earlier time.Duration // the sum of the periods that have ended
}

func (s *stopwatch) start(now instant) {
	if !s.running {
		s.running = true
		s.started = now.up
	}
}

func (s *stopwatch) pause(now instant) {
	s.earlier = s.read(now)
	s.running = false
}

func (s *stopwatch) read(now instant) time.Duration {
	if s.running {
		return s.earlier + now.up - s.started
	}
	return s.earlier
}
