package grpc

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/wire/v1pb"
)

// commandWait is well within the 60 s that ons-client gives a poll for commands.
const commandWait = 45 * time.Second

func (s *Server) serviceV1() *grpc.ServiceDesc {
	// Every reply has its status in its first field, except that of a poll for commands, which has none.
	d := dialect{failure: func(r *refusal) (proto.Message, error) { return &v1pb.Outcome{Common: r.v1()}, nil }}
	poll := dialect{failure: func(r *refusal) (proto.Message, error) { return nil, status.Error(r.grpcCode(), r.text) }}
	return &grpc.ServiceDesc{ServiceName: v1pb.Service, Streams: []grpc.StreamDesc{
		unary(s, d, "Heartbeat", (*call).heartbeatV1),
		unary(s, d, "HealthCheck", (*call).healthCheck),
		unary(s, poll, "PollCommand", (*call).pollCommand),
		unary(s, d, "NotifyClientTermination", (*call).terminateV1),
		unary(s, d, "QueryRoute", (*call).routeV1),

		unary(s, d, "SendMessage", (*call).sendV1),
		unary(s, d, "EndTransaction", (*call).endTransactionV1),

		unary(s, d, "QueryAssignment", (*call).assignV1),
		unary(s, d, "ReceiveMessage", (*call).receiveV1),
		unary(s, d, "AckMessage", (*call).ackV1),
		unary(s, d, "NackMessage", (*call).nack),
		unary(s, d, "ForwardMessageToDeadLetterQueue", (*call).deadLetterV1),
		unary(s, d, "QueryOffset", (*call).queryOffset),
		unary(s, d, "PullMessage", (*call).pull),
	}}
}

func okV1() *v1pb.ResponseCommon { return &v1pb.ResponseCommon{Status: &v1pb.Status{Message: "OK"}} }

func outcome(err error) (proto.Message, error) { return &v1pb.Outcome{Common: okV1()}, err }

func nameV1(r *v1pb.Resource) string {
	return gateway.InInstance(r.GetResourceNamespace(), r.GetName())
}

func (c *call) heartbeatV1(req *v1pb.HeartbeatRequest) (proto.Message, error) {
	known, err := c.conn.client(c.gateway, req.GetClientId())
	if err != nil {
		return nil, err
	}
	producerGroup := nameV1(req.GetProducerData().GetGroup())
	if producerGroup != "" {
		known.producer.Join(c.from.Identity, producerGroup, false)
	}
	known.maxAttempts.Store(req.GetConsumerData().GetDeadLetterPolicy().GetMaxDeliveryAttempts())
	c.list(req.GetClientId(), producerGroup, nameV1(req.GetConsumerData().GetGroup()))
	return outcome(nil)
}

func (c *call) healthCheck(*v1pb.Unread) (proto.Message, error) { return outcome(nil) }

func (c *call) terminateV1(req *v1pb.NotifyClientTerminationRequest) (proto.Message, error) {
	c.conn.forget(req.GetClientId())
	return outcome(nil)
}

// pollCommand brings a producer its check-backs.
func (c *call) pollCommand(req *v1pb.PollCommandRequest) (proto.Message, error) {
	known, err := c.conn.client(c.gateway, req.GetClientId())
	if err != nil {
		return nil, err
	}
	if c.gateway.Draining() { // or the client would ask again at once
		return nil, c.gateway.RefuseForStop()
	}
	ctx, cancel := c.waitForCommands()
	defer cancel()
	ctx, stop := context.WithTimeout(ctx, c.wait(durationpb.New(commandWait)))
	defer stop()
	check := known.producer.NextCheck(ctx)
	if check == nil {
		return &v1pb.PollCommandResponse{Type: &v1pb.PollCommandResponse_NoopCommand{NoopCommand: &v1pb.Unread{}}}, nil
	}
	instance, name := splitInstance(check.Topic)
	command := &v1pb.RecoverOrphanedTransactionCommand{
		OrphanedTransactionalMessage: c.messageV1(&v1pb.Resource{ResourceNamespace: instance, Name: name},
			&check.Message),
		TransactionId: check.TransactionID,
	}
	return &v1pb.PollCommandResponse{
		Type: &v1pb.PollCommandResponse_RecoverOrphanedTransactionCommand{RecoverOrphanedTransactionCommand: command},
	}, nil
}

func (c *call) routeV1(req *v1pb.QueryRouteRequest) (proto.Message, error) {
	partitions, err := c.partitions(req.GetTopic(), req.GetEndpoints())
	return &v1pb.QueryRouteResponse{Common: okV1(), Partitions: partitions}, err
}

// partitions is like [call.queueV2], for all of a topic's queues.
func (c *call) partitions(topic *v1pb.Resource, dialled *v1pb.Endpoints) (all []*v1pb.Partition, err error) {
	if len(dialled.GetAddresses()) == 0 {
		host := c.from.Host
		dialled = &v1pb.Endpoints{
			Scheme:    v1pb.AddressScheme(schemeOf(host.Addr())),
			Addresses: []*v1pb.Address{{Host: host.Addr().String(), Port: int32(host.Port())}},
		}
	}
	queues, err := c.gateway.Route(c.ctx, c.from, nameV1(topic))
	for _, q := range queues {
		all = append(all, &v1pb.Partition{
			Topic: topic, Id: q.ID, Permission: v1pb.Permission(permissionOf(q)),
			Broker: &v1pb.Broker{Name: text(q.Broker), Endpoints: dialled},
		})
	}
	return all, err
}

// messageV1 is given the topic as the client has named it.
func (c *call) messageV1(topic *v1pb.Resource, m *consume.Message) *v1pb.Message {
	out := c.outbound(m)
	system := &v1pb.SystemAttribute{
		MessageId: out.id, MessageType: v1pb.MessageType(out.kind - 1), Keys: out.keys,
		Tag: out.tag, MessageGroup: out.shardingKey, TraceContext: out.trace,
		BodyDigest:    &v1pb.Digest{Type: v1pb.DigestType_MD5, Checksum: out.digest},
		BornTimestamp: out.born, BornHost: out.bornHost, StoreTimestamp: out.stored, StoreHost: out.storeHost,
		PartitionId: m.Queue, PartitionOffset: m.QueueOffset, ReceiptHandle: m.Handle,
		DeliveryAttempt: max(m.Attempt, 1),
	}
	if out.due != nil {
		system.TimedDelivery = &v1pb.SystemAttribute_DeliveryTimestamp{DeliveryTimestamp: out.due}
	}
	return &v1pb.Message{Topic: topic, UserAttribute: out.properties, SystemAttribute: system, Body: m.Body}
}

func (c *call) messagesV1(topic *v1pb.Resource, messages []consume.Message) []*v1pb.Message {
	all := make([]*v1pb.Message, len(messages))
	for i := range messages {
		all[i] = c.messageV1(topic, &messages[i])
	}
	return all
}
