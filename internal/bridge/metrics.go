package bridge

import (
	"maps"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tminus-mq/tminus/internal/metrics"
)

// NewMetrics returns a value for [RunOptions.Metrics], and the handler that shows it.
func NewMetrics() (prometheus.Registerer, http.Handler) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	prefixed := prometheus.WrapRegistererWithPrefix("tminus_bridge_", registry)
	return prefixed, promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// collect reads a run's counts when it is scraped. A topic is a source topic that the operator named,
// or a named group's retry topic.
func (r *runner) collect(ch chan<- prometheus.Metric) {
	r.mu.Lock()
	topics := r.tally()
	failures := maps.Clone(r.failures)
	savedAt := r.savedAt
	r.mu.Unlock()

	out := metrics.Series(ch)
	for name, c := range topics {
		out.Counter("copied_total", "Messages copied.", c.Copied, "topic", name)
		out.Counter("copied_bytes_total", "Bytes of bodies copied.", c.Bytes, "topic", name)
		out.Counter("echoes_total", "Messages not copied because they came from the target.", c.Echoes, "topic", name)
		out.Counter("expired_total", "Messages that expired at the source before they were copied.",
			c.Expired, "topic", name)
		out.Counter("refused_total", "Messages given up because the target would not store them.",
			c.Refused, "topic", name)
		out.Gauge("lag_messages", "Messages still to copy.", c.Lag, "topic", name)
		out.Gauge("stalled_queues", "Source queues whose last attempt failed.", c.Stalled, "topic", name)
	}
	for _, side := range []string{sourceSide, targetSide} {
		out.Counter("failures_total", "Attempts that failed, by the side at fault.", failures[side], "side", side)
	}
	out.Gauge("checkpoint_timestamp_seconds", "When the checkpoint was last up to date.", savedAt.Unix())
}
