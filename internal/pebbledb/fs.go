package pebbledb

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// guardedFS stands between Pebble and its directory. It checks what is read from blob files,
// and records what is synced to logs and manifests.
type guardedFS struct {
	vfs.FS
	damage *damageList
	synced *syncRecord
	// rewriting is the path of the blob file whose rewrite began last. They run one at a time.
	rewriting *atomic.Pointer[string]
}

func (g guardedFS) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	if strings.HasSuffix(path, blobSuffix) {
		return g.openBlob(path, opts)
	}
	return g.FS.Open(path, opts...)
}

func (g guardedFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == rewriteCategory {
		if err := g.readAllBlocks(*g.rewriting.Load()); err != nil {
			return nil, err
		}
	}
	file, err := g.FS.Create(path, category)
	if err != nil {
		return nil, err
	}
	return g.record(path, file), nil
}

// ReuseForWrite makes a new log if the old one has been deleted, where Pebble would end the process.
func (g guardedFS) ReuseForWrite(oldPath, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	g.forget(oldPath)
	file, err := g.FS.ReuseForWrite(oldPath, path, category)
	if errors.Is(err, fs.ErrNotExist) {
		return g.Create(path, category)
	}
	if err != nil {
		return nil, err
	}
	return g.record(path, file), nil
}

func (g guardedFS) Remove(path string) error {
	g.forget(path)
	return g.FS.Remove(path)
}

func (g guardedFS) record(path string, file vfs.File) vfs.File {
	id, ok := parseFileID(g.PathBase(path))
	if !ok {
		return file
	}
	return g.synced.follow(id, file)
}

func (g guardedFS) forget(path string) {
	g.damage.files.Delete(path)
	if id, ok := parseFileID(g.PathBase(path)); ok {
		g.synced.forget(id)
	}
}

const (
	logSuffix      = ".log"
	tableSuffix    = ".sst"
	blobSuffix     = ".blob"
	manifestPrefix = "MANIFEST-"
)

// fileID names a log or a manifest.
type fileID struct {
	Manifest bool
	Number   uint64
}

func parseFileID(name string) (fileID, bool) {
	digits, isManifest := strings.CutPrefix(name, manifestPrefix)
	digits, isLog := strings.CutSuffix(digits, logSuffix)
	number, err := strconv.ParseUint(digits, 10, 64)
	return fileID{Manifest: isManifest, Number: number}, err == nil && isManifest != isLog
}

func (db *DB) pathOf(id fileID) string {
	if id.Manifest {
		return db.path(fmt.Sprintf("%s%06d", manifestPrefix, id.Number))
	}
	return db.path(fmt.Sprintf("%06d%s", id.Number, logSuffix))
}

func (db *DB) path(name string) string { return db.fs.PathJoin(db.dir, name) }
