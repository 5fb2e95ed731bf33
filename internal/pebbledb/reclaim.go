package pebbledb

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// RewriteAge is how old a blob file must be before it is rewritten without its deleted values.
	RewriteAge = 30 * time.Second
	// stepBytes is about how much of the tables is compacted at once. A compaction needs that
	// much free space before it gives any back.
	stepBytes = 16 << 20
)

// Reclaim gives back the space of what has been deleted, which Pebble does only after many more
// writes. A blob file that is partly in use is rewritten afterwards, if it is older than [RewriteAge].
func (db *DB) Reclaim(ctx context.Context) error {
	if err := db.Damaged(); err != nil {
		return err // its compaction would wait for ever behind one that keeps failing
	}
	if err := db.dropLogs(ctx); err != nil {
		return err
	}
	bounds, err := db.steps()
	if err != nil {
		return err
	}
	// The large values are under the last keys. A step that fails does not stop the others.
	var first error
	for i := len(bounds) - 1; i > 0 && ctx.Err() == nil; i-- {
		first = cmp.Or(first, db.Compact(ctx, bounds[i-1], bounds[i], false))
	}
	return first
}

// dropLogs flushes, and deletes the logs that Pebble would keep to use again.
func (db *DB) dropLogs(ctx context.Context) error {
	logs := db.synced.logs()
	if err := db.flush(ctx); err != nil {
		return err
	}
	for _, id := range logs {
		db.synced.forget(id)
		if err := db.fs.Remove(db.pathOf(id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// The first write sets the new log's space aside, so that releases go on if the disk fills up.
	return db.LogData(nil, pebble.Sync)
}

// steps returns keys in order, from before the first to after the last.
func (db *DB) steps() ([][]byte, error) {
	levels, err := db.SSTables()
	if err != nil {
		return nil, err
	}
	tables := slices.Concat(levels...)
	slices.SortFunc(tables, func(a, b pebble.SSTableInfo) int {
		return bytes.Compare(a.Largest.UserKey, b.Largest.UserKey)
	})
	bounds := [][]byte{{}}
	var size uint64
	for i, table := range tables {
		size += table.Size
		if size >= stepBytes || i == len(tables)-1 {
			bounds = append(bounds, table.Largest.UserKey)
			size = 0
		}
	}
	return slices.CompactFunc(bounds, bytes.Equal), nil
}
