package broker

import (
	"strings"
	"sync"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/broker/storage"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	maxTopicName  = 127
	maxGroupName  = 255
	maxQueues     = 1024
	defaultQueues = 4

	permInherit   = 1
	permReadWrite = codec.PermRead | codec.PermWrite

	abandonedTopic = "TRANS_CHECK_MAX_TIME_TOPIC"
	traceTopic     = "RMQ_SYS_TRACE_TOPIC"
)

// builtIn is the topics that a broker starts with.
var builtIn = map[string]storage.TopicConfig{
	compat.TemplateTopic:     {ReadQueues: 8, WriteQueues: 8, Perm: permReadWrite | permInherit},
	abandonedTopic:           withQueues(1),
	traceTopic:               withQueues(1),
	Cluster + "_REPLY_TOPIC": withQueues(1),
	Cluster:                  withQueues(1), // mqadmin finds a cluster's brokers by this route
}

func withQueues(n int32) storage.TopicConfig {
	return storage.TopicConfig{ReadQueues: n, WriteQueues: n, Perm: permReadWrite}
}

// topicClass tells which limit a topic counts against.
type topicClass int

const (
	ordinary topicClass = iota
	ofGroup             // retries or dead letters
	ofBroker
	classes
)

func classOf(topic string) topicClass {
	if _, ok := builtIn[topic]; ok {
		return ofBroker
	}
	if prefix, _ := compat.SplitName(topic); prefix != "" {
		return ofGroup
	}
	return ordinary
}

// catalog keeps the number of topics within its limits.
type catalog struct {
	mu    sync.Mutex // held for every change to the topics
	count [classes]int
}

func (b *Broker) loadCatalog() error {
	for name, config := range builtIn {
		var err error
		switch _, exists := b.store.Topic(name); {
		case name == compat.TemplateTopic && !b.opts.AutoCreate:
			err = b.store.DeleteTopic(name)
		case !exists:
			_, err = b.store.PutTopic(name, config)
		}
		if err != nil {
			return err
		}
	}
	for _, t := range b.store.Topics() {
		b.catalog.count[classOf(t.Name)]++
	}
	return nil
}

// ensureTopic returns a topic, which it creates with config if it is missing.
func (b *Broker) ensureTopic(name string, config storage.TopicConfig) (storage.Topic, error) {
	if t, ok := b.store.Topic(name); ok {
		return t, nil
	}
	b.catalog.mu.Lock()
	defer b.catalog.mu.Unlock()
	if t, ok := b.store.Topic(name); ok {
		return t, nil
	}
	return b.putTopic(name, config)
}

// putTopic needs b.catalog.mu.
func (b *Broker) putTopic(name string, config storage.TopicConfig) (storage.Topic, error) {
	if t, ok := b.store.Topic(name); ok {
		return b.store.PutTopic(t.Name, config)
	}
	class := classOf(name)
	switch n := b.catalog.count[class]; {
	case class == ordinary && n >= b.opts.MaxTopics:
		return storage.Topic{}, refuse(codec.TopicNotExist,
			"topic %q cannot be created: there are %d topics, and the limit is %d; delete some, or raise --max-topics",
			name, n, b.opts.MaxTopics)
	case class == ofGroup && n >= 2*storage.MaxGroups:
		return storage.Topic{}, refuse(codec.TopicNotExist,
			"topic %q cannot be created: there are %d retry and dead-letter topics, which is the limit; delete some",
			name, n)
	}
	t, err := b.store.PutTopic(strings.Clone(name), config)
	if err == nil {
		b.catalog.count[class]++
	}
	return t, err
}

func noSuchTopic(name string) error {
	return refuse(codec.TopicNotExist, "topic %.300q does not exist; create it with mqadmin updateTopic", name)
}

// consumedTopic looks a topic up for a consumer. A retry topic has a route before
// it exists, so it is created here.
func (b *Broker) consumedTopic(name string) (storage.Topic, error) {
	if t, ok := b.store.Topic(name); ok {
		return t, nil
	}
	groupName, ok := strings.CutPrefix(name, compat.RetryPrefix)
	if !ok {
		return storage.Topic{}, noSuchTopic(name)
	}
	group, err := b.group(groupName)
	if err != nil {
		return storage.Topic{}, err
	}
	return b.retryTopic(group)
}

func (b *Broker) retryTopic(g storage.GroupConfig) (storage.Topic, error) {
	return b.ensureTopic(compat.RetryPrefix+g.Name, withQueues(g.RetryQueues))
}

func (b *Broker) deadLetterTopic(g storage.GroupConfig) (storage.Topic, error) {
	return b.ensureTopic(compat.DeadLetterPrefix+g.Name, withQueues(1))
}

// group returns a consumer group's settings. Naming a group creates it.
func (b *Broker) group(name string) (storage.GroupConfig, error) {
	if g, ok := b.store.Group(name); ok {
		return g, nil
	}
	if err := checkGroupName(name); err != nil {
		return storage.GroupConfig{}, err
	}
	return b.store.CreateGroup(strings.Clone(name))
}

func checkGroupName(name string) error {
	if name == "" || len(name) > maxGroupName {
		return refuse(wire.NoGroup, "group name %.40q has %d bytes; it must have 1 to %d", name, len(name),
			maxGroupName)
	}
	return nil
}

func checkTopicName(name string) error {
	if err := compat.CheckName(name); err != nil {
		return refuse(codec.SystemError, "%v", err)
	}
	return nil
}

// checkManaged refuses the names that an operator cannot create or delete.
func checkManaged(name string) error {
	if classOf(name) == ofBroker || compat.IsReserved(name) {
		return refuse(codec.SystemError, "topic %q belongs to the broker; use another name", name)
	}
	return checkTopicName(name)
}
