package grpc

import (
	"errors"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// anyQueue stands for all queues of all brokers, so a push consumer's one loop outlasts any change of route.
var anyQueue = gateway.Queue{Broker: "tminus", ID: -1, Read: true, Write: true}

// assignV2 gives a consumer of an ordered group a loop for each queue, so that one queue holds up no other.
func (c *call) assignV2(req *v2pb.QueryAssignmentRequest) (proto.Message, error) {
	name := c.subscriptionV2(req.GetGroup(), req.GetTopic())
	group, err := c.gateway.Group(c.ctx, c.from, name)
	if err != nil {
		return nil, err
	}
	queues, err := c.gateway.Route(c.ctx, c.from, name.Topic)
	if !group.Ordered {
		queues = []gateway.Queue{anyQueue}
	}
	answer := &v2pb.QueryAssignmentResponse{Status: okV2()}
	for _, q := range queues {
		if q.Read {
			assignment := &v2pb.Assignment{MessageQueue: c.queueV2(req.GetTopic(), q, req.GetEndpoints())}
			answer.Assignments = append(answer.Assignments, assignment)
		}
	}
	return answer, err
}

func (c *call) receiveV2(req *v2pb.ReceiveMessageRequest) (proto.Message, error) {
	if err := c.checkRoom(); err != nil {
		return nil, err
	}
	queue := req.GetMessageQueue()
	filter := req.GetFilterExpression()
	r := consume.Request{
		Subscription: c.subscriptionV2(req.GetGroup(), queue.GetTopic()),
		Most:         int(req.GetBatchSize()), Wait: c.wait(req.GetLongPollingTimeout()),
		Invisible: req.GetInvisibleDuration().AsDuration(),
	}
	r.Filter = wire.Filter{Expression: filter.GetExpression(), SQL: filter.GetType() == v2pb.FilterType_SQL}
	if req.GetAutoRenew() {
		known, err := c.clientV2()
		if err != nil {
			return nil, err
		}
		r.Holder = known.holder
		r.ID = wire.Short(req.GetAttemptId())
		// A simple consumer names the queues in turn, and would wait on an empty one.
		if queue.GetId() >= 0 {
			r.Queue = leases.Queue{Broker: queue.GetBroker().GetName(), ID: queue.GetId()}
		}
	}
	delivery, err := c.gateway.Receive(c.ctx, c.from, gateway.Receive{Request: r, OrderAsGroup: true})
	if err != nil {
		return nil, err
	}
	if len(delivery.Messages) == 0 {
		none := &v2pb.Status{Code: v2pb.Code_MESSAGE_NOT_FOUND, Message: "no new message"}
		return &v2pb.ReceiveMessageResponse{Content: &v2pb.ReceiveMessageResponse_Status{Status: none}}, nil
	}
	// Clients pass nothing on to their application unless the whole stream arrives.
	if err = c.sendMessagesV2(queue.GetTopic(), delivery.Messages, req.GetInvisibleDuration()); err != nil {
		c.gateway.Release(c.ctx, delivery)
	}
	return nil, err
}

func (c *call) sendMessagesV2(topic *v2pb.Resource, messages []consume.Message, invisible *durationpb.Duration) error {
	if err := c.reserve(messages); err != nil {
		return err
	}
	replies := []*v2pb.ReceiveMessageResponse{
		{Content: &v2pb.ReceiveMessageResponse_Status{Status: okV2()}},
		{Content: &v2pb.ReceiveMessageResponse_DeliveryTimestamp{DeliveryTimestamp: timestamppb.Now()}},
	}
	for i := range messages {
		m := c.messageV2(topic, &messages[i])
		m.SystemProperties.InvisibleDuration = invisible
		content := &v2pb.ReceiveMessageResponse_Message{Message: m}
		replies = append(replies, &v2pb.ReceiveMessageResponse{Content: content})
	}
	for _, r := range replies {
		if err := c.send(r); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) ackV2(req *v2pb.AckMessageRequest) (proto.Message, error) {
	handles := make([]string, len(req.GetEntries()))
	for i, entry := range req.GetEntries() {
		handles[i] = entry.GetReceiptHandle()
	}
	if len(handles) == 0 {
		return nil, refuse(v2pb.Code_BAD_REQUEST, "the call names no receipt handle")
	}
	errs, err := c.gateway.Ack(c.ctx, c.from, c.subscriptionV2(req.GetGroup(), req.GetTopic()), handles)
	if err != nil {
		return nil, err
	}
	answer := &v2pb.AckMessageResponse{}
	for i, entry := range req.GetEntries() {
		// A handle outlasts its first deadline here, so a repeat cannot be told from a late answer.
		if errors.Is(errs[i], consume.ErrEnded) {
			errs[i] = nil
		}
		status := statusV2(errs[i])
		answer.Entries = append(answer.Entries,
			&v2pb.AckMessageResultEntry{MessageId: entry.GetMessageId(), ReceiptHandle: handles[i], Status: status})
		answer.Status = combine(answer.GetStatus(), status)
	}
	return answer, nil
}

// changeInvisible returns the handle even after an error, since clients replace theirs with it.
func (c *call) changeInvisible(req *v2pb.ChangeInvisibleDurationRequest) (proto.Message, error) {
	name := c.subscriptionV2(req.GetGroup(), req.GetTopic())
	err := c.gateway.Hide(c.ctx, c.from, name, req.GetReceiptHandle(), req.GetInvisibleDuration().AsDuration(), 0)
	return &v2pb.ChangeInvisibleDurationResponse{Status: statusV2(err), ReceiptHandle: req.GetReceiptHandle()}, nil
}

func (c *call) deadLetterV2(req *v2pb.ForwardMessageToDeadLetterQueueRequest) (proto.Message, error) {
	err := c.gateway.DeadLetter(c.ctx, c.from, c.subscriptionV2(req.GetGroup(), req.GetTopic()), req.GetReceiptHandle())
	if isStale(err) { // a client repeats this call for ever, until it is answered OK
		stale := &v2pb.Status{Code: v2pb.Code_OK, Message: "nothing was done: " + err.Error()}
		return &v2pb.ForwardMessageToDeadLetterQueueResponse{Status: stale}, nil
	}
	return &v2pb.ForwardMessageToDeadLetterQueueResponse{Status: okV2()}, err
}
