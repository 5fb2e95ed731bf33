package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
)

// pollEvery is the resolution of a burst's figures.
const pollEvery = 10 * time.Millisecond

// measureBurst first runs a short burst, which warms the endpoint up and shows how
// long the real one will take to send.
func (e *remotingEndpoint) measureBurst(ctx context.Context) (Result, error) {
	if e.cfg.Property == codec.PropertyDelayLevel || e.cfg.Property == compat.PropertyDelaySeconds {
		return Result{Property: e.cfg.Property, Skipped: e.cfg.Property + " cannot name one instant"}, nil
	}
	lead := e.cfg.Lead
	if trialTime := max(e.cfg.WarmUp, time.Second); lead == 0 || e.cfg.WarmUp > 0 {
		trial, err := e.burst(ctx, "burst: warming up", trialTime, trialTime+time.Second, false)
		if err != nil {
			return Result{}, err
		}
		if lead == 0 {
			lead = time.Duration(1.5*float64(e.cfg.Burst)/trial.PerSecond*float64(time.Second)) + 2*time.Second
		}
	}
	e.retried.Store(0)
	r, err := e.burst(ctx, "burst", lead, lead, e.cfg.Bystander)
	if err == nil && r.Messages < e.cfg.Burst {
		err = fmt.Errorf("only %d of %d messages were sent before they fell due, after %s; give a longer --lead",
			r.Messages, e.cfg.Burst, lead.Round(time.Second))
	}
	return r, err
}

// burst sends for sendFor at most, messages that are all due after lead. Nothing
// consumes while they are released: only the ends of the queues are watched.
func (e *remotingEndpoint) burst(
	ctx context.Context, step string, sendFor, lead time.Duration, bystander bool,
) (Result, error) {
	from, err := e.settledEnds(ctx)
	if err != nil {
		return Result{}, err
	}
	// a whole second, which suits a timer with ticks best
	due := time.Now().Add(lead + time.Second).Truncate(time.Second)
	finish := func(time.Duration) (*Delivery, error) { return nil, nil }
	if bystander {
		due = due.Add(time.Second) // for setting it up
		if finish, err = e.beside(ctx, due); err != nil {
			return Result{}, err
		}
	}
	start, series := time.Now(), rand.Uint64()|1
	var sent atomic.Int64
	stop := e.track(step+": sending", func() float64 { return float64(sent.Load()) / float64(e.cfg.Burst) })
	sending, enough := context.WithTimeout(ctx, sendFor)
	defer enough()
	err = e.flood(ctx, series, &sent, sending.Done(),
		func(_ context.Context, n int) (time.Time, bool) { return due, n < e.cfg.Burst })
	stop()
	r := Result{
		Property: e.cfg.Property, Messages: int(sent.Load()),
		PerSecond: float64(sent.Load()) / time.Since(start).Seconds(),
	}
	if err != nil {
		return r, err
	}
	late, err := e.watch(ctx, step, from, r.Messages, due)
	if err == nil {
		r.Bystander, err = finish(time.Since(due))
	}
	if err != nil {
		return r, err
	}

	t := &tally{series: series, seen: make([]bool, r.Messages)}
	defer e.track(step+": checking", t.share)()
	err = e.collect(ctx, t, e.readerFrom(from), func(context.Context) (time.Time, error) { return time.Now(), nil })
	r.Delivery = t.delivery(late)
	return r, err
}

// watch returns, for each of count messages, how long after due it was first seen in a queue.
func (e *remotingEndpoint) watch(
	ctx context.Context, step string, from []int64, count int, due time.Time,
) ([]time.Duration, error) {
	late := make([]time.Duration, 0, count)
	var stored atomic.Int64
	waited := timeShare(time.Until(due))
	defer e.track(step+": waiting", func() float64 {
		return (min(waited(), 1) + float64(stored.Load())/float64(count)) / 2
	})()

	for grew := due; len(late) < count && time.Since(grew) < e.cfg.Patience; {
		ends, err := e.ends(ctx)
		if err != nil {
			return nil, err
		}
		now, total := time.Now(), int64(0)
		for i := range ends {
			total += ends[i] - from[i]
		}
		for int64(len(late)) < min(total, int64(count)) {
			late = append(late, now.Sub(due))
			if now.After(due) {
				grew = now
			}
		}
		stored.Store(total)
		if err := client.Sleep(ctx, pollEvery); err != nil {
			return nil, err
		}
	}
	return late, nil
}
