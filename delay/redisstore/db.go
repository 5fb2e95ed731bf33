// Package redisstore keeps a schedule in Redis, where several processes share it.
//
// It works on standalone Redis, Sentinel and Cluster, from version 7.0. The schedule
// is split into shards, each a [delay.Store] with a lease of its own and a
// [delay.Rota]. Every change is one script, and so atomic. It is as durable as Redis
// is set up to be, and with [Options.Wait] it is on replicas before it returns.
//
// Start with [ParseURL] and [Open].
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/tminus-mq/tminus/delay"
)

const (
	defaultShards = 16
	maxShards     = 256 // as many as there are values of [delay.Lane.Slot]
	maxNameLength = 64
)

// Options configures a [DB]. Zero values take the defaults.
type Options struct {
	// Name keeps schedules in one Redis apart, and defaults to "default".
	Name string
	// Shards is fixed when the schedule is created, by default at 16. Later it must be
	// that number, or 0.
	Shards int
	// Wait is how many Redis replicas must confirm each write.
	Wait int
	// AllowNoAOF accepts a Redis without an append-only file, which loses messages when it restarts.
	AllowNoAOF bool
	// AcceptLoss goes on without a part of the schedule that Redis has lost. It is the word that the
	// error about that loss names, and accepts no later one.
	AcceptLoss string
	// Clock measures intervals, and defaults to [delay.SystemClock]. Its wall time is not used.
	Clock delay.Clock
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Validate names the first option that is out of range.
func (o Options) Validate() error {
	switch {
	case o.Name != "" && (len(o.Name) > maxNameLength || !plainWord.MatchString(o.Name)):
		return fmt.Errorf("%.80q cannot name a schedule; use up to %d letters, digits and ._-", o.Name, maxNameLength)
	case o.Shards < 0 || o.Shards > maxShards:
		return fmt.Errorf("a schedule cannot have %d shards; give from 1 to %d", o.Shards, maxShards)
	case o.Wait < 0:
		return fmt.Errorf("cannot wait for %d Redis replicas; give 0 or more", o.Wait)
	}
	return nil
}

// DB is one schedule: its shards, its clock, and its [delay.Meta].
type DB struct {
	url     URL
	opts    Options
	client  client
	metaKey string
	clock   *clock
	shards  []*shard
	// serial orders this process's claims. It starts at the clock's
	// microseconds, which Lua's numbers hold exactly.
	serial atomic.Int64

	queues queueNames

	upgradeWanted chan struct{}

	identity string
	lossWord atomic.Pointer[string]
	unfit    atomic.Pointer[error] // why nothing more may be added
	full     atomic.Bool           // a master has reached maxmemory, so no history is written
	fullness atomic.Uint64         // the bits of a float64
	tooFew   atomic.Bool           // at the start, a master had fewer replicas than writes wait for

	mended    atomic.Int64 // how many damaged values have been repaired
	damageLog rate.Sometimes

	stop    context.CancelFunc
	workers sync.WaitGroup
}

var _ delay.Meta = (*DB)(nil)

// ErrUnavailable is wrapped by an error of [Open] that may pass, since Redis is down or not ready.
var ErrUnavailable = errors.New("redis is not available")

// Open connects, and creates the schedule if it is new. It refuses a Redis that may evict its keys or
// has no append-only file, and a schedule in a newer format. A schedule in format 1 is upgraded, and
// processes of that format can no longer use it.
func Open(ctx context.Context, u URL, opts Options) (*DB, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	} else if len(u.addrs) == 0 {
		return nil, errors.New("the URL is empty; make one with ParseURL")
	}
	opts.Name = cmp.Or(opts.Name, "default")
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	if opts.Clock == nil {
		opts.Clock = delay.SystemClock()
	}
	c, err := newClient(u)
	if err != nil {
		return nil, err
	}
	db := &DB{url: u, opts: opts, client: c, clock: &clock{Clock: opts.Clock}, upgradeWanted: make(chan struct{}, 1)}
	db.metaKey = keyPrefix(opts.Name, "meta") + "values"
	db.damageLog.Interval = time.Minute
	for _, step := range []func(context.Context) error{db.checkSettings, db.openSchedule, db.sampleClock} {
		if err := step(ctx); err != nil {
			_ = c.close() // the first error is the one to report
			if db.tooFew.Load() {
				err = unavailable{fmt.Errorf(
					"writes are to wait for %d Redis replicas, and there are fewer; start them, or require fewer: %w",
					opts.Wait, err)}
			} else {
				err = u.explain(ctx, err)
			}
			return nil, fmt.Errorf("open %s: %w", u, err)
		}
	}
	db.serial.Store(db.clock.Now().UnixMicro())

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	db.stop = stop
	db.workers.Go(func() { db.followClock(running) })
	db.workers.Go(func() { db.watch(running) })
	db.workers.Go(func() { db.listen(running) })
	db.workers.Go(func() { db.followChanges(running) })
	db.workers.Go(func() { db.upgradeInBackground(running) })
	return db, nil
}

// Shards returns the stores. A message belongs in the one at its [delay.ID.Slot],
// modulo their number. They last until [DB.Close]; closing one does nothing.
func (db *DB) Shards() []delay.Store {
	stores := make([]delay.Store, len(db.shards))
	for i, s := range db.shards {
		stores[i] = s
	}
	return stores
}

// Clock returns Redis's clock, which is the same for all who share the schedule.
func (db *DB) Clock() delay.Clock { return db.clock }

// Close ends the connections. No call may be running, or follow.
func (db *DB) Close() error {
	db.stop()
	err := db.client.close() // which also ends the workers' reads
	db.workers.Wait()
	return err
}

// Load implements [delay.Meta].
func (db *DB) Load(ctx context.Context, key string) ([]byte, error) {
	return db.field(ctx, db.metaKey, key)
}

// field returns nil for one that the hash lacks.
func (db *DB) field(ctx context.Context, hash, name string) (value []byte, err error) {
	err = db.onMaster(ctx, hash, func(ctx context.Context, node *redis.Client) error {
		if value, err = node.HGet(ctx, hash, name).Bytes(); errors.Is(err, redis.Nil) {
			value = nil
			err = nil
		}
		return err
	})
	return value, err
}

// Swap implements [delay.Meta].
func (db *DB) Swap(ctx context.Context, key string, old, value []byte) (bool, error) {
	reply, err := db.run(ctx, swapScript, []string{db.metaKey}, key, old, value)
	return len(reply) > 0, err
}
