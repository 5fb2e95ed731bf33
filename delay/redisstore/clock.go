package redisstore

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
)

const (
	samplePeriod = time.Second
	// maxDrift is how much two machines' clocks are taken to part between samples.
	maxDrift = 100 * time.Microsecond
)

// clock tells Redis's time from samples of it, and this machine's uptime since. Now
// errs only towards the past and Latest only towards the future, each by a round trip
// at most. Delays count from the second and end by the first, so nothing is early.
type clock struct {
	delay.Clock
	origin atomic.Int64 // Redis's time at uptime 0, in epoch nanoseconds

	mu      sync.Mutex
	ceiling int64 // the most that origin can be
	latest  int64 // what Latest has reached
}

func (c *clock) Now() time.Time { return time.Unix(0, c.origin.Load()).Add(c.Uptime()) }

// Latest is for [delay.Latest]. When a better sample lowers it, it stands still rather
// than go back, so that equal delays end in their order of arrival.
func (c *clock) Latest() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.latest = max(c.latest, c.ceiling+int64(c.Uptime()))
	return time.Unix(0, c.latest)
}

// observe takes in a reading that Redis made between two uptimes. A slow answer
// says little, so it moves the clock only if it proves it wrong.
func (c *clock) observe(reading time.Time, asked, answered time.Duration) {
	least, most := reading.Add(-answered).UnixNano(), reading.Add(-asked).UnixNano()
	origin := c.origin.Load() - int64(maxDrift)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ceiling += int64(maxDrift)
	if c.ceiling < least || c.ceiling > most {
		c.ceiling = most
	}
	if origin > most { // Redis's clock went back
		c.latest = 0
	}
	if origin < least || origin > most {
		origin = least
	}
	c.origin.Store(origin)
}

// sampleClock asks one node, so that all shards of a Cluster go by the same clock.
func (db *DB) sampleClock(ctx context.Context) error {
	return db.onMaster(ctx, db.metaKey, func(ctx context.Context, node *redis.Client) error {
		asked := db.clock.Uptime()
		reading, err := node.Time(ctx).Result()
		if err == nil {
			db.clock.observe(reading, asked, db.clock.Uptime())
		}
		return err
	})
}

func (db *DB) followClock(ctx context.Context) {
	for db.pause(ctx, samplePeriod) {
		_ = db.sampleClock(ctx) // the clock runs on meanwhile, and the schedulers report the outage
	}
}

// pause reports false if ctx ends first.
func (db *DB) pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-db.opts.Clock.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
