package pebbledb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/bits"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A blob file is blocks that each end in a checksum, and then a footer that starts with one.
const (
	checksumSize   = 4
	blobFooterSize = 38
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// blobFile finds damage before Pebble does, which would panic. Pebble reads one whole block,
// or the footer, at a time.
type blobFile struct {
	vfs.File
	path   string
	size   int64
	damage *damageList
}

func (g guardedFS) openBlob(path string, opts []vfs.OpenOption) (vfs.File, error) {
	file, err := g.FS.Open(path, opts...)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, g.damage.addBlob(path, "it is missing")
	}
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && info.Size() < blobFooterSize {
		err = g.damage.addBlob(path, "it is missing or empty")
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &blobFile{File: file, path: path, size: info.Size(), damage: g.damage}, nil
}

// ReadAt passes on an error of the disk as it is. That may pass, so no value is given up for it.
func (f *blobFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if n < len(p) && errors.Is(err, io.EOF) {
		return 0, f.damage.addBlob(f.path, "it has been cut short")
	}
	if err != nil || n < checksumSize {
		return n, err
	}
	data, checksum := p[:n-checksumSize], p[n-checksumSize:]
	if offset+int64(n) == f.size {
		checksum = p[:checksumSize]
		data = p[checksumSize:]
	}
	if pebbleChecksum(data) != binary.LittleEndian.Uint32(checksum) {
		return 0, f.damage.addBlob(f.path, fmt.Sprintf("the %d bytes at offset %d fail their checksum", n, offset))
	}
	return n, nil
}

// pebbleChecksum is CRC-32C, masked as in LevelDB's formats.
func pebbleChecksum(data []byte) uint32 {
	return bits.RotateLeft32(crc32.Checksum(data, castagnoli), -15) + 0xa282ead8
}
