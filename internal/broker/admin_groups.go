package broker

import (
	"cmp"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker/storage"
	"github.com/tminus-mq/tminus/internal/wire"
)

// updateGroup serves UPDATE_AND_CREATE_SUBSCRIPTIONGROUP (200).
func (b *Broker) updateGroup(r *request) error {
	var group storage.GroupConfig
	if err := decodeBody(r, &group); err != nil {
		return err
	}
	return b.putGroups(r, group)
}

// updateGroups serves UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST (225).
func (b *Broker) updateGroups(r *request) error {
	var body struct {
		Groups []storage.GroupConfig `json:"groupConfigList"`
	}
	if err := decodeBody(r, &body); err != nil {
		return err
	}
	return b.putGroups(r, body.Groups...)
}

// putGroups checks every group before it changes any.
func (b *Broker) putGroups(r *request, groups ...storage.GroupConfig) (err error) {
	for _, group := range groups {
		if err := checkGroupName(group.Name); err != nil {
			return err
		}
		if group.RetryQueues < 0 || group.RetryQueues > maxQueues {
			return refuse(codec.SystemError, "group %q cannot have %d retry queues; it may have 0 to %d",
				group.Name, group.RetryQueues, maxQueues)
		}
	}
	var last *storage.Commit
	for _, group := range groups {
		last, err = b.store.PutGroup(group)
		if err != nil {
			return err
		}
	}
	return r.okAfter(last)
}

// deleteGroup serves DELETE_SUBSCRIPTIONGROUP (207).
func (b *Broker) deleteGroup(r *request) error {
	name := r.text("groupName")
	if r.err != nil {
		return r.err
	}
	commit, err := b.store.DeleteGroup(name, r.is("removeOffset") || r.is("cleanOffset")) // 4.x and 5.x
	if err != nil {
		return err
	}
	b.traffic.forgetGroup(name)
	return r.okAfter(commit)
}

// groupConfigs serves GET_ALL_SUBSCRIPTIONGROUP_CONFIG (201). 5.5.0 asks for a page and expects the
// total; it stops asking when the first page has them all.
func (b *Broker) groupConfigs(r *request) error {
	groups := b.store.Groups()
	return okJSON(r, struct {
		Version dataVersion                    `json:"dataVersion"`
		Table   map[string]storage.GroupConfig `json:"subscriptionGroupTable"`
	}{dataVersion{Timestamp: b.now()}, groups}, codec.Int("totalGroupNum", len(groups)))
}

// groupConfig serves GET_SUBSCRIPTIONGROUP_CONFIG (352).
func (b *Broker) groupConfig(r *request) error {
	group, err := b.group(r.Fields.Get("group"))
	if err != nil {
		return err
	}
	return okJSON(r, group)
}

func offline(group string) error {
	return refuse(wire.ConsumerOffline, "group %.300q has no consumer online", group)
}

// consumerConnections serves GET_CONSUMER_CONNECTION_LIST (203).
func (b *Broker) consumerConnections(r *request) error {
	group := r.Fields.Get(wire.FieldConsumerGroup)
	live := b.clients.roster(groupKey{consuming, group})
	if len(live.members) == 0 {
		return offline(group)
	}
	type shown struct {
		Topic      string   `json:"topic"`
		Kind       string   `json:"expressionType"`
		Expression string   `json:"subString"`
		Version    int64    `json:"subVersion"`
		Tags       []string `json:"tagsSet"`
	}
	table := map[string]shown{}
	for topic, sub := range live.subscriptions {
		table[topic] = shown{
			topic, sub.kind, sub.expression, sub.version, append([]string{}, cmp.Or(sub.filter, everything).tags...),
		}
	}
	return okJSON(r, struct {
		wire.ConsumeMode
		Members       []member         `json:"connectionSet"`
		Subscriptions map[string]shown `json:"subscriptionTable"`
	}{live.mode, live.members, table})
}

// producerConnections serves GET_PRODUCER_CONNECTION_LIST (204).
func (b *Broker) producerConnections(r *request) error {
	group := r.Fields.Get("producerGroup")
	members := b.clients.roster(groupKey{producing, group}).members
	if len(members) == 0 {
		return refuse(codec.SystemError, "group %.300q has no producer online", group)
	}
	return okJSON(r, struct {
		Members []member `json:"connectionSet"`
	}{members})
}

// allProducers serves GET_ALL_PRODUCER_INFO (328).
func (b *Broker) allProducers(r *request) error {
	type producer struct {
		ClientID string `json:"clientId"`
		Addr     string `json:"remoteIP"`
		Language string `json:"language"`
		Version  int32  `json:"version"`
		Seen     int64  `json:"lastUpdateTimestamp"`
	}
	now, uptime := b.now(), b.opts.wall.Uptime()
	groups := map[string][]producer{}
	for _, group := range b.clients.producerGroups() {
		for _, m := range b.clients.roster(groupKey{producing, group}).members {
			seen := now - (uptime - m.seen).Milliseconds()
			groups[group] = append(groups[group], producer{m.ClientID, m.Addr, m.Language, m.Version, seen})
		}
	}
	return okJSON(r, struct {
		Groups map[string][]producer `json:"data"`
	}{groups})
}
