package gateway_test

import (
	"context"
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/auth"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/upstream"
)

// fixture stands for both the holder and the upstream, and keeps what each was given.
type fixture struct {
	// These panic for the methods that Send must not use.
	gateway.Holder
	gateway.Upstream
	*testing.T
	cfg gateway.Config

	routes   map[string][]codec.Queues
	trouble  map[string]error
	settings compat.Settings
	decision hold.Decision
	call     func() (*codec.Command, error) // nil stores everything

	accepted []hold.Request
	relayed  []*codec.Command
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{
		T:        t,
		routes:   map[string][]codec.Queues{"orders": {writable("a", 2), writable("b", 2)}},
		trouble:  map[string]error{},
		decision: hold.Decision{Action: policy.Hold, Receipt: hold.Receipt{ID: "held", QueueOffset: -1}},
	}
	f.cfg = gateway.Config{Holder: f, Upstream: f, Clock: delay.SystemClock(), Logger: slog.New(slog.DiscardHandler)}
	return f
}

func writable(broker string, queues int32) codec.Queues {
	return codec.Queues{Broker: broker, Perm: codec.PermWrite, Read: queues, Write: queues}
}

func message(topic string, properties ...codec.Pair) codec.Send {
	return codec.Send{Group: "shop", Topic: topic, Properties: properties, Body: []byte("body")}
}

var delayed = codec.Pair{Name: "DELAY", Value: "3"}

// signedBy is a protocol whose signature is that of remoting.
func signedBy(c compat.Credentials) gateway.Origin {
	return gateway.Origin{Identity: func(accounts *auth.Accounts) (auth.Caller, error) {
		req := codec.NewRequest(codec.SendMessage)
		c.Sign(req)
		return accounts.Identify(req, netip.MustParseAddr("127.0.0.1"))
	}}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func equal[T comparable](f *fixture, what string, got, want T) {
	f.Helper()
	if got != want {
		f.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (f *fixture) lastRelayed() codec.Send {
	f.Helper()
	send, err := codec.ParseSend(f.relayed[len(f.relayed)-1])
	f.must(err)
	return send
}

func (f *fixture) Inspect(send *codec.Send) (*hold.Ticket, error) {
	if send.Properties.Get(delayed.Name) == "" {
		return nil, nil
	}
	return &hold.Ticket{}, nil
}

func (f *fixture) Accept(_ context.Context, r *hold.Request) (hold.Decision, error) {
	f.accepted = append(f.accepted, *r)
	return f.decision, nil
}

func (f *fixture) KnownSettings(string) compat.Settings { return f.settings }

func (f *fixture) Layout(_ context.Context, topic string, _ time.Duration) (*upstream.Layout, error) {
	return &upstream.Layout{Route: &codec.Route{Queues: f.routes[topic]}}, nil
}

func (f *fixture) Trouble(broker string) error { return f.trouble[broker] }

func (f *fixture) Call(_ context.Context, _ string, req *codec.Command) (*codec.Command, error) {
	f.relayed = append(f.relayed, req)
	if f.call != nil {
		return f.call()
	}
	send := f.lastRelayed()
	return req.Reply(codec.Success, "", codec.Int("queueId", send.Queue), codec.Int("queueOffset", 7)), nil
}
