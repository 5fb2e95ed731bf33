// Package pebblestore keeps a schedule in a local Pebble database.
//
// Every write is synced before it returns. Opening reads one record for each lane
// and none for messages. Start with [Open].
package pebblestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/pebbledb"
)

// formatVersion is that of the layout in keys.go and record.go. Version 2 only adds to
// version 1: unconfirmed copies, and the flag for a message that may have been sent.
const (
	formatVersion = 2
	formatKey     = "format"
)

// Options configures a [Store]. Zero values take the defaults.
type Options struct {
	// MinFree is the free disk space below which Add fails with [delay.ErrFull]: by
	// default 256 MiB. Pebble ends the process when its disk is really full.
	MinFree uint64
	// Clock times leases, and defaults to [delay.SystemClock].
	Clock delay.Clock
	// FS defaults to the real file system. Tests use it to simulate power loss.
	FS vfs.FS
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Store is a [delay.Store] and a [delay.Meta].
type Store struct {
	db    *pebble.DB
	opts  Options
	disk  pebbledb.Disk
	pacer *pebbledb.Pacer

	reclaimer reclaimer

	// mu orders writes. It is held until a batch is visible, and not for its sync,
	// so concurrent writes share one.
	mu       sync.Mutex
	lanes    map[delay.Lane]summary
	flying   map[delay.ID]*delay.Entry
	readings map[*reading]struct{}
	added    addedIDs
	lease    lease
	swept    time.Duration // uptime
}

var (
	_ delay.Store             = (*Store)(nil)
	_ delay.Meta              = (*Store)(nil)
	_ delay.CopyKeeper        = (*Store)(nil)
	_ delay.ConditionalEditor = (*Store)(nil)
)

// Open opens the store in dir, or creates it. It refuses a directory that another
// process has open, and one in a newer format.
func Open(dir string, opts Options) (*Store, error) {
	opts.MinFree = cmp.Or(opts.MinFree, 256<<20)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	if opts.Clock == nil {
		opts.Clock = delay.SystemClock()
	}
	if opts.FS == nil {
		opts.FS = vfs.Default
	}
	db, pacer, err := pebbledb.Open(dir, pebbleOptions(opts))
	if err != nil {
		return nil, err
	}
	s := &Store{
		db: db, pacer: pacer, opts: opts, swept: opts.Clock.Uptime() - 59*time.Minute, disk: pebbledb.Disk{FS: opts.FS, Dir: dir, Clock: opts.Clock},
		lanes: map[delay.Lane]summary{}, flying: map[delay.ID]*delay.Entry{}, readings: map[*reading]struct{}{},
	}
	if err = s.checkFormat(); err == nil {
		err = errors.Join(s.loadLanes(), s.loadLastID())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", dir, err), db.Close())
	}
	return s, nil
}

func (s *Store) checkFormat() error {
	return delay.Update(context.Background(), s, formatKey, func(old []byte) ([]byte, error) {
		version, err := strconv.Atoi(string(old))
		if old != nil && (err != nil || version > formatVersion) {
			return nil, fmt.Errorf("%w: its format is %.20s, and this version reads up to %d; upgrade tminus",
				delay.ErrNewerFormat, old, formatVersion)
		}
		return []byte(strconv.Itoa(formatVersion)), nil
	})
}

// Writable returns [delay.ErrFull] while the disk is below [Options.MinFree]. Only
// additions are refused then: releases go on, and make room.
func (s *Store) Writable(context.Context) error { return s.disk.Check(s.opts.MinFree) }

// Wake returns nil: only this process writes to the store.
func (*Store) Wake() <-chan delay.LaneInfo { return nil }

// Close implements [delay.Store].
func (s *Store) Close() error {
	s.reclaimer.worker.Wait()
	return s.db.Close()
}

// get returns a copy of the value under key, or nil.
func (s *Store) get(key []byte) ([]byte, error) {
	value, closer, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return append([]byte{}, value...), closer.Close()
}

// Load implements [delay.Meta].
func (s *Store) Load(_ context.Context, key string) ([]byte, error) { return s.get(metaKey(key)) }

// Swap implements [delay.Meta].
func (s *Store) Swap(_ context.Context, key string, old, value []byte) (swapped bool, err error) {
	err = s.write(0, func(tx *txn) error {
		current, err := s.get(metaKey(key))
		if swapped = err == nil && string(current) == string(old); swapped && len(value) == 0 {
			tx.delete(metaKey(key))
		} else if swapped {
			tx.set(metaKey(key), value)
		}
		return err
	})
	return swapped && err == nil, err
}
