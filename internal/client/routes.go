package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/wire"
)

// MaxQueues bounds what a route can make a client allocate for one broker.
const MaxQueues = 1 << 12

// master is what a client knows of a broker's master.
type master struct {
	addr     string
	doubted  bool // it has failed since the name server named it
	settings *compat.Settings
}

// Route returns a topic's route, and never creates the topic. The route is empty if the topic does
// not exist, or if its brokers are all down.
func (c *Client) Route(ctx context.Context, topic string) (*codec.Route, error) {
	return c.Brokers(ctx, RouteRequest(topic))
}

// RouteRequest asks for a topic's route, and tells the name server not to create the topic.
func RouteRequest(topic string) *codec.Command {
	return wire.AboutTopic(codec.GetRoute, topic, wire.Field(compat.FieldNoCreate, "true"))
}

// Brokers asks the name servers for a route or for the whole cluster, and learns where the masters are.
func (c *Client) Brokers(ctx context.Context, req *codec.Command) (*codec.Route, error) {
	reply, err := c.Ask(ctx, req)
	switch {
	case err != nil:
		return nil, err
	case reply.Code == codec.TopicNotExist:
		return &codec.Route{}, nil
	case reply.Code != codec.Success:
		return nil, c.Refused("a request that is for name servers", reply)
	}
	route, err := codec.ParseRoute(reply.Body)
	if err != nil {
		return nil, c.explain(err)
	}
	for _, b := range route.Brokers {
		addr := b.Addrs[codec.MasterID]
		c.updateMaster(b.Name, func(m *master) {
			if addr != "" && (m.addr != addr || m.doubted) {
				*m = master{addr: addr}
			}
		})
	}
	return route, nil
}

// Queues returns the queues of a route that consumers read, in the order in which clients list them.
// With a permission, it returns only those that have it, and that producers write to as well.
func Queues(route *codec.Route, topic string, perm int32) []wire.Queue {
	var all []wire.Queue
	for _, q := range route.Queues {
		count := q.Read
		if perm != 0 {
			count = min(count, q.Write)
		}
		if q.Perm&perm != perm {
			continue
		}
		for id := range min(count, MaxQueues) {
			all = append(all, wire.Queue{Topic: topic, Broker: q.Broker, ID: id})
		}
	}
	slices.SortFunc(all, wire.CompareQueues)
	return all
}

// AddrIn returns the address that a route has for one node of a broker, or "".
func AddrIn(route *codec.Route, broker string, id int64) string {
	for _, b := range route.Brokers {
		if b.Name == broker && b.Addrs[id] != "" {
			return b.Addrs[id]
		}
	}
	return ""
}

// MasterAddr returns where a broker's master was last known to be, or "".
func (c *Client) MasterAddr(broker string) string { return c.knownMaster(broker).addr }

func (c *Client) knownMaster(broker string) master {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.masters[broker]
}

func (c *Client) updateMaster(broker string, change func(*master)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.masters[broker]
	change(&m)
	c.masters[broker] = m
}

// findMaster uses an address that is in doubt only while no name server answers.
func (c *Client) findMaster(ctx context.Context, q wire.Queue) (string, error) {
	old := c.knownMaster(q.Broker)
	if old.addr != "" && !old.doubted {
		return old.addr, nil
	}
	route, err := c.Route(ctx, q.Topic)
	if err != nil && old.addr != "" {
		return old.addr, nil
	}
	if err != nil {
		return "", err
	}
	if addr := AddrIn(route, q.Broker, codec.MasterID); addr != "" {
		return addr, nil
	}
	return "", c.explain(
		fmt.Errorf("the name server knows no master for %s; its broker is down, or the topic was deleted", q))
}

// Settings returns those of a queue's broker. They trust it with nothing if it will not tell them.
func (c *Client) Settings(ctx context.Context, q wire.Queue) (compat.Settings, error) {
	if known := c.knownMaster(q.Broker).settings; known != nil {
		return *known, nil
	}
	reply, err := c.Call(ctx, q, codec.NewRequest(codec.GetBrokerConfig))
	if err != nil {
		return compat.Settings{}, err
	}
	if compat.IsBusy(reply) {
		return compat.Settings{}, c.Refused("a request for its settings", reply)
	}
	settings := compat.ParseSettings(reply)
	c.updateMaster(q.Broker, func(m *master) { m.settings = &settings })
	return settings, nil
}
