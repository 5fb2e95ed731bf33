package remoting

import (
	"crypto/tls"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

// http2Start is how every HTTP/2 connection starts, and no HTTP/1 request.
const http2Start = "PRI"

// Sharing describes the other protocols of a port. A connection is theirs if it starts with a capital
// letter, in the clear or inside TLS. No frame starts so.
type Sharing struct {
	// Serve takes over such a connection, and must close it in the end. If it is nil, there are none.
	Serve func(*Guest)
	// TLS, if set, replaces [Options.TLS] on this port.
	TLS *tls.Config
}

func (s *Sharing) takes(first byte) bool { return s.Serve != nil && first >= 'A' && first <= 'Z' }

// Guest is a connection of another protocol, in the clear. It counts towards the engine's limits on
// connections and bytes, but is on no event loop. Any goroutine may use it.
type Guest struct {
	net.Conn
	start []byte // read already
	http2 bool

	mu     sync.Mutex
	conn   *Conn // only its budget is used
	closed bool
}

// newGuest is given what has been read of the connection.
func (e *Engine) newGuest(nc net.Conn, start []byte) (net.Conn, error) {
	start, err := e.readStart(nc, start, len(http2Start))
	if err != nil {
		return nil, err
	}
	return &Guest{Conn: nc, start: start, http2: string(start) == http2Start}, nil
}

// readStart reads on until it has a connection's first bytes.
func (e *Engine) readStart(nc net.Conn, read []byte, size int) ([]byte, error) {
	start := make([]byte, size)
	_ = nc.SetReadDeadline(time.Now().Add(e.opts.IdleTimeout)) // on a closed socket the read fails too
	if _, err := io.ReadFull(nc, start[copy(start, read):]); err != nil {
		return nil, errSilent
	}
	return start, nc.SetReadDeadline(time.Time{})
}

func (g *Guest) open(c *Conn) {
	g.conn = c
	c.budget.sockets.own = 1
	c.trimSockets()
}

// IsHTTP2 reports whether the connection starts as one of HTTP/2.
func (g *Guest) IsHTTP2() bool { return g.http2 }

// Read must not be called by two goroutines at once.
func (g *Guest) Read(b []byte) (int, error) {
	if len(g.start) == 0 {
		return g.Conn.Read(b)
	}
	n := copy(b, g.start)
	g.start = g.start[n:]
	return n, nil
}

// Unread makes a copy of b the next bytes to be read. It must not be called during a read.
func (g *Guest) Unread(b []byte) { g.start = slices.Concat(b, g.start) }

// Charge is [Conn.Charge]. If that takes the connection over its budget, it returns [ErrOverBudget],
// and the caller should close it. Closing gives all bytes back.
func (g *Guest) Charge(n int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil
	}
	g.conn.Charge(n)
	if n <= 0 {
		return nil
	}
	return g.conn.checkBudget()
}

// Reserve is [Guest.Charge] for a reply that the client can ask for again. It reports false, and charges
// nothing, if earlier work has congested the connection, or the engine has no room for so large a reply.
func (g *Guest) Reserve(n int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	e := g.conn.engine
	if g.closed || g.conn.Congested() || n > smallShare && e.total.Load() > e.opts.TotalBytes/2 {
		return false
	}
	g.conn.Charge(n)
	return true
}

// Congested is [Conn.Congested].
func (g *Guest) Congested() bool { return g.conn.Congested() }

// Recover is [Conn.Recover].
func (g *Guest) Recover() {
	if cause := recover(); cause != nil {
		g.conn.reportPanic(cause)
		_ = g.Close()
	}
}

// Close may be called more than once.
func (g *Guest) Close() error {
	g.mu.Lock()
	if c := g.conn; !g.closed {
		g.closed = true
		c.Charge(-int(c.budget.held.Load()))
		c.giveUpSockets()
		c.engine.open.Add(-1)
	}
	g.mu.Unlock()
	return g.Conn.Close()
}
