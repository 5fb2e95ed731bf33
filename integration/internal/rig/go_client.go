//go:build integration

package rig

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

const startDeliverTime = "__STARTDELIVERTIME"

// goBackend runs rocketmq-client-go in the test's own process.
type goBackend struct {
	// tls is a setting of the whole process, whichever client it is given to.
	tls bool
}

// goResolver keeps the library from asking its built-in outside host for name servers.
func goResolver(nameServer Endpoint) primitive.NsResolver {
	return primitive.NewPassthroughResolver(strings.Split(string(nameServer), ";"))
}

func (b goBackend) open(_ testing.TB, req request, inbox *Inbox) (instance, error) {
	if req.Op == "PRODUCE" {
		return b.produce(req.Client, req.Config, inbox)
	}
	return b.consume(req.Client, req.Config, inbox)
}

func (b goBackend) produce(name string, cfg *driverConfig, checks *Inbox) (instance, error) {
	options := []producer.Option{
		producer.WithNsResolver(goResolver(cfg.NameServer)),
		producer.WithInstanceName(name),
		producer.WithGroupName(cfg.Group),
		producer.WithNamespace(cfg.Namespace),
		producer.WithCredentials(primitive.Credentials{AccessKey: cfg.AccessKey, SecretKey: cfg.SecretKey}),
		producer.WithQueueSelector(goSelector{producer.NewHashQueueSelector(), producer.NewRoundRobinQueueSelector()}),
	}
	if !cfg.OwnTimeout {
		options = append(options, producer.WithSendMsgTimeout(15*time.Second))
	}
	if b.tls {
		options = append(options, producer.WithTls(true))
	}
	if cfg.Transactional {
		p, err := rocketmq.NewTransactionProducer(goTransactions{checks}, options...)
		if err != nil {
			return nil, err
		}
		return goClient{transactional: p, shutdown: p.Shutdown}, p.Start()
	}
	p, err := rocketmq.NewProducer(options...)
	if err != nil {
		return nil, err
	}
	return goClient{plain: p, shutdown: p.Shutdown}, p.Start()
}

func (b goBackend) consume(name string, cfg *driverConfig, inbox *Inbox) (instance, error) {
	options := []consumer.Option{
		consumer.WithNsResolver(goResolver(cfg.NameServer)),
		consumer.WithInstance(name),
		consumer.WithGroupName(cfg.Group),
		consumer.WithNamespace(cfg.Namespace),
		consumer.WithCredentials(primitive.Credentials{AccessKey: cfg.AccessKey, SecretKey: cfg.SecretKey}),
		consumer.WithConsumerOrder(cfg.Orderly),
		consumer.WithRebalanceLockInterval(2 * time.Second),
	}
	if b.tls {
		options = append(options, consumer.WithTls(true))
	}
	if cfg.MaxRetries > 0 {
		options = append(options, consumer.WithMaxReconsumeTimes(int32(cfg.MaxRetries)))
	}
	c, err := rocketmq.NewPushConsumer(options...)
	if err != nil {
		return nil, err
	}

	verdict := consumer.ConsumeSuccess
	if cfg.Reject && cfg.Orderly {
		verdict = consumer.SuspendCurrentQueueAMoment
	} else if cfg.Reject {
		verdict = consumer.ConsumeRetryLater
	}
	listener := func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		for _, m := range messages {
			d := goDelivery(m)
			if cfg.Namespace != "" { // the library leaves its own prefix on what it delivers
				d.Topic = d.Topic[min(len(d.Topic), len(cfg.Namespace)+1):]
			}
			inbox.add(d)
		}
		return verdict, nil
	}
	if err := c.Subscribe(cfg.Topic, consumer.MessageSelector{}, listener); err != nil {
		return nil, err
	}
	return goClient{shutdown: c.Shutdown}, c.Start()
}

// goSelector picks a queue by sharding key if there is one, and otherwise in turn.
type goSelector struct{ byKey, inTurn producer.QueueSelector }

func (s goSelector) Select(
	m *primitive.Message, queues []*primitive.MessageQueue, lastBroker string,
) *primitive.MessageQueue {
	if m.GetShardingKey() != "" {
		return s.byKey.Select(m, queues, lastBroker)
	}
	return s.inTurn.Select(m, queues, lastBroker)
}

// A goClient is one of the library's two kinds of producer, or a consumer.
type goClient struct {
	plain         rocketmq.Producer
	transactional rocketmq.TransactionProducer
	shutdown      func() error
}

func (p goClient) send(mode Mode, messages []Message) (Receipt, error) {
	converted := make([]*primitive.Message, len(messages))
	for i, m := range messages {
		converted[i] = goMessage(m)
	}
	receipt := Receipt{Began: Now()}
	result, err := p.invoke(context.Background(), mode, converted)
	receipt.Ended = Now()
	if err != nil || mode == OneWay {
		return receipt, err
	}
	receipt.ID = result.MsgID
	receipt.OffsetID = result.OffsetMsgID
	receipt.QueueOffset = result.QueueOffset
	receipt.Broker = result.MessageQueue.BrokerName
	receipt.Queue = result.MessageQueue.QueueId
	return receipt, nil
}

func (p goClient) invoke(
	ctx context.Context, mode Mode, messages []*primitive.Message,
) (*primitive.SendResult, error) {
	switch {
	case p.transactional != nil:
		messages[0].WithProperty(onExecute, string(mode))
		result, err := p.transactional.SendMessageInTransaction(ctx, messages[0])
		if err != nil {
			return nil, err
		}
		return result.SendResult, nil
	case mode == Sync, mode == Batch, mode == Ordered:
		return p.plain.SendSync(ctx, messages...)
	case mode == OneWay:
		return nil, p.plain.SendOneWay(ctx, messages...)
	case mode == Async:
		return p.sendAsync(ctx, messages[0])
	default:
		return nil, fmt.Errorf("this producer cannot send %s", mode)
	}
}

func (p goClient) sendAsync(ctx context.Context, m *primitive.Message) (*primitive.SendResult, error) {
	var result *primitive.SendResult
	done := make(chan error, 1)
	callback := func(_ context.Context, sent *primitive.SendResult, err error) {
		result = sent
		done <- err
	}
	if err := p.plain.SendAsync(ctx, callback, m); err != nil {
		return nil, err
	}
	select {
	case err := <-done:
		return result, err
	case <-time.After(Patience):
		return nil, fmt.Errorf("no callback in %s", Patience)
	}
}

func (goClient) recall(string, string) error { return errors.ErrUnsupported }

func (p goClient) close() error { return p.shutdown() }

// onExecute carries a send's mode to the listener, which gets only the message.
const onExecute = "onExecute"

type goTransactions struct{ checks *Inbox }

func (goTransactions) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	return goTransactionState(Mode(m.GetProperty(onExecute)))
}

func (l goTransactions) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	l.checks.add(goDelivery(m))
	return goTransactionState(Mode(m.GetProperty(OnCheck)))
}

func goTransactionState(mode Mode) primitive.LocalTransactionState {
	switch mode {
	case Commit:
		return primitive.CommitMessageState
	case Rollback:
		return primitive.RollbackMessageState
	default:
		return primitive.UnkonwnState
	}
}

func goMessage(from Message) *primitive.Message {
	// The library's setters leave out empty values.
	m := primitive.NewMessage(from.Topic, from.Body).WithTag(from.Tag).WithShardingKey(from.ShardingKey)
	m.WithKeys([]string{from.Key})
	for name, value := range from.Properties {
		m.WithProperty(name, value)
	}
	if from.DeliverAt != 0 {
		m.WithProperty(startDeliverTime, from.DeliverAt.String())
	}
	if from.Level != 0 {
		m.WithDelayTimeLevel(from.Level)
	}
	return m
}

func goDelivery(m *primitive.MessageExt) Delivery {
	deliverAt, _ := strconv.ParseInt(m.GetProperty(startDeliverTime), 10, 64) // 0 if absent
	return Delivery{
		At: Now(),
		Message: Message{
			Topic: m.Topic, Tag: m.GetTags(), Key: strings.TrimSpace(m.GetKeys()),
			Properties: m.GetProperties(), Body: m.Body, DeliverAt: Millis(deliverAt),
		},
		ID: m.MsgId, OffsetID: m.OffsetMsgId, StoreHost: m.StoreHost,
		Retries: int(m.ReconsumeTimes), Born: Millis(m.BornTimestamp),
	}
}
