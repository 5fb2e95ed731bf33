package pebblestore

import (
	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/tminus-mq/tminus/internal/pebbledb"
)

// pebbleOptions suits values of about a kilobyte that are written in random key order.
func pebbleOptions(o Options) *pebble.Options {
	opts := pebbledb.Options(o.FS)
	opts.Merger = sumMerger
	opts.MemTableSize = 16 << 20 // each log sets this much disk aside, which must stay well within the floor
	opts.MemTableStopWritesThreshold = 6
	opts.CacheSize = 64 << 20 // memtables are charged to it
	opts.L0CompactionThreshold = 4
	opts.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	return opts
}
