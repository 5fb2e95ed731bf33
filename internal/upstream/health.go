package upstream

import (
	"context"
	"errors"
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

// registeredBrokers returns those that a survey has found since the start.
func (c *Cluster) registeredBrokers() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Keys(c.registered))
}

// Health returns the name servers, the brokers that have been registered since the start,
// and some more brokers. It does not wait: a death shows within a few seconds.
func (c *Cluster) Health(more []string) []Peer {
	var peers []Peer
	for _, addr := range c.cfg.NameServers {
		peers = append(peers, Peer{Addr: addr, Trouble: c.pool.Trouble(addr)})
	}
	brokers := append(c.registeredBrokers(), more...)
	slices.Sort(brokers)
	for _, name := range slices.Compact(brokers) {
		p := Peer{
			Broker: name, Addr: c.Addr(name, codec.MasterID),
			Trouble: errors.New("no name server has named its master"),
		}
		if p.Addr != "" {
			p.Trouble = c.masterTrouble(name, p.Addr)
		}
		peers = append(peers, p)
	}
	return peers
}

// keepInTouch redials whatever has closed its connection, so that health is known without
// traffic. It sends no request: an unsigned one would fill the log of a broker with ACL.
func (c *Cluster) keepInTouch() {
	addrs := slices.Clone(c.cfg.NameServers)
	for _, name := range c.registeredBrokers() {
		if addr := c.Addr(name, codec.MasterID); addr != "" {
			addrs = append(addrs, addr)
		}
	}
	for _, addr := range addrs {
		c.spawn(func(ctx context.Context) { c.pool.Reconnect(ctx, addr) })
	}
}
