//go:build integration

package rig

import (
	"sync"
	"testing"
)

// A Library is an unmodified client library.
type Library struct {
	Name string
	// ONS says that it has ONS's API, which has no batches and no DELAY levels.
	ONS bool

	backend backend
}

// The libraries. Each Java one runs in a JVM of its own, shared by all tests.
var (
	ONS179  = onsLibrary("1.7.9")
	ONS180  = onsLibrary("1.8.0")
	ONS184  = onsLibrary("1.8.4")
	ONS1888 = onsLibrary("1.8.8.8")

	// Java420 uses the VIP port by default. It has no ACL, and the rig runs no transactions on it.
	Java420 = apacheLibrary("java-4.2.0", "4.2.0")
	Java451 = apacheLibrary("java-4.5.1", V451)
	Java497 = apacheLibrary("java-4.9.7", V497)
	Java550 = apacheLibrary("java-5.5.0", V550)
	// Java497Binary writes binary frame headers in place of JSON ones.
	Java497Binary = apacheLibrary("java-4.9.7-binary", V497, "-Drocketmq.serialize.type=ROCKETMQ")

	Go = &Library{Name: "go", backend: goBackend{}}
)

// A backend starts the clients of one library. Each gets an instance name of
// its own, and so its own connections.
type backend interface {
	produce(t testing.TB, instance string, cfg ProducerConfig, checks *Inbox) (sender, error)
	consume(t testing.TB, instance string, cfg ConsumerConfig, inbox *Inbox) (stop func() error, err error)
}

type sender interface {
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

// ProducerConfig describes a producer.
type ProducerConfig struct {
	NameServer Endpoint `json:"nameServer"`
	// Group defaults to a new one.
	Group string `json:"group"`
	Credentials
	// Transactional producers send with [Commit], [Rollback] and [Undecided] only.
	Transactional bool `json:"transactional"`
}

// A Producer is a running producer. It takes a topic's queues in turn.
type Producer struct {
	// Checks has the transactions that a broker has asked about.
	Checks *Inbox

	sender sender
}

// Producer starts a producer, which runs until the test ends.
func (l *Library) Producer(t testing.TB, cfg ProducerConfig) *Producer {
	t.Helper()
	if cfg.Group == "" {
		cfg.Group = Unique("GID_producer")
	}
	p := &Producer{Checks: &Inbox{name: l.Name + " check-back"}}
	var err error
	p.sender, err = l.backend.produce(t, Unique("producer"), cfg, p.Checks)
	must(t, err)
	t.Cleanup(func() {
		if err := p.sender.close(); err != nil {
			t.Errorf("close %s producer: %v", l.Name, err)
		}
	})
	return p
}

// Try sends one message, or a [Batch] of several, and returns the library's verdict.
func (p *Producer) Try(mode Mode, messages ...Message) (Receipt, error) {
	return p.sender.send(mode, messages)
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

// Recall withdraws a delayed message. Only [Java550] can.
func (p *Producer) Recall(topic, handle string) error { return p.sender.recall(topic, handle) }

// ConsumerConfig describes a clustering push consumer of every tag. Like any
// by default, it starts from the end of a queue if told that it has no offset.
type ConsumerConfig struct {
	NameServer Endpoint `json:"nameServer"`
	// Group defaults to a new one.
	Group string `json:"group"`
	Credentials
	Topic   string `json:"topic"`
	Orderly bool   `json:"orderly"`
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
	if cfg.Group == "" {
		cfg.Group = Unique("GID_consumer")
	}
	inbox := &Inbox{name: l.Name + " consumer of " + cfg.Topic}
	stop, err := l.backend.consume(t, Unique("consumer"), cfg, inbox)
	must(t, err)
	c := &Consumer{Inbox: inbox, stop: sync.OnceValue(stop)}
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
