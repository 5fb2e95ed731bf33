package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"

	front "github.com/tminus-mq/tminus/internal/front/remoting"
)

func (s *Server) listen(ctx context.Context) (err error) {
	// The embedded broker's VIP port lies below this one, so a free choice looks for both.
	for tries := 20; ; tries-- {
		if s.listener, err = s.bind(ctx, "--listen", s.cfg.Listen); err != nil {
			return err
		}
		if !s.cfg.embedded() || !strings.HasSuffix(s.cfg.Listen, ":0") || tries == 0 ||
			front.VIPPortIsFree(s.listener) {
			break
		}
		_ = s.listener.Close()
	}
	if s.cfg.Admin != "" {
		s.admin, err = s.bind(ctx, "--admin", s.cfg.Admin)
	}
	return err
}

func (s *Server) bind(ctx context.Context, flag, addr string) (net.Listener, error) {
	l, err := (&net.ListenConfig{}).Listen(ctx, "tcp", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf(
			"%s %s: the address is already in use; stop what is listening there, or choose another port", flag, addr)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	s.onClose(func() error {
		_ = l.Close() // usually closed already, by whoever served it
		return nil
	})
	return l, nil
}

// stopListening closes both addresses, before anything serves them.
func (s *Server) stopListening() {
	for _, l := range []net.Listener{s.listener, s.admin} {
		if l != nil {
			_ = l.Close()
		}
	}
	s.listener = nil
	s.admin = nil
}
