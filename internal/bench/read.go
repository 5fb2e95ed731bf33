package bench

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/internal/client"
)

// tally is the arrivals of one series.
type tally struct {
	series uint64

	mu       sync.Mutex
	seen     []bool
	late     []time.Duration // of first arrivals
	numbers  []int           // of the same
	repeated int
	latest   time.Time // the last arrival
}

func (t *tally) saw(s stamp, at time.Time) {
	if s.series != t.series || s.number < 0 || s.number >= len(t.seen) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latest = at
	if t.seen[s.number] {
		t.repeated++
	} else {
		t.seen[s.number] = true
		t.late = append(t.late, at.Sub(s.due))
		t.numbers = append(t.numbers, s.number)
	}
}

func (t *tally) share() float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return float64(len(t.late)) / float64(len(t.seen))
}

// await returns once all have arrived, or none has for patience, counted from due at the earliest.
func (t *tally) await(ctx context.Context, due time.Time, patience time.Duration) error {
	for t.share() < 1 {
		t.mu.Lock()
		quiet := min(time.Since(due), time.Since(t.latest))
		t.mu.Unlock()
		if quiet > patience {
			return nil
		}
		if err := client.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// collect reads the series while produce runs, and then until it is all there.
// produce returns when the last of it is due.
func (e *endpoint) collect(
	ctx context.Context, t *tally, read reader, produce func(context.Context) (time.Time, error),
) error {
	both, ctx := errgroup.WithContext(ctx)
	reading, stop := context.WithCancel(ctx)
	defer stop()
	both.Go(func() error { return read(reading, t.saw) })
	both.Go(func() error {
		defer stop()
		due, err := produce(ctx)
		if err != nil {
			return err
		}
		return t.await(ctx, due, e.cfg.Patience)
	})
	return both.Wait()
}

// delivery sums the tally up, with the given latenesses. It sorts them.
func (t *tally) delivery(late []time.Duration) *Delivery {
	d := &Delivery{Missing: len(t.seen) - len(t.late), Repeated: t.repeated}
	if len(late) == 0 {
		return d
	}
	slices.Sort(late)
	d.Early, _ = slices.BinarySearch(late, 0)
	for p := range 101 { // by nearest rank
		d.Percentiles = append(d.Percentiles, float64(late[max((len(late)*p+99)/100, 1)-1].Microseconds())/1000)
	}
	d.Min = d.Percentiles[0]
	d.P50 = d.Percentiles[50]
	d.P99 = d.Percentiles[99]
	d.Max = d.Percentiles[100]
	return d
}
