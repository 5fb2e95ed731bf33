package bench

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

const (
	bystanderRate = 200
	// bystanderSpan is how long into a burst the other topic has messages.
	bystanderSpan = 10 * time.Second
)

// beside holds a stream on a topic of its own, which starts to fall due with a burst. The function
// that it returns waits for it, and sums up those that fell due while the burst was draining.
func (e *remotingEndpoint) beside(
	ctx context.Context, due time.Time,
) (finish func(drained time.Duration) (*Delivery, error), err error) {
	cfg := e.cfg
	cfg.Topic = ""
	cfg.Progress = nil
	other, err := connectRemoting(ctx, newEndpoint(cfg))
	if err != nil {
		return nil, err
	}
	t := &tally{series: rand.Uint64() | 1, seen: make([]bool, int(bystanderSpan.Seconds()*bystanderRate))}
	from, err := other.settledEnds(ctx)
	if err == nil {
		err = other.flood(ctx, t.series, new(atomic.Int64), nil, func(_ context.Context, n int) (time.Time, bool) {
			return due.Add(time.Duration(n) * time.Second / bystanderRate), n < len(t.seen)
		})
	}
	if err != nil {
		other.close(ctx)
		return nil, err
	}
	ended := make(chan error, 1)
	go func() {
		defer other.close(ctx)
		ended <- other.collect(ctx, t, other.readerFrom(from),
			func(context.Context) (time.Time, error) { return due.Add(bystanderSpan), nil })
	}()
	return func(drained time.Duration) (*Delivery, error) {
		if err := <-ended; err != nil {
			return nil, err
		}
		var during []time.Duration
		for i, late := range t.late {
			if t.numbers[i] <= int(drained.Seconds()*bystanderRate) {
				during = append(during, late)
			}
		}
		return t.delivery(during), nil
	}, nil
}
