package bridge

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// registrationTime outlasts the 30 s between a broker's reports to its name servers.
const registrationTime = 45 * time.Second

// create makes a topic on every broker of the target, with enough queues that no two of
// the source's have to share one, and returns them.
func (b *bridge) create(ctx context.Context, topic string, sourceQueues int) ([]Queue, error) {
	cluster, err := b.to.brokers(ctx, codec.NewRequest(codec.GetClusterInfo))
	if _, refused := refusalOf(err); refused {
		cluster, err = b.to.route(ctx, compat.TemplateTopic)
	}
	if err != nil {
		return nil, err
	}
	brokers := slices.DeleteFunc(cluster.Brokers, func(b codec.Broker) bool { return b.Addrs[codec.MasterID] == "" })
	if len(brokers) == 0 {
		return nil, fmt.Errorf("the target has no topic %s, and names no broker to create it on; create it there first", topic)
	}
	each := int32(min(cmp.Or(b.cfg.Queues, (sourceQueues+len(brokers)-1)/len(brokers)), maxQueues))
	if isRetry(topic) {
		each = 1 // a consumer's heartbeat would make it so
	}
	if route, err := b.to.route(ctx, topic); err != nil {
		return nil, err
	} else if len(route.Queues) > 0 && len(queuesOf(route, topic, readWrite)) == 0 {
		return nil, fmt.Errorf("on the target, topic %s has no queue that can be written and read; give it permission 6", topic)
	}
	for began, asked := time.Now(), (time.Time{}); time.Since(began) < registrationTime; {
		queues, err := b.to.queues(ctx, topic, readWrite)
		if err != nil {
			return nil, err
		}
		brokers = slices.DeleteFunc(brokers, func(b codec.Broker) bool { return slices.Contains(queues, Queue{topic, b.Name, 0}) })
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
		} else if err := sleep(ctx, pollPeriod); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("topic %s was created on broker %s, but the target's name server does not show it after %s; try again", topic, brokers[0].Name, registrationTime)
}

// createOn asks as an administrator would, and failing that as a producer would.
func (b *bridge) createOn(ctx context.Context, q Queue, queues int32) error {
	reply, err := b.to.call(ctx, q, codec.NewRequest(codec.CreateTopic, pair("topic", q.Topic), pair("defaultTopic", compat.TemplateTopic),
		codec.Int("readQueueNums", queues), codec.Int("writeQueueNums", queues), codec.Int("perm", readWrite),
		pair("topicFilterType", "SINGLE_TAG"), pair("topicSysFlag", "0"), pair("order", "false")))
	if err != nil || reply.Code == codec.Success {
		return err
	}
	return b.probe(ctx, q, queues)
}

// probe sends to a queue that cannot exist. The broker checks permission and creates
// the topic before it looks at the queue, so its complaint about that is a yes.
func (b *bridge) probe(ctx context.Context, q Queue, queues int32) error {
	send := b.newSend(q)
	send.Queue, send.TemplateQueues, send.BornTime, send.Body = math.MaxInt32, queues, time.Now().UnixMilli(), []byte("probe")
	reply, err := b.to.call(ctx, q, send.Command())
	if err == nil && !strings.Contains(reply.Remark, "request queueId[") {
		err = b.to.refusal("a trial send to topic "+q.Topic, reply)
	}
	return err
}
