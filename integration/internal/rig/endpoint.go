//go:build integration

package rig

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/wire"
)

// QueuesPerBroker is how many queues a new topic has on each of its brokers.
const QueuesPerBroker = 4

// An Endpoint is what an application has as its name-server address: Apache's
// own name servers, or tminus. Its methods use nothing but the protocol.
type Endpoint string

// Route returns a topic's route.
func (e Endpoint) Route(topic string) (*codec.Route, error) {
	return e.brokers(wire.AboutTopic(codec.GetRoute, topic))
}

// ClusterInfo returns every broker.
func (e Endpoint) ClusterInfo() (*codec.Route, error) {
	return e.brokers(codec.NewRequest(codec.GetClusterInfo))
}

func (e Endpoint) brokers(req *codec.Command) (*codec.Route, error) {
	var failures error
	for addr := range strings.SplitSeq(string(e), ";") {
		reply, err := e.ask(addr, req)
		if err == nil {
			return codec.ParseRoute(reply.Body)
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}

// awaitAnswer asks until a name server answers: on a busy machine, tminus can give up on one.
func awaitAnswer(t testing.TB, ask func() (*codec.Route, error)) (answer *codec.Route) {
	t.Helper()
	Eventually(t, func() (err error) {
		answer, err = ask()
		return err
	})
	return answer
}

// BrokerAddr waits until the cluster has that broker, and returns its address.
func (e Endpoint) BrokerAddr(t testing.TB, name string, id int64) string {
	t.Helper()
	addr, err := e.awaitBroker(name, id)
	must(t, err)
	return addr
}

func (e Endpoint) awaitBroker(name string, id int64) (addr string, err error) {
	err = poll(Patience, func() error {
		cluster, err := e.ClusterInfo()
		if err != nil {
			return err
		}
		addr = client.AddrIn(cluster, name, id)
		if addr != "" {
			return nil
		}
		return fmt.Errorf("%s knows no %s with id %d among %v", e, name, id, cluster.Brokers)
	})
	return addr, err
}

// A Topic is a topic that the rig has created.
type Topic struct {
	Name string
	// Queues counts them on all brokers together.
	Queues int
}

// NewTopic creates a topic with a [Unique] name, on the named brokers or else on all.
func (e Endpoint) NewTopic(t testing.TB, prefix string, brokers ...string) Topic {
	t.Helper()
	return e.CreateTopic(t, Unique(prefix), QueuesPerBroker, brokers...)
}

// A name server can miss one of two topics that a broker registers at the same time.
var createTopicMu sync.Mutex

// CreateTopic creates a topic with that many queues on each of the named
// brokers, or else on all, and waits until its route shows them.
func (e Endpoint) CreateTopic(t testing.TB, name string, queues int, brokers ...string) Topic {
	t.Helper()
	cluster := awaitAnswer(t, e.ClusterInfo)
	topic := Topic{Name: name}
	for _, b := range cluster.Brokers {
		if len(brokers) > 0 && !slices.Contains(brokers, b.Name) {
			continue
		}
		topic.Queues += queues
		Eventually(t, func() error {
			createTopicMu.Lock()
			defer createTopicMu.Unlock()
			req := wire.CreateTopic(name, "TBW102", int32(queues))
			if _, err := e.ask(b.Addrs[codec.MasterID], req); err != nil {
				return err
			}
			return e.awaitQueues(name, b.Name, TopicConfig{Read: queues, Write: queues}, time.Second)
		})
	}
	if topic.Queues == 0 {
		t.Fatalf("%s has no broker for topic %s: want %q, have %v", e, name, brokers, cluster.Brokers)
	}
	return topic
}

// awaitQueues waits until a topic's route shows its queues on a broker.
func (e Endpoint) awaitQueues(topic, broker string, want TopicConfig, limit time.Duration) error {
	return poll(limit, func() error {
		route, err := e.Route(topic)
		if err != nil {
			return err
		}
		if q, _ := route.QueuesOn(broker); int(q.Read) != want.Read || int(q.Write) != want.Write {
			return fmt.Errorf("topic %s has %+v, want %+v", topic, q, want)
		}
		return nil
	})
}

// LimitRetries sets on every broker how often a group's messages are retried.
// It counts for the clients that state no limit of their own.
func (e Endpoint) LimitRetries(t testing.TB, group string, retries int) {
	t.Helper()
	cluster := awaitAnswer(t, e.ClusterInfo)
	req := codec.NewRequest(codec.UpdateGroup)
	req.Body = fmt.Appendf(nil, `{"groupName":%q,"retryMaxTimes":%d}`, group, retries)
	for _, b := range cluster.Brokers {
		_, err := e.ask(b.Addrs[codec.MasterID], req)
		must(t, err)
	}
}

// A Stored is a record, and the broker that has it.
type Stored struct {
	codec.Record
	Broker string
}

// Key returns the message's key.
func (s *Stored) Key() string { return strings.TrimSpace(s.Properties.Get(codec.PropertyKeys)) }

// Read returns all that the topic holds, queue by queue.
func (e Endpoint) Read(t testing.TB, topic string) []Stored {
	t.Helper()
	route := awaitAnswer(t, func() (*codec.Route, error) { return e.Route(topic) })
	var all []Stored
	for _, b := range route.Brokers {
		conn, err := e.dial(b.Addrs[codec.MasterID])
		must(t, err)
		queues, _ := route.QueuesOn(b.Name)
		for queue := range int(queues.Read) {
			for _, record := range readQueue(t, conn, topic, queue) {
				all = append(all, Stored{record, b.Name})
			}
		}
		conn.HangUp()
	}
	return all
}

// AwaitStored is [Endpoint.Read], once the topic holds at least n messages.
func (e Endpoint) AwaitStored(t testing.TB, topic string, n int) (all []Stored) {
	t.Helper()
	Eventually(t, func() error {
		all = e.Read(t, topic)
		if len(all) < n {
			return fmt.Errorf("topic %s holds %d messages, want %d", topic, len(all), n)
		}
		return nil
	})
	return all
}

func readQueue(t testing.TB, conn *Conn, topic string, queue int) (all []codec.Record) {
	t.Helper()
	for offset := int64(0); ; {
		reply := conn.Call(t, PullRequest(topic, queue, offset))
		if reply.Code == codec.PullNotFound {
			return all
		}
		if reply.Code != codec.Success {
			t.Fatalf("pull %s queue %d at %d: code %d: %s", topic, queue, offset, reply.Code, reply.Remark)
		}
		records, err := codec.ParseRecords(reply.Body)
		must(t, err)
		all = append(all, records...)
		offset, err = reply.Fields.Int64("nextBeginOffset")
		must(t, err)
	}
}
