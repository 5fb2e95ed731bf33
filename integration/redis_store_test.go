//go:build integration

package integration_test

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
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
	t.Run("sentinel", func(t *testing.T) {
		rig.OnTurn(t, 1)
		runRedisContract(t, rig.StartSentinels(t, 1).URL, 1, func(*testing.T) {})
	})
	t.Run("cluster", func(t *testing.T) {
		rig.OnTurn(t, 2)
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
		isPadding := strings.HasSuffix(key, ":flying") && server.Client.HLen(t.Context(), key).Val() == 1
		if key != "tminus:{default:meta}:values" && !strings.HasSuffix(key, ":state") && !isPadding {
			t.Errorf("%s is left", key)
		}
	}
}

// The contract's model has too few messages to fill a page of a list, or a bucket of the index.
func TestRedisKeepsLongListsInOrder(t *testing.T) {
	s := openRedis(t, rig.StartRedis(t, "appendfsync no").URL(), redisstore.Options{}).Shards()[0]
	r := rand.New(rand.NewPCG(1, 2))
	held := map[delay.ID]delay.Position{}
	var ids []delay.ID
	for step := range 600 {
		var group []delay.Message
		for range 1 + r.IntN(12)*r.IntN(2) {
			m := redisMessage(uint64(len(ids))*97, 1+r.Int64N(300)+int64(step*r.IntN(2)))
			m.Keys = []string{"shared"}
			group = append(group, m)
			ids = append(ids, m.ID)
			held[m.ID] = m.Position()
		}
		r.Shuffle(len(group), func(i, j int) { group[i], group[j] = group[j], group[i] })
		must(t, s.Add(t.Context(), group))

		id := ids[r.IntN(len(ids))]
		change := delay.Change{Cancel: r.IntN(2) == 0, Due: 1 + r.Int64N(900), Level: redisLane.Level}
		if _, ok := held[id]; ok {
			_, err := s.Edit(t.Context(), id, change)
			must(t, err)
			held[id] = delay.Position{Due: change.Due, ID: id}
		}
		if change.Cancel {
			delete(held, id)
		}
	}

	term, err := s.Lead(t.Context(), "me", time.Hour)
	must(t, err)
	for len(held) > 0 {
		want := slices.SortedFunc(maps.Values(held), delay.Position.Compare)
		start := r.IntN(len(want))
		after := delay.Position{Due: want[start].Due, ID: want[start].ID - 1}
		want = want[start:min(len(want), start+200)]
		for _, f := range []delay.Filter{{}, {Key: "shared"}} {
			found, err := s.Scan(t.Context(), f, after, 200)
			must(t, err)
			if !slices.EqualFunc(found, want, func(e delay.Entry, p delay.Position) bool { return e.Position() == p }) {
				t.Fatalf("a scan for %+v found %d messages, which are not the %d that are held",
					f, len(found), len(want))
			}
		}
		window := delay.Window{After: after, Until: anyDue.Until, Messages: 200, Bytes: anyDue.Bytes}
		claimed, _, err := s.Claim(t.Context(), term, redisLane, window)
		must(t, err)
		if !slices.EqualFunc(claimed, want, func(m delay.Message, p delay.Position) bool { return m.Position() == p }) {
			t.Fatalf("claimed %d messages, which are not the %d that are held", len(claimed), len(want))
		}
		outcomes := make([]delay.Outcome, len(claimed))
		for i, m := range claimed {
			outcomes[i] = delay.Outcome{ID: m.ID, Fate: delay.Return}
			if i == 0 || r.IntN(4) > 0 {
				outcomes[i].Fate = delay.Remove
				delete(held, m.ID)
			}
		}
		must(t, s.Settle(t.Context(), term, outcomes))
	}
	if lanes, err := s.Lanes(t.Context()); err != nil || len(lanes) > 0 {
		t.Errorf("the lanes are %+v, and the error is %v", lanes, err)
	}
}

func TestRedisClaimsWhatIsThereAndNotWhatItForesaw(t *testing.T) {
	t.Parallel()
	store := openRedis(t, rig.StartRedis(t).URL(), redisstore.Options{}).Shards()[0]
	lane := delay.Lane{Broker: "broker-a", Topic: "orders", Level: 2}
	message := func(n int64) delay.Message {
		entry := delay.Entry{ID: delay.MakeID(uint64(n), lane), Lane: lane, Due: 1000 + n, Accepted: 1}
		return delay.Message{Entry: entry, Payload: []byte{byte(n)}}
	}
	must(t, store.Add(t.Context(), []delay.Message{message(10), message(20), message(30), message(40), message(50)}))
	term, err := store.Lead(t.Context(), "owner", time.Minute)
	must(t, err)
	release := func(until int64, want ...byte) {
		t.Helper()
		claimed, _, err := store.Claim(t.Context(), term, lane,
			delay.Window{Until: 1000 + until, Messages: 9, Bytes: 99})
		must(t, err)
		var got []byte
		for _, m := range claimed {
			got = append(got, m.Payload...)
			must(t, store.Settle(t.Context(), term, []delay.Outcome{{ID: m.ID, Fate: delay.Remove}}))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("a claim until %d got %d, want %d", until, got, want)
		}
	}

	release(10, 10)
	release(20, 20) // as foreseen
	_, err = store.Edit(t.Context(), message(30).ID, delay.Change{Cancel: true})
	must(t, err)
	must(t, store.Add(t.Context(), []delay.Message{message(35)}))
	release(40, 35, 40)
}

func TestNoKeyInRedisGrowsWithoutBound(t *testing.T) {
	server := rig.StartRedis(t, "appendfsync no")
	s := openRedis(t, server.URL(), redisstore.Options{Shards: 1}).Shards()[0]
	for n := range uint64(64) { // 64 MiB in small payloads, and as much in large ones
		group := make([]delay.Message, 257)
		for i := range group {
			group[i] = redisMessage(257*n+uint64(i), 10)
			group[i].Payload = make([]byte, 4<<10)
		}
		group[0].Payload = make([]byte, 1<<20)
		must(t, s.Add(t.Context(), group))
	}
	for _, key := range server.Client.Keys(t.Context(), "*").Val() {
		if size := server.Client.MemoryUsage(t.Context(), key, 0).Val(); size == 0 || size > 12<<20 {
			t.Errorf("%s takes %d bytes", key, size)
		}
	}

	must(t, server.Client.HSet(t.Context(), "tminus:{default:0}:state", "messages", 10_000_000).Err())
	wantRedisError(t, "a full shard", s.Writable(t.Context()), delay.ErrFull)
	_, err := s.Edit(t.Context(), redisMessage(0, 0).ID, delay.Change{Cancel: true})
	must(t, err)
	redisAdd(t, s, 0, 10)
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
	wake("a message added behind a flight", 70)
	must(t, leader.Settle(t.Context(), term, []delay.Outcome{{ID: first, Fate: delay.Remove}}))

	server.Kill()
	server.Start(t)
	subscribed()
	rig.Eventually(t, func() error { return other.Writable(t.Context()) })
	_, err := other.Edit(t.Context(), second, delay.Change{Due: 20, Level: redisLane.Level})
	must(t, err)
	wake("a reschedule, after Redis restarted", 20)
}

func TestRedisWaitCoversRepeatedWrites(t *testing.T) {
	t.Parallel()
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
	if n := replica.Client.HLen(t.Context(), "tminus:{default:0}:records:80000000000").Val(); n != 2 {
		t.Errorf("the replica has %d messages, want 2", n)
	}
}

func TestRedisIsWatchedAfterTheStart(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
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
	if onBare := len(bare.Client.Keys(t.Context(), "*:state").Val()); failed != onBare || failed == 0 {
		t.Errorf("%d shards are not writable, and %d are on the node that has no replica", failed, onBare)
	}
}
