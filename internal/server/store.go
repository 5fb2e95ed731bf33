package server

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/pebblestore"
	"github.com/tminus-mq/tminus/internal/flagvalue"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/pending"
)

// StoreConfig says where the schedule is kept.
type StoreConfig struct {
	DataDir string
	MinFree int64 // bytes on its disk

	Redis       string // a URL, which may hold passwords; empty keeps the schedule in DataDir
	Name        string
	RedisWait   int
	RedisShards int // 0 takes the schedule's own

	RedisAllowNoAOF bool
	RedisAcceptLoss string

	// The rest has no flag, and may be nil.
	MachineClock delay.Clock
	ScheduleFS   vfs.FS
	WrapShard    func(delay.Store) delay.Store
}

func defaultStoreConfig() StoreConfig {
	return StoreConfig{DataDir: "./tminus-data", MinFree: 256 << 20, Name: defaultName}
}

func (c *Config) scheduleDir() string { return filepath.Join(c.DataDir, "schedule") }

func (c *Config) storeFlags(fs *pflag.FlagSet) {
	fs.Var(flagvalue.NonEmpty(&c.DataDir), "data-dir", "the `directory` that holds the messages")
	fs.Var(flagvalue.Size(&c.MinFree), "min-free-disk",
		"the free space below which sends that need the disk get code 14")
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
	if wrap := s.cfg.WrapShard; wrap != nil {
		for i, shard := range s.shards {
			s.shards[i] = wrap(shard)
		}
	}
	if s.found, err = pending.Total(ctx, s.shards); err != nil {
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
	s.shards = []delay.Store{store}
	s.meta = store
	return machine, nil
}
