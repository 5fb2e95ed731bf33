package bench

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/wire"
)

// ends returns each queue's next offset.
func (e *endpoint) ends(ctx context.Context) ([]int64, error) {
	offsets := make([]int64, len(e.queues))
	asking, ctx := errgroup.WithContext(ctx)
	for i, q := range e.queues {
		asking.Go(func() (err error) {
			e.asked.Add(1)
			defer e.answered.Add(1)
			offsets[i], err = e.reading.MaxOffset(ctx, q)
			return err
		})
	}
	return offsets, asking.Wait()
}

// settledEnds waits for them to stand still: a broker shows a message in its queue
// a moment after it has acknowledged it.
func (e *endpoint) settledEnds(ctx context.Context) (ends []int64, err error) {
	for range 50 {
		before := ends
		if ends, err = e.ends(ctx); err != nil || slices.Equal(ends, before) {
			return ends, err
		}
		if err := client.Sleep(ctx, 200*time.Millisecond); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("something else is writing to topic %s; name a quiet one with --topic", e.cfg.Topic)
}

// pull makes one long poll, and returns the offset for the next.
func (e *endpoint) pull(ctx context.Context, q wire.Queue, offset int64, saw func(body []byte)) (int64, error) {
	e.asked.Add(1)
	pulled, err := e.reading.Pull(ctx,
		wire.PullRequest{Group: e.cfg.Group, Queue: q, Offset: offset, Wait: 10 * time.Second})
	e.answered.Add(1)
	if err != nil {
		return 0, err
	}
	for rest := pulled.Records; len(rest) > 0; {
		var record codec.RawRecord
		if record, rest, err = codec.NextRecord(rest); err != nil {
			return 0, err
		}
		saw(record.Decode().Body)
	}
	return pulled.Next, nil
}

// follow reads every queue from the given offsets with long polls, until ctx ends.
func (e *endpoint) follow(ctx context.Context, from []int64, saw func(stamp, time.Time)) error {
	readers, reading := errgroup.WithContext(ctx)
	for i, q := range e.queues {
		readers.Go(func() (err error) {
			for offset := from[i]; err == nil; {
				offset, err = e.pull(reading, q, offset, func(body []byte) { saw(readStamp(body), time.Now()) })
			}
			return err
		})
	}
	if err := readers.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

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
	ctx context.Context, t *tally, from []int64, produce func(context.Context) (time.Time, error),
) error {
	both, ctx := errgroup.WithContext(ctx)
	reading, stop := context.WithCancel(ctx)
	defer stop()
	both.Go(func() error { return e.follow(reading, from, t.saw) })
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
