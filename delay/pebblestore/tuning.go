package pebblestore

import (
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// pebbleOptions suits values of about a kilobyte that are written once, in random
// key order, read once and deleted. Value separation keeps them out of compactions,
// which makes filling several times faster and scans of keys ten times faster.
func pebbleOptions(o Options) *pebble.Options {
	opts := &pebble.Options{
		FS:                          o.FS,
		Logger:                      logger{o.Logger},
		Merger:                      sumMerger,
		FormatMajorVersion:          pebble.FormatValueSeparation,
		MemTableSize:                16 << 20, // each log sets this much disk aside, which must stay well within the floor
		MemTableStopWritesThreshold: 6,
		CacheSize:                   128 << 20, // memtables are charged to it
		L0CompactionThreshold:       4,
		L0StopWritesThreshold:       50,
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) { o.Logger.Error("the store failed in the background", "error", err) },
		},
	}
	// The other levels inherit these. A backlog is read in order, so larger blocks save system calls.
	opts.Levels[0].FilterPolicy, opts.Levels[0].BlockSize = bloom.FilterPolicy(10), 32<<10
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
