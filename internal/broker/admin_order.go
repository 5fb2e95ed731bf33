package broker

import (
	"strings"

	"github.com/tminus-mq/tminus/codec"
)

// A name server has a general key-value store, of which mqadmin updateTopic uses one namespace.
const (
	orderNamespace = "ORDER_TOPIC_CONFIG"
	maxOrderConf   = 1024
)

// putOrderConf serves PUT_KV_CONFIG (100) for an ordered topic.
func (b *Broker) putOrderConf(r *request) error {
	namespace := r.text("namespace")
	name := r.text("key")
	value := r.text("value")
	switch {
	case r.err != nil:
		return r.err
	case namespace != orderNamespace:
		return refuse(codec.NotSupported, "namespace %.40q is not kept; only %s is", namespace, orderNamespace)
	case len(value) > maxOrderConf:
		return refuse(codec.SystemError, "the value has %d bytes, and the limit is %d", len(value), maxOrderConf)
	}
	b.catalog.mu.Lock()
	defer b.catalog.mu.Unlock()
	topic, ok := b.store.Topic(name)
	if !ok {
		return noSuchTopic(name)
	}
	topic.OrderConf = strings.Clone(value)
	if _, err := b.putTopic(name, topic.TopicConfig); err != nil {
		return err
	}
	return r.ok()
}

// getOrderConf serves GET_KV_CONFIG (101).
func (b *Broker) getOrderConf(r *request) error {
	namespace, name := r.Fields.Get("namespace"), r.Fields.Get("key")
	topic, _ := b.store.Topic(name)
	if namespace != orderNamespace || topic.OrderConf == "" {
		return refuse(codec.QueryNotFound, "nothing is kept under %.300q in namespace %.40q", name, namespace)
	}
	return r.ok(pair("value", topic.OrderConf))
}

// deleteOrderConf serves DELETE_KV_CONFIG (102), which 5.x mqadmin sends for every topic that it
// deletes. As on Apache, deleting what is not there succeeds.
func (b *Broker) deleteOrderConf(r *request) error {
	namespace, name := r.text("namespace"), r.text("key")
	if r.err != nil {
		return r.err
	}
	b.catalog.mu.Lock()
	defer b.catalog.mu.Unlock()
	topic, _ := b.store.Topic(name)
	if namespace == orderNamespace && topic.OrderConf != "" {
		topic.OrderConf = ""
		if _, err := b.putTopic(name, topic.TopicConfig); err != nil {
			return err
		}
	}
	return r.ok()
}
