package remoting_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/remoting"
)

const patience = 20 * time.Second

// echo answers each request with its own body, and reports runs and closes.
type echo struct {
	runs   chan int // frames in each
	closes chan error
}

func (e *echo) OnFrames(c *remoting.Conn, run []byte) {
	var out []byte
	frames := 0
	for ; len(run) > 0; frames++ {
		var f codec.Frame
		f, run = codec.NextFrame(run)
		if h, err := f.Head(); err == nil && !h.IsOneWay() {
			reply := h.Reply(codec.Success, "")
			reply.Body = f.Body()
			out = reply.Append(out)
		}
	}
	c.Write(out)
	offer(e.runs, frames)
}

func (e *echo) OnTick(*remoting.Conn, time.Time)    {}
func (e *echo) OnClose(_ *remoting.Conn, err error) { offer(e.closes, err) }

func offer[T any](c chan T, v T) {
	select {
	case c <- v:
	default:
	}
}

func await[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatal("nothing happened")
		panic("unreachable")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type fixture struct {
	*echo
	engine *remoting.Engine
	addr   string
	close  func()
}

func serve(t *testing.T, opts remoting.Options) *fixture {
	engine, err := remoting.NewEngine(opts)
	must(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	f := &fixture{echo: &echo{make(chan int, 100), make(chan error, 100)}, engine: engine, addr: l.Addr().String()}
	engine.Serve(l, func(*remoting.Conn) remoting.Handler { return f.echo })
	f.close = sync.OnceFunc(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := engine.Close(ctx); err != nil || engine.Held() != 0 || engine.Connections() != 0 {
			t.Errorf("closed with %v, %d bytes held and %d connections", err, engine.Held(), engine.Connections())
		}
	})
	t.Cleanup(f.close)
	return f
}

func (f *fixture) dial(t *testing.T) net.Conn {
	conn, err := net.Dial("tcp", f.addr)
	must(t, err)
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (f *fixture) expectClose(t *testing.T, want error) {
	t.Helper()
	if err := await(t, f.closes); !errors.Is(err, want) {
		t.Fatalf("closed with %v, want %v", err, want)
	}
}

func request(body []byte) *codec.Command {
	c := codec.NewRequest(1)
	c.Body = body
	return c
}

func write(t *testing.T, conn net.Conn, b []byte) {
	t.Helper()
	_, err := conn.Write(b)
	must(t, err)
}

func expectEcho(t *testing.T, conn net.Conn, want []byte) {
	t.Helper()
	f, err := remoting.ReadFrame(conn)
	if must(t, err); !bytes.Equal(f.Body(), want) {
		t.Fatalf("got %d bytes back, %.20q, want %d, %.20q", len(f.Body()), f.Body(), len(want), want)
	}
}

func TestWholeFramesOfAReadComeAsOneRun(t *testing.T) {
	f := serve(t, remoting.Options{})
	conn, frame := f.dial(t), request([]byte("x")).Encode()
	write(t, conn, append(bytes.Repeat(frame, 5), frame[:3]...))
	first := await(t, f.runs)
	write(t, conn, append(slices.Clone(frame[3:]), frame...))
	if second := await(t, f.runs); first != 5 || second != 2 {
		t.Errorf("runs of %d and %d frames, want 5 and 2", first, second)
	}
}

func TestFramesSurviveAnySplitting(t *testing.T) {
	conn := serve(t, remoting.Options{}).dial(t)
	bodies := [][]byte{{}, []byte("small"), bytes.Repeat([]byte("large"), 1<<20), []byte("after")}
	var stream []byte
	for _, body := range bodies {
		stream = request(body).Append(stream)
	}
	for size := 1; len(stream) > 0; size += 1 + size/50 {
		n := min(size, len(stream))
		write(t, conn, stream[:n])
		stream = stream[n:]
	}
	for _, body := range bodies {
		expectEcho(t, conn, body)
	}
}

func TestABadLengthClosesAtOnce(t *testing.T) {
	f := serve(t, remoting.Options{MaxFrame: 1000})
	for _, start := range [][]byte{[]byte("GET "), request(make([]byte, 1000)).Encode()[:4]} {
		conn := f.dial(t)
		write(t, conn, append(request([]byte("good")).Encode(), start...))
		expectEcho(t, conn, []byte("good"))
		f.expectClose(t, codec.ErrMalformed)
	}
}

func TestTimeLimits(t *testing.T) {
	f := serve(t, remoting.Options{FrameTimeout: time.Millisecond})
	write(t, f.dial(t), request(nil).Encode()[:10])
	f.expectClose(t, remoting.ErrFrameTimeout)

	f = serve(t, remoting.Options{IdleTimeout: time.Millisecond})
	f.dial(t)
	f.expectClose(t, remoting.ErrIdle)
}

func TestAPeerThatNeverReadsIsClosed(t *testing.T) {
	f := serve(t, remoting.Options{ConnBytes: 1 << 20})
	deaf, frame := f.dial(t), request(make([]byte, 64<<10)).Encode()
	for range 2000 {
		if _, err := deaf.Write(frame); err != nil {
			break
		}
	}
	f.expectClose(t, remoting.ErrOverBudget)
}

func TestTheTotalBudgetSparesModestConnections(t *testing.T) {
	f := serve(t, remoting.Options{TotalBytes: 4 << 20})
	modest, half := f.dial(t), request(make([]byte, 15<<20)).Encode()[:1<<20]
	for range 8 {
		_, _ = f.dial(t).Write(half) // some are closed part-way
	}
	f.expectClose(t, remoting.ErrOverBudget)
	write(t, modest, request([]byte("still served")).Encode())
	expectEcho(t, modest, []byte("still served"))
}

func TestCloseSendsWhatWasWritten(t *testing.T) {
	f := serve(t, remoting.Options{})
	conn, body := f.dial(t), bytes.Repeat([]byte("x"), 15<<20)
	write(t, conn, request(body).Encode())
	await(t, f.runs)
	var closing sync.WaitGroup
	closing.Go(f.close)
	defer closing.Wait()
	expectEcho(t, conn, body)
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("after the reply: %v", err)
	}
}

func TestConcurrentCallsGetTheirOwnReplies(t *testing.T) {
	f := serve(t, remoting.Options{})
	client := remoting.NewClient(f.dial(t), nil)
	defer client.Close()
	var callers sync.WaitGroup
	for n := range 500 {
		callers.Go(func() {
			reply, err := client.Call(t.Context(), request([]byte(strconv.Itoa(n))))
			if err != nil || string(reply.Body) != strconv.Itoa(n) {
				t.Errorf("call %d: %+v, %v", n, reply, err)
			}
		})
	}
	callers.Wait()
}

func TestAServersRequestIsNoReplyWhateverItsOpaque(t *testing.T) {
	near, far := net.Pipe()
	requests := make(chan *codec.Command, 1)
	client := remoting.NewClient(near, func(c *codec.Command) { requests <- c })
	defer client.Close()
	go func() {
		if f, err := remoting.ReadFrame(far); err == nil {
			_, _ = far.Write(f) // the same opaque, but a request
		}
		_ = far.Close()
	}()
	if reply, err := client.Call(t.Context(), request([]byte("mine"))); !errors.Is(err, io.EOF) {
		t.Errorf("got %+v, %v; want the connection's end", reply, err)
	}
	if got := await(t, requests); string(got.Body) != "mine" {
		t.Errorf("the handler got %+v", got)
	}
}
