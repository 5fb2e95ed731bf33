package remoting_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/remoting"
)

// relay passes a client's frames to a connection of its own, and the replies back. A frame
// whose body names a place makes it panic there.
type relay struct {
	*relayFixture
	client, link *remoting.Conn
	backlog      []byte
	panicAt      string
}

type relayFixture struct {
	*fixture
	upstream string
	peak     atomic.Int64
}

func (r *relay) maybePanic(place string) {
	if r.panicAt == place {
		panic("a bug in " + place)
	}
}

func (r *relay) OnFrames(c *remoting.Conn, run []byte) {
	if c != r.client {
		r.maybePanic("a reply")
		r.client.Write(run)
		r.peak.Store(max(r.peak.Load(), r.engine.Held()))
		return
	}
	first, _ := codec.NextFrame(run)
	r.panicAt = string(first.Body())
	r.maybePanic("a request")
	c.Post(func() { r.maybePanic("a post") })
	switch {
	case r.link != nil:
		r.link.Write(run)
	case r.backlog != nil:
		r.backlog = append(r.backlog, run...)
	default:
		r.backlog = bytes.Clone(run)
		r.connect()
	}
}

func (r *relay) connect() {
	failDial := r.panicAt == "a dial"
	r.client.Connect(func(context.Context) (net.Conn, error) {
		if failDial {
			panic("a bug in a dial")
		}
		return net.Dial("tcp", r.upstream)
	}, r, func(link *remoting.Conn, err error) {
		r.link = link
		r.maybePanic("a dial's end")
		if err == nil {
			link.Write(r.backlog)
		}
	})
}

func (r *relay) OnTick(*remoting.Conn, time.Time) { r.maybePanic("a tick") }

func (r *relay) OnClose(c *remoting.Conn, err error) {
	if c == r.client {
		offer(r.closes, err)
		if r.link != nil {
			r.link.Close(nil)
		}
	}
}

// serveRelay relays to a server that answers every request with this body.
func serveRelay(t *testing.T, opts remoting.Options, body []byte) *relayFixture {
	upstream, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = upstream.Close() })
	go func() {
		for conn, err := upstream.Accept(); err == nil; conn, err = upstream.Accept() {
			go answerWith(conn, body)
		}
	}()
	opts.Loops = 2
	opts.Logger = slog.New(slog.DiscardHandler)
	f := &relayFixture{fixture: serve(t, opts), upstream: upstream.Addr().String()}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	f.addr = l.Addr().String()
	f.engine.Serve(l, func(c *remoting.Conn) remoting.Handler { return &relay{relayFixture: f, client: c} })
	return f
}

func answerWith(conn net.Conn, body []byte) {
	defer func() { _ = conn.Close() }()
	for f, err := remoting.ReadFrame(conn); err == nil; f, err = remoting.ReadFrame(conn) {
		h, _ := f.Head()
		reply := h.Reply(codec.Success, "")
		reply.Body = body
		_, _ = (&net.Buffers{reply.EncodeHeader(), body}).WriteTo(conn)
	}
}

func TestAPanicAnywhereClosesOneConnection(t *testing.T) {
	f := serveRelay(t, remoting.Options{}, []byte("served"))
	good := f.dial(t)
	for _, place := range []string{"a request", "a post", "a dial", "a dial's end", "a reply", "a tick"} {
		before, bad := f.engine.Panics(), f.dial(t)
		write(t, bad, request([]byte(place)).Encode())
		f.expectClose(t, remoting.ErrPanic)
		if f.engine.Panics() == before {
			t.Errorf("the panic in %s is not counted", place)
		}
		write(t, good, request(nil).Encode())
		expectEcho(t, good, []byte("served"))
	}
}

func TestLargeRepliesTakeTurnsWithinTheBudget(t *testing.T) {
	const budget, clients, each = 24 << 20, 40, 2
	body := bytes.Repeat([]byte("0123456789"), 300_000)
	f := serveRelay(t, remoting.Options{TotalBytes: budget}, body)
	var conns []net.Conn
	for range clients {
		conn := f.dial(t)
		must(t, conn.(*net.TCPConn).SetReadBuffer(256<<10))
		conns = append(conns, conn)
	}
	// Some of the second requests find their link paused.
	for range each {
		for _, conn := range conns {
			write(t, conn, request(nil).Encode())
		}
	}
	var reading sync.WaitGroup
	for _, conn := range conns {
		reading.Go(func() {
			for range each {
				if reply, err := remoting.ReadFrame(conn); err != nil || !bytes.Equal(reply.Body(), body) {
					t.Errorf("got %d bytes, %v", len(reply), err)
					return
				}
			}
		})
	}
	reading.Wait()
	if peak := f.peak.Load(); peak > budget {
		t.Errorf("%d bytes were held", peak)
	}
}

func TestRepliesWaitForTheirOwnSlowClient(t *testing.T) {
	const requests = 30
	body := make([]byte, 1<<20)
	f := serveRelay(t, remoting.Options{ConnBytes: 8 << 20}, body)
	slow, other := f.dial(t), f.dial(t)
	write(t, slow, bytes.Repeat(request(nil).Encode(), requests))
	for range requests {
		write(t, other, request(nil).Encode())
		expectEcho(t, other, body)
	}
	write(t, slow, request(nil).Encode())
	for range requests + 1 {
		expectEcho(t, slow, body)
	}

	write(t, slow, bytes.Repeat(request(nil).Encode(), requests)) // so it leaves with its link paused
	for range requests {
		write(t, other, request(nil).Encode())
		expectEcho(t, other, body)
	}
	must(t, slow.Close())
}

func TestEveryAcceptedConnectionHasADescriptorForItsDial(t *testing.T) {
	opts := remoting.Options{MaxSockets: 16, SocketsPerDial: 2}
	f := serveRelay(t, opts, []byte("served"))
	if opts.Capacity() != 4 {
		t.Fatalf("the capacity is %d", opts.Capacity())
	}
	var conns []net.Conn
	for range opts.Capacity() {
		conns = append(conns, f.dial(t))
	}
	if _, err := f.dial(t).Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatalf("a connection too many: %v", err)
	}
	for _, conn := range conns {
		write(t, conn, request(nil).Encode())
		expectEcho(t, conn, []byte("served"))
	}
	if n := f.engine.TurnedAway(); n != 1 {
		t.Errorf("%d were turned away", n)
	}

	must(t, conns[0].Close())
	for deadline := time.Now().Add(patience); ; {
		conn := f.dial(t)
		_, _ = conn.Write(request(nil).Encode()) // it may have been closed already
		_, err := remoting.ReadFrame(conn)
		_ = conn.Close()
		if err == nil {
			break
		}
		if time.Now().After(deadline) {
			t.Fatal("a closed connection has not made room")
		}
	}
}
