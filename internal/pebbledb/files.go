package pebbledb

import (
	"math"
	"syscall"
)

const (
	// fewestOpenFiles is the least that Pebble honours: 64 tables, and 10 other files.
	fewestOpenFiles = 74
	// mostOpenFiles is Pebble's default.
	mostOpenFiles = 1000
)

// ProcessFileLimit returns how many descriptors the process may have open.
func ProcessFileLimit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// MaxOpenFiles returns one database's share of a process's descriptors.
func MaxOpenFiles(processLimit int) int {
	return min(max(processLimit/8, fewestOpenFiles), mostOpenFiles)
}
