//go:build integration

package rig

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
)

// ClusterName is the cluster that every broker says it belongs to.
const ClusterName = "rig"

// A Cluster is name servers and brokers of one Apache release.
type Cluster struct {
	Version     Version
	NameServers []*Server
	Brokers     []*Broker
}

// StartCluster starts a cluster for one test, which may kill and restart its servers.
func StartCluster(t testing.TB, v Version, nameServers int, brokers ...BrokerConfig) *Cluster {
	t.Helper()
	c := NewCluster(t, v, nameServers, brokers...)
	c.Start(t)
	return c
}

// NewCluster is [StartCluster] without the start: its addresses are known, and nothing listens on them.
func NewCluster(t testing.TB, v Version, nameServers int, brokers ...BrokerConfig) *Cluster {
	t.Helper()
	c, err := newCluster(v, nameServers, brokers)
	must(t, err)
	for _, s := range c.servers() {
		own(t, s)
	}
	return c
}

// Start starts every server, and waits until the name servers know the brokers.
func (c *Cluster) Start(t testing.TB) {
	t.Helper()
	must(t, c.start())
}

var sharedClusters = map[Version]func() (*Cluster, error){
	V451: startOnce(V451, BrokerConfig{Name: "broker-a"}),
	V497: startOnce(V497, BrokerConfig{Name: "broker-a"}, BrokerConfig{Name: "broker-b"}),
	V550: startOnce(V550, BrokerConfig{Name: "broker-a"}),
}

func startOnce(v Version, brokers ...BrokerConfig) func() (*Cluster, error) {
	return sync.OnceValues(func() (*Cluster, error) {
		c, err := newCluster(v, 1, brokers)
		if err != nil {
			return nil, err
		}
		return c, c.start()
	})
}

// SharedCluster returns the cluster of release v that all tests share. It has
// broker-a, and on 4.9.7 broker-b too. Use [Unique] names on it, and stop nothing.
func SharedCluster(t testing.TB, v Version) *Cluster {
	t.Helper()
	c, err := sharedClusters[v]()
	must(t, err)
	for _, b := range c.Brokers {
		showLogOnFailure(t, b.name)
	}
	return c
}

// SharedClusters returns [SharedCluster] of every release, starting them together.
func SharedClusters(t testing.TB) map[Version]*Cluster {
	t.Helper()
	must(t, startAll(sharedClusters))
	clusters := make(map[Version]*Cluster)
	for v := range sharedClusters {
		clusters[v] = SharedCluster(t, v)
	}
	return clusters
}

func startAll(clusters map[Version]func() (*Cluster, error)) error {
	var starting errgroup.Group
	for _, start := range clusters {
		starting.Go(func() error {
			_, err := start()
			return err
		})
	}
	return starting.Wait()
}

// Endpoint returns the way to the cluster without tminus.
func (c *Cluster) Endpoint() Endpoint {
	addrs := make([]string, len(c.NameServers))
	for i, s := range c.NameServers {
		addrs[i] = s.Addr
	}
	return Endpoint(strings.Join(addrs, ";"))
}

// AddBroker starts one more broker, for the rest of the test.
func (c *Cluster) AddBroker(t testing.TB, cfg BrokerConfig) *Broker {
	t.Helper()
	b, err := newBroker(c.Version, c.Endpoint(), cfg)
	must(t, err)
	c.Brokers = append(c.Brokers, b)
	own(t, &b.Server)
	b.Start(t)
	return b
}

func newCluster(v Version, nameServers int, brokers []BrokerConfig) (*Cluster, error) {
	c := &Cluster{Version: v}
	for range nameServers {
		s, err := newNameServer(v)
		if err != nil {
			return nil, err
		}
		c.NameServers = append(c.NameServers, s)
	}
	for _, cfg := range brokers {
		b, err := newBroker(v, c.Endpoint(), cfg)
		if err != nil {
			return nil, err
		}
		c.Brokers = append(c.Brokers, b)
	}
	return c, nil
}

func (c *Cluster) start() error {
	// A broker that misses a name server at start tries again only after 10 s.
	if err := startTogether(c.NameServers); err != nil {
		return err
	}
	if err := startTogether(c.servers()[len(c.NameServers):]); err != nil {
		return err
	}
	return c.awaitRegistration()
}

// awaitRegistration waits until every name server knows every broker.
func (c *Cluster) awaitRegistration() error {
	for _, s := range c.NameServers {
		for _, b := range c.Brokers {
			if _, err := Endpoint(s.Addr).awaitBroker(b.Name, b.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

// servers returns the name servers and then the brokers.
func (c *Cluster) servers() []*Server {
	servers := slices.Clone(c.NameServers)
	for _, b := range c.Brokers {
		servers = append(servers, &b.Server)
	}
	return servers
}

func startTogether(servers []*Server) error {
	var group errgroup.Group
	for _, s := range servers {
		group.Go(s.start)
	}
	return group.Wait()
}

func own(t testing.TB, s *Server) {
	showLogOnFailure(t, s.name)
	t.Cleanup(s.Kill)
}
