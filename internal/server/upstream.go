package server

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/internal/upstream"
)

func (s *Server) upstreamName() string { return strings.Join(s.cfg.Upstream, ";") }

func (s *Server) openUpstream(ctx context.Context) (err error) {
	if i := slices.IndexFunc(s.cfg.Upstream, s.isOwnAddr); i >= 0 {
		return fmt.Errorf("--upstream %s is tminus's own address; name RocketMQ's name server, or move --listen", s.cfg.Upstream[i])
	}
	cfg := upstream.Config{NameServers: s.cfg.Upstream, Meta: s.meta, Held: s.held + s.parked, Adopt: s.cfg.Adopt, Logger: s.cfg.Logger}
	if s.cluster, err = upstream.Open(ctx, cfg); err != nil {
		return err
	}
	s.onClose(func() error {
		s.cluster.Close()
		return nil
	})
	return nil
}

// isOwnAddr catches the likely slip: RocketMQ's name server and tminus both default to port 9876.
func (s *Server) isOwnAddr(addr string) bool {
	own, _ := netip.ParseAddrPort(s.Addr())
	other, _ := netip.ParseAddrPort(strings.Replace(addr, "localhost:", "127.0.0.1:", 1))
	return other == own || other.Port() == own.Port() && other.Addr().IsLoopback() && own.Addr().IsUnspecified()
}
