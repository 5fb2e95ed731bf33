package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

const deleteGroup codec.Code = 207

// ownTopic notes a topic that the run is about to cause, for removal.
func (r *run) ownTopic(name string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ownTopics = append(r.ownTopics, name)
	return name
}

func (r *run) ownGroup(name string) string {
	r.ownTopic(compat.RetryPrefix + name)
	r.ownTopic(compat.DeadLetterPrefix + name)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ownGroups = append(r.ownGroups, name)
	return name
}

func (r *run) leave(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.left = append(r.left, plain(fmt.Sprintf(format, args...)))
}

// tearDown removes the run's own topics and groups. Every scenario has ended.
func (r *run) tearDown(ctx context.Context) {
	watched := r.watcher.finish()
	ctx, cancel := context.WithTimeout(ctx, r.limits.tearDown)
	defer cancel()
	c := r.newClient(java)
	defer c.close()

	if len(watched) > 0 && r.cfg.Group == "" {
		// Apache serves a waiting pull even after its connection has gone, and that would
		// create the group again. A message ends the wait now.
		for _, q := range watched {
			_, _ = c.call(ctx, q.broker, c.newMessage(q).command(java)) // at worst, an empty group stays
		}
		sleep(ctx, 300*time.Millisecond)
	}
	c.removeOwn(ctx, slices.Clone(r.brokers), len(watched) > 0)
	if r.groupBefore != nil {
		c.reportGivenGroup(ctx)
	}
}

// removeOwn is told whether the groups have been used, and so exist.
func (c *client) removeOwn(ctx context.Context, brokers []*broker, groupsUsed bool) {
	nameServers := c.liveNameServers(ctx)
	for _, topic := range c.ownTopics {
		// A broker may have a topic that the name server has yet to hear of, so all are told.
		masters, known := c.mastersOf(ctx, topic)
		for _, b := range masters {
			if !slices.ContainsFunc(brokers, func(other *broker) bool { return other.addr == b.addr }) {
				brokers = append(brokers, b)
			}
		}
		if err := c.deleteTopic(ctx, topic, brokers, nameServers); err != nil && known {
			c.leave("topic %s: %v", topic, err)
		}
	}
	for _, group := range c.ownGroups {
		// 4.x and 5.x
		req := codec.NewRequest(deleteGroup, pair("groupName", group), pair("removeOffset", "true"),
			pair("cleanOffset", "true"))
		if err := c.tellAll(ctx, brokers, req); err != nil && groupsUsed {
			c.leave("group %s: %v", group, err)
		}
	}
}

// liveNameServers returns the one in use, and those after it that answer. Those before it did not.
func (c *client) liveNameServers(ctx context.Context) []*broker {
	if c.nameServer == nil {
		return nil
	}
	live := []*broker{c.nameServer}
	for _, addr := range c.cfg.NameServers[slices.Index(c.cfg.NameServers, c.nameServer.addr)+1:] {
		other := &broker{addr: addr}
		if _, err := c.callOnce(ctx, other, routeRequest(compat.TemplateTopic, false), inquiryTimeout); err == nil {
			live = append(live, other)
		}
	}
	return live
}

// mastersOf returns the brokers that have a topic, and whether the topic may exist.
func (c *client) mastersOf(ctx context.Context, topic string) (masters []*broker, known bool) {
	reply, err := c.call(ctx, c.nameServer, routeRequest(topic, false))
	if err != nil || reply.Code != codec.Success {
		return nil, err != nil
	}
	return mastersIn(reply), true
}

func mastersIn(reply *codec.Command) (masters []*broker) {
	if route, err := codec.ParseRoute(reply.Body); err == nil {
		for _, b := range route.Brokers {
			if addr := b.Addrs[codec.MasterID]; addr != "" {
				masters = append(masters, &broker{name: b.Name, addr: addr})
			}
		}
	}
	return masters
}

func (c *client) deleteTopic(ctx context.Context, topic string, brokers, nameServers []*broker) error {
	if err := c.tellAll(ctx, brokers, codec.NewRequest(codec.DeleteTopic, pair("topic", topic))); err != nil {
		return err
	}
	return c.tellAll(ctx, nameServers, codec.NewRequest(codec.DeleteTopicRoute, pair("topic", topic)))
}

// tellAll returns the first failure.
func (c *client) tellAll(ctx context.Context, brokers []*broker, req *codec.Command) (first error) {
	for _, b := range brokers {
		reply, err := c.call(ctx, b, req)
		if err == nil && reply.Code != codec.Success {
			err = errors.New("its removal got " + refusal(reply))
		}
		first = cmp.Or(first, err)
	}
	return first
}
