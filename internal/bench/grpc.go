package bench

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/grpcclient"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// deliveryTimestamp is the field that asks for a delay.
const deliveryTimestamp = "delivery_timestamp"

// grpcEndpoint is an endpoint that is reached as RocketMQ 5's clients reach it.
type grpcEndpoint struct {
	*endpoint
	topic, group       *v2pb.Resource
	producer, consumer *grpcclient.Client
	producing          *grpcclient.Session
	consuming          *grpcclient.Session  // nil until something is to be received
	queues             []*v2pb.MessageQueue // that consumers read
}

func connectGRPC(ctx context.Context, to *endpoint) (err error) {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	e := &grpcEndpoint{endpoint: to}
	e.topic = &v2pb.Resource{Name: e.cfg.Topic}
	e.group = &v2pb.Resource{Name: e.cfg.Group}
	e.protocol = e
	access := e.cfg.Endpoint
	cfg := grpcclient.Config{Addr: access.NameServers[0], Credentials: access.Credentials, TLS: access.TLS}
	if e.producer, err = grpcclient.Dial(cfg); err != nil {
		return err
	}
	if e.consumer, err = grpcclient.Dial(cfg); err != nil {
		e.producer.Close()
		return err
	}
	if err = e.findQueues(ctx); err == nil {
		e.producing, err = e.producer.Open(ctx, grpcclient.ProducerSettings(e.topic), nil)
	}
	if err != nil {
		e.close(ctx)
	}
	return err
}

// findQueues has tminus create the topic. Apache's proxy creates none.
func (e *grpcEndpoint) findQueues(ctx context.Context) error {
	queues, err := e.producer.Route(ctx, e.topic)
	if grpcclient.IsRefusal(err, v2pb.Code_TOPIC_NOT_FOUND) {
		return fmt.Errorf("topic %s does not exist, and the endpoint creates none; name one that does with --topic",
			e.cfg.Topic)
	} else if err != nil {
		return err
	}
	e.queues = slices.DeleteFunc(queues, func(q *v2pb.MessageQueue) bool { return !grpcclient.IsReadable(q) })
	if len(e.queues) == 0 {
		return fmt.Errorf("topic %s has no readable queue; name another with --topic", e.cfg.Topic)
	}
	return nil
}

func (e *grpcEndpoint) measurements() map[string]measurement {
	return map[string]measurement{Receive: e.measureReceives}
}

func (e *grpcEndpoint) close(ctx context.Context) {
	for _, s := range []*grpcclient.Session{e.producing, e.consuming} {
		if s != nil {
			s.Close(ctx)
		}
	}
	e.producer.Close()
	e.consumer.Close()
	if !e.ownTopic || len(e.queues) == 0 {
		return
	}
	// gRPC has no call that deletes a topic. tminus speaks remoting at the same address.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	admin := client.New(e.cfg.Endpoint, client.Options{})
	defer admin.Close()
	if route, err := admin.Brokers(ctx, wire.AboutTopic(codec.GetRoute, e.cfg.Topic)); err == nil {
		e.deleteTopic(ctx, admin, client.Queues(route, e.cfg.Topic, codec.PermWrite))
	}
}

func (e *grpcEndpoint) store(ctx context.Context, m outgoing) error {
	system := &v2pb.SystemProperties{
		MessageId: m.id, MessageType: v2pb.MessageType_NORMAL, BodyEncoding: v2pb.Encoding_IDENTITY,
		BornTimestamp: timestamppb.New(m.born),
	}
	if !m.due.IsZero() {
		system.MessageType = v2pb.MessageType_DELAY
		system.DeliveryTimestamp = timestamppb.New(m.due)
	}
	message := &v2pb.Message{Topic: e.topic, SystemProperties: system, Body: m.body}
	return e.whileBusy(ctx, func() error {
		_, err := e.producer.Send(ctx, message)
		return err
	})
}

// whileBusy repeats a call that is answered "too many requests".
func (e *grpcEndpoint) whileBusy(ctx context.Context, call func() error) error {
	for tries := 0; ; tries++ {
		err := call()
		if err == nil || tries == busyRetries || !grpcclient.IsRefusal(err, v2pb.Code_TOO_MANY_REQUESTS) {
			return err
		}
		e.retried.Add(1)
		if err := client.Sleep(ctx, busyPause); err != nil {
			return err
		}
	}
}
