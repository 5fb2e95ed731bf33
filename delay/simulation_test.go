package delay_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

const (
	simBrokers      = 4
	simLanes        = 1000
	simShards       = 4
	simMessages     = 4000
	simAccounts     = 20
	simLength       = 5 * time.Minute // in which messages fall due
	simRerouteAfter = 20 * sec
	simParkAfter    = 40 * sec
	simBackOff      = 5 * sec
	// simSlack covers waiting for the turns of the other lanes.
	simSlack = 250 * ms
)

// A thousand lanes in four shards, whose brokers hang, die, lose their slaves, fail over, refuse some
// accounts, and come back. The cluster checks that nothing is early or out of order. The end checks
// that nothing is lost or repeated without cause, and the bounds on lateness that lane.go states.
func TestAThousandLanesSurviveTroubledBrokers(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { simulate(t, rand.New(rand.NewPCG(seed, 3))) })
		})
	}
}

func simulate(t *testing.T, r *rand.Rand) {
	c := scriptCluster(t, r)
	cfg := delay.Config{
		Sink: c, Clock: c.clock, Group: new(delay.Group), Logger: slog.New(slog.DiscardHandler),
		RerouteAfter: simRerouteAfter, ParkAfter: simParkAfter, KeepUnconfirmed: time.Hour,
		ReadAhead: func(l delay.Lane) bool { return l.Level > 1 },
	}
	var stores [simShards]*memoryStore
	var schedulers [simShards]*delay.Scheduler
	started := make(chan struct{})
	for i := range stores {
		stores[i] = newMemoryStore(c.clock)
	}
	for _, m := range c.scriptMessages() {
		shard := m.ID.Slot() % simShards
		if m.added > 0 {
			time.AfterFunc(m.added, func() {
				<-started
				if err := schedulers[shard].Add(t.Context(), delay.Message{Entry: m.Entry}); err != nil {
					t.Error(err)
				}
			})
		} else if err := stores[shard].Add(t.Context(), []delay.Message{{Entry: m.Entry}}); err != nil {
			t.Fatal(err)
		}
	}
	for i, store := range stores {
		cfg.Store = store
		schedulers[i] = delay.New(cfg)
	}
	close(started)

	<-c.clock.After(simLength + 3*time.Minute)
	var total delay.Stats
	for _, s := range schedulers {
		if err := s.Stop(context.Background()); err != nil {
			t.Fatal(err)
		}
		st := s.Stats()
		total.Rerouted += st.Rerouted
		total.Parked += st.Parked
		total.Confirmed += st.Confirmed
		total.Resent += st.Resent
	}
	if min(total.Rerouted, total.Parked, total.Confirmed, total.Resent) == 0 {
		t.Errorf("the script was too gentle to prove anything: %+v", total)
	}
	for _, m := range c.messages {
		c.checkEnd(m, stores[m.ID.Slot()%simShards].byID[m.ID])
	}
}

func between(r *rand.Rand, from, to time.Duration) time.Duration {
	return (from + time.Duration(r.Int64N(int64(to-from)))).Truncate(ms)
}

// scriptCluster gives each broker two or three episodes, and revokes two accounts for a while.
func scriptCluster(t *testing.T, r *rand.Rand) *simCluster {
	c := &simCluster{
		T: t, clock: delay.SystemClock(), rand: r, brokers: map[string]*simBroker{}, revoked: map[int]episode{},
		messages: map[delay.ID]*simMessage{}, lanes: map[delay.Lane][]*simMessage{}, sending: map[delay.Lane]bool{},
	}
	for n := range simBrokers {
		broker := new(simBroker)
		c.brokers[fmt.Sprint("broker", n)] = broker
		kind := trouble(n) // so that every kind comes up
		for from := between(r, 0, 30*sec); from < simLength-2*time.Minute; {
			e := episode{kind: kind % troubles, from: from, to: from + between(r, 50*sec, 90*sec)}
			broker.episodes = append(broker.episodes, e)
			time.AfterFunc(e.to, func() { c.endEpisode(broker, e) })
			from = e.to + between(r, 20*sec, 40*sec)
			kind = trouble(r.IntN(int(troubles)))
		}
	}
	c.revoked[0] = episode{from: between(r, 0, time.Minute), to: time.Hour}
	c.revoked[1] = episode{from: between(r, 0, time.Minute), to: between(r, time.Minute, simLength)}
	return c
}

// scriptMessages makes half of them due in a few bursts, and a third pinned. Some are added just after
// their due time, as if the store had stalled.
func (c *simCluster) scriptMessages() (all []*simMessage) {
	r := c.rand
	for n := range simMessages {
		k := n % simLanes
		if n >= 3*simLanes {
			k = n % 8 // a few lanes are busy, and have many refused messages between good ones
		}
		lane := delay.Lane{
			Broker: fmt.Sprint("broker", k%simBrokers), Topic: fmt.Sprint("topic", k/4%5), Queue: int32(k / 20 % 10),
			Level: 1 + k/200,
		}
		m := &simMessage{account: r.IntN(simAccounts), due: between(r, sec, simLength)}
		if r.IntN(2) == 0 {
			m.due = m.due.Truncate(time.Minute) + 10*sec
		}
		if _, refused := c.revoked[m.account]; !refused && r.IntN(4) == 0 {
			m.added = m.due + between(r, ms, 5*ms) + time.Duration(r.IntN(2))*between(r, 0, 5*sec)
		}
		m.Entry = delay.Entry{
			ID: delay.MakeID(uint64(n), lane), Lane: lane, Due: delay.DueAt(c.clock.Now().Add(m.due)),
			Pinned: r.IntN(3) == 0,
		}
		c.messages[m.ID] = m
		c.lanes[lane] = append(c.lanes[lane], m)
		all = append(all, m)
	}
	for _, messages := range c.lanes {
		slices.SortFunc(messages, func(a, b *simMessage) int { return a.Position().Compare(b.Position()) })
	}
	if len(c.lanes) != simLanes {
		c.Fatalf("there are %d lanes", len(c.lanes))
	}
	return all
}

// checkEnd is given what is left of the message in its store, if anything.
func (c *simCluster) checkEnd(m *simMessage, left *delay.Message) {
	_, refused := c.revoked[m.account]
	switch {
	case m.stores > 1+m.doubts:
		c.Errorf("%+v was repeated without cause", m)
	case left != nil && left.State == delay.Parked && refused:
		if m.stores > 0 && !left.MaybeSent {
			c.Errorf("%+v was stored, and does not remember it", m)
		}
	case left != nil:
		c.Errorf("%+v is still held, in state %d", m, left.State)
	case m.copies == 0:
		c.Errorf("%+v is lost", m)
	case !refused && m.firstStored > c.deadline(m):
		c.Errorf("%+v should have arrived by %s; its broker had %v",
			m, c.deadline(m), c.brokers[m.Lane.Broker].episodes)
	}
}

// deadline adds up the bounds of whatever stands in a message's way.
func (c *simCluster) deadline(m *simMessage) time.Duration {
	ready := max(m.due, m.added)
	var refusals time.Duration
	for _, other := range c.lanes[m.Lane] {
		if _, refused := c.revoked[other.account]; refused && other.due <= ready {
			refusals = simParkAfter + simBackOff
		}
	}
	deadline := ready + simSlack + refusals
	for _, e := range c.brokers[m.Lane.Broker].episodes {
		back := e.to + simTimeout + simBackOff
		if !e.isOutage() || e.from > deadline || back+refusals < ready {
			continue
		}
		// Refusals count only while the broker answers.
		arrives := max(back, ready) + refusals
		rerouted := max(ready, e.from+simRerouteAfter+simTimeout) + simTimeout
		if !m.Pinned && refusals == 0 && rerouted < e.to {
			arrives = rerouted
		}
		deadline = max(deadline, arrives+simSlack)
	}
	return deadline
}
