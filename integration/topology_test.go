//go:build integration

package integration_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// deliversTimedMessages checks a new topic, whose route nobody can remember, on every queue.
func deliversTimedMessages(t *testing.T, e rig.Endpoint, brokers ...string) {
	t.Helper()
	a := startAppOn(t, rig.Go, e.NewTopic(t, "orders", brokers...), rig.ConsumerConfig{NameServer: e})
	var messages []sent
	for range a.topic.Queues {
		messages = append(messages, a.send(t, rig.Sync, newTimedMessage(a.topic, rig.Now().Add(shortDelay))))
	}
	a.expectAll(t, messages)
}

func TestNameServerFailOver(t *testing.T) {
	rig.OnTurn(t, 3)
	t.Parallel()
	cluster := rig.StartCluster(t, rig.V451, 2, rig.BrokerConfig{Name: "broker-a"})
	first, second := cluster.NameServers[0], cluster.NameServers[1]

	// Whichever end of its list tminus prefers, one of these loses the name server that it uses.
	endpoints := []rig.Endpoint{
		rig.StartTminus(t, "--upstream", first.Addr+";"+second.Addr).Endpoint,
		rig.StartTminus(t, "--upstream", "http://"+second.Addr+";"+first.Addr).Endpoint,
	}
	var clients []*rig.Conn
	for _, e := range endpoints {
		conn := rig.Dial(t, string(e))
		conn.Call(t, codec.NewRequest(codec.GetRoute, rig.Pair("topic", "TBW102")))
		clients = append(clients, conn)
	}

	first.Kill()
	topic := rig.Endpoint(second.Addr).NewTopic(t, "after-the-kill")
	for i, e := range endpoints {
		reply := clients[i].Call(t, codec.NewRequest(codec.GetRoute, rig.Pair("topic", topic.Name)))
		if reply.Code != codec.Success {
			t.Errorf("a connected client's next look-up got code %d: %s", reply.Code, reply.Remark)
		}
		deliversTimedMessages(t, e)
	}
}

func TestUpstreamMayStartLater(t *testing.T) {
	rig.OnTurn(t, 3)
	t.Parallel()
	cluster := rig.NewCluster(t, rig.V451, 1, rig.BrokerConfig{Name: "broker-a"})
	tminus := cluster.Proxy(t)
	for _, path := range []string{"/healthz", "/readyz"} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+tminus.Admin+path, http.NoBody)
		must(t, err)
		response, err := http.DefaultClient.Do(req)
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode != http.StatusOK {
			t.Errorf("%s answers %s while the upstream is down", path, response.Status)
		}
	}

	cluster.Start(t)
	tminus.Endpoint.BrokerAddr(t, "broker-a", codec.MasterID)
	deliversTimedMessages(t, tminus.Endpoint)
}

func TestBrokersAndSlavesThatJoinGetPortsOfTheirOwn(t *testing.T) {
	rig.OnTurn(t, 3)
	t.Parallel()
	cluster := rig.StartCluster(t, rig.V497, 1, rig.BrokerConfig{Name: "broker-b"})
	e := cluster.Proxy(t).Endpoint
	topic := e.NewTopic(t, "orders")
	before := e.BrokerAddr(t, "broker-b", codec.MasterID)

	// The new name sorts first, which would move a port assigned by position.
	cluster.AddBroker(t, rig.BrokerConfig{Name: "broker-a"})
	slave := cluster.AddBroker(t, rig.BrokerConfig{Name: "broker-b", ID: 1})

	for _, b := range cluster.Brokers {
		addr := e.BrokerAddr(t, b.Name, b.ID)
		if slices.ContainsFunc(cluster.Brokers, func(b *rig.Broker) bool { return b.Addr == addr }) {
			t.Errorf("%s id %d is advertised at the upstream address %s", b.Name, b.ID, addr)
		}
		settings := strings.Fields(string(rig.Dial(t, addr).Call(t, codec.NewRequest(codec.GetBrokerConfig)).Body))
		if !slices.Contains(settings, "brokerName="+b.Name) ||
			!slices.Contains(settings, "brokerId="+strconv.FormatInt(b.ID, 10)) {
			t.Errorf("%s does not lead to %s id %d", addr, b.Name, b.ID)
		}
	}

	want := map[int64]string{codec.MasterID: before, slave.ID: e.BrokerAddr(t, slave.Name, slave.ID)}
	rig.Eventually(t, func() error {
		route, err := e.Route(topic.Name)
		if err != nil {
			return err
		}
		if len(route.Brokers) != 1 || !maps.Equal(route.Brokers[0].Addrs, want) {
			return fmt.Errorf("the route has %v, want broker-b at %v", route.Brokers, want)
		}
		return nil
	})
	deliversTimedMessages(t, e, "broker-a", "broker-b")
}
