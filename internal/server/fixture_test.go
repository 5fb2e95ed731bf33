package server_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	front "github.com/tminus-mq/tminus/internal/front/remoting"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/pending"
	"github.com/tminus-mq/tminus/internal/server"
	"github.com/tminus-mq/tminus/remoting"
)

const patience = 20 * time.Second

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in: %s", part, text)
		}
	}
}

// eventually waits for something that happens on the network, not on the schedule's clock.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); <-time.After(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (l *logBuffer) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(b)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.String()
}

// fixture is tminus, on the test clock, in front of a fake name server and one fake broker.
type fixture struct {
	*server.Server
	t      *testing.T
	cfg    server.Config
	log    *logBuffer
	names  *fake
	broker *fakeBroker
}

// prepare leaves the start to the test.
func prepare(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, "a")
}

func newFixture(t *testing.T, broker string) *fixture {
	f := &fixture{
		t: t, cfg: server.DefaultConfig(), log: &logBuffer{}, names: newFake(t), broker: newFakeBroker(t, broker),
	}
	f.names.register(f.broker)
	f.cfg.Listen, f.cfg.Admin, f.cfg.BrokerPorts, f.cfg.DataDir = "127.0.0.1:0", "127.0.0.1:0", front.PortRange{},
		t.TempDir()
	f.cfg.Upstream, f.cfg.TestClock, f.cfg.MinFree = []string{f.names.addr}, true, 1
	f.cfg.Logger = slog.New(slog.NewTextHandler(f.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	t.Cleanup(func() {
		if f.stop(); t.Failed() {
			t.Log(f.log)
		}
	})
	return f
}

func start(t *testing.T) *fixture { return prepare(t).start() }

func (f *fixture) start() *fixture {
	f.t.Helper()
	must(f.t, f.tryStart())
	return f
}

func (f *fixture) tryStart() (err error) {
	f.stop()
	f.Server, err = server.Start(f.t.Context(), f.cfg)
	return err
}

func (f *fixture) stop() {
	if f.Server == nil {
		return
	}
	must(f.t, f.Close())
	if _, load := f.Stats(); load.HeldBytes != 0 {
		f.t.Errorf("%d bytes are still charged after the stop", load.HeldBytes)
	}
	f.Server = nil
}

func (f *fixture) advance(by time.Duration) {
	f.t.Helper()
	_, err := f.Advance(f.t.Context(), by)
	must(f.t, err)
}

func (f *fixture) held() (held []hold.Held) {
	for h, err := range f.Pending.Messages(f.t.Context(), pending.Query{}, delay.Position{}, 100) {
		must(f.t, err)
		held = append(held, h)
	}
	return held
}

// client is a connection to tminus.
type client struct {
	*remoting.Client
	t        *testing.T
	addr     string
	requests chan *codec.Command // the server's
}

func (f *fixture) dial(addr string) *client {
	f.t.Helper()
	return f.wrap(f.dialRaw(addr))
}

func (f *fixture) wrap(conn net.Conn) *client {
	c := &client{t: f.t, addr: conn.RemoteAddr().String(), requests: make(chan *codec.Command, 100)}
	c.Client = remoting.NewClient(conn, func(req *codec.Command) { c.requests <- req })
	f.t.Cleanup(c.Close)
	return c
}

func (f *fixture) dialRaw(addr string) net.Conn {
	f.t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(f.t, err)
	must(f.t, conn.SetDeadline(time.Now().Add(3*patience)))
	f.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func routeRequest(topic string) *codec.Command {
	return codec.NewRequest(codec.GetRoute, codec.Pair{Name: "topic", Value: topic})
}

// brokerAddr returns where the route of "orders" puts its first broker.
func (f *fixture) brokerAddr() string {
	f.t.Helper()
	route, err := codec.ParseRoute(f.dial(f.Addr()).expect(codec.Success, routeRequest("orders")).Body)
	must(f.t, err)
	return route.Brokers[0].Addrs[0]
}

func (f *fixture) dialBroker() *client { return f.dial(f.brokerAddr()) }

func (c *client) call(req *codec.Command) *codec.Command {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	reply, err := c.Call(ctx, req)
	must(c.t, err)
	return reply
}

func (c *client) expect(code codec.Code, req *codec.Command) *codec.Command {
	c.t.Helper()
	reply := c.call(req)
	if reply.Code != code {
		c.t.Fatalf("request %d got code %d (%s), want %d", req.Code, reply.Code, reply.Remark, code)
	}
	return reply
}

// order returns a send to "orders". properties alternate names and values.
func order(body string, properties ...string) *codec.Send {
	send := &codec.Send{
		Group: "shop", Topic: "orders", Template: "TBW102", TemplateQueues: 4, BornTime: 1, Body: []byte(body),
	}
	for i := 0; i < len(properties); i += 2 {
		send.Properties.Set(properties[i], properties[i+1])
	}
	return send
}

func in(d time.Duration) string { return fmt.Sprint(time.Now().Add(d).UnixMilli()) }

const startAt = "__STARTDELIVERTIME"
