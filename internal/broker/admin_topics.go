package broker

import (
	"slices"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker/storage"
)

// updateTopic serves UPDATE_AND_CREATE_TOPIC (17).
func (b *Broker) updateTopic(r *request) error {
	name := r.Fields.Get("topic")
	config := storage.TopicConfig{ReadQueues: r.int32("readQueueNums"), WriteQueues: r.int32("writeQueueNums"), Perm: r.int32("perm")}
	if r.err != nil {
		return r.err
	}
	if err := checkManaged(name); err != nil {
		return err
	}
	for _, n := range []int32{config.ReadQueues, config.WriteQueues} {
		if n < 0 || n > maxQueues {
			return refuse(codec.SystemError, "topic %q cannot have %d queues; it may have 0 to %d", name, n, maxQueues)
		}
	}
	b.catalog.mu.Lock()
	defer b.catalog.mu.Unlock()
	was, _ := b.store.Topic(name)
	config.OrderConf = was.OrderConf
	if _, err := b.putTopic(name, config); err != nil {
		return err
	}
	return r.ok()
}

// deleteTopic serves DELETE_TOPIC_IN_BROKER (215) and DELETE_TOPIC_IN_NAMESRV (216).
func (b *Broker) deleteTopic(r *request) error {
	name := r.Fields.Get("topic")
	b.catalog.mu.Lock()
	defer b.catalog.mu.Unlock()
	_, exists := b.store.Topic(name)
	// A group's topics may have names that could not be created by hand.
	if err := checkManaged(name); err != nil && (!exists || classOf(name) != ofGroup) {
		return err
	}
	if exists {
		if err := b.store.DeleteTopic(name); err != nil {
			return err
		}
		b.catalog.count[classOf(name)]--
	}
	return r.ok()
}

// topicNames serves GET_ALL_TOPIC_LIST_FROM_NAMESERVER (206).
func (b *Broker) topicNames(r *request) error {
	var body struct {
		Names []string `json:"topicList"`
	}
	for _, t := range b.store.Topics() {
		body.Names = append(body.Names, t.Name)
	}
	return okJSON(r, body)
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

func show(t storage.Topic) shownTopic {
	return shownTopic{Name: t.Name, Read: t.ReadQueues, Write: t.WriteQueues, Perm: t.Perm, FilterType: "SINGLE_TAG", Order: t.OrderConf != ""}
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

// topicConfigs serves GET_ALL_TOPIC_CONFIG (21).
func (b *Broker) topicConfigs(r *request) error {
	table := map[string]shownTopic{}
	for _, t := range b.store.Topics() {
		table[t.Name] = show(t)
	}
	return okJSON(r, struct {
		Version dataVersion           `json:"dataVersion"`
		Table   map[string]shownTopic `json:"topicConfigTable"`
	}{dataVersion{Timestamp: b.now()}, table})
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
	return r.okBody(table.body(""))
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
