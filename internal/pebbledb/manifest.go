package pebbledb

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2/record"
)

// The tags that can come first in a manifest's record, in this order.
const (
	comparerTag = 1
	firstLogTag = 2
)

// readManifest returns the number of the first log that is not yet in tables. Like Pebble, it
// stops at a record that it cannot read, and then whole is false.
func readManifest(r io.Reader) (firstLog uint64, whole bool) {
	for records := record.NewReader(r, 0); ; {
		next, err := records.Next()
		if err != nil {
			return firstLog, errors.Is(err, io.EOF)
		}
		edit, err := io.ReadAll(next)
		if err != nil {
			return firstLog, false
		}
		firstLog = max(firstLog, firstLogOf(edit))
	}
}

// firstLogOf returns 0 if the edit does not name a log.
func firstLogOf(edit []byte) uint64 {
	if len(edit) > 0 && edit[0] == comparerTag {
		length, size := binary.Uvarint(edit[1:])
		if size <= 0 || length > uint64(len(edit)-1-size) {
			return 0
		}
		edit = edit[1+size+int(length):]
	}
	if len(edit) == 0 || edit[0] != firstLogTag {
		return 0
	}
	number, _ := binary.Uvarint(edit[1:])
	return number
}
