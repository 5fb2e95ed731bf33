package consume_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/pebblestore"
	"github.com/tminus-mq/tminus/internal/broker"
	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/upstream"
	"github.com/tminus-mq/tminus/internal/wire"
)

const queues = 4

var shop = leases.Subscription{Group: "shop", Topic: "orders"}

// flakyStore loses the reply of every third write that leases messages, when it is told to.
type flakyStore struct {
	leases.Store
	failing atomic.Bool
	writes  atomic.Int64
	// moved makes the positions say that the master was another.
	moved atomic.Bool
}

func (s *flakyStore) Apply(ctx context.Context, sub leases.Subscription, steps []leases.Step) ([]bool, error) {
	made, err := s.Store.Apply(ctx, sub, steps)
	if s.failing.Load() && s.writes.Add(1)%3 == 0 {
		return nil, errors.New("the reply was lost")
	}
	return made, err
}

func (s *flakyStore) Positions(ctx context.Context, sub leases.Subscription) ([]leases.Position, error) {
	positions, err := s.Store.Positions(ctx, sub)
	for i := range positions {
		if s.moved.Load() {
			positions[i].Mark.Master = "another"
		}
	}
	return positions, err
}

// fixture is two replicas that share a store and a broker.
type fixture struct {
	*testing.T
	store    *flakyStore
	clock    *hold.Clock
	cluster  *upstream.Cluster
	replicas [2]*consume.Service
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func newFixture(t *testing.T) *fixture {
	return newFixtureWith(t, func(conn net.Conn) net.Conn { return conn })
}

// newFixtureWith passes each connection to the broker through wrap.
func newFixtureWith(t *testing.T, wrap func(net.Conn) net.Conn) *fixture {
	t.Parallel()
	f := &fixture{T: t}
	log := slog.New(slog.DiscardHandler)
	store, err := pebblestore.Open("db", pebblestore.Options{FS: vfs.NewMem(), Logger: log})
	f.must(err)
	t.Cleanup(func() { f.must(store.Close()) })
	f.store = &flakyStore{Store: store.Leases()}
	f.clock, err = hold.OpenClock(t.Context(), delay.SystemClock(), store)
	f.must(err)
	embedded, err := broker.Open(broker.Options{Dir: t.TempDir(), AutoCreate: true, MinFree: 1, Logger: log})
	f.must(err)
	t.Cleanup(func() { f.must(embedded.Close()) })
	f.cluster, err = upstream.Open(t.Context(), upstream.Config{
		NameServers: []string{"embedded"}, Meta: store, Logger: log,
		Dial: func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := embedded.Dial(ctx)
			if err != nil {
				return nil, err
			}
			return wrap(conn), nil
		},
	})
	f.must(err)
	t.Cleanup(f.cluster.Close)
	f.cluster.Discover(t.Context())
	for i := range f.replicas {
		f.replicas[i] = consume.New(consume.Config{
			Store: f.store, Cluster: f.cluster, Clock: f.clock, RealClock: f.clock.Real(), Logger: log,
		})
		t.Cleanup(func() { f.replicas[i].Close(context.WithoutCancel(t.Context())) })
	}
	f.call(wire.CreateTopic(shop.Topic, "TBW102", queues))
	return f
}

func (f *fixture) call(req *codec.Command) {
	f.Helper()
	reply, err := f.cluster.Call(f.Context(), broker.Name, req)
	if f.must(err); reply.Code != codec.Success {
		f.Fatalf("request %d got %d: %s", req.Code, reply.Code, reply.Remark)
	}
}

// fill gives each queue that many messages.
func (f *fixture) fill(count int) {
	for id := range int32(queues) {
		entry := (&codec.BatchEntry{Body: []byte("x")}).Append(nil)
		send := codec.Send{Group: "p", Topic: shop.Topic, Queue: id, Batch: true, Body: slices.Repeat(entry, count)}
		f.call(send.Command())
	}
}

// consume runs three consumers on each replica, until handle has reported true that often. A message for which
// it reports true is acknowledged through the other replica. Whenever a receive gets nothing, idle is called.
func (f *fixture) consume(total int64, ordered bool, idle func(), handle func(*consume.Message) bool) {
	layout, err := f.cluster.Layout(f.Context(), shop.Topic, 0)
	f.must(err)
	ctx, stop := context.WithTimeout(f.Context(), time.Minute)
	defer stop()
	var done atomic.Int64
	var all errgroup.Group
	for n := range 6 {
		all.Go(func() error {
			for done.Load() < total && ctx.Err() == nil {
				messages, _ := f.replicas[n%2].Receive(ctx, consume.Request{
					Subscription: shop, Layout: layout, View: consume.View{Ordered: ordered},
					Most: 1 + n, Invisible: time.Hour, MaxAttempts: 1000,
				})
				if len(messages) == 0 {
					idle()
				}
				for i := 0; i < len(messages) && handle(&messages[i]); i++ {
					if _, err := f.replicas[1-n%2].Ack(ctx, shop, []string{messages[i].Handle}); err != nil {
						return err
					}
					done.Add(1)
				}
			}
			return ctx.Err()
		})
	}
	f.must(all.Wait())
}

func placeOf(m *consume.Message) string { return fmt.Sprint(m.Queue, "/", m.QueueOffset) }

func TestReplicasThatRaceHandEachMessageOutOnce(t *testing.T) {
	f := newFixture(t)
	f.fill(250)
	var seen sync.Map
	f.consume(queues*250, false, func() {}, func(m *consume.Message) bool {
		if _, twice := seen.LoadOrStore(placeOf(m), nil); twice {
			t.Errorf("%s came twice", placeOf(m))
		}
		return true
	})
}

func TestOrderOutlastsLostRepliesAndAbandonedBatches(t *testing.T) {
	const each = 20
	f := newFixture(t)
	f.fill(each)
	f.store.failing.Store(true)
	var mu sync.Mutex
	var acked [queues]int64 // the next offset that has never been acknowledged
	var finished atomic.Int64
	expire := func() {
		_ = f.clock.Advance(t.Context(), time.Hour)
		for _, replica := range f.replicas {
			_ = replica.Flush(t.Context()) // only its wake-up is wanted
		}
	}
	for finished.Load() < queues*each && !t.Failed() {
		f.consume(1, true, expire, func(m *consume.Message) bool {
			mu.Lock()
			defer mu.Unlock()
			if m.QueueOffset > acked[m.Queue] {
				t.Errorf("%s has overtaken offset %d", placeOf(m), acked[m.Queue])
			}
			if m.QueueOffset%7 == 3 && m.Attempt < 3 {
				return false
			}
			if m.QueueOffset == acked[m.Queue] {
				acked[m.Queue]++
				finished.Add(1)
			}
			return true
		})
	}
}

func (f *fixture) receive(wait time.Duration) ([]consume.Message, error) {
	layout, err := f.cluster.Layout(f.Context(), shop.Topic, 0)
	f.must(err)
	return f.replicas[0].Receive(f.Context(), consume.Request{
		Subscription: shop, Layout: layout, Most: 1, Wait: wait, Invisible: time.Hour, MaxAttempts: 1,
	})
}

func (f *fixture) sendOne() {
	f.call((&codec.Send{Group: "p", Topic: shop.Topic, Body: []byte("x")}).Command())
}

func TestALeaseWhoseReplyWasLostCostsNoAttempt(t *testing.T) {
	f := newFixture(t)
	f.sendOne()
	f.store.writes.Store(2)
	f.store.failing.Store(true)
	messages, err := f.receive(time.Minute)
	if f.must(err); len(messages) != 1 || messages[0].Attempt != 1 {
		t.Fatalf("got %+v", messages)
	}
}

func TestANewMasterMakesTheLastMessagesRepeat(t *testing.T) {
	f := newFixture(t)
	f.sendOne()
	messages, err := f.receive(time.Minute)
	f.must(err)
	_, err = f.replicas[0].Ack(t.Context(), shop, []string{messages[0].Handle})
	f.must(err)

	f.store.moved.Store(true)
	f.must(f.replicas[1].Flush(t.Context()))
	f.store.moved.Store(false)
	again, err := f.receive(time.Minute)
	if f.must(err); len(again) != 1 || placeOf(&again[0]) != placeOf(&messages[0]) {
		t.Fatalf("got %+v", again)
	}
}
