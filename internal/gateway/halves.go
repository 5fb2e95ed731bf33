package gateway

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// KeepHalf is [Gateway.Send] for a half that has no producer group. It returns the handle with which
// to decide it. If that has not happened after checkAfter, [Gateway.ReceiveHalves] offers it.
func (g *Gateway) KeepHalf(
	ctx context.Context, from Origin, half codec.Send, checkAfter time.Duration,
) (handle string, err error) {
	half.SysFlag |= codec.SysPrepared
	sent, err := g.send(ctx, from, half, true)
	if err != nil {
		return "", err
	}
	if sent.Half == 0 { // an interceptor has answered
		return "", policy.Unavailable(policy.ReasonUpstream, "the half was not stored; try again")
	}
	kept := consume.Half{Broker: sent.Broker, Offset: sent.QueueOffset, ID: int64(sent.Half)}
	return g.cfg.Consumers.AddHalf(ctx, sent.topic, kept, checkAfter)
}

// enterHalves checks the right to send to a topic, at tminus and at its brokers, and returns its name there.
// Whoever decides a half publishes it, so the right to read is not enough.
func (g *Gateway) enterHalves(ctx context.Context, from Origin, topic string) (string, error) {
	req := wire.AboutTopic(codec.EndTransaction, topic)
	admission, err := g.enter(ctx, from, req)
	topic = req.Fields.Get(wire.FieldTopic)
	if err := cmp.Or(err, g.CheckTopic(topic)); err != nil {
		return "", err
	}
	layout, err := g.layoutOf(ctx, topic, admission.Caller)
	if err != nil {
		return "", err
	}
	// One broker that allows it is enough, so that another's outage holds up no decision.
	for _, q := range layout.Queues {
		err = g.cfg.Upstream.MaySend(ctx, q.Broker, topic, admission.Caller.Credentials)
		if err == nil || ProblemOf(err) != Unavailable {
			break
		}
	}
	return topic, err
}

// ReceiveHalves is [Gateway.Receive] for the undecided halves of a topic. The group does not matter.
func (g *Gateway) ReceiveHalves(ctx context.Context, from Origin, r consume.Request) (Delivery, error) {
	if g.Draining() {
		return Delivery{}, g.RefuseForStop()
	}
	topic, err := g.enterHalves(ctx, from, r.Topic)
	if err != nil {
		return Delivery{}, err
	}
	r.Subscription = leases.Subscription{Topic: topic}
	r.View = consume.View{}
	r.MaxAttempts = math.MaxInt32
	messages, err := g.cfg.Consumers.Receive(ctx, r)
	return Delivery{Messages: messages, name: r.Subscription}, err
}

// DecideHalf commits a kept half, or rolls it back.
func (g *Gateway) DecideHalf(ctx context.Context, from Origin, topic, handle string, commit bool) error {
	topic, err := g.enterHalves(ctx, from, topic)
	switch {
	case err != nil:
		return err
	case commit:
		return g.cfg.Consumers.CommitHalf(ctx, topic, handle)
	}
	return g.cfg.Consumers.RollBackHalf(ctx, topic, handle)
}
