package hold

import (
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/delay"
)

// shardReaders is how many shards are read at a time.
const shardReaders = 16

// Scan returns up to limit entries of one shard that match and come after a position, in order.
func (s *Schedule) Scan(
	ctx context.Context, shard int, f delay.Filter, after delay.Position, limit int,
) ([]Listed, error) {
	if f.Until != 0 {
		f.Until += s.clock.offset.Load()
	}
	entries, err := s.shards[shard].Scan(ctx, f, after, limit)
	listed := make([]Listed, len(entries))
	for i, e := range entries {
		listed[i] = s.listed(e)
	}
	return listed, err
}

// PositionBefore returns the last position of what is due before a time, in epoch milliseconds.
func (s *Schedule) PositionBefore(due int64) delay.Position {
	return delay.Position{Due: due + s.clock.offset.Load() - 1, ID: math.MaxUint64}
}

// Lanes returns the lanes of every shard.
func (s *Schedule) Lanes(ctx context.Context) ([]delay.LaneInfo, error) {
	lanes, err := StoredLanes(ctx, s.shards)
	offset := s.clock.offset.Load()
	for i := range lanes {
		lanes[i].Head -= offset
	}
	return lanes, err
}

// StoredLanes returns the lanes of some stores, with their times as they are stored.
func StoredLanes(ctx context.Context, shards []delay.Store) ([]delay.LaneInfo, error) {
	lanes, err := fromEach(ctx, shards, func(ctx context.Context, store delay.Store) ([]delay.LaneInfo, error) {
		return store.Lanes(ctx)
	})
	return slices.Concat(lanes...), err
}

// CountDue returns how many held messages fall due between each edge and the next. The edges
// are ascending whole minutes. It reads a counter for each whole hour, and for each other minute.
func (s *Schedule) CountDue(ctx context.Context, edges []time.Time) ([]int64, error) {
	var periods []delay.Period
	var bucketOf []int
	offset := s.clock.Offset().Round(time.Minute)
	for bucket := range len(edges) - 1 {
		for _, p := range periodsBetween(edges[bucket].Add(offset), edges[bucket+1].Add(offset)) {
			periods = append(periods, p)
			bucketOf = append(bucketOf, bucket)
		}
	}
	tallies, err := fromEach(ctx, s.shards, func(ctx context.Context, store delay.Store) ([]int64, error) {
		return store.Tally(ctx, periods)
	})
	if err != nil {
		return nil, err
	}
	counts := make([]int64, len(edges)-1)
	for _, tally := range tallies {
		for i, n := range tally {
			counts[bucketOf[i]] += n
		}
	}
	return counts, nil
}

func periodsBetween(t, end time.Time) (periods []delay.Period) {
	for t.Before(end) {
		minuteAndHour := delay.PeriodsOf(t.UnixMilli())
		if t.Equal(t.Truncate(time.Hour)) && end.Sub(t) >= time.Hour {
			periods = append(periods, minuteAndHour[1])
			t = t.Add(time.Hour)
		} else {
			periods = append(periods, minuteAndHour[0])
			t = t.Add(time.Minute)
		}
	}
	return periods
}

// fromEach returns what read returns for each store.
func fromEach[T any](
	ctx context.Context, shards []delay.Store, read func(context.Context, delay.Store) (T, error),
) ([]T, error) {
	results := make([]T, len(shards))
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(shardReaders)
	for i, store := range shards {
		all.Go(func() (err error) {
			results[i], err = read(ctx, store)
			return err
		})
	}
	if err := all.Wait(); err != nil {
		return nil, err
	}
	return results, nil
}
