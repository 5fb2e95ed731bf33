//go:build integration

package rig

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

// A ControlledCluster is a 5.5.0 cluster whose name server is also a controller. Its first two
// brokers are the nodes of "broker-a", and the controller decides which of them is the master.
// It may elect a node that has fallen behind.
type ControlledCluster struct {
	*Cluster
}

// StartControlledCluster returns once Brokers[0] is the master and Brokers[1] its slave.
// settings are "key=value" lines for both, such as "inSyncReplicas=2".
func StartControlledCluster(t testing.TB, settings ...string) *ControlledCluster {
	t.Helper()
	controller := loopback(FreePorts(t, 1))
	names, err := newNameServer(V550,
		"enableControllerInNamesrv=true",
		"controllerDLegerGroup=controllers",
		"controllerDLegerPeers=n0-"+controller,
		"controllerDLegerSelfId=n0",
		"mappedFileSize=8388608",
		"enableElectUncleanMaster=true",
		"scanInactiveMasterInterval=1000",
	)
	must(t, err)
	own(t, names)
	names.Start(t)

	c := &ControlledCluster{&Cluster{Version: V550, NameServers: []*Server{names}}}
	node := BrokerConfig{Name: "broker-a", Settings: slices.Concat([]string{
		"enableControllerMode=true",
		"controllerAddr=" + controller,
		"totalReplicas=2",
		"syncBrokerMetadataPeriod=1000",
		"checkSyncStateSetPeriod=1000",
		// A busy machine must not cause an election. A closed connection still causes one at once.
		"controllerHeartBeatTimeoutMills=60000",
		"brokerNotActiveTimeoutMillis=60000",
	}, settings)}
	c.AwaitMaster(t, c.AddBroker(t, node))
	c.AwaitSlave(t, c.AddBroker(t, node))
	return c
}

// AwaitMaster waits until the name server lists b as the master.
func (c *ControlledCluster) AwaitMaster(t testing.TB, b *Broker) {
	t.Helper()
	c.awaitRole(t, b, true)
}

// AwaitSlave waits until the name server lists b as a slave. It may still be catching up.
func (c *ControlledCluster) AwaitSlave(t testing.TB, b *Broker) {
	t.Helper()
	c.awaitRole(t, b, false)
}

func (c *ControlledCluster) awaitRole(t testing.TB, b *Broker, master bool) {
	t.Helper()
	Eventually(t, func() error {
		cluster, err := c.Endpoint().ClusterInfo()
		if err != nil {
			return err
		}
		for _, group := range cluster.Brokers {
			for id, addr := range group.Addrs {
				if addr == b.Addr && (id == codec.MasterID) == master {
					return nil
				}
			}
		}
		return fmt.Errorf("want %s listed with master=%t, have %v", b.Addr, master, cluster.Brokers)
	})
}
