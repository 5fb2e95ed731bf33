package gateway

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"

	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/wire"
)

// Client is a connection, and what has been heard on it so far.
type Client = adminapi.Connection

// maxGroupsListed bounds what is kept of a client, as that is not charged to its budget.
const maxGroupsListed = 16

// WithGroup returns a client's list of groups with one more, if that is new and there is room.
func WithGroup(groups []string, name string) []string {
	name = wire.Short(name)
	if name == "" || len(groups) == maxGroupsListed || slices.Contains(groups, name) {
		return groups
	}
	return append(slices.Clip(groups), name)
}

// Connection is a client's place in [Gateway.Clients].
type Connection struct {
	mu     sync.Mutex
	client Client
}

// Connect lists a client until [Gateway.Disconnect].
func (g *Gateway) Connect(addr netip.AddrPort, protocol history.Protocol, broker string) *Connection {
	now := adminapi.Time(g.cfg.Clock.Now().UnixMilli())
	c := &Connection{client: Client{Addr: addr.String(), Protocol: protocol.String(), Broker: broker, Since: now}}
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
	clients := []Client{}
	for key := range g.clients.Range {
		c, _ := key.(*Connection)
		c.mu.Lock()
		clients = append(clients, c.client)
		c.mu.Unlock()
	}
	slices.SortFunc(clients, func(a, b Client) int {
		return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(a.Addr, b.Addr))
	})
	return clients
}
