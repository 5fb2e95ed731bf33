// Package metrics writes Prometheus series from values that are read at the time of a scrape.
package metrics

import "github.com/prometheus/client_golang/prometheus"

// Series takes the metrics of one scrape. Its methods take labels as names and values in turn.
type Series chan<- prometheus.Metric

// Put writes a value of any kind.
func (out Series) Put(kind prometheus.ValueType, name, help string, value float64, labels ...string) {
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

// Counter writes a total.
func (out Series) Counter(name, help string, value int64, labels ...string) {
	out.Put(prometheus.CounterValue, name, help, float64(value), labels...)
}

// Gauge writes a present value.
func (out Series) Gauge(name, help string, value int64, labels ...string) {
	out.Put(prometheus.GaugeValue, name, help, float64(value), labels...)
}

// Up writes a gauge that is 1 unless there is trouble.
func (out Series) Up(name, help string, trouble error, labels ...string) {
	if trouble == nil {
		out.Gauge(name, help, 1, labels...)
	} else {
		out.Gauge(name, help, 0, labels...)
	}
}
