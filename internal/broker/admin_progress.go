package broker

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/internal/broker/storage"
	"github.com/tminus-mq/tminus/internal/wire"
)

type queueProgress struct {
	End      int64 `json:"brokerOffset"`
	Consumed int64 `json:"consumerOffset"`
	Last     int64 `json:"lastTimestamp"` // the store time of the last one consumed
	Pulled   int64 `json:"pullOffset"`
}

// progress is how far a group has got in some topics.
type progress struct {
	table            offsetTable[queueProgress]
	perSecond        float64
	behind, inFlight int64
}

func (p *progress) body() []byte {
	return p.table.body(fmt.Sprintf(`"consumeTps":%.4f,`, p.perSecond))
}

func (b *Broker) progressIn(group string, topics ...storage.Topic) (p progress, err error) {
	for _, topic := range topics {
		for number := range topic.ReadQueues {
			queue := topic.Queue(number)
			saved, _ := b.store.Offset(group, queue)
			q := queueProgress{Consumed: max(saved, 0)}
			q.Pulled = max(q.Consumed, b.traffic.pullOffset(group, queue))
			q.End = b.store.Bounds(queue).Max
			q.Last, err = b.storeTime(queue, q.Consumed-1, 0)
			if err != nil {
				return p, err
			}
			p.table.add(topic.Name, number, q)
			p.behind += q.End - q.Consumed
			p.inFlight += q.Pulled - q.Consumed
		}
		got, _ := b.traffic.read(flow{pulled, topic.Name, group}, lastMinute)
		p.perSecond += got.perSecond(got.messages)
	}
	return p, nil
}

// subscribed leaves out the topics that a group that is online no longer subscribes to.
func (b *Broker) subscribed(group string, topics []storage.Topic) []storage.Topic {
	subscriptions := b.clients.roster(groupKey{consuming, group}).subscriptions
	return slices.DeleteFunc(topics, func(t storage.Topic) bool {
		_, ok := subscriptions[t.Name]
		return !ok && len(subscriptions) > 0
	})
}

// topicsNamed leaves out those that do not exist.
func (b *Broker) topicsNamed(names ...string) (topics []storage.Topic) {
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if topic, ok := b.store.Topic(name); ok {
			topics = append(topics, topic)
		}
	}
	return topics
}

// consumerProgress serves GET_CONSUME_STATS (208).
func (b *Broker) consumerProgress(r *request) error {
	group := r.text(wire.FieldConsumerGroup)
	var topics []storage.Topic
	switch list, one := r.Fields.Get("topicList"), r.Fields.Get("topic"); {
	case list != "": // 5.x
		topics = b.topicsNamed(strings.Split(list, ";")...)
	case one != "":
		topics = b.subscribed(group, b.topicsNamed(one))
	default:
		topics = b.subscribed(group, b.store.TopicsOf(group))
	}
	p, err := b.progressIn(group, topics...)
	if err != nil {
		return err
	}
	return r.okBody(p.body())
}

// allProgress serves GET_BROKER_CONSUME_STATS (317), for mqadmin brokerConsumeStats.
func (b *Broker) allProgress(r *request) error {
	var groups [][]byte
	var behind, inFlight int64
	for _, group := range slices.Sorted(maps.Keys(b.store.Groups())) {
		var tables [][]byte
		for _, topic := range b.subscribed(group, b.store.TopicsOf(group)) {
			if r.is("isOrder") && topic.OrderConf == "" {
				continue
			}
			p, err := b.progressIn(group, topic)
			if err != nil {
				return err
			}
			tables = append(tables, p.body())
			behind += p.behind
			inFlight += p.inFlight
		}
		name, _ := json.Marshal(group) // a string cannot fail
		groups = append(groups, fmt.Appendf(nil, "{%s:[%s]}", name, bytes.Join(tables, []byte(","))))
	}
	return r.okBody(fmt.Appendf(nil, `{"consumeStatsList":[%s],"totalDiff":%d,"totalInflightDiff":%d}`,
		bytes.Join(groups, []byte(",")), behind, inFlight))
}
