//go:build integration

package rig

import (
	"errors"
	"sync"
	"testing"
)

// A sharedBackend runs all clients in one driver from testdata/drivers, which it starts on first use.
type sharedBackend struct {
	driver func() (*driver, error)
	warm   *sync.Once
	// warmOn returns a server for [warmUp]. It is nil if the driver needs none.
	warmOn func(testing.TB) Endpoint
}

func newSharedBackend(start func() (*driver, error), warmOn func(testing.TB) Endpoint) sharedBackend {
	return sharedBackend{sync.OnceValues(start), new(sync.Once), warmOn}
}

func (b sharedBackend) open(t testing.TB, req request, inbox *Inbox) (instance, error) {
	d, err := b.driver()
	if err != nil {
		return nil, err
	}
	showLogOnFailure(t, d.proc.name)
	if b.warmOn != nil {
		b.warm.Do(func() { warmUp(t, d, b.warmOn(t)) })
	}
	return d.open(req, inbox)
}

// warmUp passes a message through a new JVM, on a server that no test looks at. On a busy
// machine, loading the classes takes longer than a library's fixed 3 s for a route.
func warmUp(t testing.TB, d *driver, e Endpoint) {
	t.Helper()
	defer claimCore()()
	m := Message{
		Topic: e.CreateTopic(t, Unique("warm-up"), 1, awaitAnswer(t, e.ClusterInfo).Brokers[0].Name).Name,
		Tag:   "warm-up", Key: "warm-up", Body: []byte("warm-up"),
	}
	inbox := &Inbox{name: d.proc.name}

	producer, err := d.open(produceRequest(ProducerConfig{NameServer: e}), inbox)
	must(t, err)
	Eventually(t, func() error {
		_, err := producer.send(Sync, []Message{m})
		return err
	})

	consumer, err := d.open(consumeRequest(ConsumerConfig{NameServer: e, Topic: m.Topic}), inbox)
	must(t, err)
	inbox.Await(t, m.Key)
	must(t, errors.Join(producer.close(), consumer.close()))
}
