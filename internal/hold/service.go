// Package hold accepts delayed sends, keeps them, and releases them to the broker
// when they are due. It knows no client connection: a front end gives it a
// [codec.Send], and tells the producer what came of it.
//
// Start with [New]; then call [Service.Inspect] for every send, and
// [Service.Accept] for those that got a ticket.
package hold

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/upstream"
)

// flushPatience outlasts the longest back-off.
const flushPatience = 6 * time.Second

// Config describes a [Service].
type Config struct {
	// Shards are the stores. A message goes to the one at its slot, modulo their number.
	Shards       []delay.Store
	Meta         delay.Meta
	Cluster      *upstream.Cluster
	Policy       policy.Policy
	RerouteAfter time.Duration
	// KeepUnconfirmed and KeepUnconfirmedBytes bound the copies of releases that a broker may yet lose.
	KeepUnconfirmed      time.Duration
	KeepUnconfirmedBytes int64
	Clock                *Clock
	Logger               *slog.Logger
}

// Service is safe for concurrent use.
type Service struct {
	cfg        Config
	ids        *delay.IDs
	schedulers []*delay.Scheduler
	counters   counters
	pauses     pauses

	stopFollowing context.CancelFunc
	following     sync.WaitGroup
}

// New starts releasing what the stores hold.
func New(ctx context.Context, cfg Config) (*Service, error) {
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	ids, err := delay.NewIDs(ctx, cfg.Meta, cfg.Clock.base)
	if err != nil {
		return nil, err
	}
	s := &Service{cfg: cfg, ids: ids, counters: counters{clock: cfg.Clock.base}}
	if err := s.readPaused(ctx); err != nil {
		return nil, err
	}
	owner := rand.Text()
	outage := &delay.Outage{Logger: cfg.Logger}
	group := new(delay.Group)
	sink := &releaser{confirmer: newConfirmer(cfg.Cluster), cluster: cfg.Cluster, clock: cfg.Clock, counters: &s.counters}
	for shard, store := range cfg.Shards {
		logger := cfg.Logger
		if len(cfg.Shards) > 1 {
			logger = logger.With("shard", shard)
		}
		s.schedulers = append(s.schedulers, delay.New(delay.Config{
			Store:                store,
			Owner:                owner,
			Outage:               outage,
			Sink:                 sink,
			Group:                group,
			Clock:                cfg.Clock,
			RerouteAfter:         cfg.RerouteAfter,
			KeepUnconfirmed:      cfg.KeepUnconfirmed,
			KeepUnconfirmedBytes: cfg.KeepUnconfirmedBytes,
			ReadAhead:            s.hasNotice,
			Paused:               s.Paused(),
			OnDelivered:          s.counters.delivered,
			Logger:               logger,
		}))
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	if s.stopFollowing = stop; s.isShared() {
		s.following.Go(func() { s.followPauses(running) })
	}
	return s, nil
}

// hasNotice reports whether a lane's messages are all accepted well before they are due. Those
// of the shortest level may be due at once, and must not be overtaken.
func (s *Service) hasNotice(l delay.Lane) bool {
	shortest, _ := s.cfg.Policy.Table(s.cfg.Cluster.KnownSettings(l.Broker)).Covering(time.Millisecond)
	return l.Level != shortest
}

func (s *Service) shardOf(id delay.ID) int { return int(id.Slot()) % len(s.schedulers) }

// Stop lets the releases in flight finish, or cuts them short when ctx ends.
func (s *Service) Stop(ctx context.Context) error {
	defer s.ids.Close()
	defer s.following.Wait()
	defer s.stopFollowing()
	return s.eachScheduler(func(sch *delay.Scheduler) error { return sch.Stop(ctx) })
}

// Flush returns once all that is due has been delivered, or is parked or paused. It fails if a
// lane is still backing off after flushPatience.
func (s *Service) Flush(ctx context.Context) error {
	clock := s.cfg.Clock
	due, start := clock.Now().UnixMilli(), clock.base.Uptime()
	for {
		if err := s.eachScheduler(func(sch *delay.Scheduler) error { return sch.Flush(ctx) }); err != nil {
			return err
		}
		lanes, err := allLanes(ctx, s.cfg.Shards)
		i := slices.IndexFunc(lanes, func(l delay.LaneInfo) bool { return l.Held > 0 && l.Head <= due && !s.IsPaused(l.Lane.Topic) })
		if err != nil || i < 0 {
			return err
		}
		if l := lanes[i].Lane; clock.base.Uptime()-start > flushPatience {
			return fmt.Errorf("messages are due, but broker %s is not taking them for topic %s; they stay held", l.Broker, l.Topic)
		}
		<-clock.After(20 * time.Millisecond)
	}
}

func (s *Service) eachScheduler(f func(*delay.Scheduler) error) error {
	errs := make([]error, len(s.schedulers))
	var all sync.WaitGroup
	for i, sch := range s.schedulers {
		all.Go(func() { errs[i] = f(sch) })
	}
	all.Wait()
	return errors.Join(errs...)
}

// Ready returns why delayed sends cannot be stored, or nil. The upstream has no say in it.
func (s *Service) Ready(ctx context.Context) error {
	for _, sch := range s.schedulers {
		if err := sch.Stats().StoreError; err != nil {
			return err
		}
	}
	checks, ctx := errgroup.WithContext(ctx)
	for _, store := range s.cfg.Shards {
		checks.Go(func() error { return store.Writable(ctx) })
	}
	return checks.Wait()
}
