package gateway

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

// MaxNameLength is the longest name that a broker takes.
const MaxNameLength = 255

// Short returns a copy of a client's text that is safe to keep: at most [MaxNameLength] bytes.
func Short(s string) string { return strings.Clone(s[:min(len(s), MaxNameLength)]) }

// Client is a connection, and what has been heard on it.
type Client struct {
	Addr   netip.AddrPort
	Broker string // empty on the name-server port
	Since  time.Time

	Language, Version string // empty until it has made a request
	AccessKey         string

	ID                   string // empty until it has sent a heartbeat
	Producers, Consumers []string
}

// Connection is a client's place in [Gateway.Clients].
type Connection struct {
	mu     sync.Mutex
	client Client
}

// Connect lists a client until [Gateway.Disconnect].
func (g *Gateway) Connect(addr netip.AddrPort, broker string) *Connection {
	c := &Connection{client: Client{Addr: addr, Broker: broker, Since: g.cfg.Clock.Now()}}
	g.clients.Store(c, nil)
	return c
}

// Disconnect takes a client off the list.
func (g *Gateway) Disconnect(c *Connection) { g.clients.Delete(c) }

// Update changes what is known of the client. change replaces a slice, and never edits one.
func (c *Connection) Update(change func(*Client)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.client)
}

// Clients returns the open connections, oldest first.
func (g *Gateway) Clients() []Client {
	var clients []Client
	for key := range g.clients.Range {
		c, _ := key.(*Connection)
		c.mu.Lock()
		clients = append(clients, c.client)
		c.mu.Unlock()
	}
	slices.SortFunc(clients, func(a, b Client) int { return cmp.Or(a.Since.Compare(b.Since), a.Addr.Compare(b.Addr)) })
	return clients
}
