// Package pebbledb is what tminus's Pebble databases have in common.
package pebbledb

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Open opens a database whose compactions follow the pacer that it returns. It says so when
// another server has the directory.
func Open(dir string, opts *pebble.Options) (*pebble.DB, *Pacer, error) {
	// Pebble would wait for any compaction that recovery sets off, which can take seconds,
	// so the one permit is taken until the database is open.
	pacer := &Pacer{running: true}
	opts.Experimental.CompactionScheduler = pacer
	db, err := pebble.Open(dir, opts)
	switch {
	case err == nil:
		pacer.start()
		return db, pacer, nil
	case errors.Is(err, syscall.EAGAIN), strings.Contains(err.Error(), "lock held by current process"): // Pebble has no sentinel for that
		return nil, nil, fmt.Errorf("%s is locked by another tminus; stop that one, or use another directory", dir)
	}
	return nil, nil, fmt.Errorf("open %s: %w", dir, err)
}

// Options suits values that are written once and deleted. Value separation keeps them out of
// compactions, which makes filling several times faster and scans of keys ten times faster.
// name is the database's, in the log.
func Options(name string, fs vfs.FS, log *slog.Logger) *pebble.Options {
	opts := &pebble.Options{
		FS: fs, Logger: logger{log}, FormatMajorVersion: pebble.FormatValueSeparation, L0StopWritesThreshold: 50,
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) { log.Error("a store failed in the background", "store", name, "error", err) },
		},
	}
	opts.Levels[0].BlockSize = 32 << 10 // the other levels inherit it. Reads are in order, so larger blocks save system calls
	opts.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled:               true,
			MinimumSize:           256,
			MaxBlobReferenceDepth: 100,
			RewriteMinimumAge:     5 * time.Minute,
			TargetGarbageRatio:    0.2,
		}
	}
	return opts
}

type logger struct{ *slog.Logger }

func (l logger) Infof(format string, args ...any) {
	l.Debug("pebble", "detail", fmt.Sprintf(format, args...))
}

func (l logger) Errorf(format string, args ...any) {
	l.Error("pebble", "detail", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble would go on as if the write had been synced.
func (l logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	os.Exit(1)
}
