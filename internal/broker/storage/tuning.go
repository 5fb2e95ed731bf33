package storage

import (
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/internal/pebbledb"
)

// pebbleOptions suits a log: records are written in key order and dropped by range.
func pebbleOptions(fs vfs.FS) *pebble.Options {
	opts := pebbledb.Options(fs)
	opts.MemTableSize = 8 << 20 // each has a log of its size set aside on disk
	opts.MemTableStopWritesThreshold = 3
	opts.CacheSize = 32 << 20 // memtables are charged to it
	opts.L0CompactionThreshold = 8
	opts.FlushDelayDeleteRange = 10 * time.Second // an idle broker gives space back too
	// Producers compress large bodies themselves.
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	opts.TargetFileSizes[0] = 16 << 20
	opts.Experimental.SpanPolicyFunc = splitTables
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
