package pebbledb

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

const (
	restoreAdvice = "restore the directory from a backup (or move it away, to start empty)"
	tableAdvice   = "export what can still be read, then " + restoreAdvice
)

// lostValueError is for a value in a damaged blob file. Pebble must not take it for
// corruption or for a missing file, because it panics when it reports those of a blob file.
type lostValueError struct{ path, reason string }

func (e *lostValueError) Error() string { return e.path + " is damaged: " + e.reason }

// IsLostValue reports whether a read failed because the value is in a damaged file. Its key is
// intact, and can be deleted or written again.
func IsLostValue(err error) bool { return errors.As(err, new(*lostValueError)) }

// Damaged returns an error once a table is known to be damaged. Keys are then lost, so
// a new write may never be found again.
func (db *DB) Damaged() error {
	if path := db.damage.firstTable.Load(); path != nil {
		return fmt.Errorf("%s is damaged; %s", *path, tableAdvice)
	}
	return nil
}

// Cause shortens a read's error to the name of the damaged file, if there is one. Pebble's own
// words give only its number, and a stack trace.
func Cause(err error) error {
	if err == nil {
		return nil
	}
	if lost, ok := errors.AsType[*lostValueError](err); ok {
		return lost
	}
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return fmt.Errorf("%s %w", info.Path, errTableDamaged)
	}
	return err
}

var errTableDamaged = errors.New("is damaged")

// explain is [Cause] with the way out, for a read that a start cannot do without.
func explain(err error) error {
	err = Cause(err)
	if IsLostValue(err) || errors.Is(err, errTableDamaged) {
		return fmt.Errorf("%w; put back a good copy of it, or %s", err, restoreAdvice)
	}
	return err
}

// damageList remembers the damaged files, and logs each once.
type damageList struct {
	log *slog.Logger

	files      sync.Map // a set of paths
	firstTable atomic.Pointer[string]
}

// addBlob returns the error for the read that met the damage.
func (d *damageList) addBlob(path, reason string) error {
	if _, known := d.files.Swap(path, nil); !known {
		d.log.Error("a file is damaged: some messages in it cannot be read, and held ones are parked when due; "+
			"check the disk, and put back a good copy of the file if there is one", "file", path, "reason", reason)
	}
	return &lostValueError{path: path, reason: reason}
}

func (d *damageList) addTable(path string, reason error) {
	d.firstTable.CompareAndSwap(nil, &path)
	if _, known := d.files.Swap(path, nil); !known {
		d.log.Error("a file is damaged, and part of its store cannot be read; "+tableAdvice,
			"file", path, "reason", reason.Error())
	}
}

func (d *damageList) hasFiles() bool {
	for range d.files.Range {
		return true
	}
	return false
}
