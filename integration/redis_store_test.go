//go:build integration

package integration_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/redisstore"
	"github.com/tminus-mq/tminus/delay/storetest"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func tryRedis(t *testing.T, address string, opts redisstore.Options) (*redisstore.DB, error) {
	t.Helper()
	url, err := redisstore.ParseURL(address)
	must(t, err)
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	db, err := redisstore.Open(t.Context(), url, opts)
	if err == nil {
		t.Cleanup(func() { must(t, db.Close()) })
	}
	return db, err
}

func openRedis(t *testing.T, address string, opts redisstore.Options) *redisstore.DB {
	t.Helper()
	db, err := tryRedis(t, address, opts)
	must(t, err)
	return db
}

func wantRedisError(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("%s: got error %v, want %v", what, err, want)
	}
}

// runRedisContract gives each case a name of its own, which in a Cluster spreads them over the nodes.
func runRedisContract(t *testing.T, address string, wait int, crash func(*testing.T)) {
	storetest.Run(t, func(t *testing.T) storetest.Subject {
		opts := redisstore.Options{Name: rig.Unique("contract"), Wait: wait}
		db := openRedis(t, address, opts)
		return storetest.Subject{Store: db.Shards()[0], Meta: db, Pass: time.Sleep,
			Restart: func() (delay.Store, delay.Meta) {
				crash(t)
				db := openRedis(t, address, opts)
				return db.Shards()[0], db
			}}
	})
}

// These do not run beside the JVMs' tests, which could starve Redis past a call's time-out.
func TestRedisKeepsTheContract(t *testing.T) {
	t.Run("standalone", func(t *testing.T) {
		server := rig.StartRedis(t)
		runRedisContract(t, server.URL()+"/3", 0, func(t *testing.T) {
			server.Kill()
			server.Start(t)
		})
	})
	t.Run("sentinel", func(t *testing.T) { runRedisContract(t, rig.StartSentinels(t, 1).URL, 1, func(*testing.T) {}) })
	t.Run("cluster", func(t *testing.T) {
		runRedisContract(t, rig.StartRedisCluster(t, 0).URL, 0, func(*testing.T) {})
	})
}

var (
	redisLane = delay.Lane{Broker: "broker-a", Topic: "orders", Queue: 1, Level: 3}
	anyDue    = delay.Window{Until: 1 << 50, Messages: 5000, Bytes: 1 << 30}
)

func redisMessage(n uint64, due int64) delay.Message {
	return delay.Message{
		Entry: delay.Entry{ID: delay.MakeID(n, redisLane), Lane: redisLane, Due: due}, Payload: []byte("body"),
	}
}

func redisAdd(t *testing.T, s delay.Store, n uint64, due int64) delay.ID {
	t.Helper()
	must(t, s.Add(t.Context(), []delay.Message{redisMessage(n, due)}))
	return redisMessage(n, due).ID
}

func redisClaim(t *testing.T, s delay.Store, owner string, want int) delay.Term {
	t.Helper()
	term, err := s.Lead(t.Context(), owner, time.Hour)
	must(t, err)
	claimed, _, err := s.Claim(t.Context(), term, redisLane, anyDue)
	if must(t, err); len(claimed) != want {
		t.Fatalf("%s claimed %d messages, want %d", owner, len(claimed), want)
	}
	return term
}

func TestRedisKeepsADeposedLeadersClaimFromBeingCancelled(t *testing.T) {
	s, ctx := openRedis(t, rig.StartRedis(t).URL(), redisstore.Options{}).Shards()[0], t.Context()
	id := redisAdd(t, s, 1, 10)
	redisClaim(t, s, "frozen", 1)
	_, err := s.Lead(ctx, "frozen", 0)
	must(t, err)

	term := redisClaim(t, s, "successor", 1)
	must(t, s.Settle(ctx, term, []delay.Outcome{{ID: id, Fate: delay.Return}}))
	_, err = s.Edit(ctx, id, delay.Change{Cancel: true})
	wantRedisError(t, "cancelling what the frozen leader may yet send", err, delay.ErrTooLate)

	redisClaim(t, s, "successor", 1)
	must(t, s.Settle(ctx, term, []delay.Outcome{{ID: id, Fate: delay.Park}}))
	_, err = s.Edit(ctx, id, delay.Change{Cancel: true})
	must(t, err)
}

func TestRedisTakesLargeBatchesAndLeavesNothingBehind(t *testing.T) {
	server := rig.StartRedis(t)
	s := openRedis(t, server.URL(), redisstore.Options{}).Shards()[0]
	var messages []delay.Message
	var outcomes []delay.Outcome
	for n := range uint64(1100) { // more than the scripts pass to one command
		m := redisMessage(n, 10)
		m.Keys = []string{"shared", rig.Unique("key")}
		messages, outcomes = append(messages, m), append(outcomes, delay.Outcome{ID: m.ID, Fate: delay.Remove})
	}
	must(t, s.Add(t.Context(), messages))
	found, err := s.Scan(t.Context(), delay.Filter{Key: "shared"}, delay.Position{}, 10_000)
	if must(t, err); len(found) != len(messages) {
		t.Errorf("found %d messages by their key, want %d", len(found), len(messages))
	}
	must(t, s.Settle(t.Context(), redisClaim(t, s, "me", len(messages)), outcomes))
	for _, key := range server.Client.Keys(t.Context(), "*").Val() {
		if key != "tminus:{default:meta}:values" && key != "tminus:{default:0}:lease" {
			t.Errorf("%s is left", key)
		}
	}
}

func TestRedisWakesAnotherProcess(t *testing.T) {
	server := rig.StartRedis(t)
	leader, other := openRedis(t, server.URL(), redisstore.Options{}).Shards()[5], openRedis(t, server.URL(),
		redisstore.Options{}).Shards()[5]
	wake := func(why string, head int64) {
		t.Helper()
		select {
		case hint := <-leader.Wake():
			if hint.Lane != redisLane || hint.Head != head {
				t.Fatalf("%s: got hint %+v, want head %d", why, hint, head)
			}
		case <-time.After(rig.Patience):
			t.Fatalf("%s: no hint", why)
		}
	}
	subscribed := func() {
		select {
		case <-leader.(delay.Rota).Changes():
		case <-time.After(rig.Patience):
			t.Fatal("the leader has not subscribed")
		}
	}
	subscribed()
	first := redisAdd(t, other, 1, 50)
	wake("a new lane", 50)
	term := redisClaim(t, leader, "leader", 1)
	second := redisAdd(t, other, 2, 70)
	must(t, leader.Settle(t.Context(), term, []delay.Outcome{{ID: first, Fate: delay.Remove}}))
	wake("a message added behind a flight", 70)

	server.Kill()
	server.Start(t)
	subscribed()
	rig.Eventually(t, func() error { return other.Writable(t.Context()) })
	_, err := other.Edit(t.Context(), second, delay.Change{Due: 20, Level: redisLane.Level})
	must(t, err)
	wake("a reschedule, after Redis restarted", 20)
}

func TestRedisWaitCoversRepeatedWrites(t *testing.T) {
	master := rig.StartRedis(t)
	replica := master.StartReplica(t)
	s := openRedis(t, master.URL(), redisstore.Options{Wait: 1}).Shards()[0]
	must(t, s.Writable(t.Context()))
	replica.Signal(t, syscall.SIGSTOP)
	for _, attempt := range []string{"the first attempt", "a repeat, which adds nothing"} {
		if err := s.Add(t.Context(), []delay.Message{redisMessage(1, 10)}); err == nil ||
			!strings.Contains(err.Error(), "0 of the 1 required") {
			t.Fatalf("%s: got error %v", attempt, err)
		}
	}
	if err := s.Add(t.Context(), []delay.Message{redisMessage(3, 10)}); err == nil {
		t.Fatal("a later message was taken") // and it must not be written either; see the count below
	}
	replica.Signal(t, syscall.SIGCONT)
	rig.Eventually(t, func() error { return s.Add(t.Context(), []delay.Message{redisMessage(2, 10)}) })
	if n := replica.Client.HLen(t.Context(), "tminus:{default:0}:payloads").Val(); n != 2 {
		t.Errorf("the replica has %d messages, want 2", n)
	}
}

func TestRedisIsWatchedAfterTheStart(t *testing.T) {
	server := rig.StartRedis(t)
	s := openRedis(t, server.URL(), redisstore.Options{}).Shards()[0]
	await := func(want string) {
		t.Helper()
		rig.Eventually(t, func() error {
			if got := fmt.Sprint(s.Writable(t.Context())); !strings.Contains(got, want) {
				return fmt.Errorf("writing gives %s, want %s", got, want)
			}
			return nil
		})
	}
	server.Set(t, "maxmemory-policy", "allkeys-lru")
	await("noeviction")
	server.Set(t, "maxmemory-policy", "noeviction")
	await("<nil>")
	must(t, server.Client.FlushAll(t.Context()).Err())
	await("the schedule is gone")
}

func TestRedisWaitReachesEveryNodeOfACluster(t *testing.T) {
	group := rig.StartRedisCluster(t, 1)
	shards := openRedis(t, group.URL, redisstore.Options{Wait: 1}).Shards()
	bare := group.Nodes[0]
	for _, s := range shards {
		must(t, s.Writable(t.Context()))
	}
	group.Nodes[3].Kill() // its replica

	errs := make([]chan error, len(shards))
	for i, s := range shards {
		errs[i] = make(chan error, 1)
		go func() { errs[i] <- s.Writable(t.Context()) }()
	}
	failed := 0
	for i := range shards {
		if <-errs[i] != nil {
			failed++
		}
	}
	if onBare := len(bare.Client.Keys(t.Context(), "*:lease").Val()); failed != onBare || failed == 0 {
		t.Errorf("%d shards are not writable, and %d are on the node that has no replica", failed, onBare)
	}
}
