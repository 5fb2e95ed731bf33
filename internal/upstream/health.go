package upstream

import (
	"context"
	"maps"
	"slices"

	"github.com/tminus-mq/tminus/codec"
)

// Peer is a name server or a broker's master, as tminus last found it.
type Peer struct {
	Broker  string // empty for a name server
	Addr    string
	Trouble error // nil if it answers, and a broker takes sends
}

// BrokerNames returns every broker that has been known, sorted.
func (c *Cluster) BrokerNames() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Sorted(maps.Keys(c.known.Addrs))
}

// Discover asks for the brokers now, if none is known yet.
func (c *Cluster) Discover(ctx context.Context) {
	if len(c.BrokerNames()) == 0 {
		_, _, _ = c.listBrokers(ctx) // a failure leaves none known
	}
}

// Health returns the name servers, the brokers that have been registered since the start,
// and some more brokers. It does not wait: a death shows within a few seconds.
func (c *Cluster) Health(more []string) []Peer {
	var peers []Peer
	for _, addr := range c.cfg.NameServers {
		peers = append(peers, Peer{Addr: addr, Trouble: c.pool.Trouble(addr)})
	}
	c.mu.RLock()
	brokers := append(slices.Collect(maps.Keys(c.registered)), more...)
	c.mu.RUnlock()
	slices.Sort(brokers)
	for _, name := range slices.Compact(brokers) {
		peers = append(peers, Peer{Broker: name, Addr: c.Addr(name, codec.MasterID), Trouble: c.Trouble(name)})
	}
	return peers
}

// reconnect dials whatever has closed its connection, so that health is known without
// traffic. It sends no request: an unsigned one would fill the log of a broker with ACL.
func (c *Cluster) reconnect() {
	for _, p := range c.Health(nil) {
		if p.Addr != "" {
			c.spawn(func(ctx context.Context) { c.pool.Reconnect(ctx, p.Addr) })
		}
	}
}
