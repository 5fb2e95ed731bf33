package admin

import (
	"cmp"
	"net/http"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

const (
	maxBuckets = 500
	// maxSpan bounds the counters that are read: it is more than the default --max-delay.
	maxSpan = 500 * 24 * time.Hour
)

func (cfg Config) histogram(r exchange) error {

	buckets, err := number(r, "buckets", 60, maxBuckets)
	if err != nil {
		return err
	}
	step, err := delay.ParseDuration(cmp.Or(r.query.Get("step"), "1m"))
	if err != nil {
		return refuse(http.StatusBadRequest, "step: %v", err)
	} else if step == 0 || step%time.Minute != 0 || step > maxSpan/time.Duration(buckets) {
		return refuse(http.StatusBadRequest, "the step is %s, and must be whole minutes, with all %d buckets within %s",
			delay.FormatDuration(step), buckets, delay.FormatDuration(maxSpan))
	}
	from := cfg.Pending.Schedule.Now().Truncate(min(step, time.Hour))
	if text := r.query.Get("from"); text != "" {
		given, err := adminapi.ParseTime(text)
		if err != nil {
			return refuse(http.StatusBadRequest, "from: %v", err)
		} else if given.Time().Sub(from).Abs() > maxSpan {
			return refuse(http.StatusBadRequest, "from is %s, and must be within %s of now", given,
				delay.FormatDuration(maxSpan))
		}
		from = given.Time().Truncate(time.Minute)
	}

	sum, err := cfg.Pending.Summary(r.Context())
	if err != nil {
		return err
	}
	// One more bucket in front reaches back to the head.
	back := min(max(from.Sub(sum.NextDue.Time().Add(-time.Minute).Truncate(time.Hour)), 0), 2*maxSpan)
	if sum.Held == 0 {
		back = 0
	}
	edges := []time.Time{from.Add(-back)}
	for i := range buckets + 1 {
		edges = append(edges, from.Add(time.Duration(i)*step))
	}
	counts, err := cfg.Pending.Schedule.CountDue(r.Context(), edges)
	if err != nil {
		return err
	}
	h := adminapi.Histogram{
		From: adminapi.Time(from.UnixMilli()), StepMs: step.Milliseconds(), Earlier: counts[0], Counts: counts[1:],
		Later: sum.Held,
	}
	for _, n := range counts {
		h.Later = max(h.Later-n, 0) // the two readings are moments apart
	}
	return r.ok(h)
}
