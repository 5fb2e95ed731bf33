package gateway

import (
	"context"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"time"
	"unicode/utf16"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// routeAge is how old a route may be when a send goes by it.
	routeAge = 3 * time.Second
	// newTopicQueues is how many queues a broker gives a topic that a send creates, as for RocketMQ's clients.
	newTopicQueues = 4
)

// chooseQueue sets the send's broker and queue. A sharding key always gets the same queue of
// the same route. Other sends take the queues in turn, and avoid brokers that are in trouble.
func (g *Gateway) chooseQueue(ctx context.Context, send *codec.Send, pickByKey func(string, int) int) error {
	queues, err := g.writableQueues(ctx, send)
	if err != nil {
		return err
	}
	if len(queues) == 0 {
		return policy.Refuse(codec.TopicNotExist, policy.ReasonTopic,
			"topic %.130q has no queue that takes sends; create it, or make it writable", send.Topic)
	}

	var pick uint32
	if pickByKey == nil {
		pickByKey = pickAsONS
	}
	if key := policy.ShardingKey(send.Properties); key != "" {
		pick = uint32(pickByKey(key, len(queues)))
	} else {
		pick = g.nextQueue[uint8(crc32.ChecksumIEEE([]byte(send.Topic)))].Add(1)
		inTrouble := func(q wire.Queue) bool { return g.cfg.Upstream.Trouble(q.Broker) != nil }
		well := slices.DeleteFunc(slices.Clone(queues), inTrouble)
		if len(well) > 0 {
			queues = well
		}
	}
	chosen := queues[pick%uint32(len(queues))]
	send.Broker = chosen.Broker
	send.Queue = chosen.ID
	return nil
}

// javaHash is the hashCode of a string in Java.
func javaHash(s string) (hash int32) {
	for _, unit := range utf16.Encode([]rune(s)) {
		hash = 31*hash + int32(unit)
	}
	return hash
}

// pickAsONS gives a key the queue that ons-client 1.x gives it, so its order outlasts a change of client.
func pickAsONS(key string, queues int) int {
	hash := javaHash(key)
	if hash == math.MinInt32 {
		return 0
	}
	return int(max(hash, -hash)) % queues
}

// PickAsApache gives a key the queue that Apache's proxy gives it, by a jump consistent hash.
func PickAsApache(key string, queues int) int {
	state := uint64(javaHash(key))
	for pick := 0; ; {
		state = state*2862933555777941757 + 1
		next := float64(pick+1) / (float64(state>>33+1) / (1 << 31))
		if next >= float64(queues) {
			return pick
		}
		pick = int(next)
	}
}

// writableQueues returns the queues of the send's topic. If the topic does not exist, it returns
// those that the send would create, and makes the send ask for that.
func (g *Gateway) writableQueues(ctx context.Context, send *codec.Send) (queues []wire.Queue, err error) {
	route, err := g.cfg.Upstream.Layout(ctx, send.Topic, routeAge)
	if err != nil {
		return nil, fmt.Errorf("find the queues of topic %.130q: %w", send.Topic, err)
	}
	if route.IsStatic() {
		for id := int32(0); route.Home(id) != ""; id++ {
			queues = append(queues, wire.Queue{Topic: send.Topic, Broker: route.Home(id), ID: id})
		}
		return queues, nil
	}
	if len(route.Queues) > 0 {
		return client.Queues(route.Route, send.Topic, codec.PermWrite), nil
	}

	template, err := g.cfg.Upstream.Layout(ctx, compat.TemplateTopic, routeAge)
	if err != nil {
		return nil, fmt.Errorf("find the brokers that would create topic %.130q: %w", send.Topic, err)
	}
	send.Template = compat.TemplateTopic
	send.TemplateQueues = newTopicQueues
	queues = client.Queues(template.Route, send.Topic, codec.PermWrite)
	return slices.DeleteFunc(queues, func(q wire.Queue) bool { return q.ID >= newTopicQueues }), nil
}
