package remoting

import (
	"errors"
	"fmt"
	"math"
)

const (
	// socketsPerTLS is a TLS connection, and the socket pair that carries its frames.
	socketsPerTLS = 3
	// maxEnrolling bounds the connections that are joining a loop. Each has two descriptors meanwhile.
	maxEnrolling = 4
)

var errNoSockets = errors.New("no file descriptor is left for clients; raise ulimit -n or LimitNOFILE")

// Capacity returns how many connections are accepted if each uses TLS, where that is offered,
// and dials one other.
func (o Options) Capacity() int {
	o = o.WithDefaults()
	return min(o.MaxConns, o.acceptLimit()/o.socketsPerClient())
}

func (o *Options) socketsPerClient() int {
	if o.TLS != nil {
		return socketsPerTLS + o.SocketsPerDial
	}
	return 1 + o.SocketsPerDial
}

// acceptLimit leaves some descriptors for the connections that dial late.
func (o *Options) acceptLimit() int { return o.MaxSockets - min(o.MaxSockets/4, 1000) }

// sockets is the share of [Options.MaxSockets] that an accepted connection and those it dials have.
// It includes one dial from the start, so that a client that is let in can also be served.
// Once the connection is on a loop, only that loop touches it.
type sockets struct {
	taken   int  // descriptors
	own     int  // of those, the accepted connection's; 0 once it has closed
	dials   int  // in progress, or open
	dialled bool // it has, so it keeps the room to dial again
}

// resizeSockets changes the share, and reports false if the engine would pass limit.
func (c *Conn) resizeSockets(want, limit int) bool {
	s, used := &c.budget.sockets, &c.engine.sockets
	more := int64(want - s.taken)
	if used.Add(more) > int64(limit) && more > 0 {
		used.Add(-more)
		return false
	}
	s.taken = want
	return true
}

// takeSockets is for a connection that has just been accepted.
func (c *Conn) takeSockets() error {
	opts := &c.engine.opts
	if !c.resizeSockets(opts.socketsPerClient(), opts.acceptLimit()) {
		return fmt.Errorf("%d connections are open, and %w", c.engine.Connections()-1, errNoSockets)
	}
	c.budget.sockets.own = opts.socketsPerClient() - opts.SocketsPerDial
	return nil
}

// beginDial reports false if there is no descriptor for the dial. Otherwise endDial must follow.
func (c *Conn) beginDial() bool {
	s, opts := &c.budget.sockets, &c.engine.opts
	if !c.resizeSockets(s.own+(s.dials+1)*opts.SocketsPerDial, opts.MaxSockets) {
		return false
	}
	s.dials++
	s.dialled = true
	return true
}

func (c *Conn) endDial() {
	c.budget.sockets.dials--
	c.trimSockets()
}

// trimSockets gives back what is not in use, such as the dial of a client that only asks for routes.
func (c *Conn) trimSockets() {
	s := &c.budget.sockets
	dials := s.dials
	if s.own > 0 && s.dialled {
		dials = max(dials, 1)
	}
	c.resizeSockets(s.own+dials*c.engine.opts.SocketsPerDial, math.MaxInt)
}

// giveUpSockets is for an accepted connection that has closed. What it dialled may outlive it.
func (c *Conn) giveUpSockets() {
	c.budget.sockets.own = 0
	c.trimSockets()
}
