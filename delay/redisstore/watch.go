package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
)

const (
	identityKey = "identity"
	// settingsEvery is how many of the clock's samples pass between two readings of the settings.
	settingsEvery = 3
)

var errReplaced = errors.New("the schedule is gone from Redis, with every message that it held; " +
	"restore Redis or make it durable, and then restart every replica")

// identify gives a new schedule a random name, by which its loss is noticed.
func (db *DB) identify(ctx context.Context) error {
	return delay.Update(ctx, db, identityKey, func(old []byte) ([]byte, error) {
		db.identity = string(old)
		if old == nil {
			db.identity = rand.Text()
		}
		return []byte(db.identity), nil
	})
}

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
		if stored, err := db.Load(ctx, identityKey); err == nil && string(stored) != db.identity {
			db.setUnfit(errReplaced)
			return
		}
		if tick%settingsEvery == 0 {
			db.recheckSettings(ctx, warnIfNew)
		}
	}
}

// recheckSettings gives note the warning, which may be empty, of each master that it accepts.
func (db *DB) recheckSettings(ctx context.Context, note func(master, warning string)) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var objection atomic.Pointer[error]
	err := db.client.eachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
		s, err := readSettings(ctx, node)
		if warning, unfit := s.judge(db.url.topology); unfit != nil {
			objection.Store(new(fmt.Errorf("redis %s: %w", node.Options().Addr, unfit)))
		} else if err == nil {
			note(db.url.nameOf(node), warning)
		}
		return err
	})
	if unfit := objection.Load(); unfit != nil {
		db.setUnfit(*unfit)
	} else if err == nil && db.unfit.Swap(nil) != nil {
		db.opts.Logger.Info("Redis's settings are safe again")
	}
}

func (db *DB) setUnfit(err error) {
	if was := db.unfit.Swap(&err); was == nil || (*was).Error() != err.Error() {
		db.opts.Logger.Error("refusing delayed sends", "error", err)
	}
}
