package remoting

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"

	"github.com/tminus-mq/tminus/codec"
)

// Reasons for which the engine closes a connection. A bad frame gives [codec.ErrMalformed].
var (
	ErrOverBudget   = errors.New("too many bytes buffered")
	ErrFrameTimeout = errors.New("a frame was left half sent")
	ErrIdle         = errors.New("idle")
	ErrPanic        = errors.New("a panic while serving it")
)

const maxWrite = 256 << 10

// Conn is a connection on an event loop. Its methods must be called on that
// loop, except for those that say otherwise.
type Conn struct {
	engine        *Engine
	budget        *budget
	local, remote netip.AddrPort
	opened        func() // sets handler; runs on the loop before any frame

	gc       gnet.Conn // nil while paused or resuming
	loop     *loop
	handler  Handler
	closed   bool // gnet does not check: a write after close can reach another connection
	closeErr error
	inbound  inbound
	counted  usage       // as last charged
	heard    bool        // a whole frame has come
	failed   atomic.Bool // a panic is about to close it

	wanted  int64    // the size of the large frame that a dialled connection is reading, or waits to read
	paused  net.Conn // the socket, while it waits
	pending []byte   // written while gc was nil

	written int64 // bytes that Write has sent or kept
	drained int64 // Sent, at the last tick

	// Time is read on ticks only, so traffic costs no clock reading.
	active, progressed   bool
	lastActive, lastDone time.Time
	lastDrained          time.Time

	mailbox struct {
		sync.Mutex
		bytes []byte
		calls []func()
		woken bool
	}
}

func (e *Engine) newConn(nc net.Conn, shared *budget) *Conn {
	c := &Conn{engine: e, budget: shared, local: addrPort(nc.LocalAddr()), remote: addrPort(nc.RemoteAddr())}
	c.handler = noHandler{}
	if shared == nil {
		c.budget = &budget{owner: c}
	}
	return c
}

func addrPort(a net.Addr) netip.AddrPort {
	if tcp, ok := a.(*net.TCPAddr); ok {
		return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
	}
	return netip.AddrPort{}
}

// LocalAddr returns this end's address, or zero on a Unix socket. Any goroutine may call it.
func (c *Conn) LocalAddr() netip.AddrPort { return c.local }

// RemoteAddr returns the peer's address, or zero on a Unix socket. Any goroutine may call it.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.remote }

func (c *Conn) accepted() bool { return c.budget.owner == c }

func (c *Conn) open(gc gnet.Conn) {
	c.gc = gc
	c.loop = c.engine.loopOf(gc)
	c.loop.conns[c] = struct{}{}
	c.active = true
	c.progressed = true
	c.engine.conns.Add(1)
	c.guard(c.opened)
}

// Write sends b, with one system call for each 256 KiB, and copies what the socket does not take
// at once. On a closed connection it does nothing.
func (c *Conn) Write(b []byte) {
	// gnet rounds what it keeps up to a power of two, which would hide half of a large reply from the budget.
	for piece := range slices.Chunk(b, maxWrite) {
		if c.closed {
			return
		}
		c.active = true
		if c.gc == nil {
			c.writeOffLoop(piece)
		} else {
			_, _ = c.gc.Write(piece) // a failure closes the connection, and the handler hears of it
		}
		if !c.closed {
			c.written += int64(len(piece))
		}
	}
	c.account()
}

// Unsent returns how many written bytes the socket has not yet taken.
func (c *Conn) Unsent() int {
	switch {
	case c.closed:
		return 0
	case c.gc == nil:
		return len(c.pending)
	default:
		return c.gc.OutboundBuffered()
	}
}

// Sent returns how many written bytes the socket is known to have taken. It holds after a close too.
func (c *Conn) Sent() int64 { return c.written - int64(c.Unsent()) }

// Send is Write for any goroutine. Commands that gather while the loop is busy
// go out together.
func (c *Conn) Send(cmd *codec.Command) {
	c.mailbox.Lock()
	defer c.wakeAndUnlock()
	before := len(c.mailbox.bytes)
	c.mailbox.bytes = cmd.Append(c.mailbox.bytes)
	c.Charge(len(c.mailbox.bytes) - before)
}

// Post runs f on the loop, after earlier posts, even if the connection has
// closed; but not once the engine has. Any goroutine may call it.
func (c *Conn) Post(f func()) {
	c.mailbox.Lock()
	c.mailbox.calls = append(c.mailbox.calls, f)
	c.wakeAndUnlock()
}

func (c *Conn) wakeAndUnlock() {
	woken := c.mailbox.woken
	c.mailbox.woken = true
	c.mailbox.Unlock()
	if !woken {
		c.loop.run(c.deliver)
	}
}

func (c *Conn) deliver() {
	c.mailbox.Lock()
	bytes, calls := c.mailbox.bytes, c.mailbox.calls
	c.mailbox.bytes = nil
	c.mailbox.calls = nil
	c.mailbox.woken = false
	c.mailbox.Unlock()

	c.Charge(-len(bytes))
	c.Write(bytes)
	for _, f := range calls {
		c.guard(f)
	}
}

// Connect runs dial in a goroutine and puts the new connection on c's loop and
// c's budget, so that the two need no lock. dial must return a TCP or Unix
// socket, and must give up when its context ends. done runs on the loop, before
// h hears anything; c may have closed by then.
func (c *Conn) Connect(dial func(context.Context) (net.Conn, error), h Handler, done func(*Conn, error)) {
	if !c.beginDial() {
		c.Post(func() { done(nil, errNoSockets) })
		return
	}
	fail := func(err error) {
		c.Post(func() {
			c.endDial()
			done(nil, err)
		})
	}
	started := c.engine.spawn(func() {
		var nc net.Conn
		err := ErrPanic // unless dial returns
		c.guard(func() { nc, err = dial(c.engine.stopping) })
		if err != nil {
			fail(err)
			return
		}
		peer := c.engine.newConn(nc, c.budget)
		peer.handler = h
		peer.opened = func() { done(peer, nil) }
		if err := peer.enrol(c.loop, nc); err != nil {
			fail(err)
		}
	})
	if !started {
		fail(net.ErrClosed)
	}
}

// Close ends the connection at once; what the kernel has not taken is lost. The
// handler's OnClose gets err, after the current callback has returned.
func (c *Conn) Close(err error) {
	if c.closed {
		return
	}
	c.closeErr = err
	if c.gc == nil {
		c.finish(err)
		return
	}
	_ = c.loop.Close(c.gc) // it can only fail to close a descriptor that is gone anyway
}

// finish is gnet's OnClose, which can run inside a Write or a Close.
func (c *Conn) finish(err error) {
	if c.closeErr != nil {
		err = c.closeErr
	}
	c.written = c.Sent()
	c.closed = true
	c.pending = nil
	if c.paused != nil {
		_ = c.paused.Close()
	}
	c.account()
	delete(c.loop.conns, c)
	c.Post(func() {
		defer c.engine.conns.Done()
		c.inbound.free() // not sooner: the handler may be in the middle of a run
		if c.accepted() {
			c.giveUpSockets()
			c.engine.open.Add(-1)
		} else {
			c.endDial()
		}
		c.handler.OnClose(c, err)
	})
}

func (c *Conn) tick(now time.Time) {
	defer c.Recover()
	if c.active {
		c.lastActive = now
	} else if c.inbound.size() == 0 {
		c.inbound.free()
	}
	if c.progressed || c.inbound.size() == 0 {
		c.lastDone = now
	}
	if c.Sent() > c.drained || c.Unsent() == 0 {
		c.lastDrained = now
	}
	if c.heard && c.accepted() {
		c.trimSockets()
	}
	c.drained = c.Sent()
	c.active = false
	c.progressed = false
	c.account()

	switch opts := &c.engine.opts; {
	case c.closed, c.failed.Load():
	case c.blocksOthers(now):
		c.Close(fmt.Errorf("%w: it has read none of its %d for %s, and replies are waiting for the room",
			ErrOverBudget, c.Unsent(), stallLimit))
	case c.paused != nil && now.Sub(c.lastDone) > opts.FrameTimeout:
		c.Close(fmt.Errorf("%w: a frame of %d has found no room for %s", ErrOverBudget, c.wanted, opts.FrameTimeout))
	case now.Sub(c.lastDone) > opts.FrameTimeout:
		c.Close(fmt.Errorf("%w for over %s, after %d bytes", ErrFrameTimeout, opts.FrameTimeout, c.inbound.size()))
	case c.accepted() && now.Sub(c.lastActive) > opts.IdleTimeout:
		c.Close(fmt.Errorf("%w for over %s", ErrIdle, opts.IdleTimeout))
	default:
		c.handler.OnTick(c, now)
	}
}
