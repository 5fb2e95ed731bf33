//go:build integration

package faults

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

const (
	topic  = "orders"
	queues = 12
	// brokerLatency lets a fault find releases at every stage.
	brokerLatency = 15 * time.Millisecond
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// upstream is the broker that the replicas release into.
type upstream struct {
	names  rig.Endpoint
	broker string
	addr   string // the broker's own
	queues int
	apache *rig.Broker // or nil

	spare      *rig.Broker            // a second broker of the topic, or nil
	controlled *rig.ControlledCluster // or nil
	signer     rig.Credentials        // of the traffic, if the broker has accounts
	flags      []string               // that a replica needs in front of it
}

func (up *upstream) guarded() bool { return up.signer != rig.Credentials{} }

// startEmbedded runs tminus's own broker, which costs far less than a JVM. It
// refuses to hold anything itself, which would hide an early release.
func startEmbedded(t testing.TB, latency time.Duration) *upstream {
	t.Helper()
	addr := fmt.Sprint("127.0.0.1:", rig.FreePorts(t, 3)+2)
	s := rig.StartTminus(t, "--listen", addr, "--advertise", startRelay(t, addr, latency).addr, "--max-delay", "1ms")
	cluster, err := s.Endpoint.ClusterInfo()
	must(t, err)
	s.Endpoint.CreateTopic(t, topic, queues)
	return &upstream{names: s.Endpoint, broker: cluster.Brokers[0].Name, addr: addr, queues: queues}
}

func startApache(t testing.TB) *upstream {
	t.Helper()
	return newUpstream(t, rig.StartCluster(t, rig.V497, 1, rig.BrokerConfig{Name: "broker-a"}), queues)
}

// newUpstream creates the topic. The traffic goes to the cluster's first broker.
func newUpstream(t testing.TB, c *rig.Cluster, queues int) *upstream {
	t.Helper()
	c.Endpoint().CreateTopic(t, topic, queues)
	b := c.Brokers[0]
	return &upstream{names: c.Endpoint(), broker: b.Name, addr: b.Addr, queues: queues, apache: b}
}

// replica is one tminus.
type replica struct {
	*rig.Daemon
	rig.Ready
	brokerAddr string
	link       *relay // to Redis, or nil
}

// startReplicas gives each a loopback address of its own, and all the same ports.
// flags returns what differs.
func startReplicas(t testing.TB, up *upstream, count int, flags func(i int, r *replica) []string) []*replica {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	port := rig.FreePorts(t, 16)
	replicas := make([]*replica, count)
	for i := range replicas {
		r, host := &replica{}, fmt.Sprint("127.0.0.", i+1)
		r.Daemon = rig.NewDaemon(t, "replica", startingMarker, append([]string{
			self, "serve", "--upstream", string(up.names), "--data-dir", "data", "--broker-ports",
			fmt.Sprintf("%d-%d", port+4, port+15),
			"--listen", fmt.Sprint(host, ":", port), "--admin", fmt.Sprint(host, ":", port+1),
		}, flags(i, r)...)...)
		r.start(t)
		r.brokerAddr, replicas[i] = r.Endpoint.BrokerAddr(t, up.broker, codec.MasterID), r

		_, first, _ := net.SplitHostPort(replicas[0].brokerAddr)
		if r.brokerAddr != host+":"+first {
			t.Fatalf("replica %d serves the broker on %s, and the first on %s", i, r.brokerAddr, replicas[0].brokerAddr)
		}
	}
	return replicas
}

func (r *replica) api() adminapi.Client { return adminapi.Client{Base: "http://" + r.Admin} }

// list returns all the held messages that match, by due time.
func (r *replica) list(t testing.TB, f adminapi.Filter) (all []adminapi.Message) {
	t.Helper()
	for cursor := ""; ; {
		page, err := r.api().List(t.Context(), f, cursor, 500)
		must(t, err)
		all = append(all, page.Messages...)
		cursor = page.Next
		if cursor == "" {
			return all
		}
	}
}

func (r *replica) start(t testing.TB) {
	t.Helper()
	r.Start(t)
	r.Ready = r.AwaitReady(t)
}

// leading returns how many shards its present run leads, by its log.
func (r *replica) leading(t testing.TB) int {
	t.Helper()
	log := r.Log(t)
	shards := map[int]bool{}
	for line := range strings.Lines(log[strings.LastIndex(log, startingMarker):]) {
		var entry struct {
			Msg   string
			Shard int
		}
		if json.Unmarshal([]byte(line), &entry) != nil {
			continue
		}
		switch entry.Msg {
		case "leading":
			shards[entry.Shard] = true
		case "no longer leading":
			delete(shards, entry.Shard)
		}
	}
	return len(shards)
}

// awaitSpread waits until the replicas lead all shards, and as many each as can be.
func awaitSpread(t testing.TB, shards int, replicas ...*replica) {
	t.Helper()
	rig.Eventually(t, func() error {
		var counts []int
		total, even := 0, true
		for _, r := range replicas {
			n := r.leading(t)
			counts, total = append(counts, n), total+n
			even = even && n >= shards/len(replicas) && n <= (shards+len(replicas)-1)/len(replicas)
		}
		if total != shards || !even {
			return fmt.Errorf("the replicas lead %v of %d shards", counts, shards)
		}
		return nil
	})
}
