package admin

import (
	"context"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/policy"
)

// No label has anything that a client chose: levels, reasons and brokers are all few.
func (cfg Config) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	prometheus.WrapRegistererWithPrefix("tminus_", registry).MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{cfg})
	return promhttp.HandlerFor(registry,
		promhttp.HandlerOpts{MaxRequestsInFlight: 8, ErrorHandling: promhttp.ContinueOnError})
}

// collector reads everything at the time of a scrape, so the serving path knows nothing of Prometheus.
type collector struct{ Config }

func (collector) Describe(chan<- *prometheus.Desc) {}

type series chan<- prometheus.Metric

// put takes labels as names and values in turn.
func (out series) put(kind prometheus.ValueType, name, help string, value float64, labels ...string) {
	var names, values []string
	for i := 0; i < len(labels); i += 2 {
		names = append(names, labels[i])
		values = append(values, labels[i+1])
	}
	// It fails only for a label that is not UTF-8, and one broker's name must not cost the rest.
	m, err := prometheus.NewConstMetric(prometheus.NewDesc(name, help, names, nil), kind, value, values...)
	if err == nil {
		out <- m
	}
}

func (out series) counter(name, help string, value int64, labels ...string) {
	out.put(prometheus.CounterValue, name, help, float64(value), labels...)
}

func (out series) gauge(name, help string, value int64, labels ...string) {
	out.put(prometheus.GaugeValue, name, help, float64(value), labels...)
}

func (out series) up(name, help string, trouble error, labels ...string) {
	if trouble == nil {
		out.gauge(name, help, 1, labels...)
	} else {
		out.gauge(name, help, 0, labels...)
	}
}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	out, stats := series(ch), c.Hold.Stats()
	sum, unreadable, unwritable := c.survey(context.Background())
	if unreadable == nil { // a 0 would be a lie
		for level, t := range sum.Levels {
			out.gauge("held_messages", "Messages that wait or are in flight, in the whole schedule.", t.Held, "level",
				strconv.Itoa(level))
		}
		out.gauge("parked_messages", "Messages that the broker refused, and that wait for an operator.", sum.Parked)
		out.gauge("unconfirmed_messages", "Copies of releases that a broker has not flushed or replicated.",
			sum.Unconfirmed)
		out.put(prometheus.GaugeValue, "oldest_overdue_seconds",
			"How long the oldest due message has waited, paused topics apart.", sum.Overdue.Seconds())
		unreadable = unwritable
	}
	out.up("store_up", "Whether the schedule can be read and written.", unreadable)
	out.gauge("paused_topics", "Topics whose releases are paused.", int64(len(c.Pending.Schedule.Paused())))
	out.gauge("shards", "Shards of the schedule.", int64(stats.Shards))
	out.gauge("shards_led", "Shards whose messages this replica releases.", int64(stats.Leading))
	for _, p := range c.Pending.Peers(sum) {
		if p.Broker == "" {
			out.up("name_server_up", "Whether a name server answers.", p.Trouble, "addr", p.Addr)
		} else {
			out.up("broker_up", "Whether a broker's master answers, and takes sends.", p.Trouble, "broker", p.Broker)
		}
	}

	const accepted = "Delayed sends taken, by who holds them: " +
		"tminus, or the broker after a translation or as they were."
	out.counter("accepted_total", accepted, stats.Accepted, "action", "held")
	out.counter("accepted_total", accepted, stats.Translated, "action", "translated")
	out.counter("accepted_total", accepted, stats.Passed, "action", "passed")
	for _, reason := range policy.Reasons() {
		out.counter("refused_total", "Delayed sends refused.", stats.Refused[reason], "reason", string(reason))
	}
	out.counter("suspicious_times_total", "Sends whose time looked like seconds or a duration, and that went at once.",
		stats.Suspicious)
	out.counter("released_total", "Messages delivered to a broker.", stats.Released)
	out.counter("rerouted_total", "Those of them that went to another broker than their own.", stats.Rerouted)
	const unconfirmed = "Releases answered 10, 11 or 12, by how they ended: confirmed later, sent again, or given up."
	out.counter("unconfirmed_total", unconfirmed, stats.Confirmed, "outcome", "confirmed")
	out.counter("unconfirmed_total", unconfirmed, stats.Resent, "outcome", "resent")
	out.counter("unconfirmed_total", unconfirmed, stats.GivenUp, "outcome", "given_up")
	out.counter("parked_total", "Messages parked.", stats.Parked)
	out.counter("cancelled_total", "Messages cancelled, recalled or purged.", stats.Cancelled)
	out.counter("rescheduled_total", "Messages rescheduled, released early or retried.", stats.Rescheduled)
	out.counter("back_offs_total", "Times that a lane had to wait for its broker.", stats.BackOffs)
	out.counter("clock_steps_total", "Steps of the wall clock.", stats.ClockSteps)
	for level := range sum.Levels {
		if _, seen := stats.Lateness[level]; !seen { // a rate needs the 0 before the first release
			out.lateness(level, hold.Lateness{})
		}
	}
	for level, l := range stats.Lateness {
		out.lateness(level, l)
	}
	out.load(c.Load())
}

var latenessDesc = prometheus.NewDesc("lateness_seconds", "From a message's due time to the broker's acknowledgement.",
	[]string{"level"}, nil)

func (out series) lateness(level int, l hold.Lateness) {
	buckets, sum := map[float64]uint64{}, int64(0)
	for i, bound := range hold.LatenessBounds {
		sum += l.Buckets[i]
		buckets[bound.Seconds()] = uint64(sum)
	}
	out <- prometheus.MustNewConstHistogram(latenessDesc, uint64(l.Count), l.Seconds, buckets, strconv.Itoa(level))
}
