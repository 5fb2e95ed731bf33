package bench

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/internal/client"
)

// measureSteady sends on a fixed timetable, so a slow endpoint cannot lighten its own load.
func (e *endpoint) measureSteady(ctx context.Context) (Result, error) {
	if _, err := e.stream(ctx, "steady: warming up", e.cfg.WarmUp); err != nil {
		return Result{}, err
	}
	return e.stream(ctx, "steady", e.cfg.Duration)
}

func (e *endpoint) stream(ctx context.Context, step string, length time.Duration) (Result, error) {
	r := Result{Property: e.cfg.Property, Messages: int(min(length.Seconds()*float64(e.cfg.Rate), maxMessages))}
	if r.Messages == 0 {
		return r, nil
	}
	read, err := e.protocol.tail(ctx)
	if err != nil {
		return r, err
	}
	t := &tally{series: rand.Uint64() | 1, seen: make([]bool, r.Messages)}
	var sent atomic.Int64
	defer e.track(step, func() float64 { return (float64(sent.Load())/float64(r.Messages) + t.share()) / 2 })()

	err = e.collect(ctx, t, read, func(ctx context.Context) (time.Time, error) {
		start := time.Now()
		err := e.flood(ctx, t.series, &sent, nil, func(ctx context.Context, n int) (time.Time, bool) {
			at := start.Add(time.Duration(n) * time.Second / time.Duration(e.cfg.Rate))
			ok := n < r.Messages && client.Sleep(ctx, time.Until(at)) == nil
			return time.Now().Add(e.cfg.Delay), ok
		})
		now := time.Now()
		r.PerSecond = float64(r.Messages) / max(now.Sub(start), length).Seconds()
		_, last := e.ask(now.Add(e.cfg.Delay), now)
		return last, err
	})
	r.Delivery = t.delivery(t.late)
	return r, err
}
