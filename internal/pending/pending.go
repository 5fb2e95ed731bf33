// Package pending is what operators do with held messages: list, count, edit, purge and
// import them. It works on a [hold.Schedule], and all its times are real times.
package pending

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/upstream"
)

// workers is how many messages are read or edited at a time. It hides Redis's round
// trips, and lets edits share a sync.
const workers = 16

// Upstream is what this package asks about the cluster. [upstream.Cluster] is one.
type Upstream interface {
	Discover(ctx context.Context)
	BrokerNames() []string
	KnownSettings(broker string) compat.Settings
	Health(more []string) []upstream.Peer
	Layout(ctx context.Context, topic string, maxAge time.Duration) (*upstream.Layout, error)
	Lookup(ctx context.Context, req *codec.Command) (*codec.Command, *codec.Route, error)
}

// Service is safe for concurrent use. Its fields do not change once it is in use.
type Service struct {
	Schedule *hold.Schedule
	Meta     delay.Meta
	// Clock is the real one, which tests of applications do not move.
	Clock    delay.Clock
	Upstream Upstream
	Policy   policy.Policy
	// RerouteAfter is the schedule's, and is only used to explain a wait.
	RerouteAfter time.Duration
}

// levels returns the table in front of a broker.
func (s *Service) levels(broker string) delay.Levels {
	return s.Policy.Table(s.Upstream.KnownSettings(broker))
}

// inParallel calls f for each number below n, and stops at the first error.
func inParallel(ctx context.Context, n int, f func(ctx context.Context, i int) error) error {
	all, ctx := errgroup.WithContext(ctx)
	for worker := range min(n, workers) {
		all.Go(func() error {
			for i := worker; i < n; i += workers {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := f(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return all.Wait()
}
