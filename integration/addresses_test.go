//go:build integration

package integration_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func TestRoutesNameNoUpstreamAddress(t *testing.T) {
	t.Parallel()
	for v, cluster := range rig.SharedClusters(t) {
		inParallel(t, string(v), func(t *testing.T) {
			e := cluster.Proxy(t).Endpoint
			topic := e.NewTopic(t, "orders")
			route := func(topic string, fields ...codec.Pair) *codec.Command {
				return codec.NewRequest(codec.GetRoute, append(fields, rig.Pair("topic", topic))...)
			}
			conn := rig.Dial(t, string(e))
			for _, req := range []*codec.Command{
				route(topic.Name), route(topic.Name, rig.Pair("acceptStandardJsonOnly", "true")), route("TBW102"),
				codec.NewRequest(codec.GetClusterInfo),
			} {
				body := conn.Call(t, req).Body
				for _, b := range cluster.Brokers {
					if bytes.Contains(body, []byte(b.Addr)) ||
						!bytes.Contains(body, []byte(e.BrokerAddr(t, b.Name, codec.MasterID))) {
						t.Errorf("code %d with %q: %s, at %s upstream, is not behind tminus in %s",
							req.Code, req.Fields, b.Name, b.Addr, body)
					}
				}
			}

			body := conn.Call(t, codec.NewRequest(codec.GetSystemTopics)).Body
			for _, b := range cluster.Brokers {
				if bytes.Contains(body, []byte(b.Addr)) {
					t.Errorf("the system topic list names %s: %s", b.Addr, body)
				}
			}
		})
	}
}

func TestIDsAndStoreHostsNameTminus(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t, rig.V497)
	e := cluster.Proxy(t).Endpoint
	for _, lib := range []*rig.Library{rig.Java497, rig.Go} {
		inParallel(t, lib.Name, func(t *testing.T) {
			a := startApp(t, e, lib)
			var messages []sent
			for range a.topic.Queues {
				messages = append(messages, a.send(t, rig.Sync, newMessage(a.topic)))
			}
			for range a.topic.Queues {
				messages = append(messages, a.send(t, rig.Sync, newTimedMessage(a.topic, rig.Now().Add(shortDelay))))
			}
			for _, s := range messages {
				want := e.BrokerAddr(t, s.Broker, codec.MasterID)
				got := a.expect(t, s)
				checkHostOfIDs(t, "the producer's offset id", s.OffsetID, want)
				checkHostOfIDs(t, "the consumer's offset id", got.OffsetID, want)
				if got.StoreHost != want {
					t.Errorf("the store host is %s, want %s", got.StoreHost, want)
				}
			}

			batch := a.producer.Send(t, rig.Batch, newMessage(a.topic), newMessage(a.topic))
			checkHostOfIDs(t, "a batch's offset id", batch.OffsetID, e.BrokerAddr(t, batch.Broker, codec.MasterID))

			transactions := lib.Producer(t, rig.ProducerConfig{NameServer: e, Transactional: true})
			m := newMessage(a.topic)
			m.Properties[rig.OnCheck] = string(rig.Commit)
			want := e.BrokerAddr(t, transactions.Send(t, rig.Undecided, m).Broker, codec.MasterID)
			if got := transactions.Checks.Await(t, m.Key).StoreHost; got != want {
				t.Errorf("a check-back's store host is %s, want %s", got, want)
			}
		})
	}
}

func checkHostOfIDs(t *testing.T, what, ids, want string) {
	t.Helper()
	for text := range strings.SplitSeq(ids, ",") {
		id, err := codec.ParseOffsetID(text)
		must(t, err)
		if id.Host.String() != want {
			t.Errorf("%s names %s, want %s", what, id.Host, want)
		}
	}
}

func TestMQAdminWorksThroughTminus(t *testing.T) {
	rig.OnTurn(t, 1)
	t.Parallel()
	cluster := rig.SharedCluster(t, rig.V497)
	e := cluster.Proxy(t).Endpoint
	run := func(command string, args ...string) string {
		out := rig.MQAdmin(t, rig.V497, e, command, args...)
		for _, b := range cluster.Brokers {
			if strings.Contains(out, b.Addr) {
				t.Errorf("%s shows the upstream address %s:\n%s", command, b.Addr, out)
			}
		}
		return out
	}

	out := run("clusterList")
	for _, b := range cluster.Brokers {
		// mqadmin gets the version by dialling the address.
		if !hasRow(out, rig.ClusterName, b.Name, "0", e.BrokerAddr(t, b.Name, codec.MasterID), "V4_9_7") {
			t.Errorf("clusterList does not show %s behind tminus:\n%s", b.Name, out)
		}
	}

	a := startApp(t, e, rig.Go)
	s := a.send(t, rig.Sync, newTimedMessage(a.topic, rig.Now().Add(shortDelay)))
	out = run("queryMsgById", "-i", a.expect(t, s).OffsetID)
	if !hasRow(out, "Topic:", a.topic.Name) || !hasRow(out, "Keys:", "["+s.Key+"]") ||
		!hasRow(out, "Store", "Host:", e.BrokerAddr(t, s.Broker, codec.MasterID)) {
		t.Errorf("queryMsgById does not show %s behind tminus:\n%s", s.Key, out)
	}

	// mqadmin writes the body to a file in a fixed directory.
	_, path, _ := strings.Cut(out, "Message Body Path:")
	path, _, _ = strings.Cut(strings.TrimSpace(path), "\n")
	body, err := os.ReadFile(path)
	must(t, err)
	must(t, os.Remove(path))
	if !bytes.Equal(body, s.Body) {
		t.Errorf("queryMsgById saved the body %q, want %q", body, s.Body)
	}
}

// hasRow reports whether a line of out starts with those words.
func hasRow(out string, words ...string) bool {
	for line := range strings.Lines(out) {
		if fields := strings.Fields(line); len(fields) >= len(words) && slices.Equal(fields[:len(words)], words) {
			return true
		}
	}
	return false
}
