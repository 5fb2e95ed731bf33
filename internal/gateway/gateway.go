// Package gateway is what every protocol shares. It knows no connection and no framing.
//
// A front end turns its protocol's request into the broker's own, a [codec.Command]. The checks
// then run in one order:
//
//  1. who the caller is, the broker's names for topics and groups, and the caller's rights on
//     those names ([Gateway.Admit]);
//  2. for a send, whether it asks for a delay that can be kept ([Gateway.Inspect]);
//  3. whether the broker would take it, and who is to hold it ([Gateway.Accept]).
//
// [Gateway.Send] does all of this, and waits for the answer. A front end that runs on an event
// loop calls the steps itself, and relays what is not held. The other methods that take an [Origin]
// are for front ends that relay nothing. Each is checked as the broker's nearest request would be.
package gateway

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/auth"
	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/upstream"
)

// Holder keeps delayed messages. [hold.Service] is one.
type Holder interface {
	Inspect(send *codec.Send) (*hold.Ticket, error)
	InspectKept(half *codec.Send) (*hold.Ticket, error)
	Refuse(send *codec.Send, why error) error
	TryHold(r *hold.Request, done func(hold.Receipt, error)) bool
	Accept(ctx context.Context, r *hold.Request) (hold.Decision, error)
	Held
}

// Held serves the admitted requests that are about a held message.
type Held interface {
	Recall(
		ctx context.Context, caller auth.Caller, client netip.AddrPort, protocol history.Protocol,
		topic string, handle codec.RecallHandle,
	) (string, error)
	View(ctx context.Context, caller auth.Caller, id delay.ID, host netip.AddrPort) (codec.Record, error)
}

// Upstream is the cluster behind the gateway. [upstream.Cluster] is one.
type Upstream interface {
	KnownSettings(broker string) compat.Settings
	Layout(ctx context.Context, topic string, maxAge time.Duration) (*upstream.Layout, error)
	Trouble(broker string) error
	Call(ctx context.Context, broker string, req *codec.Command) (*codec.Command, error)

	BrokerNames() []string
	Create(ctx context.Context, topic string, signer compat.Credentials) bool
	Group(ctx context.Context, accessKey, broker, name string, unknownFor time.Duration) (upstream.Group, error)
	MaySend(ctx context.Context, broker, topic string, signer compat.Credentials) error
	JoinProducers(group string, onCheck func(broker string, check *codec.Command))
	LeaveProducers(group string)
}

// Config describes a [Gateway].
type Config struct {
	// Accounts, if set, returns the accounts that guard every request.
	Accounts  func() *auth.Accounts
	Namespace compat.Namespace
	// Staging is the topic that no client may write or read.
	Staging string
	// Intercept, if set, sees every request before it is checked.
	Intercept Interceptor

	// OrderedGroups are names, or patterns with *.
	OrderedGroups []string
	// Levels returns the table of delay levels in front of a broker.
	Levels func(compat.Settings) delay.Levels

	Consumers *consume.Service
	Holder    Holder
	Upstream  Upstream
	// Clock is the real one, which tests of applications do not move.
	Clock  delay.Clock
	Logger *slog.Logger
}

// Counters add up what all front ends have done since the start.
type Counters struct {
	Shed      atomic.Int64 // requests refused for lack of room
	Outage    atomic.Int64 // requests that found their broker down
	Denied    atomic.Int64 // requests refused by --acl
	Dropped   atomic.Int64 // connections closed for breaking a limit or the protocol
	Stopping  atomic.Int64 // requests refused because the server is stopping
	PastTimes atomic.Int64 // sends whose delivery time was long past

	LostReplies atomic.Int64 // replies, from either side, that were not passed on
	LostOneWay  atomic.Int64 // one-way sends that were neither stored nor written to a broker
	Bypassed    atomic.Int64 // pulled messages that a broker stored before their delivery time
}

// Load is the counters, with what only a front end can tell.
type Load struct {
	*Counters
	Consumers   *consume.Stats
	Connections int
	HeldBytes   int64
	TurnedAway  int64 // connections closed at once
	Panics      int64
	LeftOut     int // brokers that routes leave out, for lack of a port
}

// Gateway is safe for concurrent use.
type Gateway struct {
	Held
	Counters Counters

	cfg       Config
	clients   sync.Map // a set of *Connection
	producers producers
	nextQueue [256]atomic.Uint32 // by a hash of the topic, so that each topic takes its own turns
	draining  atomic.Bool
}

// New returns a gateway.
func New(cfg Config) *Gateway {
	return &Gateway{Held: cfg.Holder, cfg: cfg, producers: producers{groups: map[string]*producerGroup{}}}
}

// Draining reports whether the server is stopping. Requests for messages are then answered with
// [Gateway.RefuseForStop]. Sends are served until their front end closes.
func (g *Gateway) Draining() bool { return g.draining.Load() }

// RefuseForStop counts a request that came too late, and returns its answer.
func (g *Gateway) RefuseForStop() *Error {
	g.Counters.Stopping.Add(1)
	return &Error{Code: codec.ServiceNotAvailable, Remark: "the server is shutting down; try again"}
}

// StopAccepting makes [Gateway.Draining] true.
func (g *Gateway) StopAccepting() { g.draining.Store(true) }
