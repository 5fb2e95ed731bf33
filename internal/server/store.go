package server

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/pebblestore"
	"github.com/tminus-mq/tminus/internal/flagvalue"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/pending"
	"github.com/tminus-mq/tminus/internal/timers"
)

// StoreConfig says where the schedule is kept.
type StoreConfig struct {
	DataDir string
	MinFree int64 // bytes on its disk

	History      time.Duration
	HistoryBytes int64 // 0 takes the store's default

	Redis       string // a URL, which may hold passwords; empty keeps the schedule in DataDir
	Name        string
	RedisWait   int
	RedisShards int // 0 takes the schedule's own

	RedisAllowNoAOF bool
	RedisAcceptLoss string

	// The rest has no flag, and may be nil.
	MachineClock delay.Clock
	ScheduleFS   vfs.FS
	WrapShard    func(hold.Store) hold.Store
	WrapTimers   func(timers.Store) timers.Store
}

func defaultStoreConfig() StoreConfig {
	return StoreConfig{DataDir: "./tminus-data", MinFree: 256 << 20, Name: defaultName, History: 72 * time.Hour}
}

// minHistoryBytes leaves each of 256 shards room for some events.
const minHistoryBytes = 1 << 20

func (c *Config) historyLimits() history.Limits {
	bytes := int64(1 << 30)
	if c.Redis != "" {
		bytes = 64 << 20
	}
	return history.Limits{For: c.History, Bytes: cmp.Or(c.HistoryBytes, bytes)}
}

func (c *Config) scheduleDir() string { return filepath.Join(c.DataDir, "schedule") }

func (c *Config) storeFlags(fs *pflag.FlagSet) {
	fs.Var(flagvalue.NonEmpty(&c.DataDir), "data-dir", "the `directory` that holds the messages")
	fs.Var(flagvalue.Size(&c.MinFree), "min-free-disk",
		"the free space below which sends that need the disk get SERVICE_NOT_AVAILABLE")
	fs.Var(flagvalue.Duration(&c.History), "history", "how long to remember what has happened to messages; 0 is off")
	fs.Var(flagvalue.Size(&c.HistoryBytes), "history-bytes",
		"how much the history may take (default 1 GiB, or 64 MiB on Redis)")
	c.redisFlags(fs)
}

func (s *Server) openStore(ctx context.Context) (err error) {
	open, clock := s.openPebble, s.cfg.MachineClock
	if s.cfg.Redis != "" {
		open = s.openRedis
	}
	if clock == nil {
		clock = delay.SystemClock()
	}
	if clock, err = open(ctx, clock); err != nil {
		return err
	}
	for i := range s.stores.Shards {
		if wrap := s.cfg.WrapShard; wrap != nil {
			s.stores.Shards[i] = wrap(s.stores.Shards[i])
		}
		if wrap := s.cfg.WrapTimers; wrap != nil {
			s.stores.Timers[i] = wrap(s.stores.Timers[i])
		}
	}
	if s.found, err = pending.Total(ctx, s.stores.Shards); err != nil {
		return err
	}
	s.clock, err = hold.OpenClock(ctx, clock, s.meta)
	return err
}

// openPebble returns the clock that decides what is due.
func (s *Server) openPebble(ctx context.Context, machine delay.Clock) (delay.Clock, error) {
	// The test clock may be ahead of the machine's.
	now := func(meta delay.Meta) (time.Time, error) {
		clock, err := hold.OpenClock(ctx, machine, meta)
		if err != nil {
			return time.Time{}, err
		}
		return clock.Now(), nil
	}
	store, err := pebblestore.Open(s.cfg.scheduleDir(), pebblestore.Options{
		MinFree: uint64(s.cfg.MinFree), Clock: machine, Now: now, FS: s.cfg.ScheduleFS, Logger: s.cfg.Logger,
	})
	if err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	s.onClose(store.Close)
	s.stores.AddShard(store)
	s.meta = store
	s.leases = store.Leases()
	s.fullness = store.Fullness
	return machine, nil
}
