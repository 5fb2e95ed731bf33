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
	entries, err := s.Shards[shard].Scan(ctx, s.onStoredClock(f), after, limit)
	listed := make([]Listed, len(entries))
	for i, e := range entries {
		listed[i] = s.listed(e)
	}
	return listed, err
}

func (s *Schedule) onStoredClock(f delay.Filter) delay.Filter {
	if f.Until != 0 {
		f.Until += s.Clock.offset.Load()
	}
	return f
}

// PositionBefore returns the last position of what is due before a time, in epoch milliseconds.
func (s *Schedule) PositionBefore(due int64) delay.Position {
	return delay.Position{Due: due + s.Clock.offset.Load() - 1, ID: math.MaxUint64}
}

// Totals returns [delay.LaneIndex.Totals] of every shard, so a group may come several times.
func (s *Schedule) Totals(ctx context.Context, by delay.Grouping) ([]delay.LaneInfo, error) {
	byShard, err := fromEach(ctx, s.Shards, func(store Store, ctx context.Context) ([]delay.LaneInfo, error) {
		return store.Totals(ctx, by)
	})
	totals := slices.Concat(byShard...)
	offset := s.Clock.offset.Load()
	for i := range totals {
		totals[i].Head -= offset
	}
	return totals, err
}

// Total returns [delay.LaneIndex.Total] of every shard.
func (s *Schedule) Total(ctx context.Context, topic string, level int) ([]delay.LaneInfo, error) {
	totals, err := StoredTotal(ctx, s.Shards, topic, level)
	offset := s.Clock.offset.Load()
	for i := range totals {
		totals[i].Head -= offset
	}
	return totals, err
}

// StoredTotal is [Schedule.Total] for some stores, with the times as they are stored.
func StoredTotal(ctx context.Context, shards []Store, topic string, level int) ([]delay.LaneInfo, error) {
	return fromEach(ctx, shards, func(store Store, ctx context.Context) (delay.LaneInfo, error) {
		return store.Total(ctx, topic, level)
	})
}

// Overdue returns how long the oldest due message has waited, paused topics apart.
func (s *Schedule) Overdue(ctx context.Context) (time.Duration, error) {
	now := s.Clock.Now().UnixMilli()
	due, err := s.firstDue(ctx, now)
	if due.Held == 0 {
		return 0, err
	}
	return time.Duration(now-due.Head) * time.Millisecond, nil
}

// firstDue returns the lane with the earliest head, if that is due by a stored time, and else one that
// holds nothing. It passes over paused topics.
func (s *Schedule) firstDue(ctx context.Context, by int64) (first delay.LaneInfo, err error) {
	byShard, err := fromEach(ctx, s.Shards, func(store Store, ctx context.Context) ([]delay.LaneInfo, error) {
		return store.DueLanes(ctx, by, s.Paused(), 1)
	})
	for _, l := range slices.Concat(byShard...) {
		if first.Held == 0 || l.Head < first.Head {
			first = l
		}
	}
	return first, err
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
	tallies, err := fromEach(ctx, s.Shards, func(store Store, ctx context.Context) ([]int64, error) {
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
	ctx context.Context, shards []Store, read func(Store, context.Context) (T, error),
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
