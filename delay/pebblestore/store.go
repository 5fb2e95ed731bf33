// Package pebblestore keeps a schedule in a local Pebble database.
//
// Every write is synced before it returns. Opening reads one record for each lane
// and none for messages. Start with [Open].
package pebblestore

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/laneindex"
	"github.com/tminus-mq/tminus/internal/pebbledb"
)

// formatVersion is that of the layout in keys.go and record.go. Version 2 only adds to
// version 1: unconfirmed copies, the flag for a message that may have been sent, stops.go, named timers,
// the history, reservations and consumers' leases.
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
	// Now is the time that due times are compared with, and defaults to Clock's. [Open] asks
	// for it after a crash, to tell which messages may have been sent. It may read the store's values.
	Now func(delay.Meta) (time.Time, error)
	// FS defaults to the real file system. Tests use it to simulate power loss.
	FS vfs.FS
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Store is a [delay.Store] and a [delay.Meta].
type Store struct {
	db    *pebbledb.DB
	opts  Options
	disk  pebbledb.Disk
	stops stops // changed only by Open and Close

	leases      leaseStore
	recorder    history.Recorder
	firstExpiry atomic.Int64 // no record of a timer expires earlier

	deleted        atomic.Bool // there may be space to reclaim
	stopReclaiming context.CancelFunc
	reclaimer      sync.WaitGroup

	// mu orders writes. It is held until a batch is visible, and not for its sync,
	// so concurrent writes share one.
	mu        sync.Mutex
	lanes     *laneindex.Index
	flying    map[delay.ID]*record // without payloads
	abandoned bool                 // a change of owner has dropped flights
	readings  map[*reading]struct{}
	added     addedIDs
	lease     lease
	pages     pageRange
	swept     time.Duration // uptime
}

var (
	_ delay.Store             = (*Store)(nil)
	_ delay.Meta              = (*Store)(nil)
	_ delay.CopyKeeper        = (*Store)(nil)
	_ delay.ConditionalEditor = (*Store)(nil)
	_ delay.LaneIndex         = (*Store)(nil)
	_ delay.Bulk              = (*Store)(nil)
	_ delay.Transferer        = (*Store)(nil)
)

// Open opens the store in dir, or creates it. It refuses a directory that another
// process has open, one in a newer format, and one that has lost a file that it cannot do without.
func Open(dir string, opts Options) (*Store, error) {
	opts.MinFree = cmp.Or(opts.MinFree, 256<<20)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	if opts.Clock == nil {
		opts.Clock = delay.SystemClock()
	}
	if opts.FS == nil {
		opts.FS = vfs.Default
	}
	if opts.Now == nil {
		opts.Now = func(delay.Meta) (time.Time, error) { return opts.Clock.Now(), nil }
	}
	db, err := pebbledb.Open(dir, pebbleOptions(opts), opts.Logger)
	if err != nil {
		return nil, err
	}
	s := &Store{
		db:       db,
		opts:     opts,
		disk:     pebbledb.Disk{FS: opts.FS, Dir: dir, Clock: opts.Clock},
		lanes:    laneindex.New(),
		flying:   map[delay.ID]*record{},
		readings: map[*reading]struct{}{},
		swept:    opts.Clock.Uptime() - 59*time.Minute,
	}
	s.recorder.Start(history.Limits{}, opts.Clock)
	if err := db.Load(s.checkFormat, s.loadLanes, s.loadLastID, s.loadPages, s.loadLeases, s.noteOpen); err != nil {
		return nil, err
	}
	s.deleted.Store(true) // by an earlier process
	ctx, cancel := context.WithCancel(context.Background())
	s.stopReclaiming = cancel
	s.reclaimer.Go(func() { s.reclaim(ctx) })
	return s, nil
}

func (s *Store) checkFormat() error {
	return delay.Update(context.Background(), s, formatKey, func(old []byte) ([]byte, error) {
		return []byte(strconv.Itoa(formatVersion)), pebbledb.CheckFormat(old, formatVersion)
	})
}

// Writable returns [delay.ErrFull] while the disk is below [Options.MinFree]. Only
// additions are refused then: releases go on, and make room. It also fails once part of
// the store's keys is known to be damaged, because a new message could be stuck behind that part.
func (s *Store) Writable(context.Context) error {
	return cmp.Or(s.db.Damaged(), s.disk.Check(s.opts.MinFree))
}

// Fullness returns how near the disk is to [Options.MinFree], from 0 to 1.
func (s *Store) Fullness() float64 { return s.disk.Fullness(s.opts.MinFree) }

// Wake returns nil: only this process writes to the store.
func (*Store) Wake() <-chan delay.LaneInfo { return nil }

// Close implements [delay.Store].
func (s *Store) Close() error {
	s.stopReclaiming()
	s.reclaimer.Wait()
	return errors.Join(s.noteClose(), s.db.Close())
}

// Load implements [delay.Meta]. A value that is in a damaged file is deleted, with a line in
// the log, or nothing could be released for want of it.
func (s *Store) Load(_ context.Context, key string) ([]byte, error) {
	value, err := s.db.Read(metaKey(key))
	if !pebbledb.IsLostValue(err) {
		return value, err
	}
	err = s.write(0, func(tx *txn) (err error) {
		value, err = tx.meta(key)
		return err
	})
	return value, err
}

// meta returns a value of [delay.Meta], and deletes one that is lost.
func (tx *txn) meta(key string) ([]byte, error) {
	value, err := tx.s.db.Read(metaKey(key))
	if !pebbledb.IsLostValue(err) {
		return value, err
	}
	tx.s.opts.Logger.Error("a stored value is lost, and starts afresh", "name", key, "error", err)
	tx.batch.Remove(metaKey(key))
	return nil, nil
}

// Swap implements [delay.Meta].
func (s *Store) Swap(_ context.Context, key string, old, value []byte) (swapped bool, err error) {
	err = s.write(0, func(tx *txn) error {
		current, err := tx.meta(key)
		swapped = err == nil && string(current) == string(old)
		if swapped && len(value) == 0 {
			tx.batch.Remove(metaKey(key))
		} else if swapped {
			tx.batch.Put(metaKey(key), value)
		}
		return err
	})
	return swapped && err == nil, err
}
