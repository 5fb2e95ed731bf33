package bridge

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

// progressPeriod spaces out the log lines of long work on delays.
const progressPeriod = 5 * time.Second

// DelayOptions help to read the delays that are pending at the source.
type DelayOptions struct {
	// Admin is the API of a source that is tminus. Its Base is empty if none is given.
	Admin adminapi.Client
	// Levels, if set, is the table that the source's brokers run, whatever they say.
	Levels delay.Levels
	// OpenLevels allows one change at the source. Brokers such as 4.5.1 serve no pull of their
	// levels until these are declared as a topic.
	OpenLevels bool
}

// DelayKind says what keeps a message waiting.
type DelayKind string

// The kinds.
const (
	KindLevel DelayKind = "level"
	KindRetry DelayKind = "retry"
	KindTimer DelayKind = "timer" // of a 5.x broker
	KindHeld  DelayKind = "held"  // by tminus
)

// Delay is a message that the source has yet to deliver. Its queue is the one that it is for.
type Delay struct {
	Queue
	Kind DelayKind     `json:"kind"`
	ID   string        `json:"id"`
	Due  adminapi.Time `json:"due"`
	// TakenOver says that the target has it.
	TakenOver bool `json:"taken_over,omitempty"`
}

// waiting is a delay, with all that is needed to take it over.
type waiting struct {
	Delay
	message *message
	// export is set for what tminus holds.
	export *adminapi.Entry
	// level is 0 for a broker's timer.
	level int
	// firesAt is the earliest that the source can deliver it, by this process's clock.
	firesAt time.Time
	// rolled says that the record is not the timer's first one.
	rolled   bool
	recalled bool
}

// delayReader reads what the source has yet to deliver. It changes nothing there, unless OpenLevels is set.
type delayReader struct {
	from  *side
	names end
	opts  DelayOptions
	log   *slog.Logger
	// visit may keep its argument.
	visit func(context.Context, *waiting) error

	// gaps says what could not be read, and why.
	gaps     []string
	read     int64
	progress rate.Sometimes
}

// readAll takes a queue of each broker that is to be read. What a broker does not answer is a gap, and no error.
func (r *delayReader) readAll(ctx context.Context, brokers []Queue) error {
	r.progress = rate.Sometimes{Interval: progressPeriod}
	r.progress.Do(func() {}) // short work logs nothing
	if r.names.isONS() {
		r.gap("ONS's own timers cannot be listed, so the bridge must wait them out")
	}
	for _, q := range brokers {
		if err := r.readBroker(ctx, q); err != nil {
			return err
		}
	}
	if r.opts.Admin.Base != "" {
		return r.readHeld(ctx, brokers)
	}
	if len(brokers) == 0 {
		return nil
	}
	isTminus, err := r.from.isTminus(ctx, brokers[0])
	if isTminus {
		r.gap("the source is tminus, and what it holds can be read only with --from-admin")
	}
	return err
}

func (r *delayReader) readBroker(ctx context.Context, q Queue) error {
	for _, part := range []struct {
		what string
		read func(context.Context, Queue) error
	}{{"levels and retries", r.readLevels}, {"timers", r.readWheel}} {
		if err := part.read(ctx, q); faultSide(err) == sourceSide && ctx.Err() == nil {
			r.gap("the %s of %s cannot be listed: %v", part.what, q.Broker, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (r *delayReader) gap(format string, args ...any) {
	r.gaps = append(r.gaps, fmt.Sprintf(format, args...))
}

// scan shows visit the messages of one of a broker's own queues, until it fails.
func (r *delayReader) scan(ctx context.Context, q Queue, first, end int64, visit func(*message) error) (err error) {
	scanErr := r.from.scan(ctx, q, first, end, func(m *message) bool {
		r.countRead()
		err = visit(m)
		return err == nil
	})
	if scanErr != nil {
		return scanErr
	}
	return err
}

func (r *delayReader) countRead() {
	r.read++
	r.progress.Do(func() { r.log.Info("reading the source's delays", "records", r.read) })
}

// newWaiting is for a record in one of a broker's own queues.
func newWaiting(m *message, broker string, kind DelayKind, due int64) *waiting {
	queue, _ := m.Properties.Int32(codec.PropertyRealQueue) // a broker always sets it
	return &waiting{message: m, Delay: Delay{
		Queue: Queue{Topic: m.Properties.Get(codec.PropertyRealTopic), Broker: broker, ID: queue},
		Kind:  kind, ID: m.Properties.Get(codec.PropertyUniqueKey), Due: adminapi.Time(due),
	}}
}

// isONS goes by the instance id, or the host's name.
func (e end) isONS() bool {
	return strings.HasPrefix(e.Namespace, "MQ_INST_") ||
		slices.ContainsFunc(e.NameServers, func(addr string) bool { return strings.Contains(addr, ".aliyun") })
}

// onePerBroker returns the first queue of each broker.
func onePerBroker(queues []Queue) []Queue {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(queues), func(q Queue) bool {
		known := seen[q.Broker]
		seen[q.Broker] = true
		return known
	})
}
