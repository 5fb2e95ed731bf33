package grpc

import (
	"errors"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// telemetry answers a client's settings, and brings it check-backs. It ends when the client's side does,
// or Java could not close, and when the server stops.
func (c *call) telemetry() error {
	known, err := c.clientV2()
	if err != nil {
		return err
	}
	ctx, cancel := c.waitForCommands()
	defer cancel()

	var sending sync.Mutex
	send := func(command *v2pb.TelemetryCommand) error {
		sending.Lock()
		defer sending.Unlock()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return c.send(command)
	}
	// Only the end of this method can interrupt a read, so the reader outlives it by a moment.
	failure := make(chan error, 1)
	go func() {
		defer c.conn.Recover()
		defer cancel()
		failure <- c.answerSettings(known, send)
	}()
	for check := known.producer.NextCheck(ctx); check != nil; check = known.producer.NextCheck(ctx) {
		if send(c.checkBackV2(check)) != nil {
			break
		}
	}

	cancel()
	sending.Lock() // a send that has begun must end first
	defer sending.Unlock()
	select {
	case err := <-failure:
		if _, refused := errors.AsType[*refusal](err); refused {
			return err
		}
	default:
	}
	return nil
}

func (c *call) answerSettings(known *client, send func(*v2pb.TelemetryCommand) error) error {
	for {
		var command v2pb.TelemetryCommand
		if _, err := c.receiveNext(&command); err != nil {
			return err
		}
		settings := command.GetSettings()
		if settings == nil { // the rest answer commands that tminus never gives
			continue
		}
		// A consumer must not start without knowing whether its group is ordered. So a failure ends the
		// stream, and the client opens another.
		if err := c.completeSettings(known, settings); err != nil {
			return refusalOf(err)
		}
		answer := &v2pb.TelemetryCommand{Status: okV2(), Command: command.GetCommand()}
		if err := send(answer); err != nil {
			return err
		}
	}
}

// completeSettings adds the server's part to a client's settings. The values are those of Apache's proxy.
func (c *call) completeSettings(known *client, settings *v2pb.Settings) error {
	settings.Metric = &v2pb.Metric{}
	if publishing := settings.GetPublishing(); publishing != nil {
		publishing.MaxBodySize = int32(c.gateway.MaxBody())
		publishing.ValidateMessageType = false
		settings.BackoffPolicy = &v2pb.RetryPolicy{
			MaxAttempts: 3,
			Strategy: &v2pb.RetryPolicy_ExponentialBackoff{ExponentialBackoff: &v2pb.ExponentialBackoff{
				Initial: durationpb.New(10 * time.Millisecond), Max: durationpb.New(time.Second), Multiplier: 2,
			}},
		}
		known.isProducer.Store(true)
		c.list(c.clientID(), "", "")
		for _, topic := range publishing.GetTopics() { // a half's producer group is its topic
			known.producer.Join(c.from.Identity, c.nameV2(topic), false)
		}
		return nil
	}

	subscription := settings.GetSubscription()
	if subscription == nil {
		return refuse(v2pb.Code_BAD_REQUEST, "the settings are neither a producer's nor a consumer's")
	}
	var topic *v2pb.Resource
	if entries := subscription.GetSubscriptions(); len(entries) > 0 {
		topic = entries[0].GetTopic()
	}
	name := c.subscriptionV2(subscription.GetGroup(), topic)
	c.list(c.clientID(), "", name.Group)
	group, err := c.gateway.Group(c.ctx, c.from, name)
	if err != nil {
		return err
	}
	subscription.Fifo = new(group.Ordered)
	subscription.ReceiveBatchSize = new(int32(consume.MaxBatch))
	subscription.LongPollingTimeout = durationpb.New(defaultWait)
	settings.BackoffPolicy = retriesByLevel(group.MaxAttempts, group.Levels)
	if isEarlyNode(c.header("x-mq-language"), c.header("x-mq-client-version")) {
		settings.BackoffPolicy = retriesForEarlyNode(group.MaxAttempts, group.Levels)
	}
	return nil
}

func (c *call) checkBackV2(check *gateway.CheckBack) *v2pb.TelemetryCommand {
	topic := &v2pb.Resource{Name: text(check.Topic)}
	if instance, name := splitInstance(check.Topic); strings.HasPrefix(instance, instancePrefix) {
		topic = &v2pb.Resource{ResourceNamespace: instance, Name: name}
	}
	command := &v2pb.RecoverOrphanedTransactionCommand{
		Message: c.messageV2(topic, &check.Message), TransactionId: check.TransactionID,
	}
	return &v2pb.TelemetryCommand{
		Status:  okV2(),
		Command: &v2pb.TelemetryCommand_RecoverOrphanedTransactionCommand{RecoverOrphanedTransactionCommand: command},
	}
}
