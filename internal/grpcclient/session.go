package grpcclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

const (
	// heartbeatPeriod is that of Apache's clients.
	heartbeatPeriod = 10 * time.Second
	farewellTimeout = time.Second
)

// ProducerSettings are those of a producer of the topics.
func ProducerSettings(topics ...*v2pb.Resource) *v2pb.Settings {
	return &v2pb.Settings{
		ClientType: new(v2pb.ClientType_PRODUCER),
		PubSub:     &v2pb.Settings_Publishing{Publishing: &v2pb.Publishing{Topics: topics}},
	}
}

// ConsumerSettings are those of a consumer of one topic.
func ConsumerSettings(kind v2pb.ClientType, group, topic *v2pb.Resource, filter *v2pb.FilterExpression) *v2pb.Settings {
	return &v2pb.Settings{ClientType: &kind, PubSub: &v2pb.Settings_Subscription{Subscription: &v2pb.Subscription{
		Group: group, Subscriptions: []*v2pb.SubscriptionEntry{{Topic: topic, Expression: filter}},
	}}}
}

// EveryTag is the filter that lets all messages through.
func EveryTag() *v2pb.FilterExpression {
	return &v2pb.FilterExpression{Type: v2pb.FilterType_TAG, Expression: "*"}
}

// Session is a client's Telemetry stream, and its heartbeats. Apache's proxy serves no consumer without one.
type Session struct {
	// Settings are the server's answer to the client's.
	Settings *v2pb.Settings

	client  *Client
	group   *v2pb.Resource
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// CheckBack is a server's question about a transaction.
type CheckBack = v2pb.RecoverOrphanedTransactionCommand

// Open tells the server the client's settings, and waits for its answer until ctx ends. The session lasts until
// [Session.Close]. A client has one at most. asked, if set, is called with each check-back.
func (c *Client) Open(ctx context.Context, settings *v2pb.Settings, asked func(*CheckBack)) (*Session, error) {
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	keep := context.AfterFunc(ctx, cancel)
	stream, answer, err := c.exchangeSettings(life, settings)
	if !keep() {
		err = fmt.Errorf("the settings were not answered: %w", context.Cause(ctx))
	}
	if err != nil {
		cancel()
		return nil, err
	}
	s := &Session{Settings: answer, client: c, group: settings.GetSubscription().GetGroup(), cancel: cancel}
	s.running.Go(func() { listen(stream, asked) })
	s.running.Go(func() { s.beat(life, settings.GetClientType()) })
	return s, nil
}

func (c *Client) exchangeSettings(ctx context.Context, own *v2pb.Settings) (grpc.ClientStream, *v2pb.Settings, error) {
	stream, err := c.Stream(ctx, "Telemetry")
	if err != nil {
		return nil, nil, err
	}
	// The first read returns a failure of this write.
	_ = stream.SendMsg(&v2pb.TelemetryCommand{Command: &v2pb.TelemetryCommand_Settings{Settings: own}})
	for {
		var command v2pb.TelemetryCommand
		switch err := stream.RecvMsg(&command); {
		case errors.Is(err, io.EOF):
			return nil, nil, errors.New("the Telemetry stream ended before the settings were answered")
		case err != nil:
			return nil, nil, err
		case command.GetStatus() != nil && command.GetStatus().GetCode() != v2pb.Code_OK:
			return nil, nil, StatusError("Telemetry", command.GetStatus())
		case command.GetSettings() != nil:
			return stream, command.GetSettings(), nil
		}
	}
}

func listen(stream grpc.ClientStream, asked func(*CheckBack)) {
	for {
		var command v2pb.TelemetryCommand
		if stream.RecvMsg(&command) != nil {
			return
		}
		if check := command.GetRecoverOrphanedTransactionCommand(); check != nil && asked != nil {
			asked(check)
		}
	}
}

func (s *Session) beat(ctx context.Context, kind v2pb.ClientType) {
	ticker := time.NewTicker(heartbeatPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		req := &v2pb.HeartbeatRequest{Group: s.group, ClientType: kind}
		limited, cancel := context.WithTimeout(ctx, heartbeatPeriod)
		_ = s.client.Call(limited, "Heartbeat", req, &v2pb.HeartbeatResponse{}) // the next may get through
		cancel()
	}
}

// Close tells the server that the client is stopping, even if ctx has ended.
func (s *Session) Close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
	defer cancel()
	// A server that misses this forgets the client by itself.
	_ = s.client.Call(ctx, "NotifyClientTermination", &v2pb.NotifyClientTerminationRequest{Group: s.group},
		&v2pb.NotifyClientTerminationResponse{})
	s.cancel()
	s.running.Wait()
}
