package pebbledb

import (
	"math"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Options suits values that are written once and deleted.
func Options(fs vfs.FS) *pebble.Options {
	opts := &pebble.Options{
		FS: fs, FormatMajorVersion: pebble.FormatValueSeparation, L0StopWritesThreshold: 50,
		MaxOpenFiles: MaxOpenFiles(ProcessFileLimit()),
	}
	// The other levels inherit it. Reads are in order, so larger blocks save system calls.
	opts.Levels[0].BlockSize = 32 << 10
	return opts
}

// valueSeparation keeps large values in blob files, and so out of compactions. That makes filling
// several times faster, and scans of keys ten times faster. Pebble asks before each compaction.
func (db *DB) valueSeparation() pebble.ValueSeparationPolicy {
	policy := pebble.ValueSeparationPolicy{
		Enabled:               true,
		MinimumSize:           256,
		MaxBlobReferenceDepth: 100,
		RewriteMinimumAge:     RewriteAge,
		TargetGarbageRatio:    0.2,
	}
	if db.Pacer.Urgent.Load() {
		policy.TargetGarbageRatio = 0.01
	}
	// Whatever copies values fails at a damaged one, and Pebble would pick the same work again at once.
	if db.damage.hasFiles() {
		policy.MaxBlobReferenceDepth = math.MaxInt32
		policy.TargetGarbageRatio = 1 // no rewrites
	}
	return policy
}
