package remoting

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/panjf2000/gnet/v2"

	"github.com/tminus-mq/tminus/codec"
)

// Reasons for which the engine closes a connection. A bad frame gives [codec.ErrMalformed].
var (
	ErrOverBudget   = errors.New("too many bytes buffered")
	ErrFrameTimeout = errors.New("a frame was left half sent")
	ErrIdle         = errors.New("idle")
)

const maxWrite = 256 << 10

// Conn is a connection on an event loop. Its methods must be called on that
// loop, except for those that say otherwise.
type Conn struct {
	engine        *Engine
	budget        *budget
	local, remote netip.AddrPort
	opened        func() // sets handler; runs on the loop before any frame

	gc       gnet.Conn
	loop     *loop
	handler  Handler
	closed   bool // gnet does not check: a write after close can reach another connection
	closeErr error
	inbound  inbound
	counted  int64 // inbound and gnet's outbound buffer, as last charged

	// Time is read on ticks only, so traffic costs no clock reading.
	active, progressed   bool
	lastActive, lastDone time.Time

	mailbox struct {
		sync.Mutex
		bytes []byte
		calls []func()
		woken bool
	}
}

func (e *Engine) newConn(nc net.Conn, shared *budget) *Conn {
	c := &Conn{engine: e, budget: shared, local: addrPort(nc.LocalAddr()), remote: addrPort(nc.RemoteAddr())}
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
	c.gc, c.loop = gc, c.engine.loopOf(gc)
	c.loop.conns[c] = struct{}{}
	c.active, c.progressed = true, true
	c.engine.conns.Add(1)
	c.opened()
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
		_, _ = c.gc.Write(piece) // a failure closes the connection, and the handler hears of it
	}
	c.account()
}

// Unsent returns how many written bytes the socket has not yet taken.
func (c *Conn) Unsent() int {
	if c.closed {
		return 0
	}
	return c.gc.OutboundBuffered()
}

// Send is Write for any goroutine. Commands that gather while the loop is busy
// go out together.
func (c *Conn) Send(cmd *codec.Command) {
	c.mailbox.Lock()
	before := len(c.mailbox.bytes)
	c.mailbox.bytes = cmd.Append(c.mailbox.bytes)
	c.Charge(len(c.mailbox.bytes) - before)
	c.wakeAndUnlock()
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
	c.mailbox.bytes, c.mailbox.calls, c.mailbox.woken = nil, nil, false
	c.mailbox.Unlock()

	c.Charge(-len(bytes))
	c.Write(bytes)
	for _, f := range calls {
		f()
	}
}

// Connect runs dial in a goroutine and puts the new connection on c's loop and
// c's budget, so that the two need no lock. dial must return a TCP or Unix
// socket, and must give up when its context ends. done runs on the loop, before
// h hears anything; c may have closed by then.
func (c *Conn) Connect(dial func(context.Context) (net.Conn, error), h Handler, done func(*Conn, error)) {
	fail := func(err error) { c.Post(func() { done(nil, err) }) }
	started := c.engine.spawn(func() {
		nc, err := dial(c.engine.stopping)
		if err != nil {
			fail(err)
			return
		}
		peer := c.engine.newConn(nc, c.budget)
		peer.handler, peer.opened = h, func() { done(peer, nil) }
		enrolled, err := c.loop.Enroll(gnet.NewContext(context.Background(), peer), nc)
		if err == nil {
			err = (<-enrolled).Err
		}
		if err != nil {
			_ = nc.Close()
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
	_ = c.loop.Close(c.gc) // it can only fail to close a descriptor that is gone anyway
}

// finish is gnet's OnClose, which can run inside a Write or a Close.
func (c *Conn) finish(err error) {
	if c.closeErr != nil {
		err = c.closeErr
	}
	c.closed = true
	c.account()
	delete(c.loop.conns, c)
	c.Post(func() {
		defer c.engine.conns.Done()
		c.inbound.free() // not sooner: the handler may be in the middle of a run
		if c.accepted() {
			c.engine.open.Add(-1)
		}
		c.handler.OnClose(c, err)
	})
}

func (c *Conn) tick(now time.Time) {
	if c.active {
		c.lastActive = now
	} else if c.inbound.size() == 0 {
		c.inbound.free()
	}
	if c.progressed || c.inbound.size() == 0 {
		c.lastDone = now
	}
	c.active, c.progressed = false, false
	c.account()

	switch opts := &c.engine.opts; {
	case c.closed:
	case now.Sub(c.lastDone) > opts.FrameTimeout:
		c.Close(fmt.Errorf("%w for over %s, after %d bytes", ErrFrameTimeout, opts.FrameTimeout, c.inbound.size()))
	case c.accepted() && now.Sub(c.lastActive) > opts.IdleTimeout:
		c.Close(fmt.Errorf("%w for over %s", ErrIdle, opts.IdleTimeout))
	default:
		c.handler.OnTick(c, now)
	}
}
