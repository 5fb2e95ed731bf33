package delay_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

const (
	simTimeout = 10 * sec // after which a request to a frozen broker is given up
	simTrip    = 2 * ms
)

type trouble int

const (
	frozen       trouble = iota // requests hang, and some are stored all the same
	dead                        // connections are refused
	slaveReturns                // releases are unconfirmed, until the slave has caught up
	failsOver                   // releases are unconfirmed, and then lost with the master
	troubles
)

// episode is a time of trouble for one broker. Its times count from the start.
type episode struct {
	kind     trouble
	from, to time.Duration
}

func (e episode) isOutage() bool { return e.kind == frozen || e.kind == dead }

// simMessage is a message, and what has become of it.
type simMessage struct {
	delay.Entry
	account int
	due     time.Duration
	added   time.Duration // 0, unless it reached the store after its due time

	firstStored time.Duration // or 0
	stores      int
	doubts      int // requests that hung, and fail-overs, which may each cause a repeat
	copies      int // that brokers have now
}

type simBroker struct {
	episodes []episode
	master   int           // counts fail-overs
	lastOK   time.Duration // when the last request that was answered Delivered began
	unsafe   []*simMessage // only on the master
	requests int           // in flight
}

func (b *simBroker) episodeAt(t time.Duration) (episode, bool) {
	i := slices.IndexFunc(b.episodes, func(e episode) bool { return e.from <= t && t < e.to })
	if i < 0 {
		return episode{}, false
	}
	return b.episodes[i], true
}

// simCluster is a [delay.Sink] whose brokers follow a script. It checks the safety rules as it goes.
// What is rerouted goes to a spare broker, which is always up.
type simCluster struct {
	*testing.T
	clock delay.Clock

	mu       sync.Mutex
	rand     *rand.Rand
	brokers  map[string]*simBroker
	revoked  map[int]episode // by account, on every broker
	messages map[delay.ID]*simMessage
	lanes    map[delay.Lane][]*simMessage // in order
	sending  map[delay.Lane]bool
}

func (c *simCluster) Deliver(_ context.Context, b delay.Batch) []delay.Result {
	c.mu.Lock()
	defer c.mu.Unlock()
	began := c.clock.Uptime()
	broker := c.brokers[b.Lane.Broker]
	if b.Elsewhere {
		broker = new(simBroker)
	}
	c.checkRequest(b, broker, began)
	c.sending[b.Lane] = true
	broker.requests++
	defer func() {
		delete(c.sending, b.Lane)
		broker.requests--
	}()

	if e, ok := broker.episodeAt(began); ok && e.kind == dead {
		return []delay.Result{{Status: delay.Unavailable}}
	} else if ok && e.kind == frozen {
		return c.hang(b)
	}
	c.wait(simTrip)
	var results []delay.Result
	for _, m := range b.Messages {
		result := c.answer(broker, c.messages[m.ID], b, began)
		results = append(results, result)
		if result.Status == delay.Refused {
			break
		}
	}
	return results
}

func (c *simCluster) wait(d time.Duration) {
	c.mu.Unlock()
	<-c.clock.After(d)
	c.mu.Lock()
}

func (c *simCluster) checkRequest(b delay.Batch, broker *simBroker, now time.Duration) {
	if c.sending[b.Lane] {
		c.Errorf("at %s: lane %v has two requests in flight", now, b.Lane)
	}
	// By then the requests from before the outage was known have all timed out.
	if e, ok := broker.episodeAt(now); ok && e.kind == frozen && now > e.from+3*simTimeout && broker.requests > 0 {
		c.Errorf("at %s: frozen broker %s is probed by more than one lane", now, b.Lane.Broker)
	}
	if broker.requests >= 64 {
		c.Errorf("at %s: broker %s has over 64 requests in flight", now, b.Lane.Broker)
	}
	for _, m := range b.Messages {
		if sm := c.messages[m.ID]; sm.due > now || sm.Pinned && b.Elsewhere {
			c.Errorf("at %s: %+v is sent early, or elsewhere though it is pinned", now, sm)
		}
	}
}

func (c *simCluster) hang(b delay.Batch) (results []delay.Result) {
	stored := c.rand.IntN(2) == 0
	for _, m := range b.Messages {
		sm := c.messages[m.ID]
		sm.doubts++
		stored = stored && !c.isRevoked(sm)
		if stored {
			c.store(sm, b)
		}
		results = append(results, delay.Result{Status: delay.Unavailable, MaybeSent: true})
	}
	c.wait(simTimeout)
	return results
}

func (c *simCluster) isRevoked(m *simMessage) bool {
	e, now := c.revoked[m.account], c.clock.Uptime()
	return e.from <= now && now < e.to
}

func (c *simCluster) answer(broker *simBroker, m *simMessage, b delay.Batch, began time.Duration) delay.Result {
	result := delay.Result{Status: delay.Refused, Sender: fmt.Sprint("account ", m.account)}
	if c.isRevoked(m) {
		return result
	}
	c.store(m, b)
	if e, ok := broker.episodeAt(c.clock.Uptime()); ok && !e.isOutage() {
		broker.unsafe = append(broker.unsafe, m)
		result.Status = delay.Unconfirmed
		result.Remark = fmt.Sprint(b.Lane.Broker, " ", broker.master)
		return result
	}
	broker.lastOK = max(broker.lastOK, began)
	result.Status = delay.Delivered
	return result
}

// store also checks the order of first deliveries.
func (c *simCluster) store(m *simMessage, b delay.Batch) {
	m.stores++
	m.copies++
	if m.stores > 1 {
		return
	}
	m.firstStored = c.clock.Uptime()
	for _, earlier := range c.lanes[m.Lane] {
		if earlier == m {
			return
		}
		_, refused := c.revoked[earlier.account]
		if earlier.stores == 0 && earlier.added < m.due && m.added == 0 && !refused &&
			(!b.Elsewhere || !earlier.Pinned) {
			c.Errorf("at %s: %+v overtook %+v", m.firstStored, m, earlier)
		}
	}
}

// endEpisode runs when an episode of missing replication is over.
func (c *simCluster) endEpisode(broker *simBroker, e episode) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.kind == failsOver {
		broker.master++
		for _, m := range broker.unsafe {
			m.copies--
			m.doubts++
		}
	}
	broker.unsafe = nil
}

func (c *simCluster) Confirm(remark string, answered time.Duration) delay.Fate {
	c.mu.Lock()
	defer c.mu.Unlock()
	var name string
	var master int
	if _, err := fmt.Sscan(remark, &name, &master); err != nil {
		c.Errorf("the remark came back as %q", remark)
		return delay.Keep
	}
	switch broker := c.brokers[name]; {
	case broker.master != master:
		return delay.Return
	case broker.lastOK > answered:
		return delay.Remove
	}
	return delay.Keep
}
