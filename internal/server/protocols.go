package server

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/broker"
	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/flagvalue"
	grpcfront "github.com/tminus-mq/tminus/internal/front/grpc"
	"github.com/tminus-mq/tminus/internal/front/onshttp"
	front "github.com/tminus-mq/tminus/internal/front/remoting"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/remoting"
)

var allProtocols = []string{history.Remoting.String(), history.GRPC.String(), history.HTTP.String()}

// ProtocolConfig says which protocols --listen serves, and how.
type ProtocolConfig struct {
	Protocols     []string // nil takes the default, which depends on who can connect
	OrderedGroups []string
	HTTPInvisible time.Duration

	// ConsumerLimits has no flag.
	ConsumerLimits consume.Limits
}

func (c *Config) protocolFlags(fs *pflag.FlagSet) {
	join := func(items []string) string { return strings.Join(items, ",") }
	fs.Var(flagvalue.New(&c.Protocols, parseProtocols, join), "protocols",
		"the `list` that --listen serves, of remoting, grpc and http "+
			"(default: all on loopback, embedded or with --acl; otherwise remoting)")
	fs.Var(flagvalue.New(&c.OrderedGroups, parseGroupPatterns, join), "ordered-groups",
		"a `list` of groups, or patterns with *, that RocketMQ 5's gRPC clients consume in order")
	fs.Var(flagvalue.PositiveDuration(&c.HTTPInvisible), "http-invisible",
		"how long a message that is handed out over ONS HTTP stays hidden")
}

func splitList(s string) []string {
	return strings.FieldsFunc(s, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })
}

func parseProtocols(s string) ([]string, error) {
	names := splitList(strings.ToLower(s))
	if len(names) == 0 {
		return nil, errors.New("no protocol is named; list some of remoting, grpc and http")
	}
	for _, name := range names {
		if !slices.Contains(allProtocols, name) {
			return nil, fmt.Errorf("%.40q is not a protocol; list some of remoting, grpc and http", name)
		}
	}
	return names, nil
}

var groupPattern = regexp.MustCompile(`^[\w%|*-]{1,255}$`)

func parseGroupPatterns(s string) ([]string, error) {
	patterns := splitList(s)
	for _, pattern := range patterns {
		if !groupPattern.MatchString(pattern) {
			return nil, fmt.Errorf("%.130q is not a group's name or pattern; use ASCII letters, digits, %%|_- and *",
				pattern)
		}
	}
	return patterns, nil
}

func (c *Config) validateProtocols() error {
	if c.HTTPInvisible < time.Millisecond || c.HTTPInvisible > consume.MaxInvisible {
		return fmt.Errorf("--http-invisible is %s, and must be from 1ms to %s",
			delay.FormatDuration(c.HTTPInvisible), delay.FormatDuration(consume.MaxInvisible))
	}
	return nil
}

// protocols returns those that are on. In front of a cluster this port used to be only a name server. It may
// be firewalled as one, so an upgrade must not let strangers send and consume through it.
func (s *Server) protocols() []string {
	switch c := &s.cfg; {
	case c.Protocols != nil:
		return c.Protocols
	case c.embedded() || c.ACL != "" || isLoopback(s.Addr()):
		return allProtocols
	}
	return []string{history.Remoting.String()}
}

// refusalOf returns what the clients of a protocol are told, if it is off.
func (s *Server) refusalOf(protocol history.Protocol) error {
	if slices.Contains(s.protocols(), protocol.String()) {
		return nil
	}
	return policy.Denied("this tminus does not serve %s; start it with --protocols %s,%[1]s",
		protocol, strings.Join(s.protocols(), ","))
}

func (s *Server) startFrontEnds(ctx context.Context) error {
	limits := s.limits()
	sharedTLS, err := s.sharedTLS()
	if err != nil {
		return err
	}
	bounds := limits.WithDefaults()
	grpcPort := s.gateway.Listen(history.GRPC, s.listener.Addr())
	httpPort := s.gateway.Listen(history.HTTP, s.listener.Addr())
	grpcFront := grpcfront.Start(grpcfront.Config{
		Listener: grpcPort, Gateway: s.gateway, Refusal: s.refusalOf(history.GRPC),
		MaxMessage: bounds.MaxFrame, MessageTimeout: bounds.FrameTimeout, IdleTimeout: bounds.IdleTimeout,
	})
	httpFront := onshttp.Start(onshttp.Config{
		Listener: httpPort, Gateway: s.gateway, Refusal: s.refusalOf(history.HTTP), Invisible: s.cfg.HTTPInvisible,
		MaxRequest: bounds.MaxFrame, RequestTimeout: bounds.FrameTimeout, IdleTimeout: bounds.IdleTimeout,
		Clock: s.clock.Real(), Logger: s.cfg.Logger,
	})
	s.onClose(within(clientGrace, func(ctx context.Context) (err error) {
		s.gateway.StopAccepting()
		s.consume.Interrupt()
		var others sync.WaitGroup
		others.Go(func() { grpcFront.Close(ctx) })
		others.Go(func() { httpFront.Close(ctx) })
		if s.proxy != nil {
			err = s.proxy.Close(ctx)
		}
		others.Wait()
		return err
	}))

	share := func(guest *remoting.Guest) {
		if guest.IsHTTP2() {
			grpcPort.Give(guest)
		} else {
			httpPort.Give(guest)
		}
	}
	cfg := front.Config{
		Listener: s.listener, BrokerPorts: s.cfg.BrokerPorts, Advertise: s.cfg.Advertise,
		Sharing: remoting.Sharing{Serve: share, TLS: sharedTLS}, Refusal: s.refusalOf(history.Remoting),
		Limits: limits, Gateway: s.gateway, Cluster: s.cluster, Meta: s.meta, Logger: s.cfg.Logger,
	}
	if s.Broker != nil {
		cfg.OnlyBroker = broker.Name
	}
	s.proxy, err = front.Start(ctx, cfg)
	return err
}
