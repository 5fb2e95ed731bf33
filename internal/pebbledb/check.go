package pebbledb

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// checkFiles looks for lost writes before Pebble opens the directory, because Pebble then deletes
// every file that the manifest, as far as it can be read, does not name.
func (db *DB) checkFiles() error {
	names, err := db.fs.List(db.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	lock, err := pebble.LockDirectory(db.dir, db.fs)
	if err != nil {
		return err
	}
	return errors.Join(db.checkLocked(names), lock.Close())
}

func (db *DB) checkLocked(names []string) error {
	desc, err := pebble.Peek(db.dir, db.fs)
	if err != nil {
		return err
	}
	if !desc.Exists || desc.FormatMajorVersion == pebble.FormatDefault {
		if slices.ContainsFunc(names, showsUse) {
			return fmt.Errorf("one of its marker.* files is missing; put it back, or %s", restoreAdvice)
		}
		return nil // it was never fully created
	}
	state, err := db.readSynced()
	if err != nil {
		return err
	}
	id, _ := parseFileID(db.fs.PathBase(desc.ManifestFilename))
	firstLog, whole, err := db.checkManifest(state.find(id))
	if err != nil {
		return err
	}
	// An older release left no record of its syncs, so its damage looks like a write that was cut short.
	if !whole && !slices.Contains(names, syncedName) && !slices.Contains(names, acceptLossName) {
		return fmt.Errorf("%s is damaged; %s; but if the machine has just lost power, create the empty file %s",
			desc.ManifestFilename, restoreAdvice, db.path(acceptLossName))
	}
	db.synced.add(state.find(id)) // it stays in use until Pebble has something to write
	if state.flushed {
		return nil
	}
	return db.checkLogs(names, state, firstLog)
}

// showsUse reports whether a file is made only once a database exists.
func showsUse(name string) bool {
	return name == syncedName || strings.HasPrefix(name, "OPTIONS-") ||
		strings.HasSuffix(name, tableSuffix) || strings.HasSuffix(name, blobSuffix)
}

// readSynced returns an empty state for a directory of an older release, which has none.
func (db *DB) readSynced() (syncedState, error) {
	file, err := db.fs.Open(db.path(syncedName))
	if errors.Is(err, fs.ErrNotExist) {
		return syncedState{}, nil
	}
	if err != nil {
		return syncedState{}, err
	}
	stored, err := io.ReadAll(file)
	state, ok := parseSynced(stored)
	if err == nil && !ok && len(stored) > 0 {
		db.log.Warn("a file cannot be read, so this start cannot tell whether the store's logs are whole",
			"file", db.path(syncedName))
	}
	return state, errors.Join(err, file.Close())
}

// checkManifest returns what [readManifest] does, unless the manifest has lost what was synced.
func (db *DB) checkManifest(synced syncedFile) (firstLog uint64, whole bool, err error) {
	path := db.pathOf(synced.ID)
	fault, err := db.compare(synced)
	if err != nil {
		return 0, false, err
	}
	if fault != "" {
		return 0, false, fmt.Errorf("%s is %s, and the store cannot be read without it; %s", path, fault, restoreAdvice)
	}
	file, err := db.fs.Open(path)
	if err != nil {
		return 0, false, err
	}
	firstLog, whole = readManifest(file)
	return firstLog, whole, file.Close()
}

// compare returns what is wrong with the start of a file, or "".
func (db *DB) compare(synced syncedFile) (fault string, err error) {
	file, err := db.fs.Open(db.pathOf(synced.ID))
	if errors.Is(err, fs.ErrNotExist) {
		return "missing", nil
	}
	if err != nil {
		return "", err
	}
	checksum := crc32.New(castagnoli)
	length, err := io.Copy(checksum, io.LimitReader(file, synced.Length))
	switch {
	case length < synced.Length:
		fault = "cut short"
	case checksum.Sum32() != synced.Checksum:
		fault = "damaged"
	}
	return fault, errors.Join(err, file.Close())
}

// checkBlobs compares the size of each blob file with the manifest. It puts an empty file in place of
// a missing one, because Pebble panics without it, and reports whether it did.
func (db *DB) checkBlobs() (replaced bool, err error) {
	// A compaction that only deletes needs no permit, and may be running. An open iterator keeps
	// the current version, and its files, in place.
	version := db.DebugCurrentVersion()
	pin, err := db.NewIter(nil)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, pin.Close()) }()
	if db.DebugCurrentVersion() != version {
		return db.checkBlobs() // the iterator may have a later one
	}

	for blob := range version.BlobFiles.All() {
		path := db.path(blob.Physical.FileNum.String() + blobSuffix)
		info, err := db.fs.Stat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			replaced = true
			_ = db.damage.addBlob(path, "it is missing") // the error is for a reader
			err = db.createEmpty(path)
		case err == nil && uint64(info.Size()) != blob.Physical.Size:
			_ = db.damage.addBlob(path, fmt.Sprintf("it has %d bytes, not %d", info.Size(), blob.Physical.Size))
		}
		if err != nil {
			return false, err
		}
	}
	return replaced, nil
}

func (db *DB) createEmpty(path string) error {
	file, err := db.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return file.Close()
}

// startRecording runs before the first write to an open database.
func (db *DB) startRecording() error {
	// Consent to a loss is for one start.
	if err := db.fs.Remove(db.path(acceptLossName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := db.fs.OpenReadWrite(db.path(syncedName), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if err := db.synced.start(file); err != nil {
		return err
	}
	dir, err := db.fs.OpenDir(db.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
