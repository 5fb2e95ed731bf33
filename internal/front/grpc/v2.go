package grpc

import (
	"net/netip"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

func (s *Server) serviceV2() *grpc.ServiceDesc {
	d := dialect{
		// Every reply has its status in its first field.
		failure:   func(r *refusal) (proto.Message, error) { return &v2pb.HeartbeatResponse{Status: r.v2()}, nil },
		pickQueue: gateway.PickAsApache,
	}
	telemetry := s.stream(d, "Telemetry", (*call).telemetry)
	telemetry.ClientStreams = true
	telemetry.ServerStreams = true
	receive := unary(s, d, "ReceiveMessage", (*call).receiveV2)
	receive.ServerStreams = true
	return &grpc.ServiceDesc{ServiceName: v2pb.Service, Streams: []grpc.StreamDesc{
		telemetry,
		unary(s, d, "Heartbeat", (*call).heartbeatV2),
		unary(s, d, "NotifyClientTermination", (*call).terminateV2),
		unary(s, d, "QueryRoute", (*call).routeV2),

		unary(s, d, "SendMessage", (*call).sendV2),
		unary(s, d, "EndTransaction", (*call).endTransactionV2),
		unary(s, d, "RecallMessage", (*call).recall),

		unary(s, d, "QueryAssignment", (*call).assignV2),
		receive,
		unary(s, d, "AckMessage", (*call).ackV2),
		unary(s, d, "ChangeInvisibleDuration", (*call).changeInvisible),
		unary(s, d, "ForwardMessageToDeadLetterQueue", (*call).deadLetterV2),
	}}
}

func okV2() *v2pb.Status { return &v2pb.Status{Code: v2pb.Code_OK, Message: "OK"} }

func statusV2(err error) *v2pb.Status {
	if err != nil {
		return refusalOf(err).v2()
	}
	return okV2()
}

const instancePrefix = "MQ_INST_"

// nameV2 drops a namespace, as Apache's proxy does, unless it is an ONS instance id.
func (c *call) nameV2(r *v2pb.Resource) string {
	namespace := r.GetResourceNamespace()
	if namespace == "" { // in most of its calls, Node.js has it only in the metadata
		namespace = c.header("x-mq-namespace")
	}
	if strings.HasPrefix(namespace, instancePrefix) {
		return gateway.InInstance(namespace, r.GetName())
	}
	return r.GetName()
}

func (c *call) subscriptionV2(group, topic *v2pb.Resource) leases.Subscription {
	return leases.Subscription{Group: c.nameV2(group), Topic: c.nameV2(topic)}
}

func (c *call) clientID() string { return c.header("x-mq-client-id") }

func (c *call) clientV2() (*client, error) { return c.conn.client(c.gateway, c.clientID()) }

func (c *call) heartbeatV2(*v2pb.HeartbeatRequest) (proto.Message, error) {
	_, err := c.clientV2()
	return &v2pb.HeartbeatResponse{Status: okV2()}, err
}

func (c *call) terminateV2(*v2pb.NotifyClientTerminationRequest) (proto.Message, error) {
	c.conn.forget(c.clientID())
	return &v2pb.NotifyClientTerminationResponse{Status: okV2()}, nil
}

func (c *call) routeV2(req *v2pb.QueryRouteRequest) (proto.Message, error) {
	topic := c.nameV2(req.GetTopic())
	queues, err := c.gateway.Route(c.ctx, c.from, topic)
	if err != nil {
		return nil, err
	}
	// A producer asks again for each topic that it has sent to, so this replica learns them after a restart.
	if known, err := c.clientV2(); err == nil && known.isProducer.Load() {
		known.producer.Join(c.from.Identity, topic, false)
	}
	answer := &v2pb.QueryRouteResponse{Status: okV2()}
	for _, q := range queues {
		answer.MessageQueues = append(answer.MessageQueues, c.queueV2(req.GetTopic(), q, req.GetEndpoints()))
	}
	return answer, nil
}

var everyType = []v2pb.MessageType{
	v2pb.MessageType_NORMAL, v2pb.MessageType_FIFO, v2pb.MessageType_DELAY, v2pb.MessageType_TRANSACTION,
}

// permissionOf has the numbers of v1. Those of v2 are one higher.
func permissionOf(q gateway.Queue) (permission int32) {
	if q.Read {
		permission |= 1
	}
	if q.Write {
		permission |= 2
	}
	return permission
}

// queueV2 names the endpoints that the client has dialled, so any mapping of ports and addresses works.
func (c *call) queueV2(topic *v2pb.Resource, q gateway.Queue, dialled *v2pb.Endpoints) *v2pb.MessageQueue {
	if len(dialled.GetAddresses()) == 0 {
		host := c.from.Host
		dialled = &v2pb.Endpoints{
			Scheme:    v2pb.AddressScheme(schemeOf(host.Addr()) + 1),
			Addresses: []*v2pb.Address{{Host: host.Addr().String(), Port: int32(host.Port())}},
		}
	}
	return &v2pb.MessageQueue{
		Topic: topic, Id: q.ID, Permission: v2pb.Permission(permissionOf(q) + 1), AcceptMessageTypes: everyType,
		Broker: &v2pb.Broker{Name: text(q.Broker), Endpoints: dialled},
	}
}

// schemeOf has the numbers of v1. Those of v2 are one higher.
func schemeOf(ip netip.Addr) int32 {
	if ip.Is6() {
		return 1
	}
	return 0
}

// messageV2 is given the topic as the client has named it.
func (c *call) messageV2(topic *v2pb.Resource, m *consume.Message) *v2pb.Message {
	out := c.outbound(m)
	system := &v2pb.SystemProperties{
		MessageId: out.id, MessageType: out.kind, Keys: out.keys,
		Tag: optional(out.tag), MessageGroup: optional(out.shardingKey), TraceContext: optional(out.trace),
		BodyDigest: &v2pb.Digest{Type: v2pb.DigestType_MD5, Checksum: out.digest}, BodyEncoding: v2pb.Encoding_IDENTITY,
		BornTimestamp: out.born, BornHost: out.bornHost, StoreTimestamp: out.stored, StoreHost: out.storeHost,
		DeliveryTimestamp: out.due, QueueId: m.Queue, QueueOffset: new(m.QueueOffset),
		ReceiptHandle: optional(m.Handle), DeliveryAttempt: new(max(m.Attempt, 1)),
	}
	if strings.HasPrefix(m.Topic, compat.DeadLetterPrefix) {
		origin := text(m.Properties.Get(wire.PropertyRetryTopic))
		system.DeadLetterQueue = &v2pb.DeadLetterQueue{Topic: origin, MessageId: out.id}
	}
	return &v2pb.Message{Topic: topic, UserProperties: out.properties, SystemProperties: system, Body: m.Body}
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// splitInstance is the reverse of [gateway.InInstance].
func splitInstance(topic string) (instance, name string) {
	if instance, name, found := strings.Cut(topic, "%"); found && instance != "" {
		return text(instance), text(name)
	}
	return "", text(topic)
}
