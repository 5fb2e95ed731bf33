package hold

import (
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/delay"
)

// workers is how many shards or messages are worked on at a time. It hides Redis's round trips,
// and lets edits share a sync.
const workers = 16

// Scan returns up to limit entries of one shard that match and come after a position, in order.
func (s *Schedule) Scan(
	ctx context.Context, shard int, f delay.Filter, after delay.Position, limit int,
) ([]Listed, error) {
	if f.Until != 0 {
		f.Until += s.Clock.offset.Load()
	}
	entries, err := s.Shards[shard].Scan(ctx, f, after, limit)
	listed := make([]Listed, len(entries))
	for i, e := range entries {
		listed[i] = s.listed(e)
	}
	return listed, err
}

// PositionBefore returns the last position of what is due before a time, in epoch milliseconds.
func (s *Schedule) PositionBefore(due int64) delay.Position {
	return delay.Position{Due: due + s.Clock.offset.Load() - 1, ID: math.MaxUint64}
}

// Lanes returns the lanes of every shard.
func (s *Schedule) Lanes(ctx context.Context) ([]delay.LaneInfo, error) {
	lanes, err := StoredLanes(ctx, s.Shards)
	offset := s.Clock.offset.Load()
	for i := range lanes {
		lanes[i].Head -= offset
	}
	return lanes, err
}

// StoredLanes returns the lanes of some stores, with their times as they are stored.
func StoredLanes(ctx context.Context, shards []delay.Store) ([]delay.LaneInfo, error) {
	lanes, err := fromEach(ctx, shards, delay.Store.Lanes)
	return slices.Concat(lanes...), err
}

// CountDue returns how many held messages fall due between each edge and the next. The edges
// are ascending whole minutes. It reads a counter for each whole hour, and for each other minute.
func (s *Schedule) CountDue(ctx context.Context, edges []time.Time) ([]int64, error) {
	var periods []delay.Period
	var bucketOf []int
	offset := s.Clock.Offset().Round(time.Minute)
	for bucket := range len(edges) - 1 {
		for _, p := range periodsBetween(edges[bucket].Add(offset), edges[bucket+1].Add(offset)) {
			periods = append(periods, p)
			bucketOf = append(bucketOf, bucket)
		}
	}
	tallies, err := fromEach(ctx, s.Shards, func(store delay.Store, ctx context.Context) ([]int64, error) {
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
	ctx context.Context, shards []delay.Store, read func(delay.Store, context.Context) (T, error),
) ([]T, error) {
	results := make([]T, len(shards))
	err := InParallel(ctx, len(shards), func(ctx context.Context, i int) (err error) {
		results[i], err = read(shards[i], ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

// InParallel calls f for each number below n, and stops at the first error.
func InParallel(ctx context.Context, n int, f func(ctx context.Context, i int) error) error {
	all, ctx := errgroup.WithContext(ctx)
	for worker := range min(n, workers) {
		all.Go(func() error {
			for i := worker; i < n; i += workers {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := f(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return all.Wait()
}
