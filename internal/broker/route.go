package broker

import (
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/broker/storage"
)

var self = []codec.Broker{{Name: Name, Cluster: Cluster, Addrs: map[int64]string{codec.MasterID: Addr}}}

// route serves GET_ROUTEINFO_BY_TOPIC (105).
func (b *Broker) route(r *request) error {
	name := r.text("topic")
	if r.err != nil {
		return r.err
	}
	config, err := b.routed(name, !r.is(compat.FieldNoCreate))
	if err != nil {
		return err
	}
	route := codec.Route{
		Brokers: self,
		Queues: []codec.Queues{
			{Broker: Name, Perm: config.Perm, Read: config.ReadQueues, Write: config.WriteQueues},
		},
		QuotedIDs: codec.WantsQuotedIDs(r.Command),
	}
	return r.okBody(route.Encode())
}

func (b *Broker) routed(name string, mayCreate bool) (storage.TopicConfig, error) {
	if t, ok := b.store.Topic(name); ok {
		return t.TopicConfig, nil
	}
	if !mayCreate {
		return storage.TopicConfig{}, noSuchTopic(name)
	}
	// Consumers ask for this before their first heartbeat, and on 17 would not read
	// retries until their next refresh. Nothing is created: mqadmin asks too, for any name.
	if name, ok := strings.CutPrefix(name, compat.RetryPrefix); ok && checkGroupName(name) == nil {
		group, ok := b.store.Group(name)
		if !ok {
			group = storage.DefaultGroup(name)
		}
		return withQueues(group.RetryQueues), nil
	}
	if !b.opts.AutoCreate {
		return storage.TopicConfig{}, noSuchTopic(name)
	}
	if err := checkManaged(name); err != nil {
		return storage.TopicConfig{}, refuse(codec.TopicNotExist, "no route: %v", err)
	}
	// ali-ons cannot create a topic by sending, and the Go consumer will not start without one.
	config := withQueues(defaultQueues)
	if classOf(name) == ofGroup {
		config = withQueues(1)
	}
	t, err := b.ensureTopic(name, config)
	return t.TopicConfig, err
}

// clusterInfo serves GET_BROKER_CLUSTER_INFO (106).
func (*Broker) clusterInfo(r *request) error {
	return r.okBody((&codec.Route{Brokers: self}).EncodeCluster())
}
