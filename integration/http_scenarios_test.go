//go:build integration

package integration_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// httpInvisible is for the scenario that waits for redeliveries.
const httpInvisible = 1500 * time.Millisecond

// newTextMessage is newMessage with what the HTTP SDKs can send.
func newTextMessage(topic rig.Topic) rig.Message {
	m := newMessage(topic)
	m.Properties["customer"] = "张三 " + m.Key
	m.Body = []byte(" <cancel a=\"1\">&amp; 'é' 😀\n\t" + m.Key + " ")
	return m
}

func newTimedTextMessage(topic rig.Topic, wait time.Duration) rig.Message {
	m := newTextMessage(topic)
	m.DeliverAt = rig.Now().Add(wait)
	return m
}

func newTopicOfOneQueue(t *testing.T, e rig.Endpoint) (topic rig.Topic) {
	t.Helper()
	rig.Eventually(t, func() error {
		cluster, err := e.ClusterInfo()
		if err == nil {
			topic = e.CreateTopic(t, rig.Unique("orders"), 1, cluster.Brokers[0].Name)
		}
		return err
	})
	return topic
}

// startHTTPApp needs no first round, since a new group starts at the oldest message.
func startHTTPApp(t *testing.T, lib *rig.Library, topic rig.Topic, cfg rig.ConsumerConfig) *app {
	t.Helper()
	cfg.Topic = topic.Name
	return &app{
		topic: topic, consumer: lib.Consumer(t, cfg),
		producer: lib.Producer(t, rig.ProducerConfig{NameServer: cfg.NameServer}),
	}
}

func startPlainHTTPApp(t *testing.T, e rig.Endpoint, lib *rig.Library) *app {
	t.Helper()
	return startHTTPApp(t, lib, e.NewTopic(t, "orders"), rig.ConsumerConfig{NameServer: e})
}

// expectAbsent passes a message through every queue, and then checks that some others have not come.
func (a *app) expectAbsent(t *testing.T, absent ...sent) {
	t.Helper()
	var round []sent
	for range a.topic.Queues {
		round = append(round, a.send(t, rig.Sync, newTextMessage(a.topic)))
	}
	a.expectAll(t, round)
	for _, s := range absent {
		if len(a.consumer.Of(s.Key)) > 0 {
			t.Errorf("%s, with tag %s and %v, was delivered", s.Key, s.Tag, s.Properties)
		}
	}
}

func publishesOverHTTP(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := startPlainHTTPApp(t, e, lib)
	unwanted, large := newTextMessage(a.topic), newTextMessage(a.topic)
	unwanted.Tag = "shipped"
	large.Tag = "paid"
	large.Body = bytes.Repeat(large.Body, 5000)
	skipped := a.send(t, rig.Sync, unwanted)
	a.expectAll(t, []sent{a.send(t, rig.Sync, large), a.send(t, rig.Sync, newTimedTextMessage(a.topic, shortDelay))})
	a.expectAbsent(t, skipped)

	_, err := a.producer.Try(rig.Sync, newTimedTextMessage(a.topic, 20*365*24*time.Hour))
	expectErrorWith(t, err, "--max-delay")
}

func expectErrorWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func namesTimersOverHTTP(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := startPlainHTTPApp(t, e, lib)
	set := func(name string, wait time.Duration) sent {
		m := newTimedTextMessage(a.topic, wait)
		m.Properties["TMINUS_TIMER"] = name
		s := a.send(t, rig.Sync, m)
		delete(s.Properties, "TMINUS_TIMER")
		s.Properties["TMINUS_WAS_TIMER"] = name
		return s
	}
	cancel := func(name string) error {
		m := newTextMessage(a.topic)
		m.Properties = map[string]string{"TMINUS_TIMER": name, "TMINUS_CANCEL": "true"}
		_, err := a.producer.Try(rig.Sync, m)
		return err
	}
	set("hastened", time.Hour)
	set("paid", time.Hour)
	must(t, cancel("paid"))
	a.expect(t, set("hastened", shortDelay))
	expectErrorWith(t, cancel("hastened"), "too late")
	if stored := e.Read(t, a.topic.Name); len(stored) != 1 {
		t.Errorf("the topic has %d messages, want 1", len(stored))
	}
}

func keepsOrderOverHTTP(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := startHTTPApp(t, lib, e.NewTopic(t, "orders"), rig.ConsumerConfig{NameServer: e, Orderly: true})
	var messages []sent
	want, got := map[string][]string{}, map[string][]string{}
	for i := range 30 {
		m := newTextMessage(a.topic)
		m.ShardingKey = fmt.Sprint("account-", i%3)
		messages = append(messages, a.send(t, rig.Ordered, m))
		want[m.ShardingKey] = append(want[m.ShardingKey], m.Key)
	}
	a.expectAll(t, messages)
	for _, d := range a.consumer.All() {
		got[d.ShardingKey] = append(got[d.ShardingKey], d.Key)
	}
	for account, keys := range want {
		if !slices.Equal(got[account], keys) {
			t.Errorf("%s received %q, want %q", account, got[account], keys)
		}
	}
}

// The consumer is orderly, so the second message comes only if the first is acknowledged.
func learnsOfRefusedHandles(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	topic := newTopicOfOneQueue(t, e)
	a := startHTTPApp(t, lib, topic, rig.ConsumerConfig{NameServer: e, Orderly: true})
	first := newTextMessage(topic)
	first.Properties["alsoAck"] = "nonsense"
	if got := a.expect(t, a.send(t, rig.Sync, first)).Properties["refused"]; got != "nonsense ReceiptHandleError" {
		t.Errorf("the SDK reports %q as refused", got)
	}
	if got := a.expect(t, a.send(t, rig.Sync, newTextMessage(topic))).Properties["refused"]; got != "" {
		t.Errorf("the SDK reports %q as refused", got)
	}
	if times := len(a.consumer.Of(first.Key)); times != 1 {
		t.Errorf("the first message came %d times", times)
	}
}

func retriesOverHTTP(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	const retries = 2
	group := rig.Unique("GID_failing")
	deadLetters := e.CreateTopic(t, "%DLQ%"+group, 1) // 4.5.1 would make it unreadable
	e.LimitRetries(t, group, retries)
	a := startHTTPApp(t, lib, e.NewTopic(t, "orders"), rig.ConsumerConfig{NameServer: e, Group: group, Reject: true})
	s := a.send(t, rig.Sync, newTextMessage(a.topic))

	e.AwaitStored(t, deadLetters.Name, 1)
	attempts := a.consumer.AwaitTimes(t, s.Key, 1+retries)
	for i, d := range attempts {
		checkIntact(t, s, d)
		if d.Retries != i || i > retries || d.At < s.Began.Add(time.Duration(i)*httpInvisible) {
			t.Errorf("delivery %d counts %d retries, %s after the send", i, d.Retries, d.At.Sub(s.Began))
		}
	}

	s.Topic = strings.ReplaceAll(deadLetters.Name, "%", "%25") // the SDKs do not escape it
	checkIntact(t, s, lib.Consumer(t, rig.ConsumerConfig{NameServer: e, Topic: s.Topic}).Await(t, s.Key))
}

func sendHalf(t *testing.T, p *rig.Producer, m rig.Message, local, onCheck rig.Mode) sent {
	t.Helper()
	m.Properties[rig.OnCheck] = string(onCheck)
	return sent{m, p.Send(t, local, m), m.DeliverAt}
}

func decidesHalvesOverHTTP(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := startPlainHTTPApp(t, e, lib)
	p := lib.Producer(t, rig.ProducerConfig{NameServer: e, Transactional: true})
	rolledBackOnCheck := sendHalf(t, p, newTextMessage(a.topic), rig.Undecided, rig.Rollback)
	committedOnCheck := sendHalf(t, p, newTextMessage(a.topic), rig.Undecided, rig.Commit)
	rolledBack := sendHalf(t, p, newTimedTextMessage(a.topic, shortDelay), rig.Rollback, rig.Undecided)
	a.expectAll(t, []sent{
		sendHalf(t, p, newTextMessage(a.topic), rig.Commit, rig.Undecided),
		sendHalf(t, p, newTimedTextMessage(a.topic, shortDelay), rig.Commit, rig.Undecided),
	})

	check := p.Checks.Await(t, rolledBackOnCheck.Key)
	check.DeliverAt = 0 // Node has __TransCheckT there
	checkIntact(t, rolledBackOnCheck, check)
	committedOnCheck.due = p.Checks.Await(t, committedOnCheck.Key).At
	a.expect(t, committedOnCheck)
	a.expectAbsent(t, rolledBack, rolledBackOnCheck)
}

func survivesABinaryBody(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	topic := newTopicOfOneQueue(t, e)
	conn := dialBroker(t, e, topic.Name)
	cases := []struct{ body, want, fault string }{
		{"a\r\nb]]>", "a\r\nb]]>", ""},
		{"\x00\x01 \xff\uFFFE", "\uFFFD\uFFFD \uFFFD\uFFFD", "not text"},
		{" \n", " \n", ""},
		{"last", "last", ""},
	}
	for i, c := range cases {
		send := rig.NewSend(topic.Name, 0, fmt.Sprint(i))
		send.Body = []byte(c.body)
		send.Properties.Set("TAGS", "unpaid")
		send.Properties.Set("odd", "\x03")
		mustAccept(t, conn, send)
	}
	consumer := lib.Consumer(t, rig.ConsumerConfig{NameServer: e, Topic: topic.Name})
	for i, c := range cases {
		got := consumer.Await(t, fmt.Sprint(i))
		if fault := got.Properties["TMINUS_BODY_FAULT"]; string(got.Body) != c.want || fault != c.fault {
			t.Errorf("%q came as %q, with the fault %q", c.body, got.Body, fault)
		}
	}
}

// passesATimedHalf takes a message through every kind of request.
func passesATimedHalf(t *testing.T, e rig.Endpoint, lib *rig.Library, topic rig.Topic) *app {
	t.Helper()
	a := startHTTPApp(t, lib, topic, rig.ConsumerConfig{NameServer: e})
	p := lib.Producer(t, rig.ProducerConfig{NameServer: e, Transactional: true})
	for _, s := range []sent{
		a.send(t, rig.Sync, newTextMessage(topic)),
		sendHalf(t, p, newTimedTextMessage(topic, shortDelay), rig.Commit, rig.Undecided),
	} {
		if refused := a.expect(t, s).Properties["refused"]; refused != "" {
			t.Errorf("an acknowledgement was refused: %s", refused)
		}
	}
	return a
}

func publishesToANewTopic(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	passesATimedHalf(t, e, lib, unknownTopic())
}

// The rig creates and reads bare names.
func losesItsInstanceID(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := passesATimedHalf(t, e, lib.In(instanceID), e.NewTopic(t, "orders"))
	e.AwaitStored(t, a.topic.Name, 2)
}

func gainsAnInstanceID(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := passesATimedHalf(t, e, lib, e.NewTopic(t, "orders"))
	e.AwaitStored(t, instanceID+"%"+a.topic.Name, 2)
}

func signsOverHTTP(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := passesATimedHalf(t, e, lib.As(rig.Writer.Credentials), e.NewTopic(t, "orders"))
	for want, signer := range map[string]rig.Credentials{
		"signature is wrong": wrongSecret, rig.Reader.AccessKey: rig.Reader.Credentials,
	} {
		_, err := lib.As(signer).Producer(t, rig.ProducerConfig{NameServer: e}).Try(rig.Sync, newTextMessage(a.topic))
		expectErrorWith(t, err, want)
	}
}
