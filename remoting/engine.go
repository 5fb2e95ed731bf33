// Package remoting carries RocketMQ frames over TCP.
//
// An [Engine] serves many connections on a few gnet event loops, within byte
// budgets. Start with [NewEngine] and [Engine.Serve]. A [Client] is the other
// end: it makes requests on one connection and waits for their replies.
package remoting

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/time/rate"

	"github.com/tminus-mq/tminus/codec"
)

// tickInterval is how often time limits are checked and [Handler.OnTick] runs.
const tickInterval = 200 * time.Millisecond

// Options limits an [Engine]. Zero values take the defaults.
type Options struct {
	// Loops is the number of event loops: by default half of the processors, so that
	// timers and disk work always find a free processor.
	Loops int
	// MaxFrame is the largest frame accepted: by default [codec.MaxFrameSize].
	MaxFrame int
	// ConnBytes is what a connection and those it dialled may hold together: by
	// default 48 MiB. At half of it they are congested; beyond it they are closed.
	ConnBytes int64
	// TotalBytes is the same for the whole engine: by default 96 MiB. Only the
	// connections that hold much are affected when it runs out.
	TotalBytes int64
	// FrameTimeout closes a connection that stays in the middle of one frame: by default 60 s.
	FrameTimeout time.Duration
	// IdleTimeout closes an accepted connection that has no traffic either way:
	// by default 120 s, as on Apache's servers.
	IdleTimeout time.Duration
	// MaxConns bounds the accepted connections, by default to 20,000. Further ones are closed at once.
	MaxConns int
	// MaxSockets bounds the descriptors of the accepted connections and of those they dial. By default there
	// is no bound. A connection is accepted only while there is room for it to dial; see [Options.Capacity].
	MaxSockets int
	// SocketsPerDial is how many descriptors a dialled connection takes: by default 1.
	SocketsPerDial int
	// TLS, if set, serves the connections whose first byte starts a TLS handshake.
	TLS *tls.Config
	// RequireTLS closes all the others.
	RequireTLS bool
	// Logger is told of connections that are turned away, and of panics: by default [slog.Default].
	Logger *slog.Logger
}

// WithDefaults returns o with its zero values filled in.
func (o Options) WithDefaults() Options {
	o.Loops = cmp.Or(o.Loops, max(1, min(runtime.GOMAXPROCS(0), runtime.NumCPU())/2))
	o.MaxFrame = cmp.Or(o.MaxFrame, codec.MaxFrameSize)
	o.ConnBytes = cmp.Or(o.ConnBytes, 48<<20)
	o.TotalBytes = cmp.Or(o.TotalBytes, 96<<20)
	o.FrameTimeout = cmp.Or(o.FrameTimeout, time.Minute)
	o.IdleTimeout = cmp.Or(o.IdleTimeout, 2*time.Minute)
	o.MaxConns = cmp.Or(o.MaxConns, 20_000)
	o.MaxSockets = cmp.Or(o.MaxSockets, math.MaxInt32)
	o.SocketsPerDial = cmp.Or(o.SocketsPerDial, 1)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return o
}

// Handler receives what happens on a [Conn]. Its methods run on the connection's
// event loop, one at a time and never inside one another. They must not block.
// A panic in one closes its connection; see [Conn.Recover].
type Handler interface {
	// OnFrames delivers one or more whole frames, back to back. The handler may
	// edit the bytes, and must copy whatever it keeps.
	OnFrames(c *Conn, run []byte)
	// OnTick runs a few times a second.
	OnTick(c *Conn, now time.Time)
	// OnClose is the last call. err is nil after Close(nil).
	OnClose(c *Conn, err error)
}

// Engine is a pool of event loops. gnet's own listeners are fixed at start, so
// the pool is a gnet client, and connections from ordinary listeners join it.
type Engine struct {
	opts  Options
	pool  *gnet.Client
	total atomic.Int64 // bytes held
	open  atomic.Int64 // accepted connections, those in a handshake included

	sockets   atomic.Int64  // descriptors counted against MaxSockets
	enrolling chan struct{} // a semaphore

	replies  atomic.Int64              // bytes on their way to accepted connections, or reserved for that
	starts   atomic.Int64              // bytes that paused connections have read of their frames
	queuedAt atomic.Pointer[time.Time] // when a connection was last seen waiting for room

	turnedAway, panics atomic.Int64
	turnedAwayLog      rate.Sometimes

	stopping context.Context //nolint:containedctx // the engine's lifetime
	stop     context.CancelFunc
	workers  sync.WaitGroup // the ticker, accept loops and dials
	conns    sync.WaitGroup // connections whose handler has not heard OnClose
	bridges  sync.WaitGroup // TLS connections that are being copied

	// A loop is woken through a descriptor, which must not be written to once it is closed.
	gate    sync.RWMutex
	stopped bool

	mu    sync.Mutex // guards loops, and orders workers.Go before Close's wait
	loops map[gnet.EventLoop]*loop
}

// NewEngine starts the event loops.
func NewEngine(opts Options) (*Engine, error) {
	opts = opts.WithDefaults()
	e := &Engine{opts: opts, loops: map[gnet.EventLoop]*loop{}, enrolling: make(chan struct{}, maxEnrolling)}
	e.turnedAwayLog = rate.Sometimes{First: 10, Interval: time.Second}
	var err error
	e.pool, err = gnet.NewClient(&events{}, gnet.WithNumEventLoop(opts.Loops), gnet.WithLogger(gnetLogger{}))
	if err == nil {
		err = e.pool.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start event loops: %w", err)
	}
	e.stopping, e.stop = context.WithCancel(context.Background())
	e.spawn(e.tick)
	return e, nil
}

// Connections returns the number of accepted connections that are open.
func (e *Engine) Connections() int { return int(e.open.Load()) }

// Held returns the bytes counted against [Options.TotalBytes].
func (e *Engine) Held() int64 { return e.total.Load() }

// TurnedAway returns how many connections were closed at once: over a limit, or without the TLS that is asked for.
func (e *Engine) TurnedAway() int64 { return e.turnedAway.Load() }

// Panics returns how many panics have been recovered from.
func (e *Engine) Panics() int64 { return e.panics.Load() }

// Close stops accepting, waits until ctx ends for what has been written to leave,
// and closes every connection. No handler runs after it returns.
func (e *Engine) Close(ctx context.Context) error {
	e.mu.Lock()
	e.stop()
	e.mu.Unlock()
	e.workers.Wait() // an enrolment would hang on a stopped pool

	for ctx.Err() == nil && e.unsent() {
		time.Sleep(5 * time.Millisecond) // gnet has no event for a drained buffer
	}
	e.eachConn(func(c *Conn) { c.Close(nil) })
	e.conns.Wait()
	e.bridges.Wait()
	e.gate.Lock()
	e.stopped = true
	e.gate.Unlock()
	return e.pool.Stop()
}

func (e *Engine) unsent() bool {
	var found atomic.Bool
	e.eachConn(func(c *Conn) {
		c.deliver()
		if c.Unsent() > 0 {
			found.Store(true)
		}
	})
	return found.Load()
}

// spawn runs f in a goroutine that Close waits for, unless Close has begun.
func (e *Engine) spawn(f func()) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stopping.Err() != nil {
		return false
	}
	e.workers.Go(f)
	return true
}

func (e *Engine) tick() {
	t := time.NewTicker(tickInterval)
	defer t.Stop()
	for {
		select {
		case now := <-t.C:
			e.eachConn(func(c *Conn) { c.tick(now) })
		case <-e.stopping.Done():
			return
		}
	}
}
