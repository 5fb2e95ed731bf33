package gateway

import (
	"cmp"
	"context"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/auth"
	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/upstream"
	"github.com/tminus-mq/tminus/internal/wire"
)

// maxFilter leaves room in a request's header.
const maxFilter = 32 << 10

// enterGroup is [Gateway.enter] for a consumer. It returns the broker's names. The topic may be empty.
func (g *Gateway) enterGroup(
	ctx context.Context, from Origin, code codec.Code, name leases.Subscription,
) (leases.Subscription, auth.Caller, error) {
	req := wire.AboutTopic(code, name.Topic, wire.Field(wire.FieldConsumerGroup, name.Group))
	admission, err := g.enter(ctx, from, req)
	name = leases.Subscription{Group: req.Fields.Get(wire.FieldConsumerGroup), Topic: req.Fields.Get(wire.FieldTopic)}
	if err == nil && (name.Topic != "" || code != codec.Heartbeat) {
		err = g.CheckTopic(name.Topic)
	}
	return name, admission.Caller, cmp.Or(err, CheckGroup(name.Group))
}

// GroupSettings is how a group's messages are to be consumed.
type GroupSettings struct {
	Ordered     bool
	MaxAttempts int32
	// Levels is the table from which the waits between attempts are taken.
	Levels delay.Levels
}

// Group returns a group's settings, as the brokers of a topic have them. With no topic, it asks every broker.
func (g *Gateway) Group(ctx context.Context, from Origin, name leases.Subscription) (GroupSettings, error) {
	name, caller, err := g.enterGroup(ctx, from, codec.Heartbeat, name)
	if err != nil {
		return GroupSettings{}, err
	}
	var layout *upstream.Layout
	if name.Topic != "" {
		layout, _ = g.cfg.Upstream.Layout(ctx, name.Topic, routeAge) // without it, every broker is asked
	}
	return g.settingsOf(ctx, caller, name.Group, layout, 0) // a client keeps them for minutes
}

// settingsOf takes a group for ordered if any broker says so. The rest is as the first broker has it.
func (g *Gateway) settingsOf(
	ctx context.Context, caller auth.Caller, group string, layout *upstream.Layout, unknownFor time.Duration,
) (GroupSettings, error) {
	var brokers []string
	if layout == nil || len(layout.Queues) == 0 {
		brokers = g.cfg.Upstream.BrokerNames()
	} else {
		for _, q := range layout.Queues {
			brokers = append(brokers, q.Broker)
		}
		slices.Sort(brokers)
	}
	settings := GroupSettings{Ordered: g.isListedAsOrdered(group)}
	for _, broker := range brokers {
		told, err := g.cfg.Upstream.Group(ctx, caller.AccessKey, broker, group, unknownFor)
		if err != nil {
			continue
		}
		settings.Ordered = settings.Ordered || told.Ordered
		if settings.Levels == nil {
			settings.MaxAttempts = min(max(told.MaxRetries, 0), math.MaxInt32-1) + 1
			settings.Levels = g.cfg.Levels(g.cfg.Upstream.KnownSettings(broker))
		}
	}
	if settings.Levels == nil {
		return settings, policy.Unavailable(policy.ReasonUpstream, "no broker tells of group %s; try again", group)
	}
	return settings, nil
}

func (g *Gateway) isListedAsOrdered(group string) bool {
	return slices.ContainsFunc(g.cfg.OrderedGroups, func(pattern string) bool {
		matches, _ := path.Match(pattern, group) // the flag allows no bad pattern
		return matches
	})
}

// Receive is a consumer's request for messages, under its own names. The gateway sets the signer.
// With no MaxAttempts, the group's setting counts.
type Receive struct {
	consume.Request
	// OrderAsGroup is for a protocol that cannot ask for order.
	OrderAsGroup bool
	// DefaultAttempts, if set, counts for a group whose retries are as a broker sets them by default.
	DefaultAttempts int32
}

// Delivery is the answer to a receive.
type Delivery struct {
	Messages []consume.Message
	name     leases.Subscription
}

// Receive waits for messages, and hides them from other consumers.
func (g *Gateway) Receive(ctx context.Context, from Origin, r Receive) (d Delivery, err error) {
	if g.Draining() {
		return d, g.RefuseForStop()
	}
	var caller auth.Caller
	r.Subscription, caller, err = g.enterGroup(ctx, from, codec.PullMessage, r.Subscription)
	if err := cmp.Or(err, checkFilter(r.Filter)); err != nil {
		return d, err
	}
	if r.Layout, err = g.layoutOf(ctx, r.Topic, caller); err != nil {
		return d, err
	}
	if r.OrderAsGroup || r.MaxAttempts <= 0 {
		settings, err := g.settingsOf(ctx, caller, r.Group, r.Layout, time.Second)
		if err != nil {
			return d, err
		}
		r.Ordered = r.Ordered || r.OrderAsGroup && settings.Ordered
		if settings.MaxAttempts == upstream.DefaultGroup.MaxRetries+1 {
			settings.MaxAttempts = cmp.Or(r.DefaultAttempts, settings.MaxAttempts)
		}
		r.MaxAttempts = cmp.Or(max(r.MaxAttempts, 0), settings.MaxAttempts)
	}
	r.Signer = caller.Credentials
	messages, err := g.cfg.Consumers.Receive(ctx, r.Request)
	return Delivery{Messages: messages, name: r.Subscription}, err
}

func checkFilter(f wire.Filter) error {
	switch {
	case len(f.Expression) > maxFilter:
		return policy.Refuse(wire.BadSubscription, policy.ReasonSize,
			"the filter takes %d bytes, and the limit is %d; shorten it", len(f.Expression), maxFilter)
	case f.SQL && strings.TrimSpace(f.Expression) == "":
		return policy.Refuse(wire.BadSubscription, policy.ReasonMalformed, "the SQL filter is empty; give one")
	case f.Tags() != nil && len(f.Tags()) == 0:
		return policy.Refuse(wire.BadSubscription, policy.ReasonMalformed,
			"the filter %.80q names no tag; write * for all, or tags like a||b", f.Expression)
	}
	return nil
}

// Release gives back a delivery that has not reached its consumer.
func (g *Gateway) Release(ctx context.Context, d Delivery) {
	g.cfg.Consumers.Release(ctx, d.name, d.Messages)
}

// ConsumerStats returns what consumers have done since the start.
func (g *Gateway) ConsumerStats() *consume.Stats { return &g.cfg.Consumers.Stats }

// NewHolder returns a push consumer, for [consume.Request.Holder].
func (g *Gateway) NewHolder() *consume.Holder { return g.cfg.Consumers.NewHolder() }

// Ack is [consume.Service.Ack]. Like the next two, it is served while the server stops.
func (g *Gateway) Ack(ctx context.Context, from Origin, name leases.Subscription, handles []string) ([]error, error) {
	name, _, err := g.enterGroup(ctx, from, wire.AckMessage, name)
	if err != nil {
		return nil, err
	}
	return g.cfg.Consumers.Ack(ctx, name, handles)
}

// Hide is [consume.Service.Hide].
func (g *Gateway) Hide(
	ctx context.Context, from Origin, name leases.Subscription, handle string, d time.Duration, maxAttempts int32,
) error {
	name, _, err := g.enterGroup(ctx, from, wire.ChangeInvisibleTime, name)
	if err != nil {
		return err
	}
	return g.cfg.Consumers.Hide(ctx, name, handle, d, maxAttempts)
}

// DeadLetter is [consume.Service.DeadLetter].
func (g *Gateway) DeadLetter(ctx context.Context, from Origin, name leases.Subscription, handle string) error {
	name, caller, err := g.enterGroup(ctx, from, codec.SendMessageBack, name)
	if err != nil {
		return err
	}
	return g.cfg.Consumers.DeadLetter(ctx, name, caller.AccessKey, handle)
}

// Pull reads a queue for a consumer that keeps its own offsets.
func (g *Gateway) Pull(ctx context.Context, from Origin, req wire.PullRequest) (consume.Page, error) {
	if g.Draining() {
		return consume.Page{}, g.RefuseForStop()
	}
	name := leases.Subscription{Group: req.Group, Topic: req.Queue.Topic}
	name, caller, err := g.enterGroup(ctx, from, codec.PullMessage, name)
	req.Group = name.Group
	req.Queue.Topic = name.Topic
	if err := cmp.Or(err, checkFilter(req.Filter)); err != nil {
		return consume.Page{}, err
	}
	if err := g.checkQueue(ctx, req.Queue, caller); err != nil {
		return consume.Page{}, err
	}
	return g.cfg.Consumers.Pull(ctx, caller.Credentials, req)
}

// Offset returns where such a consumer is to start.
func (g *Gateway) Offset(ctx context.Context, from Origin, q wire.Queue, start consume.Start) (int64, error) {
	req := wire.AboutTopic(wire.SearchOffset, q.Topic)
	admission, err := g.enter(ctx, from, req)
	q.Topic = req.Fields.Get(wire.FieldTopic)
	if err := cmp.Or(err, g.CheckTopic(q.Topic)); err != nil {
		return 0, err
	}
	if err := g.checkQueue(ctx, q, admission.Caller); err != nil {
		return 0, err
	}
	return g.cfg.Consumers.Offset(ctx, admission.Caller.Credentials, q, start)
}

func (g *Gateway) checkQueue(ctx context.Context, q wire.Queue, caller auth.Caller) error {
	layout, err := g.layoutOf(ctx, q.Topic, caller)
	if err != nil {
		return err
	}
	if on, _ := layout.QueuesOn(q.Broker); q.ID < 0 || q.ID >= on.Read {
		return policy.Unavailable(policy.ReasonQueue,
			"topic %s has no queue %d on broker %.130q now; refresh the route",
			q.Topic, q.ID, q.Broker)
	}
	return nil
}

// HasReceivers is [consume.Service.HasReceivers]. The group has the broker's name.
func (g *Gateway) HasReceivers(group string) bool { return g.cfg.Consumers.HasReceivers(group) }
