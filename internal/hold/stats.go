package hold

import (
	"maps"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/policy"
)

// Stats counts what the service has done since it started.
type Stats struct {
	Decided     [policy.Hold + 1]int64 // the delayed sends that were taken, by [policy.Action]
	Cancelled   int64
	Rescheduled int64 // or released at once
	Replaced    int64
	Skipped     int64 // events of the history
	Suspicious  int64
	Refused     map[policy.Reason]int64
	Lateness    map[int]Lateness // by level

	// The sums over the schedulers.
	Released   int64
	Rerouted   int64
	Parked     int64
	BackOffs   int64
	ClockSteps int64
	// How the unconfirmed releases have ended.
	Confirmed, Resent, GivenUp int64
	Leading                    int // shards
	Shards                     int
}

type counters struct {
	clock delay.Clock

	mu       sync.Mutex
	stats    Stats
	recent   recent
	refusals []adminapi.Refusal // oldest first
}

// Stats returns the counters.
func (s *Service) Stats() Stats {
	var st Stats
	s.counters.update(func(own *Stats) {
		st = *own
		st.Refused = maps.Clone(own.Refused)
		st.Lateness = maps.Clone(own.Lateness)
	})
	st.Cancelled = s.Schedule.cancelled.Load()
	st.Rescheduled = s.Schedule.rescheduled.Load()
	st.Shards = len(s.Schedule.Shards)
	for _, h := range s.Schedule.Histories {
		st.Skipped += h.Skipped()
	}
	for _, sch := range s.Schedule.schedulers {
		one := sch.Stats()
		if one.Leading {
			st.Leading++
		}
		st.Released += one.Delivered
		st.Rerouted += one.Rerouted
		st.Parked += one.Parked
		st.BackOffs += one.BackOffs
		st.Confirmed += one.Confirmed
		st.Resent += one.Resent
		st.GivenUp += one.GivenUp
		st.ClockSteps = max(st.ClockSteps, one.ClockSteps) // they share the clock
	}
	return st
}

func (c *counters) update(f func(*Stats)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f(&c.stats)
}

func (c *counters) decided(action policy.Action) {
	c.update(func(st *Stats) {
		st.Decided[action]++
		if action == policy.Hold {
			c.recent.at(c.clock.Uptime()).Accepted++
		}
	})
}

func (c *counters) delivered(m *delay.Message, late time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ofLevel := c.stats.Lateness[m.Lane.Level]
	ofLevel.observe(late)
	c.stats.Lateness[m.Lane.Level] = ofLevel
	c.recent.at(c.clock.Uptime()).Released.observe(late)
}
