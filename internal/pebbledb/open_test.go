package pebbledb

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// watchedFS calls compacting before a compaction writes a file.
type watchedFS struct {
	vfs.FS
	compacting func()
}

func (fs watchedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == "pebble-compaction" {
		fs.compacting()
	}
	return fs.FS.Create(name, category)
}

func TestOpeningWaitsForNoCompaction(t *testing.T) {
	disk, log := vfs.NewMem(), slog.New(slog.DiscardHandler)
	opts := Options(disk)
	opts.DisableAutomaticCompactions = true
	db, err := Open("db", opts, log)
	must(t, err)
	for range 10 {
		must(t, errors.Join(db.Flush(), db.Set([]byte("key"), []byte("value"), pebble.Sync)))
	}
	must(t, db.Close())

	opened, compacted := make(chan struct{}), make(chan struct{}, 100)
	db, err = Open("db", Options(watchedFS{disk, func() {
		select {
		case <-opened:
		case <-time.After(10 * time.Second):
			t.Error("Open waits for a compaction")
		}
		compacted <- struct{}{}
	}}), log)
	must(t, err)
	close(opened)
	select {
	case <-compacted:
	case <-time.After(10 * time.Second):
		t.Error("the compaction never ran")
	}
	must(t, db.Close())
}
