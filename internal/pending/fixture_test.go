package pending_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/pebblestore"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/pending"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/upstream"
)

const (
	shards   = 3
	queues   = 8
	maxDelay = 48 * time.Hour
	// slowDelivery is how long a message with the key "slow" is in flight.
	slowDelivery = time.Second
)

var nobody history.Actor

// fixture is a service on real stores in memory, with a fake clock and no network.
type fixture struct {
	*testing.T
	*pending.Service
	cluster *cluster
	start   time.Time
	entries int64 // made so far
	calls   calls

	mu        sync.Mutex
	delivered map[string]time.Duration // since the start, by key
}

// run runs a test twice. The second time the test clock has been advanced, and no real time may change.
func run(t *testing.T, test func(*fixture)) {
	for _, offset := range []time.Duration{0, 5 * time.Hour} {
		t.Run("test clock at +"+offset.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(newFixture(t, offset)) })
		})
	}
}

func newFixture(t *testing.T, offset time.Duration) *fixture {
	base := delay.SystemClock()
	f := &fixture{T: t, cluster: &cluster{}, start: base.Now(), delivered: map[string]time.Duration{}}
	logger := slog.New(slog.DiscardHandler)
	cfg := hold.ScheduleConfig{Scheduler: delay.Config{Sink: f, Logger: logger, RerouteAfter: 10 * time.Second}}
	for shard := range shards {
		store, err := pebblestore.Open("data", pebblestore.Options{FS: vfs.NewMem(), Logger: logger})
		f.must(err)
		t.Cleanup(func() { f.must(store.Close()) })
		cfg.AddShard(store)
		cfg.Meta = store
		cfg.Shards[shard] = countedStore{cfg.Shards[shard], &f.calls}
		cfg.Timers[shard] = countedTimers{cfg.Timers[shard], &f.calls}
	}
	var err error
	cfg.Clock, err = hold.OpenClock(t.Context(), base, cfg.Meta)
	f.must(err)
	f.must(cfg.Clock.Advance(t.Context(), offset))
	schedule, err := hold.OpenSchedule(t.Context(), cfg)
	f.must(err)
	t.Cleanup(func() { f.must(schedule.Stop(context.Background())) })
	f.Service = &pending.Service{Schedule: schedule, Upstream: f.cluster, Policy: policy.Policy{MaxDelay: maxDelay}}
	return f
}

// Deliver implements [delay.Sink].
func (f *fixture) Deliver(_ context.Context, b delay.Batch) []delay.Result {
	if b.Messages[0].Keys[0] == "slow" {
		<-time.After(slowDelivery)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	results := make([]delay.Result, len(b.Messages))
	for i, m := range b.Messages {
		f.delivered[m.Keys[0]] = time.Since(f.start)
		results[i].Status = delay.Delivered
	}
	return results
}

// advance moves the fake clock, and returns what has been delivered so far.
func (f *fixture) advance(d time.Duration) string {
	<-time.After(d)
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return fmt.Sprint(f.delivered)
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func equal[T comparable](f *fixture, what string, got, want T) {
	f.Helper()
	if got != want {
		f.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (f *fixture) at(sinceStart time.Duration) int64 { return f.start.Add(sinceStart).UnixMilli() }

// entry makes the next entry of an export. The entries take the queues in turn.
func (f *fixture) entry(topic, key string, due time.Duration) adminapi.Entry {
	f.entries++
	lane := delay.Lane{Broker: "a", Topic: topic, Queue: int32(f.entries % queues), Level: 1}
	id := codec.OffsetID{
		Host: netip.MustParseAddrPort("127.0.0.1:10911"), Offset: int64(delay.MakeID(uint64(f.entries), lane)),
	}
	return adminapi.Entry{
		Export: "export", Number: f.entries, ID: id.String(),
		Broker: lane.Broker, Topic: topic, Queue: lane.Queue, Level: lane.Level,
		Due: adminapi.Time(f.at(due)), Accepted: adminapi.Time(time.Now().UnixMilli()),
		Properties: map[string]string{codec.PropertyKeys: key}, Body: []byte("body"),
	}
}

func (f *fixture) importAll(export []adminapi.Entry, opts adminapi.ImportOptions) (adminapi.Imported, error) {
	return f.Import(f.Context(), f.NewBatch(f.Context(), export, opts, nobody))
}

// add holds a message.
func (f *fixture) add(topic, key string, due time.Duration) delay.Entry {
	f.Helper()
	entry := f.entry(topic, key, due)
	_, err := f.importAll([]adminapi.Entry{entry}, adminapi.ImportOptions{})
	f.must(err)
	h, err := f.Schedule.Find(f.Context(), entry.ID)
	f.must(err)
	return h.Entry
}

// keys lists what matches, in order.
func (f *fixture) keys(q pending.Query) string {
	f.Helper()
	keys := []string{}
	for h, err := range f.Messages(f.Context(), q, delay.Position{}, 2) {
		f.must(err)
		keys = append(keys, h.Keys[0])
	}
	return fmt.Sprint(keys)
}

// cluster is an upstream with the brokers a and b, which both have every topic.
type cluster struct{ troubleOnA error }

func (*cluster) Discover(context.Context)             {}
func (*cluster) BrokerNames() []string                { return []string{"a", "b"} }
func (*cluster) KnownSettings(string) compat.Settings { return compat.Settings{} }

func (c *cluster) Health([]string) []upstream.Peer {
	return []upstream.Peer{{Broker: "a", Trouble: c.troubleOnA}, {Broker: "b"}}
}

func (c *cluster) Layout(context.Context, string, time.Duration) (*upstream.Layout, error) {
	route := &codec.Route{}
	for _, name := range c.BrokerNames() {
		route.Queues = append(route.Queues,
			codec.Queues{Broker: name, Perm: codec.PermWrite, Read: queues, Write: queues})
	}
	return &upstream.Layout{Route: route}, nil
}

func (c *cluster) Trouble(broker string) error { return map[string]error{"a": c.troubleOnA}[broker] }

func (*cluster) TopicExists(context.Context, string) (bool, error) {
	return false, errors.New("no name server answers")
}
