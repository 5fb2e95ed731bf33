//go:build integration

package integration_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// The properties that ask for a delay, besides DELAY.
const (
	startDeliverTime = "__STARTDELIVERTIME"
	timerDeliverMS   = "TIMER_DELIVER_MS"
	timerDelayMS     = "TIMER_DELAY_MS"
	timerDelaySec    = "TIMER_DELAY_SEC"
)

// An app is a producer and a consumer of one topic, as an application has them.
type app struct {
	topic    rig.Topic
	producer *rig.Producer
	consumer *rig.Consumer
}

// startApp returns an app on a new topic, whose consumer is already reading every queue.
func startApp(t *testing.T, e rig.Endpoint, lib *rig.Library) *app {
	t.Helper()
	return startAppOn(t, lib, e.NewTopic(t, "orders"), rig.ConsumerConfig{NameServer: e})
}

// startAppOn is startApp on a given topic. The producer shares the consumer's endpoint and credentials.
func startAppOn(t *testing.T, lib *rig.Library, topic rig.Topic, cfg rig.ConsumerConfig) *app {
	t.Helper()
	a := &app{
		topic:    topic,
		producer: lib.Producer(t, rig.ProducerConfig{NameServer: cfg.NameServer, Credentials: cfg.Credentials}),
	}
	// The queues are filled first. 5.5.0 tells a new group to start at the end of
	// an empty one, which would skip a message that arrived just then.
	keys := sendRound(t, a.producer, topic)
	cfg.Topic = topic.Name
	a.consumer = lib.Consumer(t, cfg)
	for _, key := range keys {
		a.consumer.Await(t, key)
	}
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
		Body:       []byte("\x01\x02\xff cancel " + key),
	}
}

// newLargeMessage returns a message that libraries compress, as they do from 4 KiB.
func newLargeMessage(topic rig.Topic) rig.Message {
	m := newMessage(topic)
	m.Body = bytes.Repeat(m.Body, 500)
	return m
}

// newTimedMessage returns a message that asks to be delivered at due, in ONS's way.
func newTimedMessage(topic rig.Topic, due rig.Millis) rig.Message {
	m := newMessage(topic)
	m.DeliverAt = due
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

// expectAll is expect for each message. It returns how late each was.
func (a *app) expectAll(t *testing.T, messages []sent) []time.Duration {
	t.Helper()
	lateness := make([]time.Duration, len(messages))
	for i, s := range messages {
		lateness[i] = a.expect(t, s).At.Sub(s.due)
	}
	return lateness
}

// storedByKey returns the topic's records, as the endpoint shows them.
func storedByKey(t *testing.T, e rig.Endpoint, topic rig.Topic) map[string]rig.Stored {
	t.Helper()
	records := make(map[string]rig.Stored)
	for _, record := range e.Read(t, topic.Name) {
		records[record.Key()] = record
	}
	return records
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
		// these come back with a sign, or not at all from a broker's level
		if name != timerDeliverMS && name != timerDelayMS && name != timerDelaySec {
			same("property "+name, got.Properties[name], want)
		}
	}
	if !bytes.Equal(got.Body, s.Body) {
		t.Errorf("%s: the body is %.40q (%d bytes), want %.40q (%d bytes)",
			s.Key, got.Body, len(got.Body), s.Body, len(s.Body))
	}
	if got.Born < s.Began || got.Born > s.Ended {
		t.Errorf("%s: born at %s, but sent between %s and %s", s.Key, got.Born, s.Began, s.Ended)
	}
}

// inParallel runs f as a parallel subtest.
func inParallel(t *testing.T, name string, f func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		f(t)
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// mustAccept makes a raw send that must succeed, and returns the reply.
func mustAccept(t *testing.T, conn *rig.Conn, send *codec.Send) *codec.Command {
	t.Helper()
	reply := conn.Call(t, send.Command())
	if reply.Code != codec.Success {
		t.Fatalf("a send with %q got code %d: %s", send.Properties, reply.Code, reply.Remark)
	}
	return reply
}

// mustAcceptAll is mustAccept for many sends, of which window are in flight together.
func mustAcceptAll(t *testing.T, conn *rig.Conn, window int, sends []*codec.Command) (replies []*codec.Command) {
	t.Helper()
	for some := range slices.Chunk(sends, window) {
		for _, reply := range conn.Pipeline(t, some...) {
			if reply.Code != codec.Success {
				t.Fatalf("send %d got code %d: %s", len(replies), reply.Code, reply.Remark)
			}
			replies = append(replies, reply)
		}
	}
	return replies
}
