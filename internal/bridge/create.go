package bridge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/wire"
)

// registrationTime outlasts the 30 s between a broker's reports to its name servers.
const registrationTime = 45 * time.Second

// create makes a topic on every broker of the target, with enough queues that no two of
// the source's have to share one, and returns them.
func (b *bridge) create(ctx context.Context, topic string, sourceQueues int) ([]Queue, error) {
	cluster, err := b.to.Brokers(ctx, codec.NewRequest(codec.GetClusterInfo))
	if refusalOf(err) != nil {
		cluster, err = b.to.Route(ctx, compat.TemplateTopic)
	}
	if err != nil {
		return nil, err
	}
	brokers := slices.DeleteFunc(cluster.Brokers, func(b codec.Broker) bool { return b.Addrs[codec.MasterID] == "" })
	if len(brokers) == 0 {
		return nil, fmt.Errorf("the target has no topic %s, and names no broker to create it on; create it there first",
			topic)
	}
	each := int32(min(cmp.Or(b.cfg.Queues, (sourceQueues+len(brokers)-1)/len(brokers)), client.MaxQueues))
	if isRetry(topic) {
		each = 1 // a consumer's heartbeat would make it so
	}
	if route, err := b.to.Route(ctx, topic); err != nil {
		return nil, err
	} else if len(route.Queues) > 0 && len(client.Queues(route, topic, readWrite)) == 0 {
		return nil, fmt.Errorf(
			"on the target, topic %s has no queue that can be written and read; give it permission 6", topic)
	}
	for began, asked := time.Now(), (time.Time{}); time.Since(began) < registrationTime; {
		queues, err := b.to.queues(ctx, topic, readWrite)
		if err != nil {
			return nil, err
		}
		brokers = slices.DeleteFunc(brokers, func(b codec.Broker) bool {
			return slices.Contains(queues, Queue{Topic: topic, Broker: b.Name, ID: 0})
		})
		if len(brokers) == 0 {
			return queues, nil
		}
		// A name server can miss one of two topics that a broker reports at the same time.
		if time.Since(asked) > 2*time.Second {
			for _, broker := range brokers {
				if err := b.createOn(ctx, Queue{Topic: topic, Broker: broker.Name}, each); err != nil {
					return nil, fmt.Errorf("cannot create topic %s, so create it there first: %w", topic, err)
				}
			}
			asked = time.Now()
		} else if err := client.Sleep(ctx, pollPeriod); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf(
		"topic %s was created on broker %s, but the target's name server does not show it after %s; try again",
		topic, brokers[0].Name, registrationTime)
}

// createOn asks as an administrator would, and failing that as a producer would.
func (b *bridge) createOn(ctx context.Context, q Queue, queues int32) error {
	reply, err := b.to.Call(ctx, q, wire.CreateTopic(q.Topic, compat.TemplateTopic, queues))
	if err != nil || reply.Code == codec.Success {
		return err
	}
	return b.probe(ctx, q, queues)
}

// probe creates a topic as a first send would, and stores nothing.
func (b *bridge) probe(ctx context.Context, q Queue, queues int32) error {
	send := b.newSend(q)
	send.TemplateQueues = queues
	reply, err := b.to.Call(ctx, q, wire.Probe(send))
	if err == nil && !wire.SaysNoSuchQueue(reply.Remark) {
		err = b.to.Refused("a trial send to topic "+q.Topic, reply)
	}
	return err
}
