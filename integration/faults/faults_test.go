//go:build integration

package faults

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func TestFaults(t *testing.T) {
	onReplicas := []fault{kill, freeze, cutOff, dropReplies}
	withFailOvers := []fault{cutOff, dropReplies, killBroker, failOver, failOver, hangOver}
	loseMaster := []fault{failBrokerOver}
	scenarios := []scenario{
		{name: "PebbleKills", store: pebble, faults: []fault{crash}, rounds: 200, short: 15},
		{
			name: "BrokerHangs", store: pebble, brokers: startTwoBrokers, heavy: true,
			faults: []fault{hangBroker}, rounds: 1,
		},
		{name: "KeyRevoked", store: pebble, brokers: startGuarded, faults: []fault{revokeKey}, rounds: 1},
		{
			name: "BrokerFailOverOnPebble", store: pebble, brokers: startControlled, heavy: true,
			faults: loseMaster, rounds: 1,
		},
		{
			name: "BrokerFailOverOnRedis", sharers: 2, brokers: startControlled, heavy: true,
			faults: loseMaster, rounds: 1,
		},
		{
			name: "EverythingMixed", brokers: startApache, skewed: true, mixed: true,
			faults: append(onReplicas, killRedis, killBroker), rounds: 2,
		},
		{
			name: "SentinelLinksAndBroker", store: sentinel, brokers: startApache, relayed: true, mixed: true,
			faults: withFailOvers, rounds: 1,
		},
		{
			name: "ClusterLinksAndBroker", store: cluster, brokers: startApache, relayed: true, mixed: true,
			faults: withFailOvers, rounds: 1,
		},
		{
			name: "SentinelMixed", store: sentinel, skewed: true, mixed: true,
			faults: []fault{kill, freeze, failOver, hangOver}, rounds: 1,
		},
		{
			name: "ClusterMixed", store: cluster, skewed: true, mixed: true,
			faults: []fault{kill, freeze, failOver, hangOver}, rounds: 1,
		},
		{
			name: "StandaloneMixed", skewed: true, mixed: true, faults: append(onReplicas, killRedis, restart),
			rounds: 2, short: 1,
		},
		{name: "SentinelFailOver", store: sentinel, faults: []fault{failOver}, rounds: 2, short: 1},
		{name: "SentinelMasterHangs", store: sentinel, faults: []fault{hangOver}, rounds: 2, short: 1},
		{name: "SentinelReplicaLags", store: sentinel, faults: []fault{lagOver}, rounds: 2},
		{name: "ClusterFailOver", store: cluster, faults: []fault{failOver}, rounds: 3, short: 1},
		{name: "ClusterMasterHangs", store: cluster, faults: []fault{hangOver}, rounds: 3, short: 1},
		{name: "ClusterReplicaLags", store: cluster, faults: []fault{lagOver}, rounds: 2},
		{
			name: "PebblePowerLoss", store: pebble, flags: []string{"--volatile"}, faults: []fault{losePower},
			rounds: 50, short: 10,
		},
		{name: "ReplicaKilled", faults: []fault{kill}, rounds: 4, short: 1},
		{name: "LeaderFrozen", faults: []fault{freeze}, rounds: 4, short: 1},
		{name: "ReplicaCutOff", faults: []fault{cutOff}, rounds: 4, short: 1},
		{name: "RepliesDropped", faults: []fault{dropReplies}, rounds: 4},
		{name: "RedisKilled", faults: []fault{killRedis}, rounds: 4, short: 1},
		{name: "BrokerKilled", brokers: startApache, faults: []fault{killBroker}, rounds: 3},
		{name: "ClocksApart", skewed: true, distant: 40 * time.Millisecond, faults: []fault{idle}, rounds: 3, short: 1},
		{name: "RollingRestart", faults: []fault{rollingRestart}, rounds: 5, short: 1},
		{
			name: "NamesOnTwoReplicas", named: true, sharers: 2, faults: []fault{kill, freeze, dropReplies},
			rounds: 3, short: 1,
		},
		{
			name: "NamesInACluster", named: true, sharers: 2, store: cluster, faults: []fault{kill, freeze, failOver},
			rounds: 1,
		},
		{name: "NamesOnPebble", named: true, store: pebble, faults: []fault{crash}, rounds: 60, short: 15},
		{name: "ConsumersOnRedis", consumed: true, faults: []fault{kill, killRedis}, rounds: 3, short: 1},
		{
			name: "ConsumersMixed", consumed: true, skewed: true, mixed: true,
			faults: []fault{kill, freeze, dropReplies, killRedis}, rounds: 2,
		},
		{name: "ConsumersInACluster", consumed: true, store: cluster, faults: []fault{kill, failOver}, rounds: 2},
		{name: "ConsumersOnPebble", consumed: true, store: pebble, faults: []fault{crash}, rounds: 30, short: 6},
		{
			name: "ConsumersAndBroker", consumed: true, store: pebble, brokers: startApache,
			faults: []fault{crash, killBroker}, rounds: 2,
		},

		{
			name: "CatchesKeepingAReplacedTimer", named: true, sharers: 2, flags: []string{"--keep-replaced"},
			faults: []fault{idle}, rounds: 1, short: 1, breaks: twoTimers,
		},
		{
			name: "CatchesAGroupThatIsNotOrdered", consumed: true, store: pebble,
			flags: []string{"--ordered-groups=other"}, faults: []fault{idle}, rounds: 3, breaks: overtaken,
		},
		{
			name: "CatchesAcknowledgingBeforeSyncing", store: pebble, flags: []string{"--volatile", "--skip-sync"},
			faults: []fault{losePower}, rounds: 2, short: 2, breaks: lost,
		},
		{
			name: "CatchesIgnoringTheTerm", flags: []string{"--ignore-term"}, faults: []fault{freeze}, rounds: 1,
			short: 1, breaks: repeated,
		},
		{
			name: "CatchesNotWaitingUnderSentinel", store: sentinel, flags: []string{"--redis-wait=0"},
			faults: []fault{lagOver}, rounds: 1, breaks: lost,
		},
		{
			name: "CatchesNotWaitingInACluster", store: cluster, flags: []string{"--redis-wait=0"},
			faults: []fault{lagOver}, rounds: 1, breaks: lost,
		},
		{
			name: "CatchesKeepingNoCopies", store: pebble, brokers: startControlled, heavy: true,
			flags: []string{"--keep-unconfirmed=0"}, faults: loseMaster, rounds: 1, breaks: lost,
		},
	}
	if fullSuite() {
		for _, sc := range scenarios {
			t.Run(sc.name, func(t *testing.T) { sc.run(t, sc.rounds) })
		}
		return
	}
	for _, sc := range sample(scenarios) {
		t.Run(sc.name, func(t *testing.T) { sc.run(t, sc.short) })
	}
}

// fault is something that goes wrong, and is put right no sooner than lasts later.
type fault struct {
	name   string
	target target
	lasts  time.Duration
	leaves ending // how it may end flights, and so excuse repeats; empty if it excuses none
	strike func(w *world, victim *replica) (heal func())
	// ambushes says that strike has several steps, and calls [world.ambush] itself.
	ambushes bool
	// confirm, if set, has the finished history show that the fault did what it is meant to.
	confirm func(w *world)
}

type target int

const (
	oneReplica target = iota
	theBroker
	theRedis
)

const pastTheLease = 7 * time.Second

var (
	idle = fault{name: "nothing", lasts: 2 * time.Second, strike: func(*world, *replica) func() { return func() {} }}

	restart = fault{name: "a clean restart", strike: func(w *world, r *replica) func() {
		r.Stop(w)
		return func() { r.start(w) }
	}}

	rollingRestart = fault{name: "a rolling restart", ambushes: true, strike: func(w *world, _ *replica) func() {
		for _, r := range w.replicas {
			awaitSpread(w, defaultShards, w.replicas...)
			w.inflict(restart, r)()
			w.pause(time.Second)
		}
		return func() {}
	}}

	kill = fault{name: "SIGKILL", leaves: unsettled, strike: func(w *world, r *replica) func() {
		r.Kill()
		back := rig.Now().Add(time.Duration(w.random.Int64N(int64(pastTheLease))))
		return func() {
			back.Wait()
			r.start(w)
		}
	}}

	crash = fault{name: "SIGKILL, sometimes again during recovery", leaves: unsettled,
		strike: func(w *world, r *replica) func() {
			if r.Kill(); w.random.IntN(4) == 0 {
				r.Start(w)
				w.pause(30 * time.Millisecond)
				r.Kill()
			}
			return func() { r.start(w) }
		}}

	losePower = fault{name: "power loss", leaves: unsettled, strike: func(w *world, r *replica) func() {
		r.Signal(w, syscall.SIGUSR1)
		r.Await(w, powerLostMarker)
		r.Kill()
		return func() {
			if r.start(w); w.breaks != "" { // it has lost its ports too, which asking for a route assigns
				r.Endpoint.BrokerAddr(w, w.upstream.broker, codec.MasterID)
			}
		}
	}}

	freeze = fault{name: "a freeze", leaves: unsettled, lasts: pastTheLease, strike: func(w *world, r *replica) func() {
		r.Signal(w, syscall.SIGSTOP)
		return func() { r.Signal(w, syscall.SIGCONT) }
	}}

	cutOff = fault{name: "no way to Redis", leaves: unsettled, lasts: pastTheLease,
		strike: func(_ *world, r *replica) func() {
			r.link.cut.Store(true)
			return func() { r.link.cut.Store(false) }
		}}

	dropReplies = fault{name: "replies dropped", leaves: unsettled, lasts: 4 * time.Second,
		strike: func(w *world, r *replica) func() {
			r.link.dropped.Store(0)
			r.link.dropping.Store(5 + w.random.Int32N(20))
			return func() {
				rig.Eventually(w, func() error {
					if r.link.dropped.Load() == 0 {
						return errors.New("no reply was dropped")
					}
					return nil
				})
				r.link.dropping.Store(0)
			}
		}}

	killRedis = fault{name: "Redis killed", target: theRedis, leaves: unsettled,
		strike: func(w *world, _ *replica) func() {
			w.redis.Nodes[0].Kill()
			return func() {
				w.pause(pastTheLease)
				w.redis.Nodes[0].Start(w)
			}
		}}

	killBroker = fault{name: "the broker killed", target: theBroker, leaves: returned, lasts: 2 * time.Second,
		strike: func(w *world, _ *replica) func() {
			w.upstream.apache.Kill()
			return func() { w.upstream.apache.Start(w) }
		}}

	failOver = replaceMaster("a master killed",
		func(_ *world, r *rig.Redis) { r.Kill() }, func(w *world, r *rig.Redis) { r.Start(w) })

	// On loopback a replica is never behind by itself, and a fail-over would lose nothing even unwaited.
	lagOver = replaceMaster("a master killed while its replica lags", func(w *world, r *rig.Redis) {
		const missedSends = 600
		mend := w.redis.CutReplication(w, r)
		enough := w.traffic.ended.Load() + missedSends
		rig.Eventually(w, func() error {
			if w.traffic.ended.Load() < enough {
				return errors.New("the traffic has stopped")
			}
			return nil
		})
		r.Kill()
		mend()
	}, func(w *world, r *rig.Redis) { r.Start(w) })

	// A master that was frozen wakes up taking writes, which it is about to throw away.
	hangOver = replaceMaster("a master frozen",
		func(w *world, r *rig.Redis) { r.Signal(w, syscall.SIGSTOP) },
		func(w *world, r *rig.Redis) { r.Signal(w, syscall.SIGCONT) })
)

// replaceMaster keeps a master down until a replica has its place. It is over
// before strike returns: two at once are more than Redis's own majority survives.
func replaceMaster(name string, down, up func(*world, *rig.Redis)) fault {
	return fault{name: name, target: theRedis, leaves: unsettled, ambushes: true,
		strike: func(w *world, victim *replica) func() {
			masters := w.redis.Masters()
			var old *rig.Redis
			w.ambush(name, victim, beforeSettling, func(id delay.ID) {
				old = w.masterOf(id, masters)
				down(w, old)
			})
			rest := rig.RedisGroup{
				Nodes: slices.DeleteFunc(slices.Clone(w.redis.Nodes), func(r *rig.Redis) bool { return r == old }),
			}
			rig.Eventually(w, func() error {
				if len(rest.Masters()) < len(masters) {
					return errors.New("no replica has been promoted")
				}
				return nil
			})
			w.pause(time.Second)
			up(w, old)
			w.redis.AwaitReplicas(w, len(masters))
			return func() {}
		}}
}

// masterOf returns the master that holds a message. The others of a Cluster answer MOVED.
func (w *world) masterOf(id delay.ID, masters []*rig.Redis) (master *rig.Redis) {
	key := fmt.Sprintf("tminus:{default:%d}:state", int(id.Slot())%defaultShards)
	rig.Eventually(w, func() (err error) {
		for _, master = range masters {
			if err = master.Client.Exists(w.Context(), key).Err(); err == nil {
				break
			}
		}
		return err
	})
	return master
}
