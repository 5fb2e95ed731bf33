package grpcclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// Refusal is an answer of v2 whose status is not OK.
type Refusal struct {
	Method string
	Code   v2pb.Code
	Text   string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("%s was answered with status %d: %.300q", r.Method, r.Code, r.Text)
}

// StatusError returns a [*Refusal], or nil for OK.
func StatusError(method string, status *v2pb.Status) error {
	if status.GetCode() == v2pb.Code_OK {
		return nil
	}
	return &Refusal{Method: method, Code: status.GetCode(), Text: status.GetMessage()}
}

// IsRefusal reports whether err is a [*Refusal] with that code.
func IsRefusal(err error, code v2pb.Code) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && r.Code == code
}

// Reply is any reply of v2.
type Reply interface {
	proto.Message
	GetStatus() *v2pb.Status
}

// Do is [Client.Call], and returns a [*Refusal] for a status that is not OK.
func (c *Client) Do(ctx context.Context, method string, req proto.Message, reply Reply) error {
	if err := c.Call(ctx, method, req, reply); err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	return StatusError(method, reply.GetStatus())
}

// Endpoints returns the address that the client dials, as requests name it.
func (c *Client) Endpoints() *v2pb.Endpoints {
	// An address that cannot be read fails every call.
	host, portText, _ := net.SplitHostPort(c.cfg.Addr)
	port, _ := strconv.ParseUint(portText, 10, 16)
	scheme := v2pb.AddressScheme_DOMAIN_NAME
	if ip, _ := netip.ParseAddr(host); ip.Is4() {
		scheme = v2pb.AddressScheme_IPv4
	} else if ip.Is6() {
		scheme = v2pb.AddressScheme_IPv6
	}
	return &v2pb.Endpoints{Scheme: scheme, Addresses: []*v2pb.Address{{Host: host, Port: int32(port)}}}
}

// Route returns a topic's queues.
func (c *Client) Route(ctx context.Context, topic *v2pb.Resource) ([]*v2pb.MessageQueue, error) {
	var reply v2pb.QueryRouteResponse
	err := c.Do(ctx, "QueryRoute", &v2pb.QueryRouteRequest{Topic: topic, Endpoints: c.Endpoints()}, &reply)
	return reply.GetMessageQueues(), err
}

// IsReadable reports whether consumers read a queue.
func IsReadable(q *v2pb.MessageQueue) bool {
	allowed := q.GetPermission()
	return q.GetBroker().GetId() == 0 && (allowed == v2pb.Permission_READ || allowed == v2pb.Permission_READ_WRITE)
}

// Send sends one message, as Apache's clients do.
func (c *Client) Send(ctx context.Context, m *v2pb.Message) (*v2pb.SendResultEntry, error) {
	var reply v2pb.SendMessageResponse
	if err := c.Do(ctx, "SendMessage", &v2pb.SendMessageRequest{Messages: []*v2pb.Message{m}}, &reply); err != nil {
		return nil, err
	}
	if count := len(reply.GetEntries()); count != 1 {
		return nil, fmt.Errorf("SendMessage was answered with %d entries for one message", count)
	}
	entry := reply.GetEntries()[0]
	return entry, StatusError("SendMessage", entry.GetStatus())
}

// Take is [Client.Receive], and returns a [*Refusal] for a status other than OK and "no new message".
func (c *Client) Take(ctx context.Context, req *v2pb.ReceiveMessageRequest) ([]*v2pb.Message, error) {
	messages, status, err := c.Receive(ctx, req)
	if err != nil {
		return nil, fmt.Errorf("ReceiveMessage: %w", err)
	}
	if status.GetCode() == v2pb.Code_MESSAGE_NOT_FOUND {
		return nil, nil
	}
	return messages, StatusError("ReceiveMessage", status)
}

// Ack acknowledges one message, as Apache's clients do.
func (c *Client) Ack(ctx context.Context, group *v2pb.Resource, m *v2pb.Message) error {
	system := m.GetSystemProperties()
	req := &v2pb.AckMessageRequest{Group: group, Topic: m.GetTopic(), Entries: []*v2pb.AckMessageEntry{
		{MessageId: system.GetMessageId(), ReceiptHandle: system.GetReceiptHandle()},
	}}
	return c.Do(ctx, "AckMessage", req, &v2pb.AckMessageResponse{})
}
