package broker

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker/storage"
)

// updateTopic serves UPDATE_AND_CREATE_TOPIC (17).
func (b *Broker) updateTopic(r *request) error {
	topic := shownTopic{
		Name: r.Fields.Get("topic"), Read: r.int32("readQueueNums"), Write: r.int32("writeQueueNums"),
		Perm: r.int32("perm"),
	}
	if r.err != nil {
		return r.err
	}
	return b.putTopics(r, topic)
}

// updateTopics serves UPDATE_AND_CREATE_TOPIC_LIST (18).
func (b *Broker) updateTopics(r *request) error {
	var body struct {
		Topics []shownTopic `json:"topicConfigList"`
	}
	if err := decodeBody(r, &body); err != nil {
		return err
	}
	return b.putTopics(r, body.Topics...)
}

// putTopics checks every topic's name and queues before it changes any.
func (b *Broker) putTopics(r *request, topics ...shownTopic) error {
	for _, t := range topics {
		if err := checkManaged(t.Name); err != nil {
			return err
		}
		for _, n := range []int32{t.Read, t.Write} {
			if n < 0 || n > maxQueues {
				return refuse(codec.SystemError, "topic %q cannot have %d queues; it may have 0 to %d", t.Name, n,
					maxQueues)
			}
		}
	}
	b.catalog.mu.Lock()
	defer b.catalog.mu.Unlock()
	for _, t := range topics {
		was, _ := b.store.Topic(t.Name)
		config := storage.TopicConfig{ReadQueues: t.Read, WriteQueues: t.Write, Perm: t.Perm, OrderConf: was.OrderConf}
		if _, err := b.putTopic(t.Name, config); err != nil {
			return err
		}
	}
	return r.ok()
}

// deleteTopic serves DELETE_TOPIC_IN_BROKER (215) and DELETE_TOPIC_IN_NAMESRV (216).
func (b *Broker) deleteTopic(r *request) error {
	name := r.Fields.Get("topic")
	// A group's topics may have names that could not be created by hand.
	if err := checkManaged(name); err != nil && classOf(name) != ofGroup {
		return err
	}
	b.catalog.mu.Lock()
	defer b.catalog.mu.Unlock()
	if topic, exists := b.store.Topic(name); exists {
		if err := b.store.DeleteTopic(name); err != nil {
			return err
		}
		b.catalog.count[classOf(name)]--
		b.traffic.forgetTopic(topic)
	}
	return r.ok()
}

type topicList struct {
	BrokerAddr string   `json:"brokerAddr,omitempty"`
	Names      []string `json:"topicList"`
}

// topicNames serves GET_ALL_TOPIC_LIST_FROM_NAMESERVER (206).
func (b *Broker) topicNames(r *request) error {
	var list topicList
	for _, t := range b.store.Topics() {
		list.Names = append(list.Names, t.Name)
	}
	return okJSON(r, list)
}

// clusterTopics serves GET_TOPICS_BY_CLUSTER (224).
func (b *Broker) clusterTopics(r *request) error {
	if r.text("cluster") != Cluster {
		return okJSON(r, topicList{Names: []string{}})
	}
	return b.topicNames(r)
}

// systemTopics serves GET_SYSTEM_TOPIC_LIST_FROM_NS (304). The client asks the broker that it names for the rest.
func (*Broker) systemTopics(r *request) error {
	return okJSON(r, topicList{BrokerAddr: Addr, Names: []string{Cluster, Name}})
}

// builtInTopics serves GET_SYSTEM_TOPIC_LIST_FROM_BROKER (305). Tools leave these out of lists and exports.
func (*Broker) builtInTopics(r *request) error {
	return okJSON(r, topicList{Names: slices.Sorted(maps.Keys(builtIn))})
}

// dataVersion tells slaves whether to copy a table again. There are none, but clients expect it.
type dataVersion struct {
	Counter   int64 `json:"counter"`
	Timestamp int64 `json:"timestamp"`
}

type shownTopic struct {
	Name       string `json:"topicName"`
	Read       int32  `json:"readQueueNums"`
	Write      int32  `json:"writeQueueNums"`
	Perm       int32  `json:"perm"`
	FilterType string `json:"topicFilterType"`
	SysFlag    int32  `json:"topicSysFlag"`
	Order      bool   `json:"order"`
}

// SetDefaults is called before a body is read into t. The values are Apache's.
func (t *shownTopic) SetDefaults() { *t = shownTopic{Read: 16, Write: 16, Perm: permReadWrite} }

func show(t storage.Topic) shownTopic {
	return shownTopic{
		Name: t.Name, Read: t.ReadQueues, Write: t.WriteQueues, Perm: t.Perm, FilterType: "SINGLE_TAG",
		Order: t.OrderConf != "",
	}
}

// topicConfig serves GET_TOPIC_CONFIG (351), without which 5.x mqadmin shows no progress.
func (b *Broker) topicConfig(r *request) error {
	name := r.Fields.Get("topic")
	topic, ok := b.store.Topic(name)
	if !ok {
		return noSuchTopic(name)
	}
	return okJSON(r, show(topic))
}

// topicConfigs serves GET_ALL_TOPIC_CONFIG (21), in one page.
func (b *Broker) topicConfigs(r *request) error {
	table := map[string]shownTopic{}
	for _, t := range b.store.Topics() {
		table[t.Name] = show(t)
	}
	return okJSON(r, struct {
		Version dataVersion           `json:"dataVersion"`
		Table   map[string]shownTopic `json:"topicConfigTable"`
	}{dataVersion{Timestamp: b.now()}, table}, codec.Int("totalTopicNum", len(table)))
}

type queueStatus struct {
	Min     int64 `json:"minOffset"`
	Max     int64 `json:"maxOffset"`
	Updated int64 `json:"lastUpdateTimestamp"`
}

// topicStatus serves GET_TOPIC_STATS_INFO (202).
func (b *Broker) topicStatus(r *request) error {
	name := r.Fields.Get("topic")
	topic, ok := b.store.Topic(name)
	if !ok {
		return noSuchTopic(name)
	}
	var table offsetTable[queueStatus]
	for number := range topic.WriteQueues {
		bounds := b.store.Bounds(topic.Queue(number))
		updated, err := b.storeTime(topic.Queue(number), bounds.Max-1, 0)
		if err != nil {
			return err
		}
		table.add(name, number, queueStatus{bounds.Min, bounds.Max, updated})
	}
	put, _ := b.traffic.read(flow{direction: stored, topic: name}, lastMinute)
	return r.okBody(table.body(fmt.Sprintf(`"topicPutTps":%.4f,`, put.perSecond(put.messages))))
}

// topicConsumers serves QUERY_TOPIC_CONSUME_BY_WHO (300).
func (b *Broker) topicConsumers(r *request) error {
	name := r.Fields.Get("topic")
	topic, _ := b.store.Topic(name)
	groups := append(append([]string{}, b.clients.subscribers(name)...), b.store.GroupsOf(topic.ID)...)
	slices.Sort(groups)
	return okJSON(r, struct {
		Groups []string `json:"groupList"`
	}{slices.Compact(groups)})
}
