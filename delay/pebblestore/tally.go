package pebblestore

import (
	"context"
	"encoding/binary"
	"io"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/delay"
)

// sumMerger adds up the changes to a period's count, so that a write need not read it.
var sumMerger = &pebble.Merger{
	Name: "tminus.sum",
	Merge: func(_, value []byte) (pebble.ValueMerger, error) {
		s := new(sum)
		return s, s.MergeNewer(value)
	},
}

type sum int64

var _ pebble.DeletableValueMerger = (*sum)(nil)

func (s *sum) MergeNewer(value []byte) error {
	n, size := binary.Varint(value)
	if size <= 0 {
		return errCorrupt
	}
	*s += sum(n)
	return nil
}

func (s *sum) MergeOlder(value []byte) error { return s.MergeNewer(value) }

func (s *sum) Finish(bool) ([]byte, io.Closer, error) {
	return binary.AppendVarint(nil, int64(*s)), nil, nil
}

// DeletableFinish drops the keys of periods that have emptied.
func (s *sum) DeletableFinish(bool) (value []byte, empty bool, _ io.Closer, _ error) {
	return binary.AppendVarint(nil, int64(*s)), *s == 0, nil, nil
}

// Tally implements [delay.Store].
func (s *Store) Tally(_ context.Context, periods []delay.Period) ([]int64, error) {
	counts := make([]int64, len(periods))
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: []byte{tallyPrefix}, UpperBound: []byte{tallyPrefix + 1}})
	if err != nil {
		return nil, err
	}
	for i, p := range periods {
		if it.SeekPrefixGE(tallyKey(p)) {
			counts[i], _ = binary.Varint(it.Value())
		} else if it.Error() != nil {
			break
		}
	}
	return counts, it.Close()
}
