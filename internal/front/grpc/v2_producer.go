package grpc

import (
	"google.golang.org/protobuf/proto"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

const (
	maxMessagesInCall = 1024
	// maxMessageGroup is the limit of Apache's proxy.
	maxMessageGroup = 63
)

// sendV2 sends a call's messages in turn, and gives each an entry.
func (c *call) sendV2(req *v2pb.SendMessageRequest) (proto.Message, error) {
	if count := len(req.GetMessages()); count == 0 || count > maxMessagesInCall {
		return nil, refuse(v2pb.Code_MESSAGE_CORRUPTED, "the call has %d messages; send from 1 to %d",
			count, maxMessagesInCall)
	}
	if err := c.checkRoom(); err != nil {
		return nil, err
	}
	answer := &v2pb.SendMessageResponse{}
	failures := map[string]error{} // by message group
	for _, m := range req.GetMessages() {
		entry := &v2pb.SendResultEntry{MessageId: m.GetSystemProperties().GetMessageId()}
		key := m.GetSystemProperties().GetMessageGroup()
		err := failures[key]
		if err != nil {
			err = refuse(refusalOf(err).code, "not sent, since an earlier message of its message group has failed")
		} else if err = c.sendOneV2(m, entry); err != nil && key != "" {
			failures[key] = err
		}
		entry.Status = statusV2(err)
		answer.Entries = append(answer.Entries, entry)
		answer.Status = combine(answer.GetStatus(), entry.GetStatus())
	}
	return answer, nil
}

// combine returns a call's status, given that of its earlier entries, or nil, and that of one more.
func combine(earlier, next *v2pb.Status) *v2pb.Status {
	switch {
	case earlier == nil:
		return next
	case earlier.GetCode() != next.GetCode():
		return &v2pb.Status{Code: v2pb.Code_MULTIPLE_RESULTS, Message: "the entries differ in their status"}
	}
	return earlier
}

func (c *call) sendOneV2(m *v2pb.Message, entry *v2pb.SendResultEntry) error {
	in, err := inboundV2(m)
	if err != nil {
		return err
	}
	in.topic = c.nameV2(m.GetTopic())
	in.group = in.topic
	sent, transaction, err := c.submit(&in)
	if err != nil {
		return err
	}
	entry.Offset = sent.QueueOffset
	entry.TransactionId = transaction
	entry.RecallHandle = text(sent.RecallHandle)
	if !in.half {
		return nil
	}
	if known, err := c.clientV2(); err == nil && known.isProducer.Load() { // others have no stream to be asked on
		known.producer.Join(c.from.Identity, in.group, true)
	}
	return nil
}

// inboundV2 leaves out the topic and the group, whose names depend on the call.
func inboundV2(m *v2pb.Message) (inbound, error) {
	system := m.GetSystemProperties()
	kind := system.GetMessageType()
	switch {
	case kind > v2pb.MessageType_TRANSACTION:
		return inbound{}, refuse(v2pb.Code_UNSUPPORTED, "messages of type %s are not served; send another type", kind)
	case len(system.GetMessageGroup()) > maxMessageGroup:
		return inbound{}, refuse(v2pb.Code_ILLEGAL_MESSAGE_GROUP,
			"the message group takes %d bytes, and the limit is %d; shorten it",
			len(system.GetMessageGroup()), maxMessageGroup)
	}
	return inbound{
		id: system.GetMessageId(), tag: system.GetTag(), keys: system.GetKeys(),
		shardingKey: system.GetMessageGroup(), trace: system.GetTraceContext(), properties: m.GetUserProperties(),
		body: m.GetBody(), compressed: system.GetBodyEncoding() == v2pb.Encoding_GZIP,
		born: system.GetBornTimestamp(), bornHost: system.GetBornHost(),
		due: system.GetDeliveryTimestamp(), dueProperty: compat.PropertyDeliverAt,
		half: kind == v2pb.MessageType_TRANSACTION, immunity: system.GetOrphanedTransactionRecoveryDuration(),
	}, nil
}

func (c *call) endTransactionV2(req *v2pb.EndTransactionRequest) (proto.Message, error) {
	resolution := req.GetResolution()
	answer := &v2pb.EndTransactionResponse{Status: okV2()}
	if resolution != v2pb.TransactionResolution_COMMIT && resolution != v2pb.TransactionResolution_ROLLBACK {
		return answer, nil // a checker does not know yet, and will be asked again
	}
	return answer, c.gateway.EndTransaction(c.ctx, c.from, req.GetTransactionId(),
		resolution == v2pb.TransactionResolution_COMMIT, req.GetSource() == v2pb.TransactionSource_SOURCE_SERVER_CHECK)
}

func (c *call) recall(req *v2pb.RecallMessageRequest) (proto.Message, error) {
	id, err := c.gateway.Withdraw(c.ctx, c.from, c.nameV2(req.GetTopic()), req.GetRecallHandle())
	return &v2pb.RecallMessageResponse{Status: okV2(), MessageId: text(id)}, err
}
