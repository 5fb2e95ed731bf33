//go:build integration

package rig

import (
	"errors"
	"sync"
	"testing"
)

func onsLibrary(version string) *Library {
	name := "ons-" + version
	return &Library{Name: name, ONS: true, backend: newJavaBackend(name, jars(name), "OnsDriver")}
}

func apacheLibrary(name string, v Version, options ...string) *Library {
	return &Library{Name: name, backend: newJavaBackend(name, v.jars(), "ApacheDriver", options...)}
}

// A javaBackend runs clients in a driver from testdata/drivers, which it starts on first use.
type javaBackend struct {
	driver func() (*driver, error)
	warm   *sync.Once
}

func newJavaBackend(name, jars, mainClass string, options ...string) javaBackend {
	start := func() (*driver, error) { return startDriver(name, jars, mainClass, options) }
	return javaBackend{sync.OnceValues(start), new(sync.Once)}
}

func (b javaBackend) produce(t testing.TB, instance string, cfg ProducerConfig, checks *Inbox) (sender, error) {
	return b.open(t, request{Op: "PRODUCE", Client: instance, Config: cfg}, checks)
}

func (b javaBackend) consume(t testing.TB, instance string, cfg ConsumerConfig, inbox *Inbox) (func() error, error) {
	client, err := b.open(t, request{Op: "CONSUME", Client: instance, Config: cfg}, inbox)
	return client.close, err
}

func (b javaBackend) open(t testing.TB, req request, inbox *Inbox) (javaClient, error) {
	d, err := b.driver()
	if err != nil {
		return javaClient{}, err
	}
	showLogOnFailure(t, d.proc.name)
	b.warm.Do(func() { warmUp(t, d) })
	return d.open(req, inbox)
}

// warmUp passes a message through a new JVM, without tminus. On a busy machine,
// loading the classes takes longer than a library's fixed 3 s for a route.
func warmUp(t testing.TB, d *driver) {
	t.Helper()
	e := SharedCluster(t, V497).Endpoint()
	defer claimCore()()
	m := Message{Topic: e.CreateTopic(t, Unique("warm-up"), 1, "broker-a").Name, Key: "warm-up", Body: []byte("warm-up")}
	inbox := &Inbox{name: d.proc.name}

	producing := ProducerConfig{NameServer: e, Group: Unique("GID_warm-up")}
	producer, err := d.open(request{Op: "PRODUCE", Client: Unique("producer"), Config: producing}, inbox)
	must(t, err)
	Eventually(t, func() error {
		_, err := producer.send(Sync, []Message{m})
		return err
	})

	consuming := ConsumerConfig{NameServer: e, Group: Unique("GID_warm-up"), Topic: m.Topic}
	consumer, err := d.open(request{Op: "CONSUME", Client: Unique("consumer"), Config: consuming}, inbox)
	must(t, err)
	inbox.Await(t, m.Key)
	must(t, errors.Join(producer.close(), consumer.close()))
}

type javaClient struct {
	driver   *driver
	instance string
}

func (c javaClient) send(mode Mode, messages []Message) (Receipt, error) {
	return c.driver.call(request{Op: "SEND", Client: c.instance, Mode: mode, Messages: messages})
}

func (c javaClient) recall(topic, handle string) error {
	_, err := c.driver.call(request{Op: "RECALL", Client: c.instance, Topic: topic, Handle: handle})
	return err
}

func (c javaClient) close() error {
	_, err := c.driver.call(request{Op: "CLOSE", Client: c.instance})
	return err
}
