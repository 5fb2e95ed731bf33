package broker

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker/storage"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	memberTimeout = 120 * time.Second
	// maxMembers bounds the pairs of a connection and a group.
	maxMembers = 200_000
)

// member is one connection's place in one group, as mqadmin shows it.
type member struct {
	ClientID string `json:"clientId"`
	Addr     string `json:"clientAddr"`
	Language string `json:"language"`
	Version  int32  `json:"version"`

	conn *conn
	seen time.Duration // uptime at its last heartbeat
}

// role tells a producer group from a consumer group of the same name.
type role bool

const (
	producing role = false
	consuming role = true
)

type groupKey struct {
	role role
	name string
}

// liveGroup is a group that has members. Only consumers have more than those.
type liveGroup struct {
	members map[*conn]member
	mode    wire.ConsumeMode
	// As on Apache, the whole group has one subscription to a topic, and the latest
	// heartbeat decides which topics those are.
	subscriptions map[string]subscription
}

type subscription struct {
	kind, expression string
	version          int64
	filter           *filter
	err              error // why filter is nil
}

// notice is the members to tell that their group has changed.
type notice struct {
	group string
	conns []*conn
}

// clients knows who is connected, from their heartbeats. None of it is stored.
type clients struct {
	mu      sync.Mutex
	groups  map[groupKey]*liveGroup
	members int
	ids     map[*conn]string
	conns   map[string]*conn // by client id; the latest heartbeat wins
}

// identify names a connection's client. It needs c.mu.
func (c *clients) identify(m member) {
	if c.groups == nil {
		c.groups = map[groupKey]*liveGroup{}
		c.ids = map[*conn]string{}
		c.conns = map[string]*conn{}
	}
	c.forget(m.conn)
	c.ids[m.conn] = m.ClientID
	c.conns[m.ClientID] = m.conn
}

func (c *clients) forget(conn *conn) {
	if id := c.ids[conn]; c.conns[id] == conn {
		delete(c.conns, id)
	}
	delete(c.ids, conn)
}

// join needs c.mu.
func (c *clients) join(key groupKey, m member) (g *liveGroup, changed bool, err error) {
	g = cmp.Or(c.groups[key], &liveGroup{members: map[*conn]member{}})
	was, known := g.members[m.conn]
	if !known {
		if c.members >= maxMembers {
			return nil, false, refuse(codec.ServiceNotAvailable, "groups have %d members in all, which is the limit",
				maxMembers)
		}
		c.members++
	}
	c.groups[key] = g
	g.members[m.conn] = m
	return g, !known || was.ClientID != m.ClientID, nil
}

// register applies a heartbeat.
func (c *clients) register(m member, h *wire.HeartbeatBody) (notices []notice, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.identify(m)
	for _, p := range h.Producers {
		if _, _, err := c.join(groupKey{producing, p.Group}, m); err != nil {
			return nil, err
		}
	}
	for _, data := range h.Consumers {
		g, joined, err := c.join(groupKey{consuming, data.Group}, m)
		if err != nil {
			return notices, err
		}
		g.mode = data.ConsumeMode
		if changed := g.subscribe(data.Subscriptions); changed || joined {
			notices = append(notices, g.notice(data.Group))
		}
	}
	return notices, nil
}

// subscribe keeps the newer subscription to each topic, and reports whether the topics changed.
func (g *liveGroup) subscribe(listed []wire.Subscription) (changed bool) {
	next := make(map[string]subscription, len(listed))
	for _, data := range listed {
		version := *data.Version
		sub, known := g.subscriptions[data.Topic]
		if !known || version > sub.version {
			sub.version = version
			if kind := cmp.Or(data.Kind, typeTag); !known || sub.kind != kind || sub.expression != data.Expression {
				sub.kind = kind
				sub.expression = data.Expression
				sub.filter, sub.err = compileFilter(kind, data.Expression)
			}
		}
		next[data.Topic] = sub
		changed = changed || !known
	}
	changed = changed || len(next) != len(g.subscriptions)
	g.subscriptions = next
	return changed
}

func (g *liveGroup) notice(name string) notice {
	return notice{name, slices.Collect(maps.Keys(g.members))}
}

// evict removes a group's members that are gone. It needs c.mu.
func (c *clients) evict(key groupKey, gone func(*conn, member) bool) []notice {
	g := c.groups[key]
	if g == nil {
		return nil
	}
	before := len(g.members)
	maps.DeleteFunc(g.members, gone)
	c.members -= before - len(g.members)
	if len(g.members) == 0 {
		delete(c.groups, key)
	} else if key.role == consuming && len(g.members) < before {
		return []notice{g.notice(key.name)}
	}
	return nil
}

func (c *clients) evictAll(gone func(*conn, member) bool) (notices []notice) {
	for key := range c.groups {
		notices = append(notices, c.evict(key, gone)...)
	}
	return notices
}

func (c *clients) leave(key groupKey, leaver *conn) []notice {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.evict(key, func(conn *conn, _ member) bool { return conn == leaver })
}

func (c *clients) disconnect(leaver *conn) []notice {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.ids[leaver]; !ok {
		return nil
	}
	c.forget(leaver)
	return c.evictAll(func(conn *conn, _ member) bool { return conn == leaver })
}

func (c *clients) expire(now time.Duration) []notice {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.evictAll(func(_ *conn, m member) bool { return now-m.seen > memberTimeout })
}

// roster is a copy of a live group.
type roster struct {
	members       []member // by client id
	mode          wire.ConsumeMode
	subscriptions map[string]subscription // replaced whole, never edited
}

// roster has no members if the group is offline.
func (c *clients) roster(key groupKey) roster {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := cmp.Or(c.groups[key], &liveGroup{})
	members := slices.SortedFunc(maps.Values(g.members),
		func(a, b member) int { return cmp.Compare(a.ClientID, b.ClientID) })
	return roster{members, g.mode, g.subscriptions}
}

// filterOf returns the filter for a pull that brings none.
func (c *clients) filterOf(group storage.GroupConfig, topic string, version int64) (*filter, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[groupKey{consuming, group.Name}]
	if g == nil {
		return nil, refuse(wire.NoSubscription, "group %q has sent no heartbeat", group.Name)
	}
	switch sub, ok := g.subscriptions[topic]; {
	case g.mode.IsBroadcast() && !group.Broadcast:
		return nil, refuse(codec.NoPermission, "group %q may not broadcast; change that with mqadmin updateSubGroup",
			group.Name)
	case !ok:
		return nil, refuse(wire.NoSubscription,
			"group %q is not subscribed to %q; all its members must subscribe to the same topics", group.Name, topic)
	case sub.version < version:
		return nil, refuse(wire.StaleSubscription,
			"the subscription of group %q to %q is newer than its last heartbeat", group.Name, topic)
	case sub.err != nil:
		return nil, refuse(wire.NoFilter, "the subscription of group %q to %q: %v", group.Name, topic, sub.err)
	default:
		return sub.filter, nil
	}
}

func (c *clients) producerGroups() (groups []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range c.groups {
		if key.role == producing {
			groups = append(groups, key.name)
		}
	}
	return groups
}

// subscribers returns the live groups that are subscribed to a topic.
func (c *clients) subscribers(topic string) (groups []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, g := range c.groups {
		if _, ok := g.subscriptions[topic]; ok {
			groups = append(groups, key.name)
		}
	}
	return groups
}

func (c *clients) byClientID(id string) *conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.conns[id]
}

// anyProducer picks at random, so that one stuck producer does not get every check.
func (c *clients) anyProducer(group string) *conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	if g := c.groups[groupKey{producing, group}]; g != nil {
		for conn := range g.members {
			return conn
		}
	}
	return nil
}
