//go:build integration

package integration_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

// storeFlags has, for each store, what starts it and returns the flags that choose it.
var storeFlags = map[string]func(testing.TB, ...string) []string{
	"pebble": func(testing.TB, ...string) []string { return nil },
	"redis": func(t testing.TB, settings ...string) []string {
		return []string{"--redis", rig.StartRedis(t, settings...).URL()}
	},
}

func TestOrderTimeOuts(t *testing.T) {
	rig.OnTurn(t, 2)
	t.Parallel()
	for store, flags := range storeFlags {
		inParallel(t, store, func(t *testing.T) {
			tminus := rig.SharedCluster(t, rig.V497).Proxy(t, flags(t)...)
			a := startApp(t, tminus.Endpoint, rig.ONS180)
			tminus.Pending(t, "", "pause", a.topic.Name) // so that a slow machine cannot make the edits too late
			due := rig.Now().Add(20 * time.Second)
			var orders [3]sent
			for i := range orders {
				orders[i] = a.send(t, rig.Sync, newTimedMessage(a.topic, due))
			}
			paid, extended, unpaid := orders[0], orders[1], orders[2]

			tminus.Pending(t, "", "cancel", paid.Key)
			tminus.Pending(t, "", "reschedule", extended.ID, "--by", "5s")
			extended.due, extended.DeliverAt = due.Add(5*time.Second), due.Add(5*time.Second)
			tminus.Stop(t)
			tminus.Start(t)
			tminus.Pending(t, "", "resume", a.topic.Name)
			resumed := rig.Now()

			// The consumer takes its own time to find a restarted server, so lateness is taken at the broker.
			a.expectAll(t, []sent{unpaid, extended})
			stored := storedByKey(t, tminus.Endpoint, a.topic)
			for _, s := range []sent{unpaid, extended} {
				at := rig.Millis(stored[s.Key].StoreTime)
				if t.Log("stored late by", at.Sub(s.due)); at < s.due || at.Sub(max(s.due, resumed)) > 4*time.Second {
					t.Errorf("%s was due at %s, and stored at %s", s.Key, s.due, at)
				}
			}
			a.flush(t)
			got := []int{len(a.consumer.Of(paid.Key)), len(a.consumer.Of(extended.Key)), len(a.consumer.Of(unpaid.Key))}
			if !slices.Equal(got, []int{0, 1, 1}) {
				t.Errorf("the cancelled, the postponed and the third arrived %v times", got)
			}
			if left := tminus.Pending(t, "", "list", "--json"); left != "" {
				t.Errorf("still held: %s", left)
			}
		})
	}
}

// holdMany returns the TMINUS_IDs of count messages, which are due when due says.
func holdMany(t *testing.T, e rig.Endpoint, topic rig.Topic, count int, due func(n int) rig.Millis) (ids []string) {
	t.Helper()
	conn := rig.Dial(t, e.BrokerAddr(t, "broker-a", codec.MasterID))
	sends := make([]*codec.Command, count)
	for n := range sends {
		sends[n] = rig.NewSend(topic.Name, n%rig.QueuesPerBroker, fmt.Sprint("order-", n),
			rig.Pair(startDeliverTime, due(n).String())).Command()
	}
	for n, reply := range mustAcceptAll(t, conn, 500, sends) {
		if reply.Fields.Get("queueOffset") != "-1" {
			t.Fatalf("send %d was not held", n)
		}
		ids = append(ids, reply.Fields.Get("msgId"))
	}
	return ids
}

// The cancels and the releases meet at any speed: each message is made due by one request,
// at the same moment as it is cancelled by another. On Redis those go to different replicas.
func TestCancelsRacedAgainstRelease(t *testing.T) {
	rig.OnTurn(t, 2)
	const count, workers = 10_000, 16
	for store, flags := range storeFlags {
		t.Run(store, func(t *testing.T) {
			cluster, flags := rig.SharedCluster(t, rig.V497), flags(t, "appendfsync no")
			releaser := cluster.Proxy(t, flags...)
			canceller := releaser
			if flags != nil {
				canceller = cluster.Proxy(t, flags...)
			}
			topic := releaser.Endpoint.NewTopic(t, "raced", "broker-a")
			ids := holdMany(t, releaser.Endpoint, topic, count,
				func(int) rig.Millis { return rig.Now().Add(time.Hour) })

			outcomes := make([]adminapi.Outcome, count)
			var all sync.WaitGroup
			for worker := range workers {
				all.Go(func() {
					for n := worker; n < count; n += workers {
						released := make(chan struct{})
						all.Go(func() {
							defer close(released)
							if answer, err := releaser.API().Edit(t.Context(), adminapi.Release, ids[n],
								adminapi.Edit{}); err != nil && answer.Outcome != adminapi.NotFound {
								t.Error(err)
							}
						})
						if n/workers%4 != 0 { // mostly the cancel starts once the message is due
							<-released
						}
						// the outcome is checked below
						answer, _ := canceller.API().Edit(t.Context(), adminapi.Cancel, ids[n], adminapi.Edit{})
						outcomes[n] = answer.Outcome
					}
				})
			}
			all.Wait()

			want, tally := map[string]bool{}, map[adminapi.Outcome]int{}
			for n, outcome := range outcomes {
				if tally[outcome]++; outcome != adminapi.Cancelled {
					want[ids[n]] = true
				}
			}
			if t.Log(tally); tally[adminapi.Cancelled] == 0 || tally[adminapi.TooLate] == 0 ||
				tally[adminapi.Cancelled]+tally[adminapi.TooLate]+tally[adminapi.NotFound] != count {
				t.Fatalf("outcomes %v: want some of each side of the race, and no failure", tally)
			}
			rig.Eventually(t, func() error {
				if left, err := releaser.API().Count(t.Context(), adminapi.Filter{}); err != nil || left.Count > 0 {
					return fmt.Errorf("%d are held: %w", left.Count, err)
				}
				return nil
			})
			for _, stored := range cluster.Endpoint().AwaitStored(t, topic.Name, len(want)) {
				id := stored.Properties.Get("TMINUS_ID")
				if !want[id] {
					t.Errorf("%s arrived though it was cancelled, or arrived twice", id)
				}
				delete(want, id)
			}
			if len(want) > 0 {
				t.Errorf("neither cancelled nor delivered: %q", slices.Collect(maps.Keys(want)))
			}
		})
	}
}

func TestMovingBetweenPebbleAndRedis(t *testing.T) {
	rig.OnTurn(t, 1)
	t.Parallel()
	cluster, shared := rig.SharedCluster(t, rig.V497), storeFlags["redis"](t)
	pebble, redis, replica := cluster.Proxy(t), cluster.Proxy(t, shared...), cluster.Proxy(t, shared...)
	topic := pebble.Endpoint.NewTopic(t, "moved", "broker-a")
	pebble.Pending(t, "", "pause", topic.Name)
	ids := holdMany(t, pebble.Endpoint, topic, 1200, func(n int) rig.Millis {
		return rig.Now().Add(10*time.Second + time.Duration(n%2*n)*time.Minute)
	})
	exported := pebble.Pending(t, "", "export")
	for _, s := range []*rig.Tminus{redis, replica} {
		s.Endpoint.BrokerAddr(t, "broker-a", codec.MasterID)
	}

	redis.Pending(t, "", "pause", topic.Name)
	redis.Pending(t, exported, "import", "-")
	// Each store exports in an order of its own.
	numbering := regexp.MustCompile(`"export":"\w+","number":\d+`)
	sorted := func(export string) []string {
		return slices.Sorted(strings.Lines(numbering.ReplaceAllString(export, "")))
	}
	back := replica.Pending(t, "", "export")
	if !slices.Equal(sorted(back), sorted(exported)) {
		t.Fatalf("Redis exports %d lines, which differ from Pebble's %d",
			strings.Count(back, "\n"), strings.Count(exported, "\n"))
	}
	rig.Now().Add(10 * time.Second).Wait()
	if early := cluster.Endpoint().Read(t, topic.Name); len(early) > 0 {
		t.Fatalf("%d were released during a pause that another replica made", len(early))
	}
	replica.Pending(t, "", "resume", topic.Name)
	cluster.Endpoint().AwaitStored(t, topic.Name, len(ids)/2)

	if out := replica.Pending(t, exported, "import", "-"); !strings.HasPrefix(out, "imported 0 messages") {
		t.Errorf("the second import: %s", out)
	}
	pebble.Pending(t, "", "purge", "--all", "--yes")
	if out := pebble.Pending(t, redis.Pending(t, "", "export", "--due-after", "now"), "import",
		"-"); !strings.HasPrefix(out, "imported 600 messages") {
		t.Errorf("the way back: %s", out)
	}
	if out := redis.Pending(t, "", "purge", "--topic", topic.Name, "--due-after", "now",
		"--yes"); out != "cancelled 600 messages\n" {
		t.Errorf("the purge: %s", out)
	}
	if stored := cluster.Endpoint().Read(t, topic.Name); len(stored) != len(ids)/2 {
		t.Errorf("%d were delivered, want %d", len(stored), len(ids)/2)
	}
}
