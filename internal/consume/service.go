// Package consume lets consumers receive and acknowledge single messages, in front of any broker. It uses
// only plain pulls, and knows no protocol.
//
// Its promises:
//
//   - A message is handed out until it is acknowledged, or has become a dead letter.
//   - It is leased in the store before a consumer gets it, and nobody else gets it before that lease's deadline.
//   - In an ordered group, a queue gives out nothing new while it has a lease.
//   - The group's offset at the broker never passes a message that is unacknowledged. So losing the store
//     repeats messages, and loses none.
//
// Start with [New], and then [Service.Receive] and [Service.Ack].
package consume

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/upstream"
)

// Limits are the bounds of one replica. Zero values take the defaults.
type Limits struct {
	Waiting       int64 // receives: by default 20,000
	Subscriptions int   // that are in use: by default 10,000
	Leases        int   // of one subscription: by default 100,000
	ReadAhead     int64 // bytes, in all: by default 32 MiB
}

// Halves is the holder of kept halves. [hold.Service] is one.
type Halves interface {
	// Unstage makes a record of the staging topic the message that its producer sent, and returns its id.
	Unstage(*codec.Record) int64
	// Commit is given such a record's body. A second call changes nothing.
	Commit(ctx context.Context, broker string, body []byte) error
}

// Config describes a [Service].
type Config struct {
	Store   leases.Store
	Cluster *upstream.Cluster
	Halves  Halves
	Staging string
	// Clock decides deadlines, and tests of applications move it. RealClock is not moved.
	Clock, RealClock delay.Clock
	Limits           Limits
	Logger           *slog.Logger
}

// Stats count what has happened since the start.
type Stats struct {
	Received    atomic.Int64 // messages handed out
	Redelivered atomic.Int64 // those of them that had been handed out before
	Acked       atomic.Int64
	DeadLetters atomic.Int64
	Lost        atomic.Int64 // messages that a broker deleted before they were acknowledged
	Waiting     atomic.Int64 // receives in progress
}

// Service is safe for concurrent use. Its errors for a client are each a [*policy.Refusal], or the store's.
type Service struct {
	Stats Stats

	cfg       Config
	renewals  renewals
	readAhead atomic.Int64 // bytes
	ending    sync.RWMutex // read-locked while leases are being ended, so that a flush can wait for that

	mu     sync.Mutex
	active map[leases.Subscription]*subscription

	interrupted context.Context //nolint:containedctx // ends the waits
	interrupt   context.CancelFunc
	life        context.Context //nolint:containedctx // the lifetime of background work
	end         context.CancelFunc
	workers     sync.WaitGroup
}

// New returns a service that runs until [Service.Close].
func New(cfg Config) *Service {
	cfg.Limits = Limits{
		Waiting: cmp.Or(cfg.Limits.Waiting, 20_000), Subscriptions: cmp.Or(cfg.Limits.Subscriptions, 10_000),
		Leases: cmp.Or(cfg.Limits.Leases, 100_000), ReadAhead: cmp.Or(cfg.Limits.ReadAhead, 32<<20),
	}
	s := &Service{cfg: cfg, active: map[leases.Subscription]*subscription{}}
	s.renewals.byToken = map[int64]*renewal{}
	s.interrupted, s.interrupt = context.WithCancel(context.Background())
	s.life, s.end = context.WithCancel(context.Background())
	s.workers.Go(func() { s.repeat(renewPeriod, s.renewAll) })
	s.workers.Go(func() { s.repeat(sweepPeriod, s.sweepAndLog) })
	return s
}

// HasReceivers reports whether a group receives through this replica, or has done so too lately for its offsets
// to be at the brokers.
func (s *Service) HasReceivers(group string) bool {
	now := s.cfg.Clock.Uptime()
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, sub := range s.active {
		if name.Group == group && (sub.users > 0 || now-sub.lastUsed < 2*surveyPeriod) {
			return true
		}
	}
	return false
}

func (s *Service) repeat(period time.Duration, work func(context.Context)) {
	for {
		select {
		case <-s.cfg.Clock.After(period):
			work(s.life)
		case <-s.life.Done():
			return
		}
	}
}

// Interrupt answers the receives that wait, now and from now on.
func (s *Service) Interrupt() { s.interrupt() }

// Close commits the offsets of the subscriptions in use, for as long as ctx allows. It must follow the last call.
func (s *Service) Close(ctx context.Context) {
	s.mu.Lock()
	names := slices.Collect(maps.Keys(s.active))
	s.mu.Unlock()
	s.end()
	s.workers.Wait()
	_ = inParallel(names, func(name leases.Subscription) error { // the next start commits what is left
		g := group{Service: s, name: name}
		positions, err := s.cfg.Store.Positions(ctx, name)
		return errors.Join(err, g.commitAll(ctx, positions))
	})
}

// now is the time that deadlines are compared with.
func (s *Service) now() int64 { return s.cfg.Clock.Now().UnixMilli() }

// after returns the deadline that is d from now.
func (s *Service) after(d time.Duration) int64 {
	if d == 0 {
		return s.now()
	}
	return delay.DueAt(delay.Latest(s.cfg.Clock).Add(d))
}

// use returns the running subscription of that name, and starts it if need be. [subscription.unuse] must follow.
func (s *Service) use(name leases.Subscription) (*subscription, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sub := s.active[name]
	if sub == nil && len(s.active) >= s.cfg.Limits.Subscriptions {
		return nil, tooMany("%d pairs of a group and a topic are being consumed, which is the limit; add a replica",
			len(s.active))
	}
	if sub == nil {
		sub = newSubscription(s, name)
		s.active[sub.name] = sub
		s.workers.Go(sub.run)
	}
	sub.users++
	return sub, nil
}

// noteChange has a subscription read the store again, if it is running. With onlyIfBlocked, one that does
// not wait for acknowledgements is spared that.
func (s *Service) noteChange(name leases.Subscription, onlyIfBlocked bool) {
	s.mu.Lock()
	sub := s.active[name]
	s.mu.Unlock()
	if sub != nil && (!onlyIfBlocked || sub.needsAcks.Load()) {
		sub.refresh()
	}
}

// parallelCalls bounds what one piece of work asks of a broker or the store at a time.
const parallelCalls = 8

// inParallel calls f for every item, and returns the first error.
func inParallel[T any](items []T, f func(T) error) error {
	var all errgroup.Group
	all.SetLimit(parallelCalls)
	for _, item := range items {
		all.Go(func() error { return f(item) })
	}
	return all.Wait()
}
