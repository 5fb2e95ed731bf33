package pebbledb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
)

const (
	// acceptLossName is the file that an operator creates, to start without what a log has lost.
	acceptLossName = "ACCEPT-LOSS"
	// setAsideSuffix is added to the name of a log that such a start does not use in full.
	setAsideSuffix = ".unused"

	logWatchInterval = time.Second
)

// checkLogs fails if a log from firstLog on has lost writes, unless the operator has accepted that.
func (db *DB) checkLogs(names []string, state syncedState, firstLog uint64) error {
	logs, err := wal.Scan(wal.Dir{FS: db.fs, Dirname: db.dir})
	if err != nil {
		return err
	}
	bad, problem, err := db.firstBadLog(state, firstLog)
	if err != nil {
		return err
	}
	if problem == "" && len(logs) == 0 {
		problem = "its *.log files are missing"
	}
	if problem == "" {
		return nil
	}
	if !slices.Contains(names, acceptLossName) {
		return fmt.Errorf("%s, so the latest writes may be lost; put back a good copy, or create the empty file %s "+
			"to start without them; the *.log files here hold messages, and no clean-up may delete them",
			problem, db.path(acceptLossName))
	}
	db.log.Error("starting without the latest writes, as "+acceptLossName+" allows: "+
		"messages may be lost or repeated, and cancels undone", "dir", db.dir, "reason", problem)
	// Each write builds on those before it, so nothing after the gap can be used.
	for _, log := range slices.Backward(logs) {
		if uint64(log.Num) >= bad {
			if err := db.setAside(log, uint64(log.Num) == bad); err != nil {
				return err
			}
		}
	}
	return nil
}

func (db *DB) firstBadLog(state syncedState, firstLog uint64) (number uint64, problem string, err error) {
	for _, synced := range state.files {
		if synced.ID.Manifest || synced.ID.Number < firstLog || synced.Length == 0 {
			continue
		}
		fault, err := db.compare(synced)
		if err != nil || fault != "" {
			return synced.ID.Number, db.pathOf(synced.ID) + " is " + fault, err
		}
	}
	return 0, "", nil
}

// setAside renames a log. With keepStart, the records before the damage stay under the old name.
func (db *DB) setAside(log wal.LogicalLog, keepStart bool) error {
	var readable int64
	if keepStart {
		records := log.OpenForRead()
		for {
			_, offset, err := records.NextRecord()
			if err != nil {
				readable = offset.Physical
				break
			}
		}
		if err := records.Close(); err != nil {
			return err
		}
	}
	path := db.pathOf(fileID{Number: uint64(log.Num)})
	if err := db.fs.Rename(path, path+setAsideSuffix); err != nil || !keepStart {
		return err
	}
	return vfs.LimitedCopy(db.fs, path+setAsideSuffix, path, readable)
}

// watchLogs saves what is in a log that somebody deletes while the database is open.
func (db *DB) watchLogs(ctx context.Context) {
	ticks := time.Tick(logWatchInterval)
	for {
		select {
		case <-ticks:
			db.replaceDeletedLogs(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (db *DB) replaceDeletedLogs(ctx context.Context) {
	var deleted []fileID
	for _, id := range db.synced.logs() {
		_, err := db.fs.Stat(db.pathOf(id))
		// A log is forgotten before we delete it ourselves.
		if errors.Is(err, fs.ErrNotExist) && slices.Contains(db.synced.logs(), id) {
			deleted = append(deleted, id)
		}
	}
	if len(deleted) == 0 || db.flush(ctx) != nil {
		return
	}
	for _, id := range deleted {
		db.synced.forget(id)
	}
	db.log.Warn("a store's log was deleted, and has been replaced with nothing lost; "+
		"the *.log files here hold messages, so keep clean-ups away from them", "file", db.pathOf(deleted[0]))
}
