// Package bench measures any RocketMQ endpoint: how fast it takes sends and serves consumers,
// how late it delivers a steady stream of delayed messages, and how long it needs for
// many that fall due at once. All times are read on this machine's clock, so the
// endpoint's need not agree with it. Start with [Run].
package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/client"
)

// The measurements, in the order that they run.
const (
	Send    = "send"
	Pull    = "pull"
	Receive = "receive"
	Steady  = "steady"
	Burst   = "burst"
)

const (
	maxSize     = 4 << 20
	maxMessages = 10_000_000
	maxInFlight = 10_000
)

var properties = []string{
	compat.PropertyStartDeliverTime, compat.PropertyDeliverAt, compat.PropertyDelayMillis, compat.PropertyDelaySeconds,
	codec.PropertyDelayLevel,
}

// Config describes a run.
type Config struct {
	Endpoint client.Endpoint
	// GRPC speaks apache.rocketmq.v2 to the endpoint's one address, in place of remoting.
	GRPC bool

	Topic     string // empty makes one, and deletes it afterwards
	Group     string
	Run       []string
	Property  string
	Levels    delay.Levels // nil asks the broker; matters for DELAY only
	Size      int
	InFlight  int
	WarmUp    time.Duration
	Duration  time.Duration
	Rate      int
	Delay     time.Duration
	Burst     int
	Bystander bool          // also measure another topic's lateness during the burst
	Lead      time.Duration // from the burst's first send to its due time; 0 estimates it
	Patience  time.Duration // how long nothing may arrive before the rest count as missing

	// Progress is told, ten times a second, how much of a step is done, from 0 to 1.
	Progress func(step string, done float64)
}

// DefaultConfig returns the defaults of the flags.
func DefaultConfig() Config {
	return Config{
		Group: "tminus-bench", Run: []string{Send, Steady, Burst}, Property: compat.PropertyStartDeliverTime,
		Size: 1024, InFlight: 128, WarmUp: 5 * time.Second, Duration: 10 * time.Second,
		Rate: 500, Delay: 3 * time.Second, Burst: 100_000, Patience: 30 * time.Second,
	}
}

// DefaultGRPCConfig returns the defaults of the flags with --protocol grpc.
func DefaultGRPCConfig() Config {
	cfg := DefaultConfig()
	cfg.GRPC = true
	cfg.Run = []string{Send, Receive, Steady}
	cfg.Property = deliveryTimestamp
	return cfg
}

// Validate names the first setting that is out of range.
func (c *Config) Validate() error {
	if err := c.validateProtocol(); err != nil {
		return err
	}
	for _, n := range []struct {
		flag             string
		value, low, high int
	}{
		{"size", c.Size, stampSize, maxSize}, {"in-flight", c.InFlight, 1, maxInFlight},
		{"rate", c.Rate, 1, maxMessages}, {"burst", c.Burst, 1, maxMessages},
	} {
		if n.value < n.low || n.value > n.high {
			return fmt.Errorf("--%s is %d, and must be from %d to %d", n.flag, n.value, n.low, n.high)
		}
	}
	count := c.Duration.Seconds() * float64(c.Rate)
	if c.Duration <= 0 || slices.Contains(c.Run, Steady) && (count < 1 || count > maxMessages) {
		return fmt.Errorf("--duration %s at --rate %d makes %.0f messages, and must make from 1 to %d",
			c.Duration, c.Rate, count, maxMessages)
	}
	if c.Delay <= 0 || c.Patience <= 0 {
		return fmt.Errorf("--delay is %s and --timeout is %s; both must be above 0", c.Delay, c.Patience)
	}
	return nil
}

func (c *Config) validateProtocol() error {
	protocol, known, asking := "remoting", []string{Send, Pull, Steady, Burst}, properties
	if c.GRPC {
		protocol, known, asking = "gRPC", []string{Send, Receive, Steady}, []string{deliveryTimestamp}
	}
	for _, name := range c.Run {
		if !slices.Contains(known, name) {
			last := len(known) - 1
			return fmt.Errorf("--run: %.40q is not a measurement over %s; use %s or %s, with commas between several",
				name, protocol, strings.Join(known[:last], ", "), known[last])
		}
	}
	if !slices.Contains(asking, c.Property) {
		return fmt.Errorf("--property: %.40q does not ask for a delay over %s; use one of %s",
			c.Property, protocol, strings.Join(asking, ", "))
	}
	if count := len(c.Endpoint.NameServers); c.GRPC && count != 1 {
		return fmt.Errorf("there are %d addresses, and gRPC takes one; name one proxy, or its load balancer", count)
	}
	return nil
}

// Result is one measurement. Fields that it does not have are zero.
type Result struct {
	Name     string `json:"name"`
	Property string `json:"property,omitempty"`
	Skipped  string `json:"skipped,omitempty"` // why it could not be made
	Size     int    `json:"size"`
	Messages int    `json:"messages"`
	// PerSecond is the rate at which sends were acknowledged, or messages pulled, or received and acknowledged.
	PerSecond float64 `json:"per_second"`
	// Retried counts the calls that were answered "busy", and made again.
	Retried int64 `json:"retried"`
	*Delivery
	// Bystander is how another topic's messages arrived while a burst drained.
	Bystander *Delivery `json:"bystander,omitempty"`
}

// Delivery is how delayed messages arrived. Lateness is in milliseconds, and negative
// is early. A steady stream's is taken at a consumer; a burst's, when stored.
type Delivery struct {
	Early    int     `json:"early"`
	Missing  int     `json:"missing"`
	Repeated int     `json:"repeated"`
	Min      float64 `json:"late_min_ms"`
	P50      float64 `json:"late_p50_ms"`
	P99      float64 `json:"late_p99_ms"`
	Max      float64 `json:"late_max_ms"`
	// Percentiles has every one, from 0 to 100.
	Percentiles []float64 `json:"-"`
}

// Run makes the measurements, and reports each as it ends.
func Run(ctx context.Context, cfg Config, report func(Result) error) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	e, err := connect(ctx, cfg)
	if err != nil {
		return err
	}
	defer e.protocol.close(ctx)
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	go e.watchForSilence(ctx, giveUp)

	measurements := e.protocol.measurements()
	measurements[Send] = e.measureSends
	measurements[Steady] = e.measureSteady
	for _, name := range []string{Send, Pull, Receive, Steady, Burst} {
		if !slices.Contains(cfg.Run, name) {
			continue
		}
		r, err := measurements[name](ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", name, cmp.Or(context.Cause(ctx), err))
		}
		r.Name = name
		r.Size = cfg.Size
		r.Retried = e.retried.Swap(0)
		if err := report(r); err != nil {
			return err
		}
	}
	return nil
}

// track reports a step's progress until the returned function is called.
func (e *endpoint) track(step string, done func() float64) (stop func()) {
	if e.cfg.Progress == nil {
		return func() {}
	}
	quit := make(chan struct{})
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for {
			e.cfg.Progress(step, min(done(), 0.999))
			select {
			case <-time.After(100 * time.Millisecond):
			case <-quit:
				e.cfg.Progress(step, 1)
				return
			}
		}
	})
	return func() {
		close(quit)
		reporting.Wait()
	}
}

func timeShare(total time.Duration) func() float64 {
	start := time.Now()
	return func() float64 { return float64(time.Since(start)) / float64(max(total, 1)) }
}
