package bridge

import "time"

// Counts are of one topic, or of all.
type Counts struct {
	// Copied, Bytes and Echoes count from the start of this run. Echoes came from the target, and were not sent back.
	Copied int64 `json:"copied"`
	Bytes  int64 `json:"bytes"`
	Echoes int64 `json:"echoes"`
	// Expired and Refused are lost, in this run or an earlier one.
	Expired int64 `json:"expired"`
	Refused int64 `json:"refused"`
	// Lag is the messages still to copy, as far as the source could be asked.
	Lag int64 `json:"lag"`
	// Stalled is the source queues whose last attempt failed.
	Stalled int64 `json:"stalled_queues"`
}

// Status is a run's progress.
type Status struct {
	Counts
	PerSecond float64 `json:"per_second"`
	// SecondsLeft is nil while the lag is not shrinking.
	SecondsLeft *float64 `json:"seconds_left"`
}

// tally returns the counts by source topic. It needs r.mu.
func (r *runner) tally() map[string]*Counts {
	topics := map[string]*Counts{}
	for topic, counts := range r.counts {
		topics[topic] = new(*counts)
	}
	for _, l := range r.state.lanes() {
		c := topics[l.Source.Topic]
		c.Expired += l.Expired.Count
		c.Refused += l.Refused.Count
		c.Lag += max(l.sourceEnd-l.Next, 0)
		if l.stalled {
			c.Stalled++
		}
	}
	return topics
}

func (r *runner) report(m *meter) Status {
	var all Counts
	r.change(func() {
		for _, c := range r.tally() {
			all.Copied += c.Copied
			all.Bytes += c.Bytes
			all.Echoes += c.Echoes
			all.Expired += c.Expired
			all.Refused += c.Refused
			all.Lag += c.Lag
			all.Stalled += c.Stalled
		}
	})
	status := m.read(all, time.Now())
	if r.opts.Progress != nil {
		r.opts.Progress(status)
	}
	return status
}

// meter turns counts into rates, in which the last several seconds weigh most.
type meter struct {
	at     time.Time
	last   *Counts
	window struct{ seconds, copied, gained float64 }
}

func (m *meter) read(now Counts, at time.Time) Status {
	const decay = 0.8
	w, status := &m.window, Status{Counts: now}
	if m.last != nil {
		w.seconds = decay*w.seconds + at.Sub(m.at).Seconds()
		w.copied = decay*w.copied + float64(now.Copied-m.last.Copied)
		w.gained = decay*w.gained + float64(m.last.Lag-now.Lag) // producers go on writing, so this is less
	}
	m.last = &now
	m.at = at
	if w.seconds > 0 {
		status.PerSecond = w.copied / w.seconds
	}
	if now.Lag == 0 && now.Stalled == 0 {
		status.SecondsLeft = new(0.0)
	} else if w.gained >= 1 && now.Stalled == 0 {
		status.SecondsLeft = new(float64(now.Lag) * w.seconds / w.gained)
	}
	return status
}
