//go:build integration

package integration_test

import (
	"net/netip"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func TestClientScenarios(t *testing.T) {
	rig.OnTurn(t, 1, 2)
	clusters := rig.SharedClusters(t)

	twoBrokers := clusters[rig.V497].Proxy(t).Endpoint
	// Java420 sends, and asks for offsets, locks and members, on the VIP port.
	for _, lib := range rig.Sample(1, []*rig.Library{rig.Go, rig.Java497, rig.Java420, rig.ONS180}) {
		inParallel(t, "4.9.7/"+lib.Name, func(t *testing.T) { runClientScenarios(t, twoBrokers, lib) })
	}

	newest := clusters[rig.V550].Proxy(t).Endpoint
	inParallel(t, "5.5.0/"+rig.Java550.Name, func(t *testing.T) { runClientScenarios(t, newest, rig.Java550) })
}

func TestBinaryHeaders(t *testing.T) {
	rig.OnTurn(t, 1)
	t.Parallel()
	sendsInEveryMode(t, rig.SharedCluster(t, rig.V497).Proxy(t).Endpoint, rig.Java497Binary)
}

func TestEachVIPPortLeadsToItsBroker(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t, rig.V497)
	e := cluster.Proxy(t).Endpoint
	topic := e.NewTopic(t, "orders")

	for _, b := range cluster.Brokers {
		main := netip.MustParseAddrPort(e.BrokerAddr(t, b.Name, codec.MasterID))
		vip := rig.Dial(t, netip.AddrPortFrom(main.Addr(), main.Port()-2).String())
		mustAccept(t, vip, rig.NewSend(topic.Name, 0, b.Name))
		mustAccept(t, vip, rig.NewSend(topic.Name, 0, b.Name, rig.Pair(timerDelayMS, "500")))
	}
	for _, record := range cluster.Endpoint().AwaitStored(t, topic.Name, 2*len(cluster.Brokers)) {
		if record.Key() != record.Broker {
			t.Errorf("a message for %s is on %s", record.Key(), record.Broker)
		}
	}
}

func TestUnknownRequestsReachTheBroker(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t, rig.V497)
	e := cluster.Proxy(t).Endpoint

	const unknown = 31999
	want := rig.Dial(t, cluster.Brokers[0].Addr).Call(t, codec.NewRequest(unknown))
	got := rig.Dial(t, e.BrokerAddr(t, cluster.Brokers[0].Name, codec.MasterID)).Call(t, codec.NewRequest(unknown))
	if got.Head != want.Head || got.Remark != want.Remark {
		t.Errorf("got %+v %q, but the broker answers %+v %q", got.Head, got.Remark, want.Head, want.Remark)
	}
}
