//go:build integration

package integration_test

import (
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// The control: this is the fault that tminus exists to mend.
func TestStockBrokersDeliverTimedMessagesEarly(t *testing.T) {
	t.Parallel()
	for v, cluster := range rig.SharedClusters(t) {
		inParallel(t, string(v), func(t *testing.T) {
			a := startApp(t, cluster.Endpoint(), rig.ONS180)
			// Far enough ahead that a busy machine cannot make it look honoured.
			s := a.send(t, rig.Sync, newTimedMessage(a.topic, rig.Now().Add(time.Minute)))
			if got := a.consumer.Await(t, s.Key); got.At >= s.due {
				t.Errorf("the broker held the message until it was due")
			}
		})
	}
}

func TestTimedMessagesArriveOnTime(t *testing.T) {
	clusters := rig.SharedClusters(t)

	for v, libraries := range map[rig.Version][]*rig.Library{
		rig.V451: {rig.ONS180},
		rig.V497: rig.Sample(2, []*rig.Library{rig.ONS179, rig.ONS180, rig.ONS184, rig.ONS1888, rig.Go}),
		rig.V550: {rig.ONS180},
	} {
		e := clusters[v].Proxy(t).Endpoint
		for _, lib := range libraries {
			inParallel(t, "exact/"+string(v)+"/"+lib.Name, func(t *testing.T) {
				timedMessagesArriveOnTime(t, startApp(t, e, lib), onTime)
			})
		}
	}

	inParallel(t, "level/4.5.1", func(t *testing.T) {
		delayedByTheCoveringLevel(t, clusters[rig.V451])
	})
	inParallel(t, "timer/5.5.0", func(t *testing.T) {
		delayedByTheBrokersTimer(t, clusters[rig.V550])
	})
	inParallel(t, "timer/4.9.7, which has none", func(t *testing.T) {
		e := clusters[rig.V497].Proxy(t, "--delay-mode", "timer").Endpoint
		timedMessagesArriveOnTime(t, startApp(t, e, rig.ONS180), onTime)
	})
}

func delayedByTheCoveringLevel(t *testing.T, cluster *rig.Cluster) {
	t.Helper()
	const (
		level     = "5"
		delay     = 9 * time.Second
		brokerLag = 100 * time.Millisecond // how often it looks at an empty level
	)
	a := startApp(t, cluster.Proxy(t, "--delay-mode", "level").Endpoint, rig.ONS180)
	var messages []sent
	expectPunctual(t, brokerLag+onTime, func() []time.Duration {
		messages = nil
		for _, m := range []rig.Message{newMessage(a.topic), newLargeMessage(a.topic)} {
			m.DeliverAt = rig.Now().Add(orderTimeout)
			messages = append(messages, a.sendAfter(t, m, delay))
		}
		return a.expectAll(t, messages)
	})

	stored := storedByKey(t, cluster.Endpoint(), a.topic)
	for _, s := range messages {
		// A broker leaves DELAY on what it has held; a release by tminus has none.
		if got := stored[s.Key].Properties.Get(codec.PropertyDelayLevel); got != level {
			t.Errorf("the broker held %s at level %q, want %s", s.Key, got, level)
		}
	}
}

func delayedByTheBrokersTimer(t *testing.T, cluster *rig.Cluster) {
	t.Helper()
	const tick = time.Second + 100*time.Millisecond // its precision, and how often it looks
	a := startApp(t, cluster.Proxy(t, "--delay-mode", "timer").Endpoint, rig.ONS180)
	timedMessagesArriveOnTime(t, a, tick+onTime)

	stored := storedByKey(t, cluster.Endpoint(), a.topic)
	for _, d := range a.consumer.All() {
		properties := stored[d.Key].Properties
		if d.DeliverAt != 0 &&
			(properties.Get(timerDeliverMS) != d.DeliverAt.String() || properties.Get("TIMER_OUT_MS") == "") {
			t.Errorf("%s did not pass through the broker's timer: %q", d.Key, properties)
		}
	}
}

func TestBatchedReleasesArriveIntact(t *testing.T) {
	rig.OnTurn(t, 3)
	for v, cluster := range rig.SharedClusters(t) {
		e := cluster.Proxy(t).Endpoint
		for _, lib := range []*rig.Library{rig.ONS180, rig.Go} {
			inParallel(t, string(v)+"/"+lib.Name, func(t *testing.T) {
				a := startApp(t, e, lib)
				backlogArrivesIntact(t, a)

				// Only an entry of a batch needs TMINUS_BORN, which shows when read without tminus.
				var plain, compressed int
				for _, record := range cluster.Endpoint().Read(t, a.topic.Name) {
					switch {
					case record.Properties.Get("TMINUS_BORN") == "":
					case record.SysFlag&codec.SysCompressed != 0:
						compressed++
					default:
						plain++
					}
				}
				if plain == 0 || compressed == 0 {
					t.Errorf("batches held %d plain and %d compressed bodies, want some of each", plain, compressed)
				}
			})
		}
	}
}

func TestDelaysBeyondTheBrokersReachAreHeld(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		mode           string
		version        rig.Version
		within, beyond time.Duration
	}{
		{"level", rig.V451, 50 * time.Second, 10 * time.Minute}, // the last level is 1m
		{"timer", rig.V550, 48 * time.Hour, 96 * time.Hour},     // the timer takes 3 days
	} {
		inParallel(t, tc.mode, func(t *testing.T) {
			tminus := rig.SharedCluster(t, tc.version).Proxy(t, "--delay-mode", tc.mode)
			topic := tminus.Endpoint.NewTopic(t, "orders")
			producer := rig.ONS180.Producer(t, rig.ProducerConfig{NameServer: tminus.Endpoint})
			for _, delay := range []time.Duration{tc.within, tc.within, tc.beyond} {
				producer.Send(t, rig.Sync, newTimedMessage(topic, rig.Now().Add(delay)))
			}
			expectHeld(t, tminus, 1)
		})
	}
}

// expectHeld restarts tminus to learn what its store holds.
func expectHeld(t *testing.T, tminus *rig.Tminus, want int) {
	t.Helper()
	tminus.Stop(t)
	tminus.Start(t)
	if tminus.Held != want || tminus.Parked != 0 {
		t.Errorf("the store has %d held and %d parked messages, want %d and 0", tminus.Held, tminus.Parked, want)
	}
}
