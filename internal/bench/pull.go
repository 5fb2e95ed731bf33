package bench

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// pullStock is few enough for a broker to serve from memory.
	pullStock = 20_000
	// pullersPerQueue stands for that many consumer groups.
	pullersPerQueue = 4
)

// measurePulls reads the same messages again and again.
func (e *remotingEndpoint) measurePulls(ctx context.Context) (Result, error) {
	from, err := e.settledEnds(ctx)
	if err != nil {
		return Result{}, err
	}
	stock := max(min(pullStock, (32<<20)/e.cfg.Size), len(e.queues))
	if err := e.flood(ctx, rand.Uint64(), new(atomic.Int64), nil,
		func(_ context.Context, n int) (time.Time, bool) { return time.Time{}, n < stock }); err != nil {
		return Result{}, err
	}
	to, err := e.settledEnds(ctx)
	if err != nil {
		return Result{}, err
	}
	return e.timed("pull", func(d time.Duration, count *atomic.Int64) error {
		readers, ctx := errgroup.WithContext(ctx)
		start := time.Now()
		for n := range pullersPerQueue * len(e.queues) {
			readers.Go(func() error {
				i := n % len(e.queues)
				for offset := from[i]; time.Since(start) < d; {
					next, err := e.pull(ctx, e.queues[i], offset, func([]byte) { count.Add(1) })
					if offset = next; err != nil {
						return err
					} else if offset >= to[i] {
						offset = from[i]
					}
				}
				return nil
			})
		}
		return readers.Wait()
	})
}
