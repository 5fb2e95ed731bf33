package redisstore

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/laneindex"
)

// Each process keeps a copy of a shard's summaries, and brings it up to date before each use.
//
// A shard with few lanes is simply read whole. One with more also logs every change to a summary, and a
// process reads the entries that follow the last one that it has seen. If the log no longer has that
// entry, the process reads the shard whole again. That covers a process that has fallen behind, and
// a Redis that has lost its last writes. The log has as many entries as the shard has lanes.
//
//	entry  its number (7), the time in milliseconds (7), the lane's new summary; all zeros if it is empty
const (
	entryHeadSize = 14
	maxEntries    = 1024 // in one call
	// followPeriod keeps a replica that leads nothing from falling behind between two scrapes.
	followPeriod = 2 * time.Second
)

// laneCopy is a shard's summaries as this process last read them.
type laneCopy struct {
	turn  *semaphore.Weighted // guards the rest. It is held while Redis is asked
	index *laneindex.Index
	seen  string // the last entry that the index includes, or "" if there was no log
}

func newLaneCopy() laneCopy { return laneCopy{turn: semaphore.NewWeighted(1), index: laneindex.New()} }

// withLanes calls use while it alone has the copy.
func (s *shard) withLanes(ctx context.Context, use func(context.Context, *laneCopy) error) error {
	// A Redis that hangs must not make callers wait for one time-out after another.
	waiting, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := s.lanes.turn.Acquire(waiting, 1); err != nil {
		return fmt.Errorf("redis: wait for a reading of the lanes: %w", err)
	}
	defer s.lanes.turn.Release(1)
	return use(ctx, &s.lanes)
}

// askLanes returns what ask makes of the lanes, as they are in Redis now.
func askLanes[T any](ctx context.Context, s *shard, ask func(*laneindex.Index) T) (answer T, err error) {
	err = s.withLanes(ctx, func(ctx context.Context, c *laneCopy) error {
		err := s.catchUp(ctx, c)
		if err == nil {
			answer = ask(c.index)
		}
		return err
	})
	return answer, err
}

func (s *shard) catchUp(ctx context.Context, c *laneCopy) error {
	for c.seen != "" && !s.upgrading.Load() {
		entries, err := s.run(ctx, changesScript, c.seen, maxEntries)
		if ignoreLoss(err) != nil {
			return err
		}
		if len(entries) == 0 || !c.apply(entries[1:]) {
			break
		}
		if len(entries) < maxEntries {
			return nil
		}
	}
	return s.readWhole(ctx, c)
}

// apply reports false, and changes nothing, if an entry is damaged.
func (c *laneCopy) apply(entries []string) bool {
	latest := map[delay.Lane]delay.LaneInfo{} // a busy lane has many entries
	for _, entry := range entries {
		l, ok := parseChange(entry)
		if !ok {
			return false
		}
		latest[l.Lane] = l
	}
	for lane, l := range latest {
		c.index.Set(lane, summaryOf(l))
	}
	if len(entries) > 0 {
		c.seen = entries[len(entries)-1]
	}
	return true
}

func parseChange(entry string) (delay.LaneInfo, bool) {
	d := decoder{rest: entry}
	d.take(entryHeadSize)
	l := d.summary()
	return l, d.done()
}

func summaryOf(l delay.LaneInfo) laneindex.Summary {
	return laneindex.Summary{Head: delay.Position{Due: l.Head}, Held: l.Held, Parked: l.Parked, Copies: l.Unconfirmed}
}

// replace changes only what differs, which in a small shard is little from one reading to the next.
func (c *laneCopy) replace(lanes []delay.LaneInfo, newest string) {
	for _, l := range lanes {
		c.index.Set(l.Lane, summaryOf(l))
	}
	c.seen = ""
	if len(newest) >= entryHeadSize {
		c.seen = newest
	}
	listed := make(map[delay.Lane]bool, len(lanes))
	for _, l := range lanes {
		listed[l.Lane] = true
	}
	for _, l := range c.index.All() {
		if !listed[l.Lane] {
			c.index.Set(l.Lane, laneindex.Summary{})
		}
	}
}

// followChanges reads the logs that this process has begun to read.
func (db *DB) followChanges(ctx context.Context) {
	for db.pause(ctx, followPeriod) {
		for _, s := range db.shards {
			_ = s.withLanes(ctx, func(ctx context.Context, c *laneCopy) error { // the schedulers report an outage
				if c.seen == "" {
					return nil
				}
				return s.catchUp(ctx, c)
			})
		}
	}
}
