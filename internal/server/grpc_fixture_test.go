package server_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tminus-mq/tminus/internal/grpcclient"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// prepareEmbedded is [prepare] with the embedded broker in place of the fakes.
func prepareEmbedded(t *testing.T) *fixture {
	f := prepare(t)
	f.cfg.Upstream = nil
	return f
}

// app is a gRPC client of one topic and group.
type app struct {
	*grpcclient.Client
	t            *testing.T
	topic, group *v2pb.Resource
}

func (f *fixture) newApp() *app { return f.newAppWith(grpcclient.Config{}) }

func (f *fixture) newAppWith(cfg grpcclient.Config) *app {
	f.t.Helper()
	cfg.Addr = f.Addr()
	c, err := grpcclient.Dial(cfg)
	must(f.t, err)
	f.t.Cleanup(c.Close)
	return &app{Client: c, t: f.t, topic: &v2pb.Resource{Name: "orders"}, group: &v2pb.Resource{Name: "shop"}}
}

type hasStatus interface {
	proto.Message
	GetStatus() *v2pb.Status
}

// expect makes a call, and returns the text of its status.
func (a *app) expect(code v2pb.Code, method string, req proto.Message, reply hasStatus) string {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.t.Context(), patience)
	defer cancel()
	must(a.t, a.Call(ctx, method, req, reply))
	if reply.GetStatus().GetCode() != code {
		a.t.Fatalf("%s got %v, want %s", method, reply.GetStatus(), code)
	}
	return reply.GetStatus().GetMessage()
}

var messageNumber atomic.Int64

func (a *app) message(body string) *v2pb.Message {
	return &v2pb.Message{
		Topic: a.topic, Body: []byte(body), UserProperties: map[string]string{},
		SystemProperties: &v2pb.SystemProperties{
			MessageId: fmt.Sprint("id-", messageNumber.Add(1)), MessageType: v2pb.MessageType_NORMAL,
		},
	}
}

func (a *app) refused(code v2pb.Code, m *v2pb.Message) string {
	a.t.Helper()
	return a.expect(code, "SendMessage", &v2pb.SendMessageRequest{Messages: []*v2pb.Message{m}},
		&v2pb.SendMessageResponse{})
}

func (a *app) send(m *v2pb.Message) *v2pb.SendResultEntry {
	a.t.Helper()
	var reply v2pb.SendMessageResponse
	a.expect(v2pb.Code_OK, "SendMessage", &v2pb.SendMessageRequest{Messages: []*v2pb.Message{m}}, &reply)
	return reply.GetEntries()[0]
}

// sendInOrder sends bodies to one queue.
func (a *app) sendInOrder(key string, bodies ...string) {
	a.t.Helper()
	for _, body := range bodies {
		m := a.message(body)
		m.SystemProperties.MessageGroup = &key
		a.send(m)
	}
}

// invisible outlasts any test, so only the test clock ends it.
const invisible = 10 * time.Minute

func (a *app) receiveRequest(most int, wait time.Duration) *v2pb.ReceiveMessageRequest {
	return &v2pb.ReceiveMessageRequest{
		Group: a.group, MessageQueue: &v2pb.MessageQueue{Topic: a.topic, Id: -1}, BatchSize: int32(most),
		InvisibleDuration: durationpb.New(invisible), LongPollingTimeout: durationpb.New(wait),
	}
}

func (a *app) try(req *v2pb.ReceiveMessageRequest) ([]*v2pb.Message, *v2pb.Status) {
	a.t.Helper()
	messages, status, err := a.Receive(a.t.Context(), req)
	must(a.t, err)
	return messages, status
}

// receive waits for that many messages.
func (a *app) receive(count int, edits ...func(*v2pb.ReceiveMessageRequest)) (all []*v2pb.Message) {
	a.t.Helper()
	for len(all) < count {
		req := a.receiveRequest(count-len(all), patience)
		for _, edit := range edits {
			edit(req)
		}
		messages, status := a.try(req)
		if status.GetCode() != v2pb.Code_OK {
			a.t.Fatalf("after %q, a receive got %v", bodiesIn(all), status)
		}
		all = append(all, messages...)
	}
	return all
}

func (a *app) receiveNothing() {
	a.t.Helper()
	if messages, status := a.try(a.receiveRequest(32, 0)); status.GetCode() != v2pb.Code_MESSAGE_NOT_FOUND {
		a.t.Fatalf("got %q and %v, want nothing", bodiesIn(messages), status)
	}
}

func bodiesIn(messages []*v2pb.Message) (bodies []string) {
	for _, m := range messages {
		bodies = append(bodies, string(m.GetBody()))
	}
	return bodies
}

func handleOf(m *v2pb.Message) string { return m.GetSystemProperties().GetReceiptHandle() }

func attemptOf(m *v2pb.Message) int32 { return m.GetSystemProperties().GetDeliveryAttempt() }

func (a *app) ack(code v2pb.Code, messages ...*v2pb.Message) {
	a.t.Helper()
	req := &v2pb.AckMessageRequest{Group: a.group, Topic: a.topic}
	for _, m := range messages {
		req.Entries = append(req.Entries, &v2pb.AckMessageEntry{ReceiptHandle: handleOf(m)})
	}
	a.expect(code, "AckMessage", req, &v2pb.AckMessageResponse{})
}

func (a *app) hide(code v2pb.Code, m *v2pb.Message, d time.Duration) {
	a.t.Helper()
	var reply v2pb.ChangeInvisibleDurationResponse
	a.expect(code, "ChangeInvisibleDuration", &v2pb.ChangeInvisibleDurationRequest{
		Group: a.group, Topic: a.topic, ReceiptHandle: handleOf(m), InvisibleDuration: durationpb.New(d),
	}, &reply)
	equal(a.t, "the handle", reply.GetReceiptHandle(), handleOf(m))
}

// reading returns the same client, for another topic.
func (a app) reading(topic string) *app {
	a.topic = &v2pb.Resource{Name: topic}
	return &a
}

func (a *app) consumerSettings() *v2pb.Settings {
	subscription := &v2pb.Subscription{Group: a.group, Subscriptions: []*v2pb.SubscriptionEntry{{Topic: a.topic}}}
	return &v2pb.Settings{PubSub: &v2pb.Settings_Subscription{Subscription: subscription}}
}

func (a *app) producerSettings() *v2pb.Settings {
	return &v2pb.Settings{
		PubSub: &v2pb.Settings_Publishing{Publishing: &v2pb.Publishing{Topics: []*v2pb.Resource{a.topic}}},
	}
}

// settings opens a telemetry stream. It returns the answer, and a function that waits for the next command.
func (a *app) settings(own *v2pb.Settings) (*v2pb.TelemetryCommand, func() *v2pb.TelemetryCommand) {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.t.Context(), 3*patience)
	a.t.Cleanup(cancel)
	stream, err := a.Stream(ctx, "Telemetry")
	must(a.t, err)
	first := &v2pb.TelemetryCommand{Command: &v2pb.TelemetryCommand_Settings{Settings: own}}
	_ = stream.SendMsg(first) // the read tells
	next := func() *v2pb.TelemetryCommand {
		a.t.Helper()
		var command v2pb.TelemetryCommand
		must(a.t, stream.RecvMsg(&command))
		return &command
	}
	return next(), next
}
