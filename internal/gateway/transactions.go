package gateway

import (
	"cmp"
	"context"
	"encoding/base64"
	"strconv"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/packed"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	transactionVersion = 1
	maxTransactionID   = 2048

	sysCommit   = 8
	sysRollBack = 12

	reasonTransactionID policy.Reason = "transaction id"
)

// transaction is all that a broker needs to end one. It travels in the id, so any replica can end it.
type transaction struct {
	broker, topic, group, uniqueKey string
	number, logOffset               int64
}

func (t *transaction) id() string {
	b := packed.AppendInts(nil, transactionVersion, t.number, t.logOffset)
	return base64.RawURLEncoding.EncodeToString(packed.AppendTexts(b, t.broker, t.topic, t.group, t.uniqueKey))
}

func parseTransaction(id string) (transaction, error) {
	b, err := base64.RawURLEncoding.DecodeString(id[:min(len(id), maxTransactionID)])
	r := packed.Reader{Rest: b}
	version := r.Int()
	t := transaction{
		number: r.Int(), logOffset: r.Int(), broker: r.Text(), topic: r.Text(), group: r.Text(), uniqueKey: r.Text(),
	}
	if err != nil || r.Err != nil || version != transactionVersion || len(r.Rest) > 0 {
		return t, policy.Illegal(reasonTransactionID,
			"%.60q is not a transaction's id; pass on the one that the send returned", id)
	}
	return t, nil
}

// SendHalf is [Gateway.Send] for the first half of a transaction. It also returns the transaction's id.
func (g *Gateway) SendHalf(ctx context.Context, from Origin, half codec.Send) (Sent, string, error) {
	half.SysFlag |= codec.SysPrepared
	half.Properties.Set(codec.PropertyTransaction, "true")
	half.Properties.Set(codec.PropertyProducerGroup, half.Group)
	sent, err := g.Send(ctx, from, half)
	if err != nil {
		return sent, "", err
	}
	stored, err := codec.ParseOffsetID(sent.ID)
	t := transaction{
		broker: sent.Broker, topic: half.Topic, group: half.Group, number: sent.QueueOffset, logOffset: stored.Offset,
		uniqueKey: half.Properties.Get(codec.PropertyUniqueKey),
	}
	return sent, t.id(), err
}

// EndTransaction returns once the broker has taken the decision. onCheck says that it answers a check-back.
func (g *Gateway) EndTransaction(ctx context.Context, from Origin, id string, commit, onCheck bool) error {
	t, err := parseTransaction(id)
	if err != nil {
		return err
	}
	decision := sysRollBack
	if commit {
		decision = sysCommit
	}
	req := wire.AboutTopic(codec.EndTransaction, t.topic,
		wire.Field(wire.FieldProducerGroup, t.group), codec.Int("tranStateTableOffset", t.number),
		codec.Int("commitLogOffset", t.logOffset), codec.Int("commitOrRollback", decision),
		wire.Field("fromTransactionCheck", strconv.FormatBool(onCheck)),
		wire.Field("msgId", t.uniqueKey), wire.Field("transactionId", t.uniqueKey),
		wire.Field(wire.FieldBroker, t.broker))
	admission, err := g.enter(ctx, from, req)
	if err := cmp.Or(err, g.CheckTopic(req.Fields.Get(wire.FieldTopic))); err != nil {
		return err
	}
	reply, err := g.callFor(ctx, admission, t.broker, req)
	switch {
	case err != nil:
		return err
	case reply.Code.IsStored():
		return nil
	case compat.IsBusy(reply) || compat.IsACLRefusal(reply):
		return refusalOf(reply, nil)
	}
	return policy.Illegal(reasonTransactionID, "broker %s has not ended the transaction of message %.130q: "+
		"%s: %.300s; if it is still open, the broker will ask about it", t.broker, t.uniqueKey,
		wire.DescribeCode(reply.Code), reply.Remark)
}

// callFor passes an admitted request on to a broker.
func (g *Gateway) callFor(ctx context.Context, a Admission, broker string, req *codec.Command) (*codec.Command, error) {
	g.Sign(req, a.Caller, broker, true)
	reply, err := g.cfg.Upstream.Call(ctx, broker, req)
	if err != nil {
		g.Counters.Outage.Add(1)
		return nil, policy.Unavailable(policy.ReasonUpstream,
			"broker %.130q did not answer, and may or may not have done it; try again", broker)
	}
	return reply, nil
}

// Withdraw recalls a delayed message, from tminus or from the broker that holds it. It returns the message's id.
func (g *Gateway) Withdraw(ctx context.Context, from Origin, topic, text string) (string, error) {
	handle, err := codec.ParseRecallHandle(text)
	if err != nil {
		return "", policy.Refuse(codec.InvalidParameter, policy.ReasonMalformed, "%v", err)
	}
	req := wire.AboutTopic(codec.RecallMessage, topic,
		wire.Field("recallHandle", text), wire.Field(wire.FieldBroker, handle.Broker))
	admission, err := g.enter(ctx, from, req)
	topic = req.Fields.Get(wire.FieldTopic)
	if err := cmp.Or(err, g.CheckTopic(topic)); err != nil {
		return "", err
	}
	if handle.HeldID != "" {
		return g.Recall(ctx, admission.Caller, from.Client, from.Protocol, topic, handle)
	}
	reply, err := g.callFor(ctx, admission, handle.Broker, req)
	if err != nil || reply.Code != codec.Success {
		return "", refusalOf(reply, err)
	}
	return reply.Fields.Get("msgId"), nil
}
