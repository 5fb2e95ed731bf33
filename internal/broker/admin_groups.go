package broker

import (
	"cmp"
	"fmt"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker/storage"
)

// updateGroup serves UPDATE_AND_CREATE_SUBSCRIPTIONGROUP (200).
func (b *Broker) updateGroup(r *request) error {
	group := storage.DefaultGroup("")
	if err := decodeBody(r, &group); err != nil {
		return err
	}
	if err := checkGroupName(group.Name); err != nil {
		return err
	}
	if group.RetryQueues < 0 || group.RetryQueues > maxQueues {
		return refuse(codec.SystemError, "group %q cannot have %d retry queues; it may have 0 to %d", group.Name, group.RetryQueues, maxQueues)
	}
	commit, err := b.store.PutGroup(group)
	if err != nil {
		return err
	}
	return r.okAfter(commit)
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
	return r.okAfter(commit)
}

// groupConfigs serves GET_ALL_SUBSCRIPTIONGROUP_CONFIG (201).
func (b *Broker) groupConfigs(r *request) error {
	return okJSON(r, struct {
		Version dataVersion                    `json:"dataVersion"`
		Table   map[string]storage.GroupConfig `json:"subscriptionGroupTable"`
	}{dataVersion{Timestamp: b.now()}, b.store.Groups()})
}

type queueProgress struct {
	End      int64 `json:"brokerOffset"`
	Consumed int64 `json:"consumerOffset"`
	Last     int64 `json:"lastTimestamp"` // the store time of the last one consumed
}

// consumerProgress serves GET_CONSUME_STATS (208). A group that is online shows
// only the topics that it is subscribed to now.
func (b *Broker) consumerProgress(r *request) error {
	group, only := r.text("consumerGroup"), r.Fields.Get("topic")
	if r.err != nil {
		return r.err
	}
	var topics []storage.Topic
	if only == "" {
		topics = b.store.TopicsOf(group)
	} else if t, ok := b.store.Topic(only); ok {
		topics = append(topics, t)
	}
	live := b.clients.roster(groupKey{consuming, group})
	var table offsetTable[queueProgress]
	for _, topic := range topics {
		if _, subscribed := live.subscriptions[topic.Name]; !subscribed && len(live.subscriptions) > 0 {
			continue
		}
		for number := range topic.ReadQueues {
			queue := topic.Queue(number)
			consumed, _ := b.store.Offset(group, queue)
			consumed = max(consumed, 0)
			last, err := b.storeTime(queue, consumed-1, 0)
			if err != nil {
				return err
			}
			table.add(topic.Name, number, queueProgress{b.store.Bounds(queue).Max, consumed, last})
		}
	}
	return r.okBody(table.body(fmt.Sprintf(`"consumeTps":%.1f,`, live.pulled.rate(b.now()))))
}

func offline(group string) error {
	return refuse(consumerOffline, "group %.300q has no consumer online", group)
}

// consumerConnections serves GET_CONSUMER_CONNECTION_LIST (203).
func (b *Broker) consumerConnections(r *request) error {
	group := r.Fields.Get("consumerGroup")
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
		table[topic] = shown{topic, sub.kind, sub.expression, sub.version, append([]string{}, cmp.Or(sub.filter, everything).tags...)}
	}
	return okJSON(r, struct {
		consumeMode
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
