//go:build integration

package setups_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/client"
)

// shop sends delayed messages through some replicas, and remembers what it was told.
type shop struct {
	topic rig.Topic
	addrs []string // of the broker, through each replica
	pool  *client.Pool
	count atomic.Int64

	mu       sync.Mutex
	due      map[string]rig.Millis // of the acknowledged, by key
	refusals []string
	slowest  time.Duration // of the acknowledged
}

func newShop(t *testing.T, upstream rig.Endpoint, replicas ...*rig.Tminus) *shop {
	s := &shop{
		topic: upstream.CreateTopic(t, "orders", 16), pool: client.NewPool(client.DialTCP),
		due: map[string]rig.Millis{},
	}
	t.Cleanup(s.pool.Close)
	route, err := upstream.Route(s.topic.Name)
	must(t, err)
	for _, r := range replicas {
		s.addrs = append(s.addrs, r.Endpoint.BrokerAddr(t, route.Brokers[0].Name, codec.MasterID))
	}
	return s
}

// send makes one attempt, under a key of its own, and waits as long as a producer does.
func (s *shop) send(wait time.Duration) {
	n := int(s.count.Add(1))
	key, due := strconv.Itoa(n), rig.Now().Add(wait)
	send := rig.NewSend(s.topic.Name, n/len(s.addrs)%s.topic.Queues, key,
		rig.Pair(compat.PropertyStartDeliverTime, due.String()))
	send.Body = make([]byte, 1024)
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	began := time.Now()
	reply, err := s.pool.Call(ctx, s.addrs[n%len(s.addrs)], send.Command())

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err != nil:
		s.refusals = append(s.refusals, err.Error())
	case reply.Code != codec.Success:
		s.refusals = append(s.refusals, fmt.Sprintf("code %d: %s", reply.Code, reply.Remark))
	default:
		s.due[key] = due
		s.slowest = max(s.slowest, time.Since(began))
	}
}

// fill holds messages until tomorrow, and then forgets them.
func (s *shop) fill(t *testing.T, count int) {
	var all sync.WaitGroup
	for range 100 {
		all.Go(func() {
			for range count / 100 {
				s.send(24 * time.Hour)
			}
		})
	}
	all.Wait()
	if len(s.refusals) > 0 {
		t.Fatalf("%d sends were refused: %s", len(s.refusals), s.refusals[0])
	}
	clear(s.due)
	s.slowest = 0
}

// keepSending makes about 500 sends a second, each delayed by 2 s, until stop is called.
func (s *shop) keepSending(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var all sync.WaitGroup
	for range 25 {
		all.Go(func() {
			for client.Sleep(ctx, 50*time.Millisecond) == nil {
				s.send(2 * time.Second)
			}
		})
	}
	stop = func() {
		cancel()
		all.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// await returns once that many more sends have been made.
func (s *shop) await(t *testing.T, sends int64) {
	target := s.count.Load() + sends
	rig.Eventually(t, func() error {
		if n := s.count.Load(); n < target {
			return fmt.Errorf("%d sends were made, want %d", n, target)
		}
		return nil
	})
}

// expectOnce checks that each acknowledged message arrives, that none is early, and that none comes twice.
func (s *shop) expectOnce(t *testing.T, upstream rig.Endpoint) {
	missing := maps.Clone(s.due)
	seen := map[string]bool{}
	var latest time.Duration
	for _, m := range upstream.Read(t, s.topic.Name) {
		due, acknowledged := s.due[m.Key()]
		late := rig.Millis(m.StoreTime).Sub(due)
		if seen[m.Key()] || late < 0 {
			t.Errorf("message %s came %s late; it had come before: %t", m.Key(), late, seen[m.Key()])
		}
		if acknowledged {
			latest = max(latest, late)
		}
		seen[m.Key()] = true
		delete(missing, m.Key())
	}
	if len(missing) > 0 || len(s.due) == 0 {
		t.Errorf("%d of %d acknowledged messages are lost", len(missing), len(s.due))
	}
	t.Logf("%d sends were acknowledged, the slowest after %s, and %d were refused; the latest message was %s late",
		len(s.due), s.slowest, len(s.refusals), latest)
}

// heldForRedisTests is 100,000, or TMINUS_HELD.
func heldForRedisTests() int {
	if n, err := strconv.Atoi(os.Getenv("TMINUS_HELD")); err == nil {
		return n
	}
	return 100_000
}

func TestAClusterIsReshardedUnderLoad(t *testing.T) {
	held := heldForRedisTests()
	group, upstream := rig.StartRedisCluster(t, 0), rig.StartEmbedded(t).Endpoint
	flags := []string{"--redis", group.URL, "--upstream", string(upstream)}
	first, second := rig.StartTminus(t, flags...), rig.StartTminus(t, append(flags, "--listen", "127.0.0.2:9876")...)
	s := newShop(t, upstream, first, second)
	s.fill(t, held)
	stop := s.keepSending(t)

	// The master with the small values gives up all its slots.
	var from, to *rig.Redis
	for _, node := range group.Nodes {
		if node.Client.Exists(t.Context(), "tminus:{default:meta}:values").Err() == nil {
			from = node
		} else {
			to = node
		}
	}
	shards := len(from.Client.Keys(t.Context(), "*:order").Val())
	rig.RedisCLI(t, nil, "--cluster", "reshard", to.Addr, "--cluster-yes", "--cluster-slots", "5462",
		"--cluster-from", from.Client.ClusterMyID(t.Context()).Val(),
		"--cluster-to", to.Client.ClusterMyID(t.Context()).Val())
	s.await(t, 500)
	stop()

	if left := from.Client.DBSize(t.Context()).Val(); left > 0 || shards == 0 {
		t.Errorf("%d shards with messages were to move, and %d keys are left", shards, left)
	}
	if len(s.refusals) > 0 {
		t.Errorf("%d sends were refused: %s", len(s.refusals), s.refusals[0])
	}
	second.AwaitMetric(t, "tminus_held_messages", float64(held))
	s.expectOnce(t, upstream)
}

func TestReplicasOfTheReleaseAreUpgradedInTurn(t *testing.T) {
	held := heldForRedisTests()
	release := filepath.Join(os.Getenv("TMINUS_PEERS"), "tminus-82021b6", "tminus")
	redis, upstream := rig.StartRedis(t, "auto-aof-rewrite-percentage 0"), rig.StartEmbedded(t).Endpoint
	var replicas []*rig.Tminus
	for n := range 3 {
		replicas = append(replicas, rig.StartProgram(t, release,
			"--redis", redis.URL(), "--upstream", string(upstream), "--listen", fmt.Sprintf("127.0.0.%d:9876", 11+n)))
	}
	s := newShop(t, upstream, replicas...)
	s.fill(t, held)
	stop := s.keepSending(t)
	s.await(t, 2000)
	redis.Set(t, "slowlog-log-slower-than", "1000")
	must(t, redis.Client.Do(t.Context(), "SLOWLOG", "RESET").Err())

	began := time.Now()
	for _, r := range replicas {
		r.Stop(t)
		r.UseProgram(os.Getenv("TMINUS_BIN"))
		r.Start(t)
		s.await(t, 1000)
		if r == replicas[0] {
			expectFenced(t, s, replicas[1])
		}
	}
	replicas[0].Await(t, "the schedule is upgraded")
	took := time.Since(began)
	s.await(t, 1000)
	stop()

	replicas[2].AwaitMetric(t, "tminus_held_messages", float64(held))
	s.expectOnce(t, upstream)
	if got := replicas[2].Pending(t, "", "list", "--key", "17", "--json"); strings.Count(got, `"id"`) != 1 {
		t.Errorf("the key of a message that the release held finds %s", got)
	}
	var longest time.Duration
	for _, call := range redis.Client.SlowLogGet(t.Context(), -1).Val() {
		longest = max(longest, call.Duration)
	}
	t.Logf("all was upgraded within %s, and Redis's longest recent call took %s", took, longest)
}

// expectFenced checks that a replica of the release refuses, and does not say that a message is gone.
func expectFenced(t *testing.T, s *shop, old *rig.Tminus) {
	send := rig.NewSend(s.topic.Name, 0, "fenced", rig.Pair(codec.PropertyDelayLevel, "1"))
	if reply := rig.Dial(t, s.addrs[1]).Call(t, send.Command()); reply.Code != codec.ServiceNotAvailable {
		t.Errorf("an old replica answered a delayed send with code %d: %s", reply.Code, reply.Remark)
	}
	out, err := old.PendingCommand(t.Context(), "cancel", "17").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "WRONGTYPE") {
		t.Errorf("an old replica answered a cancel with %v: %s", err, out)
	}
}
