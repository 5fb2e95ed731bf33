//go:build integration

package integration_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// The properties that ask for a delay, besides DELAY.
const (
	startDeliverTime = "__STARTDELIVERTIME"
	timerDeliverMS   = "TIMER_DELIVER_MS"
	timerDelayMS     = "TIMER_DELAY_MS"
	timerDelaySec    = "TIMER_DELAY_SEC"
)

// An app is a producer and a consumer of one new topic, as an application has them.
type app struct {
	topic    rig.Topic
	producer *rig.Producer
	consumer *rig.Consumer
}

// startApp returns an app whose consumer is already reading every queue.
func startApp(t *testing.T, e rig.Endpoint, lib *rig.Library) *app {
	t.Helper()
	return startAppWith(t, e, lib, rig.ConsumerConfig{})
}

func startAppWith(t *testing.T, e rig.Endpoint, lib *rig.Library, cfg rig.ConsumerConfig) *app {
	t.Helper()
	a := &app{topic: e.NewTopic(t, "orders")}
	cfg.NameServer, cfg.Topic = e, a.topic.Name
	a.consumer = lib.Consumer(t, cfg)
	a.producer = lib.Producer(t, rig.ProducerConfig{NameServer: e})
	a.flush(t)
	return a
}

// flush sends a plain message through every queue, so that what was stored
// before it has been pulled too.
func (a *app) flush(t *testing.T) {
	t.Helper()
	for _, key := range sendRound(t, a.producer, a.topic) {
		a.consumer.Await(t, key)
	}
}

// sendRound sends a plain message to every queue and returns their keys.
func sendRound(t *testing.T, p *rig.Producer, topic rig.Topic) []string {
	t.Helper()
	keys := make([]string, topic.Queues)
	for i := range keys {
		m := newMessage(topic)
		p.Send(t, rig.Sync, m)
		keys[i] = m.Key
	}
	return keys
}

// newMessage returns a message with a key of its own and every field that must survive.
func newMessage(topic rig.Topic) rig.Message {
	key := rig.Unique("order")
	return rig.Message{
		Topic: topic.Name, Tag: "unpaid", Key: key,
		Properties: map[string]string{"customer": "张三 \"" + key + "\"", "amount": "12.50"},
		Body:       []byte("\x00\xff cancel " + key),
	}
}

// newLargeMessage returns a message that libraries compress, as they do from 4 KiB.
func newLargeMessage(topic rig.Topic) rig.Message {
	m := newMessage(topic)
	m.Body = bytes.Repeat(m.Body, 500)
	return m
}

// A sent is a message, what its producer was told, and when it may be delivered.
type sent struct {
	rig.Message
	rig.Receipt
	due rig.Millis
}

// send sends m, which is due at its DeliverAt if it has one.
func (a *app) send(t *testing.T, mode rig.Mode, m rig.Message) sent {
	t.Helper()
	return sent{m, a.producer.Send(t, mode, m), m.DeliverAt}
}

// sendAfter sends m, which asks for a delay that counts from its arrival.
func (a *app) sendAfter(t *testing.T, m rig.Message, delay time.Duration) sent {
	t.Helper()
	s := a.send(t, rig.Sync, m)
	s.due = s.Began.Add(delay)
	return s
}

// expect waits for s, which must arrive intact and not early, and returns the delivery.
func (a *app) expect(t *testing.T, s sent) rig.Delivery {
	t.Helper()
	got := a.consumer.Await(t, s.Key)
	if got.At < s.due {
		t.Errorf("%s arrived %s early", s.Key, s.due.Sub(got.At))
	}
	checkIntact(t, s, got)
	return got
}

func checkIntact(t *testing.T, s sent, got rig.Delivery) {
	t.Helper()
	same := func(what string, got, want any) {
		t.Helper()
		if got != want {
			t.Errorf("%s: %s is %q, want %q", s.Key, what, fmt.Sprint(got), fmt.Sprint(want))
		}
	}
	same("the topic", got.Topic, s.Topic)
	same("the tag", got.Tag, s.Tag)
	same("the delivery time", got.DeliverAt, s.DeliverAt)
	if s.ID != "" { // a one-way send is told none
		same("the id", got.ID, s.ID)
	}
	for name, want := range s.Properties {
		if name != timerDeliverMS && name != timerDelayMS && name != timerDelaySec { // a release drops these
			same("property "+name, got.Properties[name], want)
		}
	}
	if !bytes.Equal(got.Body, s.Body) {
		t.Errorf("%s: the body is %.40q (%d bytes), want %.40q (%d bytes)", s.Key, got.Body, len(got.Body), s.Body, len(s.Body))
	}
	if got.Born < s.Began || got.Born > s.Ended {
		t.Errorf("%s: born at %s, but sent between %s and %s", s.Key, got.Born, s.Began, s.Ended)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
