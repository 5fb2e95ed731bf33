package gateway

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/auth"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/upstream"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// A broker registers a new topic before it answers, but need not wait for the name server.
	registerPause = 50 * time.Millisecond
	registerTries = 10
)

// Queue is one of a topic's, with what may be done with it.
type Queue struct {
	Broker      string
	ID          int32
	Read, Write bool
}

// Route returns a topic's queues, in order. It creates the topic if the caller's first send would.
func (g *Gateway) Route(ctx context.Context, from Origin, topic string) ([]Queue, error) {
	req := wire.AboutTopic(codec.GetRoute, topic)
	if reply, err := g.runInterceptor(ctx, req); reply != nil || err != nil {
		return nil, refusalOf(reply, err)
	}
	// A route needs no rights, but this request does need an account.
	req.Code = wire.GetTopicNames
	admission, err := g.admit(from, req, "")
	topic = req.Fields.Get(wire.FieldTopic)
	if err := cmp.Or(err, g.CheckTopic(topic)); err != nil {
		return nil, err
	}
	layout, err := g.layoutOf(ctx, topic, admission.Caller)
	if err != nil {
		return nil, err
	}
	return queuesOf(layout), nil
}

func queuesOf(layout *upstream.Layout) (queues []Queue) {
	for _, on := range layout.Queues {
		for id := range min(max(on.Read, on.Write), client.MaxQueues) {
			queues = append(queues, Queue{
				Broker: on.Broker, ID: id,
				Read: on.Perm&codec.PermRead != 0 && id < on.Read, Write: on.Perm&codec.PermWrite != 0 && id < on.Write,
			})
		}
	}
	slices.SortStableFunc(queues, func(a, b Queue) int { return cmp.Compare(a.Broker, b.Broker) })
	return queues
}

// layoutOf returns a layout that has queues, or an error.
func (g *Gateway) layoutOf(ctx context.Context, topic string, caller auth.Caller) (*upstream.Layout, error) {
	layout, err := g.cfg.Upstream.Layout(ctx, topic, routeAge)
	missing := func() bool { return err == nil && len(layout.Queues) == 0 }
	if missing() {
		layout, err = g.cfg.Upstream.Layout(ctx, topic, 0)
	}
	if missing() && caller.MayPublish(topic) == nil && g.cfg.Upstream.Create(ctx, topic, caller.Credentials) {
		layout, err = g.cfg.Upstream.Layout(ctx, topic, 0)
		for try := 0; missing() && try < registerTries; try++ {
			<-g.cfg.Clock.After(registerPause)
			layout, err = g.cfg.Upstream.Layout(ctx, topic, 0)
		}
	}
	switch {
	case err != nil:
		return nil, policy.Unavailable(policy.ReasonUpstream, "no name server tells of topic %s; try again", topic)
	case missing():
		return nil, policy.Refuse(codec.TopicNotExist, policy.ReasonTopic, "topic %s does not exist; create it", topic)
	}
	return layout, nil
}
