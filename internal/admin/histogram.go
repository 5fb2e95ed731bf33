package admin

import (
	"cmp"
	"net/http"
	"strings"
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
	edges, step, err := bucketsOf(r, cfg.Pending.Schedule.Now())
	if err != nil {
		return err
	}
	sum, err := cfg.Pending.Total(r.Context(), "", 0)
	if err != nil {
		return err
	}
	// One more bucket in front reaches back to the head.
	from := edges[0]
	back := min(max(from.Sub(sum.NextDue.Time().Add(-time.Minute).Truncate(time.Hour)), 0), 2*maxSpan)
	if sum.Held == 0 {
		back = 0
	}
	counts, err := cfg.Pending.Schedule.CountDue(r.Context(), append([]time.Time{from.Add(-back)}, edges...))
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

// bucketsOf returns where each bucket starts, and where the last ends. The step is 0 if the request lists those times.
func bucketsOf(r exchange, now time.Time) (edges []time.Time, step time.Duration, err error) {
	if r.query.Has("edges") {
		if len(r.query) > 1 {
			return nil, 0, refuse(http.StatusBadRequest,
				"edges takes the place of from, step and buckets; give it alone")
		}
		edges, err = parseEdges(r.query.Get("edges"), now)
		return edges, 0, err
	}

	buckets, err := number(r, "buckets", 60, maxBuckets)
	if err != nil {
		return nil, 0, err
	}
	step, err = delay.ParseDuration(cmp.Or(r.query.Get("step"), "1m"))
	if err != nil {
		return nil, 0, refuse(http.StatusBadRequest, "step: %v", err)
	} else if step == 0 || step%time.Minute != 0 || step > maxSpan/time.Duration(buckets) {
		return nil, 0, refuse(http.StatusBadRequest,
			"the step is %s, and must be whole minutes, with all %d buckets within %s",
			delay.FormatDuration(step), buckets, delay.FormatDuration(maxSpan))
	}
	from := now.Truncate(min(step, time.Hour))
	if text := r.query.Get("from"); text != "" {
		if from, err = parseEdge("from", text, now); err != nil {
			return nil, 0, err
		}
	}
	for i := range buckets + 1 {
		edges = append(edges, from.Add(time.Duration(i)*step))
	}
	return edges, step, nil
}

// parseEdges reads buckets that may differ in length, as local days do when the clocks change.
func parseEdges(list string, now time.Time) ([]time.Time, error) {
	texts := strings.Split(list, ",")
	if len(texts) < 2 || len(texts) > maxBuckets+1 {
		return nil, refuse(http.StatusBadRequest, "edges has %d times; give from 2 to %d, with commas between",
			len(texts), maxBuckets+1)
	}
	var edges []time.Time
	for i, text := range texts {
		edge, err := parseEdge("an edge", text, now)
		if err != nil {
			return nil, err
		}
		if i > 0 && (!edge.After(edges[i-1]) || edge.Sub(edges[0]) > maxSpan) {
			return nil, refuse(http.StatusBadRequest,
				"edge %d is %.40q, and must be in a later minute than the one before, and within %s of the first",
				i+1, text, delay.FormatDuration(maxSpan))
		}
		edges = append(edges, edge)
	}
	return edges, nil
}

// parseEdge rounds down to a minute, which is the shortest period that a store counts.
func parseEdge(name, text string, now time.Time) (time.Time, error) {
	given, err := adminapi.ParseTime(text)
	if err != nil {
		return time.Time{}, refuse(http.StatusBadRequest, "%s: %v", name, err)
	} else if given.Time().Sub(now).Abs() > maxSpan {
		return time.Time{}, refuse(http.StatusBadRequest, "%s is %s, and must be within %s of now", name, given,
			delay.FormatDuration(maxSpan))
	}
	return given.Time().Truncate(time.Minute), nil
}
