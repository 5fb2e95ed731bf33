package conformance

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// goAccess returns how the library gets to the endpoint, if it can be used.
func (t *trial) goAccess() (primitive.NsResolver, primitive.Credentials) {
	if t.cfg.TLS != nil {
		t.skip("run without --tls, if the endpoint allows it",
			"rocketmq-client-go cannot verify a certificate, and would turn TLS on for the whole process")
	}
	if raceDetector {
		t.skip("build without -race", "rocketmq-client-go has data races of its own")
	}
	// Given no resolver, it would ask a public host. Only with a scheme in front does it accept a host name.
	return primitive.NewPassthroughResolver([]string{"http://" + t.nameServer.addr}),
		primitive.Credentials{AccessKey: t.cfg.Credentials.AccessKey, SecretKey: t.cfg.Credentials.Secret.Reveal()}
}

// Select implements [producer.QueueSelector].
func (q queue) Select(_ *primitive.Message, queues []*primitive.MessageQueue, _ string) *primitive.MessageQueue {
	if i := slices.IndexFunc(queues, q.is); i >= 0 {
		return queues[i]
	}
	return nil
}

func (q queue) is(other *primitive.MessageQueue) bool {
	return other.Topic == q.topic && other.BrokerName == q.name && other.QueueId == int(q.number)
}

// goProducerOptions takes a checked group for any producer, since they all announce theirs.
func (t *trial) goProducerOptions() []producer.Option {
	resolver, credentials := t.goAccess()
	return []producer.Option{
		producer.WithNsResolver(resolver), producer.WithCredentials(credentials), producer.WithInstanceName(t.unique()),
		producer.WithGroupName(t.checkedGroup()), producer.WithQueueSelector(t.queue),
		producer.WithSendMsgTimeout(t.replyTimeout()),
	}
}

type goClient interface {
	Start() error
	Shutdown() error
}

func (t *trial) startGo(c goClient, err error) {
	t.must("creating the client", err)
	t.must("starting the client", c.Start())
	t.afterwards(func(context.Context) { _ = c.Shutdown() })
}

func (t *trial) goProducer() rocketmq.Producer {
	p, err := rocketmq.NewProducer(t.goProducerOptions()...)
	t.startGo(p, err)
	return p
}

func (m *message) forGo() *primitive.Message {
	converted := primitive.NewMessage(m.Topic, m.Body)
	converted.Flag = m.Flag
	for _, p := range m.Properties {
		converted.WithProperty(p.Name, p.Value)
	}
	return converted
}

// sendByGo sends one message, or a batch, and notes the reply in the first.
func (t *trial) sendByGo(p rocketmq.Producer, messages ...*message) error {
	var converted []*primitive.Message
	for _, m := range messages {
		converted = append(converted, m.forGo())
	}
	m := messages[0]
	m.began = time.Now()
	result, err := p.SendSync(t.ctx, converted...)
	if err == nil && result.Status == primitive.SendUnknownError {
		err = errors.New("the client reports an unknown error")
	}
	if err == nil {
		m.acked = time.Now()
		m.reply = &codec.Command{
			Fields: codec.Pairs{pair("msgId", result.OffsetMsgID), codec.Int("queueOffset", result.QueueOffset)},
		}
	}
	return err
}

func goClientSends(t *trial) {
	p := t.goProducer()
	messages := []*message{t.message(), t.message(), t.message(), t.message()}
	t.must("a send", t.sendByGo(p, messages[0]))
	t.must("a batch", t.sendByGo(p, messages[1:3]...))
	answered := make(chan error, 1)
	t.must("an asynchronous send", p.SendAsync(t.ctx, func(_ context.Context, _ *primitive.SendResult, err error) {
		select {
		case answered <- err:
		default:
		}
	}, messages[3].forGo()))
	if !t.within(t.replyTimeout(), func() bool { return len(answered) > 0 }) {
		t.fail("an asynchronous send got no callback within %s", t.replyTimeout())
	}
	t.must("an asynchronous send", <-answered)
	t.expectInOrder(messages)
	t.pass("a send, a batch and an asynchronous send arrived unchanged")
}

func goClientDelays(t *trial) {
	p := t.goProducer()
	t.must("a send", t.sendByGo(p, t.message())) // so that the next need not wait for a route
	t.withLead(func(lead time.Duration) {
		d := t.timed(compat.PropertyStartDeliverTime, lead)
		if err := t.sendByGo(p, d.message); err != nil {
			t.sendTimed(t.timed(d.property, lead)) // the library hides the reply's code
			t.fail("a send with `%s`: %v", d.property, err)
		}
		if late := t.awaitTimed(d); !d.missed() {
			t.pass("%s", onTime(late, d))
		}
	})
}

// committer implements [primitive.TransactionListener].
type committer struct{}

func (committer) ExecuteLocalTransaction(*primitive.Message) primitive.LocalTransactionState {
	return primitive.CommitMessageState
}

// CheckLocalTransaction does not decide, so that it cannot make up for a commit that was lost.
func (committer) CheckLocalTransaction(*primitive.MessageExt) primitive.LocalTransactionState {
	return primitive.UnkonwnState
}

func goClientCommits(t *trial) {
	p, err := rocketmq.NewTransactionProducer(committer{}, t.goProducerOptions()...)
	t.startGo(p, err)
	m := t.message()
	_, err = p.SendMessageInTransaction(t.ctx, m.forGo())
	t.must("a transaction", err)
	t.expectReleased(m)
	t.pass("it arrived unchanged")
}

func goClientConsumes(t *trial) {
	resolver, credentials := t.goAccess()
	t.takeGroup()
	m := t.message()
	body := bytes.Repeat(m.Body, zlibRepeats)
	m.Body = zlibStream(m.Body)
	m.SysFlag = codec.SysCompressed
	// The group starts at this message, and the consumer takes only its queue: a given topic may hold anything.
	t.ok("a commit", t.commitRequest(t.await(t.send(m)).QueueOffset))
	c, err := rocketmq.NewPushConsumer(consumer.WithNsResolver(resolver), consumer.WithCredentials(credentials),
		consumer.WithInstance(t.unique()), consumer.WithGroupName(t.group),
		consumer.WithStrategy(func(
			_, _ string, queues []*primitive.MessageQueue, _ []string,
		) []*primitive.MessageQueue {
			return slices.DeleteFunc(slices.Clone(queues),
				func(q *primitive.MessageQueue) bool { return !t.queue.is(q) })
		}))
	t.must("creating the client", err)
	consumed := make(chan *primitive.MessageExt, 1)
	t.startGo(c,
		c.Subscribe(t.topic, consumer.MessageSelector{},
			func(_ context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
				for _, got := range batch {
					if strings.TrimSpace(got.GetKeys()) == m.key {
						select {
						case consumed <- got:
						default:
						}
					}
				}
				return consumer.ConsumeSuccess, nil
			}))
	if !t.eventually(func() bool { return len(consumed) > 0 }) {
		t.fail("the push consumer did not get the message within %s", t.cfg.Patience)
	}
	if got := <-consumed; !bytes.Equal(got.Body, body) || got.MsgId != m.Properties.Get(codec.PropertyUniqueKey) {
		t.fail("the push consumer got the message with another body or id")
	}
	t.pass("the push consumer got the message, and decompressed it")
}
