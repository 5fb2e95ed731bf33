package upstream

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/remoting"
)

const (
	dialTimeout = 2 * time.Second
	// redialPause spares a dead address one dial for every lane that is due.
	redialPause = 25 * time.Millisecond
)

// Dialer opens a connection to a name server or a broker. It returns a TCP or Unix socket.
type Dialer func(ctx context.Context, addr string) (net.Conn, error)

// DialTCP is the [Dialer] for a cluster on the network.
func DialTCP(ctx context.Context, addr string) (net.Conn, error) {
	return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", addr)
}

// pool keeps one connection to each address, for tminus's own requests.
type pool struct {
	dial Dialer

	mu    sync.Mutex
	peers map[string]*peer

	busy sync.Map // a broker's name to its busyAnswer
}

type peer struct {
	askedAt atomic.Pointer[time.Time] // of the first request since the last reply
	trouble atomic.Pointer[error]     // of the last dial or request, if that failed

	turn     chan struct{} // a lock that can be given up on; guards changes to the rest
	conn     atomic.Pointer[Conn]
	failure  error
	failedAt time.Time
}

func (p *pool) peer(addr string) *peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.peers[addr] == nil {
		p.peers[addr] = &peer{turn: make(chan struct{}, 1)}
	}
	return p.peers[addr]
}

func (p *pool) trouble(addr string) error {
	if err := p.peer(addr).trouble.Load(); err != nil {
		return *err
	}
	return nil
}

func (to *peer) note(err error) {
	if err == nil {
		to.trouble.Store(nil)
	} else if !errors.Is(err, context.Canceled) {
		to.trouble.Store(&err)
	}
}

func (p *pool) call(ctx context.Context, addr string, req *codec.Command) (*codec.Command, error) {
	reply, _, err := p.exchange(ctx, addr, req)
	return reply, err
}

// exchange also returns the connection that it used.
func (p *pool) exchange(ctx context.Context, addr string, req *codec.Command) (*codec.Command, *Conn, error) {
	to := p.peer(addr)
	conn, err := p.connect(ctx, addr, to)
	if err != nil {
		return nil, nil, notSent{err}
	}
	to.askedAt.CompareAndSwap(nil, new(time.Now()))
	reply, err := conn.client.Call(ctx, req)
	to.note(err)
	if asked := to.askedAt.Load(); err == nil {
		to.askedAt.Store(nil)
	} else if asked != nil && time.Since(*asked) >= sendTimeout {
		conn.client.Close() // TCP can take many minutes to notice that the other end has vanished
	}
	return reply, conn, err
}

// notSent adds [ErrNotSent] to an error, and leaves its text as it is.
type notSent struct{ error }

func (e notSent) Unwrap() []error { return []error{ErrNotSent, e.error} }

func (p *pool) connect(ctx context.Context, addr string, to *peer) (*Conn, error) {
	select {
	case to.turn <- struct{}{}:
		defer func() { <-to.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if conn := to.conn.Load(); conn != nil && conn.client.Err() == nil {
		return conn, nil
	}
	if time.Since(to.failedAt) < redialPause {
		return nil, to.failure
	}
	socket, err := p.dial(ctx, addr)
	if err != nil || to.failure != nil { // a frozen peer takes connections, so only a failed dial is made good by one
		to.note(err)
	}
	if to.failure = err; err != nil {
		to.failedAt = time.Now()
		return nil, err
	}
	conn := newConn(addr, remoting.NewClient(socket, nil))
	to.conn.Store(conn)
	to.askedAt.Store(nil)
	return conn, nil
}

// close must follow the last call.
func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, to := range p.peers {
		if conn := to.conn.Load(); conn != nil {
			conn.client.Close()
		}
	}
}
