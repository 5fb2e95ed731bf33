package upstream

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// announcePeriod is how soon a broker that has restarted learns of the groups again.
	announcePeriod = 10 * time.Second
	// announcePause lets changes that come together share a heartbeat.
	announcePause = 100 * time.Millisecond
)

// producers is the producer groups that tminus is a member of, in the place of clients that brokers cannot see.
type producers struct {
	mu      sync.Mutex
	groups  map[string]func(broker string, check *codec.Command)
	changed chan struct{}
}

// JoinProducers has every broker send a group's check-backs to tminus. onCheck must not block.
func (c *Cluster) JoinProducers(group string, onCheck func(broker string, check *codec.Command)) {
	c.producers.change(func() { c.producers.groups[group] = onCheck })
}

// LeaveProducers ends that.
func (c *Cluster) LeaveProducers(group string) {
	c.producers.change(func() { delete(c.producers.groups, group) })
}

func (p *producers) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (c *Cluster) hearRequest(addr string, req *codec.Command) {
	if req.Code != codec.CheckTransaction {
		return
	}
	broker := req.Fields.Get(wire.FieldBroker)
	if broker == "" {
		broker, _, _ = c.BrokerAt(addr)
	}
	c.producers.mu.Lock()
	onCheck := c.producers.groups[compat.GroupOf(req)]
	c.producers.mu.Unlock()
	if onCheck != nil {
		onCheck(broker, req)
	}
}

// announce sends the heartbeats. A broker forgets a group for which it gets none for two minutes.
func (c *Cluster) announce(ctx context.Context) {
	id := "tminus@" + rand.Text()[:12]
	var announced []string
	for client.Sleep(ctx, announcePause) == nil {
		c.producers.mu.Lock()
		groups := slices.Sorted(maps.Keys(c.producers.groups))
		c.producers.mu.Unlock()

		var brokers sync.WaitGroup
		for _, broker := range c.BrokerNames() {
			brokers.Go(func() { c.announceTo(ctx, broker, id, announced, groups) })
		}
		brokers.Wait()
		announced = groups
		select {
		case <-c.producers.changed:
		case <-time.After(announcePeriod):
		case <-ctx.Done():
		}
	}
}

// announceTo is given sorted groups. It ignores failures, which the next round makes up for.
func (c *Cluster) announceTo(ctx context.Context, broker, id string, before, groups []string) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	if len(groups) > 0 {
		_, _, _ = c.callAsAnyone(ctx, c.polls, "", broker, producerHeartbeat(id, groups))
	}
	for _, group := range before {
		if _, stays := slices.BinarySearch(groups, group); !stays {
			leave := codec.NewRequest(codec.UnregisterClient,
				wire.Field("clientID", id), wire.Field(wire.FieldProducerGroup, group))
			_, _, _ = c.callAsAnyone(ctx, c.polls, "", broker, leave)
		}
	}
}

func producerHeartbeat(id string, groups []string) *codec.Command {
	type member struct {
		Group string `json:"groupName"`
	}
	body := struct {
		ID        string   `json:"clientID"`
		Producers []member `json:"producerDataSet"`
		Consumers []member `json:"consumerDataSet"`
	}{ID: id, Consumers: []member{}}
	for _, group := range groups {
		body.Producers = append(body.Producers, member{group})
	}
	req := codec.NewRequest(codec.Heartbeat)
	req.Body, _ = json.Marshal(body) // it has only strings
	return req
}
