//go:build integration

package rig

import (
	"cmp"
	"sync"
	"testing"
)

// A backend starts the clients of one library. Each gets an instance name of
// its own, and so its own connections.
type backend interface {
	// open starts the client that req describes. What it receives goes to inbox.
	open(t testing.TB, req request, inbox *Inbox) (instance, error)
}

// An instance is a running client. A consumer can only be closed.
type instance interface {
	send(mode Mode, messages []Message) (Receipt, error)
	recall(topic, handle string) error
	close() error
}

// Credentials sign a client's requests. The zero value signs none, except on
// ONS, which always signs and then uses keys that no broker knows.
type Credentials struct {
	AccessKey string `json:"accessKey,omitempty"`
	SecretKey string `json:"secretKey,omitempty"`
}

// Naming is how an application written for ONS finds its servers and its names.
type Naming struct {
	// AddressURL is ONSAddr. If set, the library is not told the name server.
	AddressURL string `json:"addressURL,omitempty"`
	// Namespace is the instance id that the library puts before topics and groups.
	Namespace string `json:"namespace,omitempty"`
}

// ProducerConfig describes a producer.
type ProducerConfig struct {
	NameServer Endpoint
	// Group defaults to a new one.
	Group string
	Credentials
	Naming
	// Transactional producers send with [Commit], [Rollback] and [Undecided] only.
	Transactional bool
	// OwnTimeout leaves a plain producer of remoting its library's time-out for a send, in place of 15 s.
	OwnTimeout bool
}

// A Producer is a running producer. It takes a topic's queues in turn.
type Producer struct {
	// Checks has the transactions that a broker has asked about.
	Checks *Inbox

	instance  instance
	abandoned bool
}

// Producer starts a producer, which runs until the test ends.
func (l *Library) Producer(t testing.TB, cfg ProducerConfig) *Producer {
	t.Helper()
	p, err := l.TryProducer(t, cfg)
	must(t, err)
	return p
}

// TryProducer is [Library.Producer] for one that may fail to start.
func (l *Library) TryProducer(t testing.TB, cfg ProducerConfig) (*Producer, error) {
	t.Helper()
	p := &Producer{Checks: &Inbox{name: l.Name + " check-back"}}
	var err error
	if p.instance, err = l.open(t, produceRequest(cfg), p.Checks); err != nil {
		return nil, err
	}
	t.Cleanup(func() {
		if err := p.instance.close(); err != nil && !p.abandoned {
			t.Errorf("close %s producer: %v", l.Name, err)
		}
	})
	return p, nil
}

func (l *Library) open(t testing.TB, req request, inbox *Inbox) (instance, error) {
	req.Config.Credentials = cmp.Or(req.Config.Credentials, l.credentials)
	req.Config.Naming = cmp.Or(req.Config.Naming, l.naming)
	return l.backend.open(t, req, inbox)
}

// Try sends one message, or a [Batch] of several, and returns the library's verdict.
func (p *Producer) Try(mode Mode, messages ...Message) (Receipt, error) {
	return p.instance.send(mode, messages)
}

// Send is [Producer.Try] for a send that must succeed.
func (p *Producer) Send(t testing.TB, mode Mode, messages ...Message) Receipt {
	t.Helper()
	receipt, err := p.Try(mode, messages...)
	if err != nil {
		t.Fatalf("%s send of %q: %v", mode, messages[0].Key, err)
	}
	return receipt
}

// Abandon excuses the producer's failing to leave its group, as it may with a wrong secret.
func (p *Producer) Abandon() { p.abandoned = true }

// Recall withdraws a delayed message. It needs [Recalls].
func (p *Producer) Recall(topic, handle string) error { return p.instance.recall(topic, handle) }

// ConsumerConfig describes a consumer, by default a clustering push consumer of every tag.
// Like any by default, it starts from the end of a queue if told that it has no offset.
type ConsumerConfig struct {
	NameServer Endpoint `json:"nameServer"`
	// Group defaults to a new one.
	Group string `json:"group"`
	Credentials
	Naming
	Topic   string `json:"topic"`
	Orderly bool   `json:"orderly"`
	// Pull makes it ONS's PullConsumer.
	Pull bool `json:"pull"`
	// Simple makes it a SimpleConsumer. To fail a message, it hides it for the level that has the attempt's number.
	Simple bool `json:"simple"`
	// Broadcast gives it every message, whatever the others of its group get. It needs [ONSAPI].
	Broadcast bool `json:"broadcast"`
	// Filter has tags, or with SQL an expression. Only ons-client and the gRPC libraries take it.
	Filter string `json:"filter"`
	SQL    bool   `json:"sql"`
	// Reject makes it fail every message.
	Reject bool `json:"reject"`
	// MaxRetries is the library's default if 0.
	MaxRetries int `json:"maxRetries"`
}

// A Consumer is a running consumer, and what it has received.
type Consumer struct {
	*Inbox

	stop func() error
}

// Consumer starts a consumer, which runs until it is closed or the test ends.
func (l *Library) Consumer(t testing.TB, cfg ConsumerConfig) *Consumer {
	t.Helper()
	if l.consumers != nil {
		return l.consumers.Consumer(t, cfg)
	}
	inbox := &Inbox{name: l.Name + " consumer of " + cfg.Topic}
	client, err := l.open(t, consumeRequest(cfg), inbox)
	must(t, err)
	c := &Consumer{Inbox: inbox, stop: sync.OnceValue(client.close)}
	t.Cleanup(func() { c.Close(t) })
	return c
}

// Close saves the consumer's offsets and leaves its group.
func (c *Consumer) Close(t testing.TB) {
	t.Helper()
	if err := c.stop(); err != nil {
		t.Errorf("close %s: %v", c.name, err)
	}
}
