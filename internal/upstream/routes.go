package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	routeKeyPrefix = "route/"
	// rememberFor ends the memory of a topic whose brokers were retired, not lost.
	rememberFor = 24 * time.Hour
	// confirmAfter is how often an unchanged route is stored again, with its new time.
	confirmAfter = time.Hour
	// routeWait is how long a release waits for a route.
	routeWait = 200 * time.Millisecond
)

// memory is a topic's last route, as it is stored.
type memory struct {
	Epoch int64     `json:"epoch"`
	Seen  time.Time `json:"seen"`
	Body  string    `json:"body"`
}

// Lookup answers a request for a topic's route. A name server forgets a dead
// broker's topics at once; if that, or its own silence, is why there is no route,
// the last one is returned. The route is nil unless the reply's code is 0.
func (c *Cluster) Lookup(ctx context.Context, req *codec.Command) (*codec.Command, *codec.Route, error) {
	topic := req.Fields.Get("topic")
	reply, route, err := c.Brokers(ctx, req)
	if route != nil && req.Fields.Get("__ZONE_MODE") != "true" { // that would be only a part of the route
		c.remember(ctx, topic, route)
	}
	if err == nil && reply.Code != codec.TopicNotExist {
		return reply, route, nil
	}
	old := c.remembered(ctx, topic)
	if old == nil {
		return reply, nil, err
	}
	if err == nil && c.allRegistered(ctx, old) {
		// So the topic was deleted, unless its broker came back between the two questions.
		if reply, route, err = c.Brokers(ctx, req); err == nil {
			if reply.Code == codec.TopicNotExist {
				c.forget(ctx, topic)
			}
			return reply, route, nil
		}
	}
	old.QuotedIDs = codec.WantsQuotedIDs(req)
	return req.Reply(codec.Success, ""), old, nil
}

// TopicExists reports whether the cluster has a topic, and does not create it by asking. It fails
// if no name server has said.
func (c *Cluster) TopicExists(ctx context.Context, topic string) (bool, error) {
	reply, route, err := c.Lookup(ctx, client.RouteRequest(topic))
	if err == nil && route == nil && reply.Code != codec.TopicNotExist {
		err = fmt.Errorf("the name server answered %s", wire.DescribeCode(reply.Code))
	}
	return route != nil, err
}

// Layout returns a topic's route, no older than maxAge if the cluster is up. A topic that does not
// exist has an empty one, and is not created.
func (c *Cluster) Layout(ctx context.Context, topic string, maxAge time.Duration) (*Layout, error) {
	return c.fresh.get(ctx, topic, maxAge, c.routeLoader(topic))
}

// RecentLayout is [Cluster.Layout] for a release, which a slow name server must not hold up.
// Without a recent route it returns the last one, or nil.
func (c *Cluster) RecentLayout(ctx context.Context, topic string, maxAge time.Duration) *Layout {
	route, _ := c.fresh.recent(ctx, topic, maxAge, routeWait, c.routeLoader(topic))
	return route
}

func (c *Cluster) routeLoader(topic string) func(context.Context) (*Layout, error) {
	return func(ctx context.Context) (*Layout, error) {
		var reply *codec.Command
		for _, signer := range c.signers() { // Apache's proxy may want a signature
			req := client.RouteRequest(topic)
			signer.Sign(req)
			answer, route, err := c.Lookup(ctx, req)
			switch {
			case err != nil:
				return nil, err
			case route != nil:
				return newLayout(route)
			case answer.Code == codec.TopicNotExist:
				return &Layout{Route: &codec.Route{}}, nil
			}
			reply = answer
			if !compat.IsACLRefusal(reply) {
				break
			}
		}
		return nil, fmt.Errorf("the name server answered %s for topic %s: %.200s",
			wire.DescribeCode(reply.Code), topic, reply.Remark)
	}
}

func (c *Cluster) allRegistered(ctx context.Context, route *codec.Route) bool {
	_, cluster, err := c.listBrokers(ctx)
	if err != nil {
		return false
	} else if cluster == nil {
		return true // it will not say, so its word on the topic stands
	}
	for _, b := range route.Brokers {
		if client.AddrIn(cluster, b.Name, codec.MasterID) == "" {
			return false
		}
	}
	return true
}

func (c *Cluster) remember(ctx context.Context, topic string, route *codec.Route) {
	// The addresses are left out: they are kept by broker, and would only go stale here.
	body, _ := route.Rewrite(false, func(string, int64) (string, error) { return "", nil })
	c.mu.Lock()
	old, now := c.routes[topic], memory{Epoch: c.known.Epoch, Seen: time.Now(), Body: string(body)}
	same := old.Body == now.Body && now.Seen.Sub(old.Seen) < confirmAfter
	if !same {
		evictOne(c.routes)
		c.routes[strings.Clone(topic)] = now
	}
	c.mu.Unlock()
	if !same {
		c.storeRoute(ctx, topic, func([]byte) ([]byte, error) { return json.Marshal(now) })
	}
}

func (c *Cluster) forget(ctx context.Context, topic string) {
	c.mu.Lock()
	delete(c.routes, topic)
	c.mu.Unlock()
	c.storeRoute(ctx, topic, func([]byte) ([]byte, error) { return nil, nil })
}

// storeRoute does not let a failing store hold up a look-up for long.
func (c *Cluster) storeRoute(ctx context.Context, topic string, change func([]byte) ([]byte, error)) {
	ctx, cancel := context.WithTimeout(ctx, staleWait)
	defer cancel()
	if err := delay.Update(ctx, c.cfg.Meta, routeKeyPrefix+topic, change); err != nil {
		c.cfg.Logger.Debug("cannot store a route", "topic", topic, "error", err)
	}
}

func (c *Cluster) remembered(ctx context.Context, topic string) *codec.Route {
	c.mu.RLock()
	m, ok := c.routes[topic]
	epoch := c.known.Epoch
	c.mu.RUnlock()
	if !ok {
		ctx, cancel := context.WithTimeout(ctx, staleWait)
		defer cancel()
		if stored, err := c.cfg.Meta.Load(ctx, routeKeyPrefix+topic); err != nil || json.Unmarshal(stored, &m) != nil {
			return nil
		}
	}
	route, err := codec.ParseRoute([]byte(m.Body))
	if err != nil || m.Epoch != epoch || time.Since(m.Seen) > rememberFor {
		return nil
	}
	return route
}
