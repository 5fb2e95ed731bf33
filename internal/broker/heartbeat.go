package broker

import (
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	maxClientID      = 512
	maxHeartbeatSize = 1 << 20
)

// heartbeat serves HEART_BEAT (34), which makes the connection a member of the
// groups that it lists.
func (b *Broker) heartbeat(r *request) error {
	if len(r.Body) > maxHeartbeatSize {
		return refuse(codec.SystemError,
			"the heartbeat has %d bytes, and the limit is %d; spread its groups over more clients", len(r.Body),
			maxHeartbeatSize)
	}
	var h wire.HeartbeatBody
	if err := decodeBody(r, &h); err != nil {
		return err
	}
	if err := checkClientID(h.ClientID); err != nil {
		return err
	}
	for _, p := range h.Producers {
		if err := checkGroupName(p.Group); err != nil {
			return err
		}
	}
	for _, c := range h.Consumers {
		group, err := b.group(c.Group)
		if err != nil {
			return err
		}
		if _, err := b.retryTopic(group); err != nil {
			return err
		}
		for i, sub := range c.Subscriptions {
			if sub.Version == nil {
				c.Subscriptions[i].Version = new(b.now()) // as on Apache, it then replaces the one before
			}
		}
	}
	const maxLanguage = 16
	notices, err := b.clients.register(member{
		ClientID: h.ClientID, Addr: peerHost.String(), Version: r.Version, conn: r.conn, seen: b.opts.wall.Uptime(),
		Language: strings.Clone(r.Language[:min(len(r.Language), maxLanguage)]),
	}, &h)
	b.notify(notices)
	if err != nil {
		return err
	}
	return r.ok()
}

func checkClientID(id string) error {
	if id == "" || len(id) > maxClientID {
		return refuse(codec.SystemError, "client id %.40q has %d bytes; it must have 1 to %d", id, len(id), maxClientID)
	}
	return nil
}

// unregister serves UNREGISTER_CLIENT (35).
func (b *Broker) unregister(r *request) error {
	b.clients.leave(groupKey{producing, r.Fields.Get("producerGroup")}, r.conn)
	b.notify(b.clients.leave(groupKey{consuming, r.Fields.Get(wire.FieldConsumerGroup)}, r.conn))
	return r.ok()
}

// consumerIDs serves GET_CONSUMER_LIST_BY_GROUP (38), from which each member works out its share.
func (b *Broker) consumerIDs(r *request) error {
	group := r.text(wire.FieldConsumerGroup)
	var body wire.Members
	for _, m := range b.clients.roster(groupKey{consuming, group}).members {
		body.IDs = append(body.IDs, m.ClientID)
	}
	if len(body.IDs) == 0 {
		return refuse(codec.SystemError, "group %.300q has no consumer online", group)
	}
	return okJSON(r, body)
}

// notify has consumers rebalance now, instead of at their next round.
func (b *Broker) notify(notices []notice) {
	for _, n := range notices {
		if group, ok := b.store.Group(n.group); ok && !group.Notify {
			continue
		}
		changed := codec.NewRequest(wire.NotifyMembersChanged, pair(wire.FieldConsumerGroup, n.group))
		for _, c := range n.conns {
			c.tell(*changed)
		}
	}
}

// expireClients drops the members and the locks that have not been renewed.
func (b *Broker) expireClients() {
	now := b.opts.wall.Uptime()
	b.notify(b.clients.expire(now))
	b.locks.expire(now)
}
