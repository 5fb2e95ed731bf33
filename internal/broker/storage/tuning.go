package storage

import (
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// pebbleOptions suits a log: records are written in key order and dropped by range.
func pebbleOptions(o Options) *pebble.Options {
	opts := &pebble.Options{
		FS:                          o.FS,
		Logger:                      logger{o.Logger},
		FormatMajorVersion:          pebble.FormatValueSeparation,
		MemTableSize:                8 << 20, // each has a log of its size set aside on disk
		MemTableStopWritesThreshold: 3,
		CacheSize:                   32 << 20, // memtables are charged to it
		L0CompactionThreshold:       8,
		L0StopWritesThreshold:       50,
		FlushDelayDeleteRange:       10 * time.Second, // an idle broker gives space back too
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) { o.Logger.Error("the broker's store failed in the background", "error", err) },
		},
	}
	// Producers compress large bodies themselves.
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	opts.Levels[0].BlockSize = 32 << 10
	opts.TargetFileSizes[0] = 16 << 20
	opts.Experimental.SpanPolicyFunc = splitTables
	// Compactions then rewrite keys, and never records.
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

// splitTables gives the log and the key index tables of their own. New tables
// then overlap no old ones there, which compaction can leave alone.
func splitTables(start []byte) (policy pebble.SpanPolicy, end []byte, err error) {
	for _, boundary := range []byte{indexPrefix, indexPrefix + 1, logPrefix} {
		if len(start) == 0 || start[0] < boundary {
			return policy, []byte{boundary}, nil
		}
	}
	return policy, nil, nil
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
