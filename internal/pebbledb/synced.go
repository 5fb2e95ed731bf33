package pebbledb

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// syncedName is the file that says how much of each log and manifest has been synced.
//
// Pebble takes a missing log for an empty one, and damage near the end of a log or a manifest for a
// write that a crash cut short. With this file, a start can tell them apart.
//
// It is overwritten after each sync, and is itself synced only at a start and at a stop. So it is
// exact after a kill. After a power loss it may say too little, and never too much.
//
// It holds, big-endian: a CRC-32C of the rest (4), a syncedHeader, and that many of syncedFile.
const syncedName = "SYNCED"

const syncedVersion = 1

type syncedHeader struct {
	Version uint8
	Flushed bool
	Files   uint16
}

// syncedFile is the start of a file.
type syncedFile struct {
	ID       fileID
	Length   int64
	Checksum uint32
}

type syncedState struct {
	flushed bool // the database was closed with nothing in its logs
	files   []syncedFile
}

func (s syncedState) encode(b []byte) []byte {
	b = append(b[:0], make([]byte, checksumSize)...)
	// Values of a fixed size cannot fail.
	b, _ = binary.Append(b, binary.BigEndian, syncedHeader{syncedVersion, s.flushed, uint16(len(s.files))})
	b, _ = binary.Append(b, binary.BigEndian, s.files)
	binary.BigEndian.PutUint32(b, crc32.Checksum(b[checksumSize:], castagnoli))
	return b
}

// parseSynced ignores what follows the state, which is the end of an older and longer one.
func parseSynced(b []byte) (syncedState, bool) {
	if len(b) < checksumSize {
		return syncedState{}, false
	}
	checksum, rest := binary.BigEndian.Uint32(b), b[checksumSize:]
	var header syncedHeader
	headerSize, err := binary.Decode(rest, binary.BigEndian, &header)
	if err != nil || header.Version != syncedVersion {
		return syncedState{}, false
	}
	files := make([]syncedFile, header.Files)
	size, err := binary.Decode(rest[headerSize:], binary.BigEndian, files)
	if err != nil || crc32.Checksum(rest[:headerSize+size], castagnoli) != checksum {
		return syncedState{}, false
	}
	return syncedState{flushed: header.Flushed, files: files}, true
}

// find returns what is known of a file, which may be nothing.
func (s syncedState) find(id fileID) syncedFile {
	if i := s.index(id); i >= 0 {
		return s.files[i]
	}
	return syncedFile{ID: id}
}

func (s syncedState) index(id fileID) int {
	return slices.IndexFunc(s.files, func(f syncedFile) bool { return f.ID == id })
}

// syncRecord keeps the file of [syncedName] up to date.
type syncRecord struct {
	mu     sync.Mutex
	state  syncedState
	file   vfs.File // nil until the database is open, so that a failed start changes nothing
	buffer []byte
}

func (r *syncRecord) start(file vfs.File) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.file = file
	return errors.Join(r.write(), file.Sync())
}

func (r *syncRecord) markFlushed() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state.flushed = true
	return errors.Join(r.write(), r.file.Sync())
}

func (r *syncRecord) close() error {
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}

// write needs r.mu.
func (r *syncRecord) write() error {
	if r.file == nil {
		return nil
	}
	r.buffer = r.state.encode(r.buffer)
	_, err := r.file.WriteAt(r.buffer, 0)
	return err
}

func (r *syncRecord) add(f syncedFile) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state.index(f.ID) < 0 {
		r.state.files = append(r.state.files, f)
	}
}

func (r *syncRecord) update(f syncedFile) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := r.state.index(f.ID); i >= 0 {
		r.state.files[i] = f
		_ = r.write() // the older state is still true
	}
}

func (r *syncRecord) forget(id fileID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := r.state.index(id); i >= 0 {
		r.state.files = slices.Delete(r.state.files, i, i+1)
	}
}

// logs returns the logs that Pebble has, oldest first. Some only wait to be used again.
func (r *syncRecord) logs() []fileID {
	r.mu.Lock()
	defer r.mu.Unlock()
	var logs []fileID
	for _, f := range r.state.files {
		if !f.ID.Manifest {
			logs = append(logs, f.ID)
		}
	}
	return logs
}

// follow returns a file that reports its syncs.
func (r *syncRecord) follow(id fileID, file vfs.File) vfs.File {
	r.add(syncedFile{ID: id})
	return &followedFile{File: file, record: r, written: syncedFile{ID: id}}
}

// followedFile is written from its start, and by one goroutine at a time.
type followedFile struct {
	vfs.File
	record  *syncRecord
	written syncedFile
	failed  bool // a write has, so written says too much
}

func (f *followedFile) Write(p []byte) (int, error) {
	// Write may change p.
	f.written.Checksum = crc32.Update(f.written.Checksum, castagnoli, p)
	f.written.Length += int64(len(p))
	n, err := f.File.Write(p)
	f.failed = f.failed || err != nil
	return n, err
}

func (f *followedFile) Sync() error     { return f.report(f.File.Sync()) }
func (f *followedFile) SyncData() error { return f.report(f.File.SyncData()) }

func (f *followedFile) report(err error) error {
	if err == nil && !f.failed {
		f.record.update(f.written)
	}
	return err
}
