// Package remoting is the front end for RocketMQ's remoting protocol. It relays clients'
// frames to the upstream, asks the gateway about those that need a decision, and makes sure
// that every address that a client would dial leads back to tminus. Start with [Start].
package remoting

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/upstream"
	"github.com/tminus-mq/tminus/remoting"
)

// Config describes a [Proxy].
type Config struct {
	// Listener is the name-server port. The proxy takes it over.
	Listener net.Listener
	// BrokerPorts is where the brokers' ports come from.
	BrokerPorts PortRange
	// OnlyBroker, if set, names a broker that is served on the name-server port itself.
	OnlyBroker string
	// Advertise replaces the address on which a client arrived, in all that it is told.
	Advertise Advertise

	// Sharing serves the other protocols on the name-server port.
	Sharing remoting.Sharing
	// Refusal, if set, is the answer to every remoting request. No broker then gets a port.
	Refusal error

	Gateway *gateway.Gateway
	Cluster *upstream.Cluster
	Meta    delay.Meta
	Limits  remoting.Options
	Logger  *slog.Logger
}

// Proxy serves clients until [Proxy.Close].
type Proxy struct {
	cfg         Config
	engine      *remoting.Engine
	ports       *ports
	advertiseIP netip.Addr

	saved      savedSubscriptions
	sessions   sync.Map     // a set of *session
	unanswered atomic.Int64 // the sum of the sessions' own, also of those that have gone
	unnamed    atomic.Bool  // see [Proxy.StopNaming]

	life    context.Context //nolint:containedctx // ends the work that is done off the event loops
	end     context.CancelFunc
	workers sync.WaitGroup
}

// Start binds the brokers' remembered ports and begins to serve.
func Start(ctx context.Context, cfg Config) (*Proxy, error) {
	cfg.Limits.Logger = cfg.Logger
	engine, err := remoting.NewEngine(cfg.Limits)
	if err != nil {
		return nil, err
	}
	p := &Proxy{cfg: cfg, engine: engine}
	p.life, p.end = context.WithCancel(context.Background())
	if p.advertiseIP, err = cfg.Advertise.resolve(ctx); err != nil {
		cfg.Logger.Warn("cannot resolve --advertise; message ids will carry the address on which each client arrived",
			"error", err)
	}
	p.ports = newPorts(cfg, func(l net.Listener, b *binding) {
		engine.Serve(l, p.acceptAs(role{broker: b.broker, port: b}))
	})
	switch {
	case cfg.Refusal != nil:
	case cfg.OnlyBroker != "":
		p.ports.share(brokerID{Name: cfg.OnlyBroker, ID: codec.MasterID})
	default:
		if err := cmp.Or(p.ports.sync(ctx, time.Now()), p.ports.ready()); err != nil {
			_ = p.Close(ctx)
			return nil, err
		}
		p.workers.Go(func() { p.ports.follow(p.life) })
	}
	nameServer := role{names: true, broker: brokerID{Name: cfg.OnlyBroker, ID: codec.MasterID}}
	engine.ServeShared(cfg.Listener, p.acceptAs(nameServer), cfg.Sharing)
	return p, nil
}

func (p *Proxy) acceptAs(r role) func(*remoting.Conn) remoting.Handler {
	return func(c *remoting.Conn) remoting.Handler { return newSession(p, r, c) }
}

// Close answers the sends and the pulls that it has taken in, for as long as ctx allows, and
// closes every connection. Clients retry what comes later.
func (p *Proxy) Close(ctx context.Context) error {
	p.cfg.Gateway.StopAccepting()
	_ = p.cfg.Listener.Close()
	p.ports.close()
	p.saveSubscriptions(ctx)
	p.dismissAll(ctx)
	p.end()
	err := p.engine.Close(ctx)
	p.workers.Wait()
	if err != nil {
		return fmt.Errorf("stop the event loops: %w", err)
	}
	return nil
}

// NameServerAddr returns what a client that can reach this machine at local is to use as its name server.
func (p *Proxy) NameServerAddr(local netip.Addr) string {
	home := p.ports.home
	if !home.Addr().IsUnspecified() {
		local = home.Addr()
	}
	return p.dialAddr(netip.AddrPortFrom(local, 0), home.Port())
}

// Ready returns why this replica cannot serve a broker's port, or nil. A broker that has no
// port at all is no reason: it has none on any replica, and the other brokers are served.
func (p *Proxy) Ready() error { return p.ports.ready() }

// Load returns the counters.
func (p *Proxy) Load() gateway.Load {
	return gateway.Load{
		Counters: &p.cfg.Gateway.Counters, Connections: p.engine.Connections(), HeldBytes: p.engine.Held(),
		TurnedAway: p.engine.TurnedAway(), Panics: p.engine.Panics(), LeftOut: p.ports.leftOut(),
		Consumers: p.cfg.Gateway.ConsumerStats(),
	}
}
