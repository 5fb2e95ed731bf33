package pebbledb

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/time/rate"
)

const (
	// errorInterval spaces the lines about a failure that Pebble retries.
	errorInterval = time.Minute
	// damagePause slows down Pebble's background work, which reads a damaged table again and again.
	damagePause = 20 * time.Millisecond
)

func (db *DB) listener() *pebble.EventListener {
	sometimes := &rate.Sometimes{Interval: errorInterval}
	report := func(err error) {
		if pebble.IsCorruptionError(err) || IsLostValue(err) || errors.Is(err, pebble.ErrCancelledCompaction) {
			return // damage has a line of its own
		}
		sometimes.Do(func() { db.log.Error("a store failed in the background", "dir", db.dir, "error", err) })
	}
	compacted := func(err error) {
		if err != nil && !errors.Is(err, pebble.ErrCancelledCompaction) {
			db.Pacer.rest()
			report(err)
		}
	}
	return &pebble.EventListener{
		BackgroundError: report,
		CompactionEnd:   func(info pebble.CompactionInfo) { compacted(info.Err) },
		BlobFileRewriteBegin: func(info pebble.BlobFileRewriteInfo) {
			db.rewriting.Store(new(db.path(info.Input.DiskFileNum.String() + blobSuffix)))
		},
		BlobFileRewriteEnd: func(info pebble.BlobFileRewriteInfo) { compacted(info.Err) },
		// Without this, Pebble ends the process.
		DataCorruption: func(info pebble.DataCorruptionInfo) {
			db.damage.addTable(info.Path, info.Details)
			time.Sleep(damagePause)
		},
	}
}

type logger struct {
	log       *slog.Logger
	sometimes *rate.Sometimes
}

func (l logger) Infof(format string, args ...any) {
	l.log.Debug("pebble", "detail", fmt.Sprintf(format, args...))
}

func (l logger) Errorf(format string, args ...any) {
	l.sometimes.Do(func() { l.log.Error("pebble", "detail", fmt.Sprintf(format, args...)) })
}

// Fatalf must not return: Pebble would go on as if the write had been synced.
func (l logger) Fatalf(format string, args ...any) {
	l.log.Error("a store cannot go on", "detail", fmt.Sprintf(format, args...))
	os.Exit(1)
}
