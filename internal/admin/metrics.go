package admin

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/metrics"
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

func (c collector) Collect(ch chan<- prometheus.Metric) {
	out, stats := metrics.Series(ch), c.Hold.Stats()
	sum, unreadable, unwritable := c.survey(context.Background())
	read := unreadable == nil
	if read { // a 0 would be a lie
		for level, t := range sum.Levels {
			out.Gauge("held_messages", "Messages that wait or are in flight, in the whole schedule.", t.Held, "level",
				strconv.Itoa(level))
		}
		out.Gauge("parked_messages", "Messages that the broker refused, and that wait for an operator.", sum.Parked)
		out.Gauge("unconfirmed_messages", "Copies of releases that a broker has not flushed or replicated.",
			sum.Unconfirmed)
		out.Put(prometheus.GaugeValue, "oldest_overdue_seconds",
			"How long the oldest due message has waited, paused topics apart.", sum.Overdue.Seconds())
		unreadable = unwritable
	}
	out.Up("store_up", "Whether the schedule can be read and written.", unreadable)
	out.Put(prometheus.GaugeValue, "store_full_ratio",
		"How near the store is to refusing sends: to --min-free-disk, or to maxmemory.", c.StoreFullness())
	out.Gauge("paused_topics", "Topics whose releases are paused.", int64(len(c.Pending.Schedule.Paused())))
	out.Gauge("shards", "Shards of the schedule.", int64(stats.Shards))
	out.Gauge("shards_led", "Shards whose messages this replica releases.", int64(stats.Leading))
	for _, p := range c.Pending.Peers(sum) {
		if p.Broker == "" {
			out.Up("name_server_up", "Whether a name server answers.", p.Trouble, "addr", p.Addr)
			continue
		}
		out.Up("broker_up", "Whether a broker's master answers, and takes sends.", p.Trouble, "broker", p.Broker)
		if read {
			out.Gauge("broker_held_messages", "Messages that wait or are in flight, by the broker that they are for.",
				cmp.Or(sum.Brokers[p.Broker], &adminapi.Totals{}).Held, "broker", p.Broker)
		}
	}

	const accepted = "Delayed sends taken, by who holds them: " +
		"tminus, or the broker after a translation or as they were."
	for action, name := range []string{policy.Hold: "held", policy.Edit: "translated", policy.Pass: "passed"} {
		out.Counter("accepted_total", accepted, stats.Decided[action], "action", name)
	}
	for _, reason := range policy.Reasons() {
		out.Counter("refused_total", "Delayed sends refused.", stats.Refused[reason], "reason", string(reason))
	}
	out.Counter("suspicious_times_total", "Sends whose time looked like seconds or a duration, and that went at once.",
		stats.Suspicious)
	out.Counter("released_total", "Messages delivered to a broker.", stats.Released)
	out.Counter("rerouted_total", "Those of them that went to another broker than their own.", stats.Rerouted)
	const unconfirmed = "Releases not yet flushed or replicated, by their end: confirmed, sent again, or given up."
	out.Counter("unconfirmed_total", unconfirmed, stats.Confirmed, "outcome", "confirmed")
	out.Counter("unconfirmed_total", unconfirmed, stats.Resent, "outcome", "resent")
	out.Counter("unconfirmed_total", unconfirmed, stats.GivenUp, "outcome", "given_up")
	out.Counter("parked_total", "Messages parked.", stats.Parked)
	out.Counter("cancelled_total", "Messages cancelled, recalled or purged.", stats.Cancelled)
	out.Counter("replaced_total", "Named timers replaced by a later send.", stats.Replaced)
	out.Counter("history_skipped_total", "Events left out of the history, as the store was full.", stats.Skipped)
	out.Counter("rescheduled_total", "Messages rescheduled, released early or retried.", stats.Rescheduled)
	out.Counter("back_offs_total", "Times that a lane had to wait for its broker.", stats.BackOffs)
	out.Counter("clock_steps_total", "Steps of the wall clock.", stats.ClockSteps)
	for level := range sum.Levels {
		if _, seen := stats.Lateness[level]; !seen { // a rate needs the 0 before the first release
			writeLateness(out, level, hold.Lateness{})
		}
	}
	for level, l := range stats.Lateness {
		writeLateness(out, level, l)
	}
	writeLoad(out, c.Load())
}

var latenessDesc = prometheus.NewDesc("lateness_seconds", "From a message's due time to the broker's acknowledgement.",
	[]string{"level"}, nil)

func writeLateness(out metrics.Series, level int, l hold.Lateness) {
	buckets, sum := map[float64]uint64{}, int64(0)
	for i, bound := range hold.LatenessBounds {
		sum += l.Buckets[i]
		buckets[bound.Seconds()] = uint64(sum)
	}
	out <- prometheus.MustNewConstHistogram(latenessDesc, uint64(l.Count), l.Seconds, buckets, strconv.Itoa(level))
}
