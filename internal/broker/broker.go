package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/pebblestore"
	"github.com/tminus-mq/tminus/internal/broker/storage"
	"github.com/tminus-mq/tminus/internal/pebbledb"
)

// What the broker calls itself in routes and cluster info.
const (
	Name    = "tminus"
	Cluster = "DefaultCluster"
	// Addr is a placeholder for the proxy to rewrite. Nothing listens there.
	Addr = "127.0.0.1:10911"
)

var (
	storeHost = netip.MustParseAddrPort(Addr)
	// peerHost stands for every client, since a socket pair has no address.
	peerHost = netip.MustParseAddrPort("127.0.0.1:0")
)

// Broker is a running broker. Several may run in one process.
type Broker struct {
	opts     Options
	started  time.Time
	store    *storage.Store
	handlers map[codec.Code]handler

	delays    *pebblestore.Store // retries and DELAY levels
	ids       *delay.IDs
	scheduler *delay.Scheduler
	delaying  *semaphore.Weighted // bytes on their way into delays

	largeReplies chan struct{} // holds a value for each that is in memory

	disk      pebbledb.Disk
	catalog   catalog
	clients   clients
	locks     locks
	parked    *semaphore.Weighted
	traffic   *traffic
	syncs     *syncTimes
	stop      chan struct{}
	workers   sync.WaitGroup
	closeOnce func() error

	mu    sync.Mutex
	conns map[*conn]struct{} // nil once closed
}

// Open starts a broker on the data in opts.Dir, which it creates if need be.
func Open(opts Options) (*Broker, error) {
	opts = opts.withDefaults()
	if err := opts.validate(); err != nil {
		return nil, err
	}
	b := &Broker{
		opts: opts, disk: pebbledb.Disk{FS: opts.fs, Dir: opts.Dir, Clock: opts.wall}, started: opts.wall.Now(),
		delaying: semaphore.NewWeighted(maxDelayingBytes), parked: semaphore.NewWeighted(maxParkedPulls),
		largeReplies: make(chan struct{}, maxLargeReplies), stop: make(chan struct{}), conns: map[*conn]struct{}{},
	}
	b.handlers = b.newHandlers()
	b.traffic = newTraffic(opts.wall)
	b.syncs = newSyncTimes(opts.wall)
	b.closeOnce = sync.OnceValue(b.shutDown)
	if err := b.openStores(); err != nil {
		return nil, errors.Join(fmt.Errorf("embedded broker: %w", err), b.closeStores())
	}
	b.scheduler = delay.New(delay.Config{Store: b.delays, Sink: releaser{b}, Clock: opts.Clock, Logger: opts.Logger})
	b.every("check transactions", min(time.Second, opts.TransactionCheckInterval), b.checkTransactions)
	b.every("expire clients", time.Second, b.expireClients)
	b.every("drop old messages", time.Second, (&retention{b: b}).enforce)
	return b, nil
}

func (b *Broker) openStores() (err error) {
	o := &b.opts
	b.store, err = storage.Open(filepath.Join(o.Dir, "topics"), o.fs, o.Logger)
	if err != nil {
		return err
	}
	if b.delays, err = pebblestore.Open(filepath.Join(o.Dir, "retries"),
		pebblestore.Options{MinFree: o.MinFree, Clock: o.Clock, FS: o.fs, Logger: o.Logger}); err != nil {
		return err
	}
	if b.ids, err = delay.NewIDs(context.Background(), b.delays, o.Clock); err != nil {
		return err
	}
	return b.loadCatalog()
}

func (b *Broker) closeStores() (err error) {
	if b.ids != nil {
		b.ids.Close()
	}
	if b.delays != nil {
		err = b.delays.Close()
	}
	if b.store != nil {
		err = errors.Join(err, b.store.Close())
	}
	return err
}

// every runs work at intervals until the broker closes.
func (b *Broker) every(job string, interval time.Duration, work func()) {
	b.workers.Go(func() {
		for {
			select {
			case <-b.opts.wall.After(interval):
				b.survive(job, work)
			case <-b.stop:
				return
			}
		}
	})
}

// now is the time that messages are stamped with. A test clock does not move it.
func (b *Broker) now() int64 { return b.opts.wall.Now().UnixMilli() }

// Flush returns once the retries and DELAY levels that are due have been
// delivered. Call it after moving [Options.Clock].
func (b *Broker) Flush(ctx context.Context) error { return b.scheduler.Flush(ctx) }

// Messages returns what a topic holds, in the order in which it was stored. An
// unknown topic holds nothing.
func (b *Broker) Messages(topic string) ([]codec.Record, error) {
	if !b.enter() {
		return nil, storage.ErrClosed
	}
	defer b.workers.Done()
	t, _ := b.store.Topic(topic)
	var all []codec.Record
	for number := range max(t.ReadQueues, t.WriteQueues) {
		for from, end := int64(0), b.store.Bounds(t.Queue(number)).Max; from < end; {
			page, err := b.store.Read(t.Queue(number), from,
				storage.Selection{Messages: math.MaxInt, Bytes: maxPullBytes})
			if err != nil {
				return nil, err
			}
			records, err := codec.ParseRecords(page.Records)
			if err != nil {
				return nil, err
			}
			all = append(all, records...)
			from = max(page.Next, page.Min)
			end = min(end, page.Max)
		}
	}
	slices.SortFunc(all, func(x, y codec.Record) int { return cmp.Compare(x.LogOffset, y.LogOffset) })
	return all, nil
}

// enter makes Close wait for the caller, unless it has begun.
func (b *Broker) enter() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.conns != nil {
		b.workers.Add(1)
	}
	return b.conns != nil
}

// Close drops every connection, and returns once all is synced and every
// goroutine has gone. It may be called more than once.
func (b *Broker) Close() error { return b.closeOnce() }

func (b *Broker) shutDown() error {
	b.mu.Lock()
	conns := b.conns
	b.conns = nil
	b.mu.Unlock()
	close(b.stop)
	for c := range conns {
		c.close()
	}
	b.workers.Wait()
	defer b.syncs.watchers.Wait() // closing the store ends every commit
	return errors.Join(b.scheduler.Stop(context.Background()), b.closeStores())
}
