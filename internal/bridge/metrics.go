package bridge

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// NewMetrics returns a value for [RunOptions.Metrics], and the handler that shows it.
func NewMetrics() (prometheus.Registerer, http.Handler) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry, promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("tminus_bridge_"+name, help, labels, nil)
}

// The label is a source topic that the operator named, or a named group's retry topic.
var topicMetrics = []struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(*Counts) int64
}{
	{
		describe("copied_total", "Messages copied.", "topic"), prometheus.CounterValue,
		func(c *Counts) int64 { return c.Copied },
	},
	{
		describe("copied_bytes_total", "Bytes of bodies copied.", "topic"), prometheus.CounterValue,
		func(c *Counts) int64 { return c.Bytes },
	},
	{
		describe("echoes_total", "Messages not copied because they came from the target.", "topic"),
		prometheus.CounterValue, func(c *Counts) int64 { return c.Echoes },
	},
	{
		describe("expired_total", "Messages that expired at the source before they were copied.", "topic"),
		prometheus.CounterValue, func(c *Counts) int64 { return c.Expired },
	},
	{
		describe("refused_total", "Messages given up because the target would not store them.", "topic"),
		prometheus.CounterValue, func(c *Counts) int64 { return c.Refused },
	},
	{
		describe("lag_messages", "Messages still to copy.", "topic"), prometheus.GaugeValue,
		func(c *Counts) int64 { return c.Lag },
	},
	{
		describe("stalled_queues", "Source queues whose last attempt failed.", "topic"), prometheus.GaugeValue,
		func(c *Counts) int64 { return c.Stalled },
	},
}

var (
	failuresMetric   = describe("failures_total", "Attempts that failed, by the side at fault.", "side")
	checkpointMetric = describe("checkpoint_timestamp_seconds", "When the checkpoint was last up to date.")
)

// collector reads a run's counts when it is scraped.
type collector struct{ *runner }

func (c collector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c collector) Collect(out chan<- prometheus.Metric) {
	var metrics []prometheus.Metric
	c.change(func() {
		for topic, counts := range c.tally() {
			for _, m := range topicMetrics {
				metrics = append(metrics,
					prometheus.MustNewConstMetric(m.desc, m.kind, float64(m.value(counts)), topic))
			}
		}
		for _, side := range []string{sourceSide, targetSide} {
			metrics = append(metrics,
				prometheus.MustNewConstMetric(failuresMetric, prometheus.CounterValue, float64(c.failures[side]), side))
		}
		metrics = append(metrics,
			prometheus.MustNewConstMetric(checkpointMetric, prometheus.GaugeValue, float64(c.savedAt.Unix())))
	})
	for _, m := range metrics {
		out <- m
	}
}
