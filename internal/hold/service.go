// Package hold accepts delayed sends, keeps them, and releases them to the broker
// when they are due. It knows no client connection: a front end gives it a
// [codec.Send], and tells the producer what came of it.
//
// Start with [New]; then call [Service.Inspect] for every send, and
// [Service.Accept] for those that got a ticket. What it holds is in its [Schedule].
package hold

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/upstream"
)

// Config describes a [Service].
type Config struct {
	// ScheduleConfig needs no sink, as the service is one.
	ScheduleConfig
	Cluster *upstream.Cluster
	Policy  policy.Policy
	Logger  *slog.Logger
}

// Service is safe for concurrent use.
type Service struct {
	Schedule *Schedule

	cfg      Config
	counters counters
	releaser *releaser

	commits     commits
	stopReading context.CancelFunc
	reading     sync.WaitGroup

	// These limit the log, so that a flood of one kind of line hides no other and costs little.
	refusalLogs map[policy.Reason]*rate.Sometimes
	tableLog    rate.Sometimes
}

// New starts releasing what the stores hold.
func New(ctx context.Context, cfg Config) (s *Service, err error) {
	s = &Service{cfg: cfg, counters: counters{
		clock: cfg.Clock.base,
		stats: Stats{Refused: map[policy.Reason]int64{}, Lateness: map[int]Lateness{}},
	}}
	s.tableLog.Interval = time.Second
	s.refusalLogs = map[policy.Reason]*rate.Sometimes{}
	for _, reason := range policy.Reasons() {
		s.refusalLogs[reason] = &rate.Sometimes{First: 3, Interval: time.Second}
	}
	s.releaser = &releaser{clock: cfg.Clock, counters: &s.counters, confirmer: &confirmer{
		cluster: cfg.Cluster, stored: map[string]storedRelease{}, confirmed: map[string]storedRelease{},
	}}
	cfg.Scheduler.Sink = s.releaser
	cfg.Scheduler.ReadAhead = s.hasNotice
	cfg.Scheduler.OnDelivered = s.counters.delivered
	cfg.Scheduler.Logger = cfg.Logger
	if s.Schedule, err = OpenSchedule(ctx, cfg.ScheduleConfig); err != nil {
		return nil, err
	}
	s.commits = commits{s: s, changed: make(chan struct{}, 1)}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stopReading = stop
	s.reading.Go(func() { s.commits.follow(running) })
	return s, nil
}

// Stop is [Schedule.Stop], and first stops taking over committed transactions.
func (s *Service) Stop(ctx context.Context) error {
	s.stopReading()
	s.reading.Wait()
	return s.Schedule.Stop(ctx)
}

// TakeCommits returns once every transaction that a broker has committed by now has taken effect.
// That happens by itself too, a moment after each commit.
func (s *Service) TakeCommits(ctx context.Context) error { return s.commits.flush(ctx) }

// hasNotice reports whether a lane's messages are all accepted well before they are due. Those
// of the shortest level may be due at once, and must not be overtaken.
func (s *Service) hasNotice(l delay.Lane) bool {
	shortest, _ := s.cfg.Policy.Table(s.cfg.Cluster.KnownSettings(l.Broker)).Covering(time.Millisecond)
	return l.Level != shortest
}
