//go:build integration

package setups_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/client"
)

const (
	restartLateness = 5 * time.Second
	// restartPause lets the consumers that a stop has refused pull again before the next stop.
	restartPause = 6 * time.Second
)

// application is a producer with a few threads, and a consumer of its timers.
type application struct {
	name     string
	consumer *rig.Consumer

	mu       sync.Mutex
	due      map[string]rig.Millis // of the acknowledged, by key
	failures []error
	slowest  time.Duration
}

// runApplications keeps one of each library sending, from before the restarts until after them. With levels, they
// use the broker's own first level.
func runApplications(t *testing.T, e rig.Endpoint, levels bool, restarts func()) (apps []*application) {
	ctx, stop := context.WithCancel(t.Context())
	var senders sync.WaitGroup
	defer senders.Wait()
	defer stop()
	for _, lib := range []*rig.Library{rig.ONS1888, rig.Java497, rig.Java550, rig.Go} {
		topic := e.NewTopic(t, "restarts").Name
		a := &application{name: lib.Name, due: map[string]rig.Millis{}}
		a.consumer = lib.Consumer(t, rig.ConsumerConfig{NameServer: e, Topic: topic})
		producer := lib.Producer(t, rig.ProducerConfig{NameServer: e, OwnTimeout: true})
		producer.Send(t, rig.Sync, rig.Message{Topic: topic, Key: "first", Body: []byte("first")})
		a.consumer.Await(t, "first")
		apps = append(apps, a)
		for range 4 {
			senders.Go(func() {
				for client.Sleep(ctx, 100*time.Millisecond) == nil {
					a.send(producer, topic, levels)
				}
			})
		}
	}
	time.Sleep(restartPause)
	restarts()
	return apps
}

func (a *application) send(producer *rig.Producer, topic string, levels bool) {
	began := rig.Now()
	due := began.Add(rig.Levels()[0])
	m := rig.Message{Topic: topic, Key: rig.Unique("timer"), Body: []byte("cancel if unpaid"), DeliverAt: due}
	if levels {
		m.DeliverAt = 0
		m.Level = 1
	}
	if levels && a.name == rig.ONS1888.Name { // a stock broker delivers its timers at once
		m.Level = 0
		due = began
	}
	_, err := producer.Try(rig.Sync, m)
	a.mu.Lock()
	defer a.mu.Unlock()
	if err != nil {
		a.failures = append(a.failures, err)
		return
	}
	a.due[m.Key] = due
	a.slowest = max(a.slowest, rig.Now().Sub(began))
}

// awaitTimers returns how late the latest reached the consumer.
func (a *application) awaitTimers(t *testing.T) (latest time.Duration) {
	first := map[string]rig.Millis{}
	rig.Eventually(t, func() error {
		for _, d := range a.consumer.All() {
			if _, seen := first[d.Key]; !seen {
				first[d.Key] = d.At
			}
		}
		for key := range a.due {
			if _, seen := first[key]; !seen {
				return fmt.Errorf("%s has not got %s", a.name, key)
			}
		}
		return nil
	})
	for key, due := range a.due {
		latest = max(latest, first[key].Sub(due))
	}
	t.Logf("%s: %d sends, %d more failed, the slowest took %s; the latest timer was %s late; %d repeats",
		a.name, len(a.due), len(a.failures), a.slowest, latest, len(a.consumer.All())-len(first))
	return latest
}

func expectPunctual(t *testing.T, apps []*application) {
	for _, a := range apps {
		if latest := a.awaitTimers(t); latest > restartLateness {
			t.Errorf("%s got a timer %s late", a.name, latest)
		}
	}
}

func expectNoFailedSend(t *testing.T, apps []*application) {
	for _, a := range apps {
		if len(a.failures) > 0 {
			t.Errorf("%d sends of %s failed: %v", len(a.failures), a.name, a.failures[0])
		}
	}
}

func restartInTurn(t *testing.T, replicas ...*rig.Tminus) func() {
	return func() {
		for _, r := range replicas {
			r.Stop(t)
			r.Start(t)
			time.Sleep(restartPause)
		}
	}
}

var replicaHosts = []string{"127.0.0.2", "127.0.0.3"}

// replicaPorts are the admin port, the name server's, and then the brokers'.
const replicaPorts = 16

func startReplicas(t *testing.T, c *rig.Cluster, port int, flags ...string) (replicas []*rig.Tminus) {
	redis := rig.StartRedis(t)
	for _, host := range replicaHosts {
		replicas = append(replicas, c.Proxy(t, append([]string{
			"--redis", redis.URL(), "--admin", fmt.Sprint(host, ":", port), "--listen", fmt.Sprint(host, ":", port+1),
			"--broker-ports", fmt.Sprint(port+4, "-", port+replicaPorts-1),
		}, flags...)...))
	}
	return replicas
}

func TestRestartsThatNobodyNotices(t *testing.T) {
	c := rig.SharedCluster(t, rig.V497)
	t.Run("behind HAProxy", func(t *testing.T) {
		port := rig.FreePorts(t, replicaPorts)
		replicas := startReplicas(t, c, port, "--advertise", "127.0.0.1")
		rig.StartBalancer(t, port+1, port+replicaPorts-1, port, replicaHosts...)
		apps := runApplications(t, rig.Endpoint(fmt.Sprint("127.0.0.1:", port+1)), false,
			restartInTurn(t, append(replicas, replicas...)...))
		expectPunctual(t, apps)
		expectNoFailedSend(t, apps)
	})
	for protocols, drain := range map[string]string{"remoting": "35s", "remoting,grpc,http": "45s"} {
		t.Run("draining "+protocols, func(t *testing.T) {
			replicas := startReplicas(t, c, rig.FreePorts(t, replicaPorts), "--drain", drain, "--protocols", protocols)
			apps := runApplications(t, replicas[0].Endpoint+";"+replicas[1].Endpoint, false,
				restartInTurn(t, replicas...))
			expectPunctual(t, apps)
			expectNoFailedSend(t, apps)
		})
	}
	// Sends fail while the only node is away.
	t.Run("one node", func(t *testing.T) {
		node := c.Proxy(t)
		expectPunctual(t, runApplications(t, node.Endpoint, false, restartInTurn(t, node, node)))
	})
	t.Run("one node with its own broker", func(t *testing.T) {
		node := rig.StartEmbedded(t)
		expectPunctual(t, runApplications(t, node.Endpoint, false, restartInTurn(t, node, node)))
	})
}

// TestAStockBrokersRestart gives the figures to compare with. It expects only that nothing is lost.
func TestAStockBrokersRestart(t *testing.T) {
	c := rig.StartCluster(t, rig.V497, 1, rig.BrokerConfig{Name: "broker-a"})
	for _, a := range runApplications(t, c.Endpoint(), true, func() {
		c.Brokers[0].Stop(t)
		c.Brokers[0].Start(t)
		time.Sleep(restartPause)
	}) {
		a.awaitTimers(t)
	}
}
