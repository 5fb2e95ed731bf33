// Package server reads tminus's configuration, assembles its parts, and stops them
// in order. Start with [DefaultConfig] and [Start].
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/broker"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/consume"
	front "github.com/tminus-mq/tminus/internal/front/remoting"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/pending"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/upstream"
)

const (
	// clientGrace is as long as a producer waits for an answer.
	clientGrace = 3 * time.Second
	// commitGrace is for the last offsets of consumer groups.
	commitGrace = time.Second
	// releaseGrace outlasts a send's time-out, so that a clean stop repeats nothing.
	releaseGrace = 12 * time.Second
)

// Server is a running tminus.
type Server struct {
	// Pending works on the held messages.
	Pending *pending.Service
	// Broker is the embedded broker, or nil with an upstream.
	Broker *broker.Broker

	cfg      Config
	listener net.Listener
	admin    net.Listener

	secrets secrets
	stores  hold.ScheduleConfig // the shards, with their timers and histories
	meta    delay.Meta
	leases  leases.Store
	clock   *hold.Clock
	cluster *upstream.Cluster
	hold    *hold.Service
	consume *consume.Service
	gateway *gateway.Gateway
	proxy   *front.Proxy

	fullness func() float64  // of the store
	found    adminapi.Totals // at the start

	draining atomic.Bool
	stopping atomic.Bool
	stops    []func() error // in order of starting
}

// Start returns once the server is serving. It does not wait for the upstream.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	cfg.Staging = policy.StagingTopic(cfg.embedded())
	s := &Server{cfg: cfg}
	for _, step := range []func(context.Context) error{
		s.readSecrets, s.listen, s.openStore, s.openUpstream, s.startHold, s.startGateway, s.startFrontEnds,
		s.startAdmin,
	} {
		if err := step(ctx); err != nil {
			_ = s.Close() // the first error is the one to report
			return nil, err
		}
	}
	s.warnOfRisks()
	storeKey, store := cfg.whereStored()
	cfg.Logger.Info("ready",
		"listen", s.Addr(), "admin", s.AdminAddr(), "upstream", client.FormatAddrs(s.nameServers()),
		"delay_mode", string(cfg.Mode), "namespace", cfg.Namespace.String(), "acl", cfg.ACL != "",
		"tls", cfg.TLSCert != "", "protocols", strings.Join(s.protocols(), ","),
		storeKey, store, "held", s.found.Held, "parked", s.found.Parked)
	return s, nil
}

// Addr returns the name-server address, for clients.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// AdminAddr returns the HTTP address, or "" if there is none.
func (s *Server) AdminAddr() string {
	if s.admin == nil {
		return ""
	}
	return s.admin.Addr().String()
}

// Stats returns the counters.
func (s *Server) Stats() (hold.Stats, gateway.Load) { return s.hold.Stats(), s.proxy.Load() }

// Drain makes clients move to other replicas, and serves them for as long as --drain gives them to do so.
func (s *Server) Drain() {
	if s.cfg.Drain == 0 {
		return
	}
	s.cfg.Logger.Info("draining", "for", delay.FormatDuration(s.cfg.Drain))
	s.draining.Store(true)
	s.proxy.StopNaming(s.refusalOf(history.GRPC) == nil || s.refusalOf(history.HTTP) == nil)
	<-s.clock.Real().After(s.cfg.Drain)
}

// notServing returns why a load balancer should bring no more clients, or nil.
func (s *Server) notServing() error {
	if s.draining.Load() {
		return errors.New("this replica is draining, and will stop")
	}
	if err := s.proxy.Ready(); err != nil {
		return fmt.Errorf("ports: %w", err)
	}
	return nil
}

// Close stops the parts in the reverse of their order of starting: clients are
// answered, then releases in flight are settled, and then the stores close.
func (s *Server) Close() error {
	if s.stopping.Swap(true) {
		return nil
	}
	var errs []error
	for _, stop := range slices.Backward(s.stops) {
		errs = append(errs, stop())
	}
	return errors.Join(errs...)
}

func (s *Server) onClose(stop func() error) { s.stops = append(s.stops, stop) }

func within(limit time.Duration, stop func(context.Context) error) func() error {
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		return stop(ctx)
	}
}

func (s *Server) startHold(ctx context.Context) (err error) {
	schedule := s.stores
	schedule.History = s.cfg.historyLimits()
	schedule.Meta = s.meta
	schedule.Clock = s.clock
	schedule.Scheduler = delay.Config{
		RerouteAfter:         s.cfg.RerouteAfter,
		KeepUnconfirmed:      s.cfg.KeepUnconfirmed,
		KeepUnconfirmedBytes: s.cfg.KeepUnconfirmedBytes,
	}
	s.hold, err = hold.New(ctx, hold.Config{
		ScheduleConfig: schedule, Cluster: s.cluster, Policy: s.cfg.Policy, Logger: s.cfg.Logger,
	})
	if err != nil {
		return err
	}
	s.onClose(within(releaseGrace, s.hold.Stop))
	s.Pending = &pending.Service{Schedule: s.hold.Schedule, Upstream: s.cluster, Policy: s.cfg.Policy}
	return nil
}

func (s *Server) startGateway(context.Context) error {
	s.consume = consume.New(consume.Config{
		Store: s.leases, Cluster: s.cluster, Halves: s.hold, Staging: s.cfg.Staging,
		Clock: s.clock, RealClock: s.clock.Real(), Limits: s.cfg.ConsumerLimits, Logger: s.cfg.Logger,
	})
	s.onClose(within(commitGrace, func(ctx context.Context) error {
		s.consume.Close(ctx)
		return nil
	}))
	s.gateway = gateway.New(gateway.Config{
		Accounts: s.secrets.accounts, Namespace: s.cfg.Namespace, Intercept: s.cfg.Intercept, Staging: s.cfg.Staging,
		OrderedGroups: s.cfg.OrderedGroups, Levels: s.cfg.Table,
		Consumers: s.consume, Holder: s.hold, Upstream: s.cluster, Clock: s.clock.Real(), Logger: s.cfg.Logger,
	})
	return nil
}
