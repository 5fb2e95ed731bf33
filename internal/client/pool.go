package client

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/remoting"
)

const (
	// ReplyTimeout is how long a server may be silent. It is long, since a send that is given up
	// on may be stored twice.
	ReplyTimeout = 10 * time.Second
	// RedialPause spares a dead address one dial for every caller.
	RedialPause = 25 * time.Millisecond
)

// ErrNotSent is wrapped by the error for a request that certainly did not reach its server.
var ErrNotSent = errors.New("not sent")

// notSent adds [ErrNotSent] to an error, and leaves its text as it is.
type notSent struct{ error }

func (e notSent) Unwrap() []error { return []error{ErrNotSent, e.error} }

// Pool keeps one connection to each address, and dials again when that is lost. It signs
// nothing. It is safe for concurrent use.
type Pool struct {
	// These two may be set before the first call.

	// Silence is how long a server may leave requests unanswered, before its connection is given up.
	Silence time.Duration
	// OnRequest gets the requests that servers make. It must not block.
	OnRequest func(addr string, req *codec.Command)

	dial Dialer

	mu    sync.Mutex
	peers map[string]*peer
}

type peer struct {
	askedAt atomic.Pointer[time.Time] // of the first request since the last reply
	trouble atomic.Pointer[error]     // the outcome of the last dial or request

	dialling chan struct{} // a lock that can be given up on; guards changes to the rest
	conn     atomic.Pointer[Conn]
	failure  error // of the last dial
	failedAt time.Time
}

// NewPool connects to nothing until it is asked to.
func NewPool(dial Dialer) *Pool {
	ignore := func(string, *codec.Command) {}
	return &Pool{Silence: ReplyTimeout, OnRequest: ignore, dial: dial, peers: map[string]*peer{}}
}

func (p *Pool) peer(addr string) *peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.peers[addr] == nil {
		p.peers[addr] = &peer{dialling: make(chan struct{}, 1)}
	}
	return p.peers[addr]
}

// Trouble returns why the last dial or request to an address failed, or nil.
func (p *Pool) Trouble(addr string) error {
	if err := p.peer(addr).trouble.Load(); err != nil {
		return *err
	}
	return nil
}

func (to *peer) note(err error) {
	if !errors.Is(err, context.Canceled) {
		to.trouble.Store(&err)
	}
}

// Latest returns the last connection that was made to an address, or nil. It does not wait.
func (p *Pool) Latest(addr string) *Conn { return p.peer(addr).conn.Load() }

// Call returns the reply of the server at addr, whatever its code.
func (p *Pool) Call(ctx context.Context, addr string, req *codec.Command) (*codec.Command, error) {
	reply, _, err := p.Exchange(ctx, addr, req)
	return reply, err
}

// Exchange is [Pool.Call], and also returns the connection that it used.
func (p *Pool) Exchange(ctx context.Context, addr string, req *codec.Command) (*codec.Command, *Conn, error) {
	to := p.peer(addr)
	conn, err := p.connect(ctx, addr, to)
	if err != nil {
		return nil, nil, notSent{err}
	}
	to.askedAt.CompareAndSwap(nil, new(time.Now()))
	reply, err := conn.client.Call(ctx, req)
	to.note(err)
	if err == nil {
		to.askedAt.Store(nil)
	} else if asked := to.askedAt.Load(); asked != nil && time.Since(*asked) >= p.Silence {
		conn.client.Close() // TCP can take many minutes to notice that the other end has vanished
	}
	return reply, conn, err
}

// Reconnect dials an address unless it is connected, so that [Pool.Trouble] is known without traffic.
func (p *Pool) Reconnect(ctx context.Context, addr string) {
	ctx, cancel := context.WithTimeout(ctx, DialTimeout)
	defer cancel()
	_, _ = p.connect(ctx, addr, p.peer(addr)) // the peer keeps the outcome
}

func (p *Pool) connect(ctx context.Context, addr string, to *peer) (*Conn, error) {
	select {
	case to.dialling <- struct{}{}:
		defer func() { <-to.dialling }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if conn := to.conn.Load(); conn != nil && conn.IsOpen() {
		return conn, nil
	}
	if time.Since(to.failedAt) < RedialPause {
		return nil, to.failure
	}
	socket, err := p.dial(ctx, addr)
	// A frozen server accepts connections. So a dial that succeeds only makes up for one that failed.
	if err != nil || to.failure != nil {
		to.note(err)
	}
	to.failure = err
	if err != nil {
		to.failedAt = time.Now()
		return nil, err
	}
	conn := newConn(addr, remoting.NewClient(socket, func(req *codec.Command) { p.OnRequest(addr, req) }))
	to.conn.Store(conn)
	to.askedAt.Store(nil)
	return conn, nil
}

// Close must follow the last call.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, to := range p.peers {
		if conn := to.conn.Load(); conn != nil {
			conn.client.Close()
		}
	}
}
