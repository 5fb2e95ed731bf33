package hold

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/timers"
)

const (
	// flushTimeout is longer than the longest back-off.
	flushTimeout = 6 * time.Second
	flushPoll    = 20 * time.Millisecond
)

// Store is one shard of a [Schedule].
type Store interface {
	delay.Store
	delay.ConditionalEditor
	delay.LaneIndex
	delay.Bulk
}

// ScheduleConfig describes a [Schedule].
type ScheduleConfig struct {
	// Shards are the stores. A message goes to the one at its slot, modulo their number.
	Shards []Store
	// Timers and Histories have one for each shard. History bounds all shards together.
	Timers    []timers.Store
	Histories []history.Store
	History   history.Limits

	Meta  delay.Meta
	Clock *Clock
	// Scheduler is the pattern for each shard's scheduler. It needs a sink and a logger.
	Scheduler delay.Config
}

// Schedule is the held messages of every shard, and the schedulers that release them.
// It knows nothing of brokers or clients, and is safe for concurrent use.
//
// One that is made of a configuration alone releases nothing, and can only be read.
//
// The stores keep times on the [Clock], which tests can move. The exported methods take and
// return real times. Only a [delay.Position] stays as it is stored, so that it outlasts a move.
type Schedule struct {
	ScheduleConfig
	schedulers []*delay.Scheduler
	tables     []*timers.Table
	ids        *delay.IDs
	pauses     pauses

	cancelled, rescheduled atomic.Int64

	stopFollowing context.CancelFunc
	following     sync.WaitGroup
}

// AddShard adds one of tminus's own stores, which all have timers and a history.
func (c *ScheduleConfig) AddShard(store delay.Store) {
	own, _ := store.(interface {
		Store
		Timers() timers.Store
		History() history.Store
	})
	c.Shards = append(c.Shards, own)
	c.Timers = append(c.Timers, own.Timers())
	c.Histories = append(c.Histories, own.History())
}

// OpenSchedule starts releasing what the stores hold.
func OpenSchedule(ctx context.Context, cfg ScheduleConfig) (*Schedule, error) {
	ids, err := delay.NewIDs(ctx, cfg.Meta, cfg.Clock.base)
	if err != nil {
		return nil, err
	}
	s := &Schedule{ScheduleConfig: cfg, ids: ids}
	if err := s.readPaused(ctx); err != nil {
		return nil, err
	}

	common := cfg.Scheduler
	common.Owner = rand.Text()
	common.Outage = &delay.Outage{Logger: common.Logger}
	common.Group = new(delay.Group)
	common.Clock = cfg.Clock
	common.Paused = s.Paused()
	for shard, store := range cfg.Shards {
		own := common
		own.Store = store
		if len(cfg.Shards) > 1 {
			own.Logger = common.Logger.With("shard", shard)
		}
		share := history.Limits{For: cfg.History.For, Bytes: cfg.History.Bytes / int64(len(cfg.Shards))}
		cfg.Histories[shard].Start(share, cfg.Clock)
		scheduler := delay.New(own)
		s.schedulers = append(s.schedulers, scheduler)
		s.tables = append(s.tables, timers.NewTable(cfg.Timers[shard], store, cfg.Clock, scheduler.Notice))
	}

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stopFollowing = stop
	s.following.Go(func() { s.tidy(running) })
	if s.isShared() {
		s.following.Go(func() { s.followPauses(running) })
	}
	return s, nil
}

// Now returns the time that due times are to be compared with. Under Redis it is Redis's.
func (s *Schedule) Now() time.Time { return s.Clock.base.Now() }

// FromNow returns the time that is at least d from now.
func (s *Schedule) FromNow(d time.Duration) time.Time { return delay.Latest(s.Clock.base).Add(d) }

// ShardOf returns the shard that holds a message.
func (s *Schedule) ShardOf(id delay.ID) int { return int(id.Slot()) % len(s.Shards) }

func (s *Schedule) schedulerOf(id delay.ID) *delay.Scheduler { return s.schedulers[s.ShardOf(id)] }

// Stop lets the releases in flight finish, or cuts them short when ctx ends.
func (s *Schedule) Stop(ctx context.Context) error {
	defer s.ids.Close()
	defer s.following.Wait()
	defer s.stopFollowing()
	return s.eachScheduler(ctx, (*delay.Scheduler).Stop)
}

// Flush returns once all that is due has been delivered, or is parked or paused. It fails if a
// lane is still backing off after flushTimeout.
func (s *Schedule) Flush(ctx context.Context) error {
	now := s.Clock.Now().UnixMilli()
	start := s.Clock.base.Uptime()
	for {
		if err := s.eachScheduler(ctx, (*delay.Scheduler).Flush); err != nil {
			return err
		}
		due, err := s.firstDue(ctx, now)
		if err != nil || due.Held == 0 {
			return err
		}
		if s.Clock.base.Uptime()-start > flushTimeout {
			return fmt.Errorf("messages are due, but broker %s is not taking them for topic %s; they stay held",
				due.Lane.Broker, due.Lane.Topic)
		}
		<-s.Clock.After(flushPoll)
	}
}

// eachScheduler runs f for all at once. Unlike with [InParallel], an error does not cut the others short.
func (s *Schedule) eachScheduler(ctx context.Context, f func(*delay.Scheduler, context.Context) error) error {
	var all errgroup.Group
	for _, sch := range s.schedulers {
		all.Go(func() error { return f(sch, ctx) })
	}
	return all.Wait()
}

// Ready returns why delayed sends cannot be stored, or nil. The upstream has no say in it.
func (s *Schedule) Ready(ctx context.Context) error {
	for _, sch := range s.schedulers {
		if err := sch.Stats().StoreError; err != nil {
			return err
		}
	}
	return InParallel(ctx, len(s.Shards), func(ctx context.Context, i int) error { return s.Shards[i].Writable(ctx) })
}
