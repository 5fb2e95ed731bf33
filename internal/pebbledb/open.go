package pebbledb

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/time/rate"
)

const (
	// flushPatience bounds the wait for a flush, which never ends on a full disk.
	flushPatience = 5 * time.Second
	// leastRoom is the free space below which only what must be written is.
	leastRoom = 1 << 20
)

// DB is an open database.
type DB struct {
	*pebble.DB
	Pacer *Pacer

	dir       string
	fs        vfs.FS // the caller's, without the guard
	log       *slog.Logger
	damage    *damageList
	synced    *syncRecord
	rewriting atomic.Pointer[string] // see guardedFS

	stopWatching context.CancelFunc
	watcher      sync.WaitGroup
}

// Open opens the database in dir, or creates it. opts come from [Options].
//
// It refuses a directory that another server has, and one that has lost writes. The error then
// names the file and the way out, and the directory is left as it was.
func Open(dir string, opts *pebble.Options, log *slog.Logger) (*DB, error) {
	db := &DB{dir: dir, fs: opts.FS, log: log, damage: &damageList{log: log}, synced: &syncRecord{}}
	err := db.open(opts)
	switch {
	case err == nil:
		return db, nil
	// Pebble has no sentinel for the second.
	case errors.Is(err, syscall.EAGAIN), strings.Contains(err.Error(), "lock held by current process"):
		return nil, fmt.Errorf("%s is locked by another tminus; stop that one, or use another directory", dir)
	case pebble.IsCorruptionError(err), errors.Is(err, pebble.ErrDBNotPristine):
		return nil, fmt.Errorf("open %s: %s; %s", dir, strings.ReplaceAll(err.Error(), "\n", "; "), restoreAdvice)
	}
	return nil, fmt.Errorf("open %s: %w", dir, err)
}

func (db *DB) open(opts *pebble.Options) error {
	if err := db.checkFiles(); err != nil {
		return err
	}
	if err := db.openPebble(opts); err != nil {
		return err
	}
	replaced, err := db.checkBlobs()
	if err == nil && replaced {
		// Pebble knows only the files that were there when it opened the directory.
		if err := db.DB.Close(); err != nil {
			return err
		}
		return db.open(opts)
	}
	if err == nil {
		err = db.startRecording()
	}
	if err != nil {
		return errors.Join(err, db.DB.Close(), db.synced.close())
	}
	db.Pacer.start()
	ctx, cancel := context.WithCancel(context.Background())
	db.stopWatching = cancel
	db.watcher.Go(func() { db.watchLogs(ctx) })
	return nil
}

func (db *DB) openPebble(opts *pebble.Options) (err error) {
	// Pebble would wait for any compaction that recovery sets off, which can take seconds,
	// so the one permit is taken until the database is open.
	db.Pacer = &Pacer{running: true}
	opts = opts.Clone()
	opts.FS = guardedFS{FS: db.fs, damage: db.damage, synced: db.synced, rewriting: &db.rewriting}
	opts.Logger = logger{log: db.log, sometimes: &rate.Sometimes{First: 10, Interval: errorInterval}}
	opts.Experimental.CompactionScheduler = db.Pacer
	opts.Experimental.ValueSeparationPolicy = db.valueSeparation
	opts.EventListener = db.listener()
	db.DB, err = pebble.Open(db.dir, opts)
	if err == nil {
		return nil
	}
	if match := badTable.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Errorf("%s is missing or has the wrong size; put back a good copy of it, or %s",
			db.path(match[1]+tableSuffix), restoreAdvice)
	}
	return err
}

// badTable matches Pebble's words for a table that differs from the manifest. It has no sentinel for that.
var badTable = regexp.MustCompile(`^L\d: (\d+): (object size mismatch|.*does not exist)`)

// Close first moves what is only in the logs into tables, so that a stopped database needs no log.
func (db *DB) Close() error {
	db.stopWatching()
	db.watcher.Wait()
	if err := db.flush(context.Background()); err != nil {
		db.log.Warn("cannot flush a store; keep its *.log files, which hold messages", "dir", db.dir, "error", err)
		return errors.Join(db.DB.Close(), db.synced.close())
	}
	return errors.Join(db.synced.markFlushed(), db.DB.Close(), db.synced.close())
}

// HasRoom reports whether a small write is safe. Pebble ends the process if it cannot write to a log.
func (db *DB) HasRoom() bool {
	usage, err := db.fs.GetDiskUsage(db.dir)
	return err != nil || usage.AvailBytes >= leastRoom
}

// flush returns once all earlier writes are in tables, and their logs are no longer needed.
func (db *DB) flush(ctx context.Context) error {
	if !db.HasRoom() {
		return errors.New("the disk is full")
	}
	ctx, cancel := context.WithTimeout(ctx, flushPatience)
	defer cancel()
	done, err := db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("wait for a flush: %w", ctx.Err())
	}
}
