package pebbledb

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

const restoreAdvice = "restore the directory from a backup (or move it away, to start empty)"

// lostValueError is for a value in a damaged blob file. Pebble must not take it for
// corruption or for a missing file, because it panics when it reports those of a blob file.
type lostValueError struct{ path, reason string }

func (e *lostValueError) Error() string { return e.path + " is damaged: " + e.reason }

// IsLostValue reports whether a read failed because the value is in a damaged file. Its key is
// intact, and can be deleted or written again.
func IsLostValue(err error) bool {
	var lost *lostValueError
	return errors.As(err, &lost)
}

// Damaged returns an error once a table is known to be damaged. Keys are then lost, so
// a new write may never be found again.
func (db *DB) Damaged() error {
	db.damage.mu.Lock()
	defer db.damage.mu.Unlock()
	return db.damage.tableErr
}

// Cause shortens a read's error to the name of the damaged file, if there is one. Pebble's own
// words give only its number, and a stack trace.
func Cause(err error) error {
	if err == nil {
		return nil
	}
	var lost *lostValueError
	if errors.As(err, &lost) {
		return lost
	}
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return fmt.Errorf("%s %w", info.Path, errTableDamaged)
	}
	return err
}

var errTableDamaged = errors.New("is damaged")

// Explain is [Cause] with the way out, for a read that a start cannot do without.
func Explain(err error) error {
	err = Cause(err)
	if IsLostValue(err) || errors.Is(err, errTableDamaged) {
		return fmt.Errorf("%w; put back a good copy of it, or %s", err, restoreAdvice)
	}
	return err
}

// damageList remembers the damaged files, and logs each once.
type damageList struct {
	log *slog.Logger

	mu       sync.Mutex
	files    map[string]bool // by path
	tableErr error
}

func newDamageList(log *slog.Logger) *damageList {
	return &damageList{log: log, files: map[string]bool{}}
}

// addBlob returns the error for the read that met the damage.
func (d *damageList) addBlob(path, reason string) error {
	d.mu.Lock()
	known := d.files[path]
	d.files[path] = true
	d.mu.Unlock()
	if !known {
		d.log.Error("a file is damaged: some messages in it cannot be read, and held ones are parked when due; "+
			"check the disk, and put back a good copy of the file if there is one", "file", path, "reason", reason)
	}
	return &lostValueError{path: path, reason: reason}
}

func (d *damageList) addTable(path string, reason error) {
	const advice = "export what can still be read, then " + restoreAdvice
	d.mu.Lock()
	known := d.files[path]
	d.files[path] = true
	if d.tableErr == nil {
		d.tableErr = fmt.Errorf("%s is damaged; %s", path, advice)
	}
	d.mu.Unlock()
	if !known {
		d.log.Error("a file is damaged, and part of its store cannot be read; "+advice,
			"file", path, "reason", reason.Error())
	}
}

// forget is for a file that Pebble no longer needs.
func (d *damageList) forget(path string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.files, path)
}

func (d *damageList) hasFiles() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.files) > 0
}
