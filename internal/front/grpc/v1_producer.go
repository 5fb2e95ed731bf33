package grpc

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/wire/v1pb"
)

// timedPrefix starts the transaction id of a message that is no half. A topic and a recall handle follow.
//
// If a message in a transaction has a delivery time, ons-client 2.0 sends it as a plain timed one, and still
// commits or rolls it back. Nothing in the send tells it apart, so no check-back is possible. But a rollback can
// recall it.
const timedPrefix = "timed "

func (c *call) sendV1(req *v1pb.SendMessageRequest) (proto.Message, error) {
	if err := c.checkRoom(); err != nil {
		return nil, err
	}
	in := inboundV1(req.GetMessage())
	sent, transaction, err := c.submit(&in)
	if !in.half && sent.RecallHandle != "" {
		transaction = timedPrefix + in.topic + " " + sent.RecallHandle
	}
	return &v1pb.SendMessageResponse{Common: okV1(), MessageId: in.id, TransactionId: transaction}, err
}

// inboundV1 writes a delivery time as ons-client 1.x does, whose consumers then read it.
func inboundV1(m *v1pb.Message) inbound {
	system := m.GetSystemAttribute()
	topic := nameV1(m.GetTopic())
	isBlank := func(key string) bool { return strings.TrimSpace(key) == "" } // as ons-client sends an absent key
	return inbound{
		topic: topic, group: cmp.Or(nameV1(system.GetProducerGroup()), topic),
		id: system.GetMessageId(), tag: system.GetTag(), keys: slices.DeleteFunc(system.GetKeys(), isBlank),
		shardingKey: system.GetMessageGroup(), trace: system.GetTraceContext(), properties: m.GetUserAttribute(),
		body: m.GetBody(), compressed: system.GetBodyEncoding() == v1pb.Encoding_GZIP,
		born: system.GetBornTimestamp(), bornHost: system.GetBornHost(),
		due: system.GetDeliveryTimestamp(), dueProperty: compat.PropertyStartDeliverTime, level: system.GetDelayLevel(),
		half:     system.GetMessageType() == v1pb.MessageType_TRANSACTION,
		immunity: system.GetOrphanedTransactionRecoveryPeriod(),
	}
}

func (c *call) endTransactionV1(req *v1pb.EndTransactionRequest) (proto.Message, error) {
	commit := req.GetResolution() == v1pb.EndTransactionRequest_COMMIT
	timed, isTimed := strings.CutPrefix(req.GetTransactionId(), timedPrefix)
	switch {
	case isTimed && commit:
		return outcome(nil)
	case isTimed:
		topic, handle, _ := strings.Cut(timed, " ")
		_, err := c.gateway.Withdraw(c.ctx, c.from, topic, handle)
		return outcome(err)
	}
	checked := req.GetSource() == v1pb.EndTransactionRequest_SERVER_CHECK
	return outcome(c.gateway.EndTransaction(c.ctx, c.from, req.GetTransactionId(), commit, checked))
}
