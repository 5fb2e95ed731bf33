package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/internal/broker"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/upstream"
)

// nameServers gives the embedded broker a name, so that it differs from every real upstream.
func (s *Server) nameServers() []string {
	if s.cfg.embedded() {
		return []string{"embedded"}
	}
	return s.cfg.Upstream
}

func (s *Server) openUpstream(ctx context.Context) (err error) {
	if i := slices.IndexFunc(s.cfg.Upstream, s.isOwnAddr); i >= 0 {
		return fmt.Errorf("--upstream %s is tminus's own address; name RocketMQ's name server, or move --listen",
			s.cfg.Upstream[i])
	}
	cfg := upstream.Config{
		NameServers: s.nameServers(), Meta: s.meta, Held: s.found.Held + s.found.Parked, Adopt: s.cfg.Adopt,
		Shared: s.cfg.Redis != "", Staging: s.cfg.Staging, Logger: s.cfg.Logger,
	}
	if s.secrets.accounts != nil {
		cfg.Keys = func() upstream.Keyring { return s.secrets.accounts() }
	}
	if s.secrets.upstreamTLS != nil {
		cfg.Dial = client.DialTLS(s.secrets.upstreamTLS, client.DialTimeout)
	}
	if s.cfg.embedded() {
		if err := s.openBroker(); err != nil {
			return err
		}
		cfg.Logger = slog.New(slog.DiscardHandler) // its news would be of a placeholder address
		cfg.Dial = func(ctx context.Context, _ string) (net.Conn, error) { return s.Broker.Dial(ctx) }
	}
	if s.cluster, err = upstream.Open(ctx, cfg); err != nil {
		return err
	}
	s.onClose(func() error {
		s.cluster.Close()
		return nil
	})
	if s.cfg.embedded() { // its port is open from the start, and a client need not look a route up first
		s.cluster.Discover(ctx)
	}
	return nil
}

func (s *Server) openBroker() (err error) {
	opts := s.cfg.Broker
	opts.Dir = filepath.Join(s.cfg.DataDir, "broker")
	opts.Clock = s.clock
	opts.Levels = s.cfg.Levels
	opts.Logger = s.cfg.Logger
	opts.MinFree = uint64(s.cfg.MinFree)
	if s.Broker, err = broker.Open(opts); err != nil {
		return fmt.Errorf("the embedded broker: %w", err)
	}
	s.onClose(s.Broker.Close)
	return nil
}

// isOwnAddr catches the likely slip: RocketMQ's name server and tminus both default to port 9876.
func (s *Server) isOwnAddr(addr string) bool {
	own, _ := netip.ParseAddrPort(s.Addr())
	other, _ := netip.ParseAddrPort(strings.Replace(addr, "localhost:", "127.0.0.1:", 1))
	return other == own || other.Port() == own.Port() && other.Addr().IsLoopback() && own.Addr().IsUnspecified()
}
