package server

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/pebblestore"
	"github.com/tminus-mq/tminus/internal/flagvalue"
	"github.com/tminus-mq/tminus/internal/hold"
)

// StoreConfig says where the schedule is kept.
type StoreConfig struct {
	DataDir string
	MinFree int64 // bytes on its disk
}

func defaultStoreConfig() StoreConfig {
	return StoreConfig{DataDir: "./tminus-data", MinFree: 256 << 20}
}

func (c *Config) storeFlags(fs *pflag.FlagSet) {
	fs.Var(flagvalue.New(&c.DataDir, parsePath, flagvalue.Text), "data-dir", "the `directory` that holds the messages")
	fs.Var(flagvalue.Size(&c.MinFree), "min-free-disk", "the free space below which sends that need the disk get code 14")
}

func (c *Config) validateStore() error { return nil }

func (s *Server) openStore(ctx context.Context) error {
	base := delay.SystemClock()
	store, err := pebblestore.Open(filepath.Join(s.cfg.DataDir, "schedule"), pebblestore.Options{MinFree: uint64(s.cfg.MinFree), Clock: base, Logger: s.cfg.Logger})
	if err != nil {
		return fmt.Errorf("--data-dir: %w", err)
	}
	s.onClose(store.Close)
	s.shards, s.meta = []delay.Store{store}, store
	if s.held, s.parked, err = hold.Count(ctx, s.shards); err != nil {
		return err
	}
	s.clock, err = hold.OpenClock(ctx, base, s.meta)
	return err
}
