package broker

// A tally is an amount of traffic.
type tally struct {
	messages, bytes int64
	times           int64 // the sends or pulls that carried them
}

func (t *tally) add(more tally) {
	t.messages += more.messages
	t.bytes += more.bytes
	t.times += more.times
}

// A period is a recent stretch of time, which moves on in steps. All times are in milliseconds.
type period struct {
	step, steps int64
	// running makes the unfinished step the last one. Without it, a long period would show
	// nothing new for a long time.
	running bool
}

// The periods over which Apache's brokers report.
var (
	lastTenSeconds = period{step: 1000, steps: 10}
	lastMinute     = period{step: 10_000, steps: 6}
	lastTenMinutes = period{step: 10_000, steps: 60}
	lastHour       = period{step: 600_000, steps: 6, running: true}
	lastDay        = period{step: 3_600_000, steps: 24, running: true}
)

// A meter sums traffic over some periods. It is not safe for concurrent use.
type meter []window

// A window is a ring with a bucket for each step of its period.
type window struct {
	period
	buckets []bucket
}

type bucket struct {
	step int64 // counted from the epoch
	tally
}

func newMeter(periods ...period) meter {
	m := make(meter, len(periods))
	for i, p := range periods {
		m[i] = window{p, make([]bucket, p.steps+1)}
	}
	return m
}

func (m meter) add(now int64, t tally) {
	for _, w := range m {
		step := now / w.step
		b := &w.buckets[uint64(step)%uint64(len(w.buckets))]
		if b.step != step {
			*b = bucket{step: step}
		}
		b.add(t)
	}
}

// A reading is the traffic of one period.
type reading struct {
	tally
	seconds float64 // the part of the period in which the broker was running
}

func (r reading) perSecond(n int64) float64 { return float64(n) / r.seconds }

// read sums one of the meter's periods, for a broker that has run since started.
func (m meter) read(p period, started, now int64) reading {
	last := now/p.step - 1
	if p.running {
		last++
	}
	first := last - p.steps + 1
	from, until := max(first*p.step, started), min((last+1)*p.step, now)
	r := reading{seconds: max(float64(until-from)/1000, 1)}
	for _, w := range m {
		if w.period != p {
			continue
		}
		for _, b := range w.buckets {
			if first <= b.step && b.step <= last {
				r.add(b.tally)
			}
		}
	}
	return r
}
