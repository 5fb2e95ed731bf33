package redisstore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// settingsEvery is how many of the clock's samples pass between two readings of the settings.
const settingsEvery = 3

// watch repeats the checks of the start, since Redis can be restarted empty, replaced
// by a replica or set up anew at any time. Outages are the schedulers' to report.
func (db *DB) watch(ctx context.Context) {
	// the latest about each master
	var warnings sync.Map
	// the start has logged these
	db.recheckSettings(ctx, func(master, warning string) { warnings.Store(master, warning) })
	warnIfNew := func(master, warning string) {
		if was, _ := warnings.Swap(master, warning); warning != "" && was != warning {
			db.opts.Logger.Warn(warning, "redis", master)
		}
	}
	for tick := 1; db.pause(ctx, samplePeriod); tick++ {
		if err := db.recheckSchedule(ctx); err != nil {
			db.setUnfit(err)
			return
		}
		if tick%settingsEvery == 0 {
			db.recheckSettings(ctx, warnIfNew)
		}
	}
}

// recheckSchedule returns why this process must not add to the schedule again, or nil.
func (db *DB) recheckSchedule(ctx context.Context) error {
	f, err := db.readFacts(ctx)
	if err != nil {
		return nil //nolint:nilerr // the next check may get through
	}
	if f.lossWord != "" {
		db.lossWord.Store(&f.lossWord)
	}
	switch f.identity {
	case db.identity:
		return db.checkFormat(f.format)
	case "":
		// With a word in Redis, a later start reports the loss too, even if every shard has gone.
		if db.drawLossWord(ctx) != nil {
			db.lossWord.Store(nil)
			db.setUnfit(db.scheduleLost())
			return nil //nolint:nilerr // the next check tries again
		}
		return db.scheduleLost()
	}
	return errors.New("the schedule is gone from Redis, and a new one has its name; restart this replica")
}

// recheckSettings gives note the warning, which may be empty, of each master that it accepts.
func (db *DB) recheckSettings(ctx context.Context, note func(master, warning string)) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var objection atomic.Pointer[error]
	var mu sync.Mutex
	var fullest float64
	err := db.client.eachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
		s, err := readSettings(ctx, node)
		mu.Lock()
		fullest = max(fullest, s.fullness)
		mu.Unlock()
		if warning, unfit := s.judge(db.url.topology, db.opts.AllowNoAOF); unfit != nil {
			objection.Store(new(fmt.Errorf("redis %s: %w", node.Options().Addr, unfit)))
		} else if err == nil {
			note(db.url.nameOf(node), warning)
		}
		return err
	})
	db.full.Store(fullest == 1)
	db.fullness.Store(math.Float64bits(fullest))
	if unfit := objection.Load(); unfit != nil {
		db.setUnfit(*unfit)
	} else if err == nil && db.unfit.Swap(nil) != nil {
		db.opts.Logger.Info("Redis's settings are safe again")
	}
}

// Fullness returns how near the fullest master was to its maxmemory a few seconds ago, from 0 to 1.
// It is 0 if none has a limit, or tells it.
func (db *DB) Fullness() float64 { return math.Float64frombits(db.fullness.Load()) }

func (db *DB) setUnfit(err error) {
	if was := db.unfit.Swap(&err); was == nil || (*was).Error() != err.Error() {
		db.opts.Logger.Error("refusing delayed sends", "error", err)
	}
}
