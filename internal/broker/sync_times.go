package broker

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/broker/storage"
)

type timeRange struct {
	name  string
	below time.Duration
}

// syncRanges are the ranges of Apache's putMessageDistributeTime.
var syncRanges = []timeRange{
	{"<=0ms", time.Millisecond},
	{"0~10ms", 10 * time.Millisecond},
	{"10~50ms", 50 * time.Millisecond},
	{"50~100ms", 100 * time.Millisecond},
	{"100~200ms", 200 * time.Millisecond},
	{"200~500ms", 500 * time.Millisecond},
	{"500ms~1s", time.Second},
	{"1~2s", 2 * time.Second},
	{"2~3s", 3 * time.Second},
	{"3~4s", 4 * time.Second},
	{"4~5s", 5 * time.Second},
	{"5~10s", 10 * time.Second},
	{"10s~", math.MaxInt64},
}

// syncTimes measures how long writes wait for the disk. Writes that share a sync all count with
// the wait of the first.
type syncTimes struct {
	clock    delay.Clock
	watchers sync.WaitGroup

	mu      sync.Mutex
	waiting map[*storage.Commit]tally
	ranges  []meter // one for each of syncRanges
	slowest time.Duration
}

func newSyncTimes(clock delay.Clock) *syncTimes {
	s := &syncTimes{clock: clock, waiting: map[*storage.Commit]tally{}}
	for range syncRanges {
		s.ranges = append(s.ranges, newMeter(lastMinute))
	}
	return s
}

func (s *syncTimes) watch(commit *storage.Commit, amount tally) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sum, watched := s.waiting[commit]
	sum.add(amount)
	s.waiting[commit] = sum
	if watched {
		return
	}
	began := s.clock.Uptime()
	s.watchers.Go(func() {
		<-commit.Done()
		s.finish(commit, s.clock.Uptime()-began)
	})
}

func (s *syncTimes) finish(commit *storage.Commit, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(syncRanges, func(r timeRange) bool { return took < r.below })
	s.ranges[i].add(s.clock.Now().UnixMilli(), s.waiting[commit])
	s.slowest = max(s.slowest, took)
	delete(s.waiting, commit)
}

// report returns the last minute's writes by range, in Apache's notation, the longest wait since
// the start, and the bytes that are waiting now.
func (s *syncTimes) report(now int64) (distribution string, slowest time.Duration, unsynced int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var text strings.Builder
	for i, r := range syncRanges {
		fmt.Fprintf(&text, "[%s]:%d ", r.name, s.ranges[i].read(lastMinute, 0, now).times)
	}
	for _, amount := range s.waiting {
		unsynced += amount.bytes
	}
	return text.String(), s.slowest, unsynced
}
