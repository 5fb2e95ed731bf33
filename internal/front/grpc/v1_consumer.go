package grpc

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/internal/wire/v1pb"
)

// firstRetryLevel is 10 s on the default table, as on ONS. Each further retry takes the next level.
const firstRetryLevel = 3

func subscriptionV1(group, topic *v1pb.Resource) leases.Subscription {
	return leases.Subscription{Group: nameV1(group), Topic: nameV1(topic)}
}

func filterV1(f *v1pb.FilterExpression) wire.Filter {
	return wire.Filter{Expression: f.GetExpression(), SQL: f.GetType() == v1pb.FilterType_SQL}
}

func queueV1(p *v1pb.Partition) wire.Queue {
	return wire.Queue{Topic: nameV1(p.GetTopic()), Broker: p.GetBroker().GetName(), ID: p.GetId()}
}

// waitV1 waits even when it is asked not to. ons-client always asks so, and would spin.
func (c *call) waitV1(asked *durationpb.Duration) time.Duration {
	if asked.AsDuration() <= 0 {
		asked = nil
	}
	return c.wait(asked)
}

// assignV1 gives every consumer every queue, since the call does not say whether it keeps the order.
func (c *call) assignV1(req *v1pb.QueryAssignmentRequest) (proto.Message, error) {
	partitions, err := c.partitions(req.GetTopic(), req.GetEndpoints())
	answer := &v1pb.QueryAssignmentResponse{Common: okV1()}
	for _, p := range partitions {
		if p.GetPermission()&v1pb.Permission_READ != 0 {
			answer.Assignments = append(answer.Assignments, &v1pb.Assignment{Partition: p})
		}
	}
	return answer, err
}

func (c *call) receiveV1(req *v1pb.ReceiveMessageRequest) (proto.Message, error) {
	known, err := c.conn.client(c.gateway, req.GetClientId())
	if err := cmp.Or(err, c.checkRoom()); err != nil {
		return nil, err
	}
	partition := req.GetPartition()
	r := consume.Request{
		Subscription: subscriptionV1(req.GetGroup(), partition.GetTopic()),
		View:         consume.View{Filter: filterV1(req.GetFilterExpression()), Ordered: req.GetFifoFlag()},
		Queue:        leases.Queue{Broker: partition.GetBroker().GetName(), ID: partition.GetId()},
		Most:         int(req.GetBatchSize()), Wait: c.waitV1(req.GetAwaitTime()),
		Invisible: req.GetInvisibleDuration().AsDuration(), MaxAttempts: known.maxAttempts.Load(),
	}
	switch req.GetConsumePolicy() {
	case v1pb.ConsumePolicy_PLAYBACK:
		r.Start = consume.Oldest
	case v1pb.ConsumePolicy_TARGET_TIMESTAMP:
		r.Start = startAt(req.GetInitializationTimestamp())
	case v1pb.ConsumePolicy_RESUME, v1pb.ConsumePolicy_DISCARD:
	}
	delivery, err := c.gateway.Receive(c.ctx, c.from, gateway.Receive{Request: r})
	if err != nil {
		return nil, err
	}
	err = c.reserve(delivery.Messages)
	if err == nil {
		err = c.send(&v1pb.ReceiveMessageResponse{
			Common: okV1(), Messages: c.messagesV1(partition.GetTopic(), delivery.Messages),
			DeliveryTimestamp: timestamppb.Now(), InvisibleDuration: req.GetInvisibleDuration(),
		})
	}
	if err != nil {
		c.gateway.Release(c.ctx, delivery)
	}
	return nil, err
}

func startAt(t *timestamppb.Timestamp) consume.Start {
	if millis := t.AsTime().UnixMilli(); millis > 0 {
		return consume.Start(millis)
	}
	return consume.Oldest
}

// outcomeUnlessStale answers OK to a stale handle. An ordered consumer repeats its call until it gets that.
func outcomeUnlessStale(err error) (proto.Message, error) {
	if isStale(err) {
		stale := &v1pb.Status{Message: "nothing was done: " + err.Error()}
		return &v1pb.Outcome{Common: &v1pb.ResponseCommon{Status: stale}}, nil
	}
	return outcome(err)
}

func (c *call) ackV1(req *v1pb.AckMessageRequest) (proto.Message, error) {
	name := subscriptionV1(req.GetGroup(), req.GetTopic())
	errs, err := c.gateway.Ack(c.ctx, c.from, name, []string{req.GetReceiptHandle()})
	return outcomeUnlessStale(cmp.Or(err, cmp.Or(errs...)))
}

// nack has a message come again after the wait of its attempt, or makes it a dead letter after the last.
func (c *call) nack(req *v1pb.FailureRequest) (proto.Message, error) {
	attempt, limit := req.GetDeliveryAttempt(), req.GetMaxDeliveryAttempts()
	if limit > 0 && attempt >= limit {
		return c.deadLetterV1(req)
	}
	name := subscriptionV1(req.GetGroup(), req.GetTopic())
	group, err := c.gateway.Group(c.ctx, c.from, name)
	if err != nil {
		return nil, err
	}
	wait := min(group.Levels.Duration(firstRetryLevel+int(max(attempt, 1))-1), consume.MaxInvisible)
	return outcome(c.gateway.Hide(c.ctx, c.from, name, req.GetReceiptHandle(), wait, limit))
}

func (c *call) deadLetterV1(req *v1pb.FailureRequest) (proto.Message, error) {
	name := subscriptionV1(req.GetGroup(), req.GetTopic())
	return outcomeUnlessStale(c.gateway.DeadLetter(c.ctx, c.from, name, req.GetReceiptHandle()))
}

// queryOffset and pull serve broadcast and pull consumers, which keep their own offsets.
func (c *call) queryOffset(req *v1pb.QueryOffsetRequest) (proto.Message, error) {
	start := consume.Oldest
	switch req.GetPolicy() {
	case v1pb.QueryOffsetPolicy_END:
		start = consume.Newest
	case v1pb.QueryOffsetPolicy_TIME_POINT:
		start = startAt(req.GetTimePoint())
	case v1pb.QueryOffsetPolicy_BEGINNING:
	}
	offset, err := c.gateway.Offset(c.ctx, c.from, queueV1(req.GetPartition()), start)
	return &v1pb.QueryOffsetResponse{Common: okV1(), Offset: offset}, err
}

func (c *call) pull(req *v1pb.PullMessageRequest) (proto.Message, error) {
	if err := c.checkRoom(); err != nil {
		return nil, err
	}
	page, err := c.gateway.Pull(c.ctx, c.from, wire.PullRequest{
		Group: nameV1(req.GetGroup()), Queue: queueV1(req.GetPartition()), Offset: max(req.GetOffset(), 0),
		Filter: filterV1(req.GetFilterExpression()), Most: int(req.GetBatchSize()), Wait: c.waitV1(req.GetAwaitTime()),
	})
	if err := cmp.Or(err, c.reserve(page.Messages)); err != nil {
		return nil, err
	}
	return &v1pb.PullMessageResponse{
		Common: okV1(), MinOffset: page.First, NextOffset: page.Next, MaxOffset: page.End,
		Messages: c.messagesV1(req.GetPartition().GetTopic(), page.Messages),
	}, nil
}
