//go:build integration

package rig

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"
)

func javaLibrary(name, jars, mainClass string, abilities Ability, options ...string) *Library {
	return &Library{
		Name: name, abilities: abilities | Modes | Transactions | RetryLimit | TLS,
		backend: newJavaBackend(name, jars, mainClass, func() []string { return options }),
		secure: newJavaBackend(name+"-tls", jars, mainClass,
			func() []string { return append(javaTLSOptions(), options...) }),
	}
}

// javaTLSOptions make every client of a JVM verify servers and show a certificate.
func javaTLSOptions() []string {
	return []string{
		"-Dtls.enable=true", "-Dtls.test.mode.enable=false",
		"-Dtls.client.authServer=true", "-Dtls.client.trustCertPath=" + Trusted.CA,
		"-Dtls.client.certPath=" + Trusted.Cert, "-Dtls.client.keyPath=" + Trusted.Key,
	}
}

func startJavaDriver(name, libraryJars, mainClass string, options []string) (*driver, error) {
	classpath := jars("gson-2.11.0") + string(os.PathListSeparator) + libraryJars
	args := append([]string{"-Drocketmq.client.rebalance.waitInterval=3000"}, options...) // 20 s by default
	cmd, err := clientJVM(context.Background(), name, classpath, append(args, mainClass)...)
	if err != nil {
		return nil, err
	}
	return startDriver(name, cmd)
}

// A javaBackend runs clients in a driver from testdata/drivers, which it starts on first use.
type javaBackend struct {
	driver func() (*driver, error)
	warm   *sync.Once
}

func newJavaBackend(name, jars, mainClass string, options func() []string) javaBackend {
	start := func() (*driver, error) { return startJavaDriver(name, jars, mainClass, options()) }
	return javaBackend{sync.OnceValues(start), new(sync.Once)}
}

func (b javaBackend) open(t testing.TB, req request, inbox *Inbox) (instance, error) {
	d, err := b.driver()
	if err != nil {
		return nil, err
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
	m := Message{
		Topic: e.CreateTopic(t, Unique("warm-up"), 1, "broker-a").Name, Key: "warm-up", Body: []byte("warm-up"),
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
