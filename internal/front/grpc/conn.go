package grpc

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

const (
	// maxReading bounds the requests of a connection that are being read. Many large ones would otherwise
	// arrive in parts, and fill its budget before any was whole.
	maxReading = 4
	// callOverhead is more than the metadata and the framing of a usual call.
	callOverhead = 2 << 10
	// maxClients leaves room for a load balancer that carries many clients on one connection.
	maxClients = 1024
)

// conn is a client's connection.
//
// The library buffers a request until it is whole. So every byte is charged to the budget as it is read
// from the socket, and given back when a call has taken its request, or has gone without it.
type conn struct {
	*gateway.Link
	reading   chan struct{} // a semaphore
	described sync.Once
	// endHandshake spares the connection from being closed as soon as the server stops.
	endHandshake func() bool

	mu        sync.Mutex
	unsettled int
	clients   map[string]*client // nil once it is closed
}

// client is what is remembered of one of a connection's. It goes with the connection: a reply may have been
// lost then, and its messages must not be renewed.
type client struct {
	holder   *consume.Holder
	producer *gateway.Producer

	isProducer  atomic.Bool  // a v2 client has said so
	maxAttempts atomic.Int32 // as a v1 consumer's heartbeat has it
}

func newConn(link *gateway.Link) *conn {
	return &conn{Link: link, reading: make(chan struct{}, maxReading), clients: map[string]*client{}}
}

// peerAddr leads from a call to its connection.
type peerAddr struct {
	net.Addr
	conn *conn
}

func (c *conn) RemoteAddr() net.Addr { return peerAddr{Addr: c.Link.RemoteAddr(), conn: c} }

func connOf(ctx context.Context) *conn {
	p, _ := peer.FromContext(ctx)
	addr, _ := p.Addr.(peerAddr)
	return addr.conn
}

// SetDeadline is called without a time when the handshake is over.
func (c *conn) SetDeadline(t time.Time) error {
	if t.IsZero() {
		c.endHandshake()
	}
	return c.Link.SetDeadline(t)
}

func (c *conn) Read(b []byte) (int, error) {
	n, err := c.Link.Read(b)
	c.mu.Lock()
	c.unsettled += n
	c.mu.Unlock()
	c.Charge(n)
	return n, err
}

// settle gives back what a request of up to that size has been charged.
func (c *conn) settle(size int) {
	c.mu.Lock()
	size = min(size+callOverhead, c.unsettled)
	c.unsettled -= size
	c.mu.Unlock()
	c.Charge(-size)
}

func (c *conn) Close() error {
	c.endHandshake()
	c.mu.Lock()
	clients := c.clients
	c.clients = nil
	c.mu.Unlock()
	for _, known := range clients {
		known.leave()
	}
	return c.Link.Close()
}

func (c *client) leave() {
	c.holder.Leave()
	c.producer.Leave()
}

// client returns the client with that id, and adds it if it is new.
func (c *conn) client(g *gateway.Gateway, id string) (*client, error) {
	id = id[:min(len(id), wire.MaxNameLength)]
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.clients[id]
	switch {
	case known != nil:
		known.holder.Heard()
		return known, nil
	case c.clients == nil:
		return nil, net.ErrClosed
	case len(c.clients) >= maxClients && !c.dropSilent():
		return nil, refuse(v2pb.Code_TOO_MANY_REQUESTS,
			"%d clients share this connection, which is the limit; use more connections", maxClients)
	}
	known = &client{holder: g.NewHolder(), producer: c.NewProducer()}
	c.clients[wire.Short(id)] = known
	return known, nil
}

// dropSilent needs the mutex. It reports whether it has made room.
func (c *conn) dropSilent() bool {
	for id, known := range c.clients {
		if !known.holder.IsAlive() {
			known.leave()
			delete(c.clients, id)
		}
	}
	return len(c.clients) < maxClients
}

// forget is for a client that has said that it is stopping.
func (c *conn) forget(id string) {
	id = wire.Short(id)
	c.mu.Lock()
	known := c.clients[id]
	delete(c.clients, id)
	c.mu.Unlock()
	if known != nil {
		known.leave()
	}
}
