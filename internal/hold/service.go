// Package hold accepts delayed sends, keeps them, and releases them to the broker
// when they are due. It knows no client connection: a front end gives it a
// [codec.Send], and tells the producer what came of it.
//
// Start with [New]; then call [Service.Inspect] for every send, and
// [Service.Accept] for those that got a ticket. What it holds is in its [Schedule].
package hold

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/upstream"
)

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
	cfg      Config
	schedule *Schedule
	counters counters
}

// New starts releasing what the stores hold. To end that, stop [Service.Schedule].
func New(ctx context.Context, cfg Config) (s *Service, err error) {
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	s = &Service{cfg: cfg, counters: counters{clock: cfg.Clock.base}}
	sink := &releaser{
		confirmer: newConfirmer(cfg.Cluster), cluster: cfg.Cluster, clock: cfg.Clock, counters: &s.counters,
	}
	s.schedule, err = OpenSchedule(ctx, ScheduleConfig{
		Shards: cfg.Shards,
		Meta:   cfg.Meta,
		Clock:  cfg.Clock,
		Scheduler: delay.Config{
			Sink:                 sink,
			RerouteAfter:         cfg.RerouteAfter,
			KeepUnconfirmed:      cfg.KeepUnconfirmed,
			KeepUnconfirmedBytes: cfg.KeepUnconfirmedBytes,
			ReadAhead:            s.hasNotice,
			OnDelivered:          s.counters.delivered,
			Logger:               cfg.Logger,
		},
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Schedule returns what the service holds.
func (s *Service) Schedule() *Schedule { return s.schedule }

// hasNotice reports whether a lane's messages are all accepted well before they are due. Those
// of the shortest level may be due at once, and must not be overtaken.
func (s *Service) hasNotice(l delay.Lane) bool {
	shortest, _ := s.cfg.Policy.Table(s.cfg.Cluster.KnownSettings(l.Broker)).Covering(time.Millisecond)
	return l.Level != shortest
}
