// Package pending is what operators do with held messages: list, count, edit, purge and
// import them. It works on a [hold.Schedule], and all its times are real times.
package pending

import (
	"context"
	"time"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/upstream"
)

// Upstream is what this package asks about the cluster. [upstream.Cluster] is one.
type Upstream interface {
	Discover(ctx context.Context)
	BrokerNames() []string
	KnownSettings(broker string) compat.Settings
	Health(more []string) []upstream.Peer
	Trouble(broker string) error
	Layout(ctx context.Context, topic string, maxAge time.Duration) (*upstream.Layout, error)
	TopicExists(ctx context.Context, topic string) (bool, error)
}

// Service is safe for concurrent use. Its fields do not change once it is in use.
type Service struct {
	Schedule *hold.Schedule

	Upstream Upstream
	Policy   policy.Policy
}

// levels returns the table in front of a broker.
func (s *Service) levels(broker string) delay.Levels {
	return s.Policy.Table(s.Upstream.KnownSettings(broker))
}
