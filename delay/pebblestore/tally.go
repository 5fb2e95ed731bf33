package pebblestore

import (
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"math"
	"time"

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

// sum must not be a [pebble.DeletableValueMerger]: Pebble 2.1's compactions can panic when one
// drops a key. Counts that have fallen to 0 are left to [txn.sweepTallies].
type sum int64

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

// sweepTallies deletes the counts before every lane's head, which are all 0. It does so once an
// hour, in a write that has changed nothing else yet.
func (tx *txn) sweepTallies() {
	now := tx.s.opts.Clock.Uptime()
	if now-tx.s.swept < time.Hour {
		return
	}
	tx.s.swept = now
	first := cmp.Or(tx.s.lanes.Total("", 0).Head, math.MaxInt64)
	for _, p := range delay.PeriodsOf(first) {
		tx.batch.RemoveRange(tallyKey(delay.Period{Hour: p.Hour}), tallyKey(p))
	}
}

// Tally implements [delay.Store].
func (s *Store) Tally(_ context.Context, periods []delay.Period) ([]int64, error) {
	counts := make([]int64, len(periods))
	it, err := s.db.Iterate(tallyPrefix)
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
