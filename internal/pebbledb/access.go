package pebbledb

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/delay"
)

// Load runs the steps that read a store's state after [Open]. If one fails, it closes the database.
func (db *DB) Load(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return errors.Join(fmt.Errorf("open %s: %w", db.dir, explain(err)), db.Close())
		}
	}
	return nil
}

// CheckFormat refuses a stored format version that is newer than the given one. nil is a new store's.
func CheckFormat(stored []byte, newest int) error {
	version, err := strconv.Atoi(string(stored))
	if stored != nil && (err != nil || version > newest) {
		return fmt.Errorf("%w: its format is %.20s, and this version reads up to %d; upgrade tminus",
			delay.ErrNewerFormat, stored, newest)
	}
	return nil
}

// Read returns a copy of the value under key, or nil.
func (db *DB) Read(key []byte) ([]byte, error) {
	value, closer, err := db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, Cause(err)
	}
	return append([]byte{}, value...), Cause(closer.Close())
}

// Iterate returns an iterator over the keys that start with prefix.
func (db *DB) Iterate(prefix byte) (*pebble.Iterator, error) {
	return db.NewIter(&pebble.IterOptions{LowerBound: []byte{prefix}, UpperBound: []byte{prefix + 1}})
}

// Each visits what is stored under a prefix. The keys come without it.
func (db *DB) Each(prefix byte, visit func(key, value []byte) error) error {
	it, err := db.Iterate(prefix)
	if err != nil {
		return err
	}
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		value, readErr := it.ValueAndErr()
		if readErr != nil {
			break // Close returns it
		}
		err = visit(it.Key()[1:], value)
	}
	return errors.Join(err, it.Close())
}

// Batch is a batch without an index, which cannot fail to take a write.
type Batch struct{ *pebble.Batch }

// Begin returns an empty batch, with room for about that many bytes.
func (db *DB) Begin(size int) Batch { return Batch{db.NewBatchWithSize(size)} }

// Put stores a value.
func (b Batch) Put(key, value []byte) { _ = b.Set(key, value, nil) }

// Remove deletes a key.
func (b Batch) Remove(key []byte) { _ = b.Delete(key, nil) }

// RemoveRange deletes the keys from start up to, but without, end.
func (b Batch) RemoveRange(start, end []byte) { _ = b.DeleteRange(start, end, nil) }
