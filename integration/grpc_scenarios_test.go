//go:build integration

package integration_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// wholeSecondAfter returns a delivery time that every library's own API can take.
func wholeSecondAfter(wait time.Duration) rig.Millis { return (rig.Now().Add(wait)/1000 + 1) * 1000 }

// smallTopic has few queues, since an ons-client consumer keeps a call open for each.
func smallTopic(t *testing.T, e rig.Endpoint) rig.Topic {
	t.Helper()
	return e.CreateTopic(t, rig.Unique("orders"), 2)
}

func feedsAPushConsumer(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	deliversEachOnce(t, lib, rig.ConsumerConfig{NameServer: e})
}

func feedsASimpleConsumer(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	deliversEachOnce(t, lib, rig.ConsumerConfig{NameServer: e, Simple: true})
}

func deliversEachOnce(t *testing.T, lib *rig.Library, cfg rig.ConsumerConfig) {
	cfg.Group = rig.Unique("GID_consumer")
	a := startAppOn(t, lib, smallTopic(t, cfg.NameServer), cfg)
	onTheSecond := a.send(t, rig.Sync, newTimedMessage(a.topic, wholeSecondAfter(shortDelay)))
	sendsPlainAndTimed(t, a, rig.Sync)
	a.expect(t, onTheSecond)

	awaitAcks(t, cfg.NameServer, cfg.Group, a.topic)
	for _, d := range a.consumer.All() {
		if n := len(a.consumer.Of(d.Key)); n != 1 || d.Retries != 0 {
			t.Errorf("%s arrived %d times, and counts %d retries", d.Key, n, d.Retries)
		}
	}
}

// awaitAcks waits until the brokers have the group's offsets at the end of every queue.
func awaitAcks(t *testing.T, e rig.Endpoint, group string, topic rig.Topic) {
	t.Helper()
	conns := make(map[string]*rig.Conn)
	for _, record := range e.Read(t, topic.Name) {
		if conns[record.Broker] == nil {
			conns[record.Broker] = rig.Dial(t, e.BrokerAddr(t, record.Broker, codec.MasterID))
		}
		rig.Eventually(t, func() error {
			reply := conns[record.Broker].Call(t, codec.NewRequest(codec.QueryConsumerOffset,
				rig.Pair("consumerGroup", group), rig.Pair("topic", topic.Name), codec.Int("queueId", record.Queue)))
			if offset, err := reply.Fields.Int64("offset"); err != nil || offset <= record.QueueOffset {
				time.Sleep(250 * time.Millisecond)
				return errors.Join(fmt.Errorf("the group's offset %d is not past %s", offset, record.Key()), err)
			}
			return nil
		})
	}
}

func sendsWithoutWaiting(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	modes := []rig.Mode{rig.Async}
	if lib.Has(rig.Modes) {
		modes = append(modes, rig.OneWay)
	}
	sendsPlainAndTimed(t, startAppOn(t, lib, smallTopic(t, e), rig.ConsumerConfig{NameServer: e}), modes...)
}

func filtersByTag(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	// A broker compares hashes, and that of Aa is also that of BB.
	passesOnlyMatches(t, lib, rig.ConsumerConfig{NameServer: e, Filter: "unpaid || Aa"},
		func(m *rig.Message) { m.Tag = "Aa" }, func(m *rig.Message) { m.Tag = "BB" })
}

func filtersBySQL(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	cfg := rig.ConsumerConfig{NameServer: e, SQL: true, Filter: "amount IS NOT NULL AND amount > 10.0"}
	passesOnlyMatches(t, lib, cfg,
		func(m *rig.Message) { m.Properties["amount"] = "99.5" },
		func(m *rig.Message) { m.Properties["amount"] = "9.5" })
}

// passesOnlyMatches needs a filter that newMessage matches.
func passesOnlyMatches(t *testing.T, lib *rig.Library, cfg rig.ConsumerConfig, match, miss func(*rig.Message)) {
	cfg.Group = rig.Unique("GID_choosy")
	a := startAppOn(t, lib, smallTopic(t, cfg.NameServer), cfg)
	sendWith := func(edit func(*rig.Message)) (messages []sent) {
		for range a.topic.Queues {
			m := newMessage(a.topic)
			edit(&m)
			messages = append(messages, a.send(t, rig.Sync, m))
		}
		return messages
	}
	missed := sendWith(miss)
	a.expectAll(t, sendWith(match))
	awaitAcks(t, cfg.NameServer, cfg.Group, a.topic)
	a.expectNone(t, "does not match the filter", missed...)
}

func (a *app) expectNone(t *testing.T, reason string, messages ...sent) {
	t.Helper()
	for _, s := range messages {
		if len(a.consumer.Of(s.Key)) > 0 {
			t.Errorf("%s %s, yet was delivered", s.Key, reason)
		}
	}
}

const grpcRetries = 2

// A failingApp has a consumer that fails every message.
type failingApp struct {
	app
	lib *rig.Library
	cfg rig.ConsumerConfig
	// The names are those on the broker.
	storedTopic, deadLetters string
}

// newFailingApp starts only the producer. prefix is what the broker has before the application's names.
func newFailingApp(t *testing.T, lib *rig.Library, cfg rig.ConsumerConfig, prefix string) *failingApp {
	t.Helper()
	e := cfg.NameServer
	cfg.Topic = rig.Unique("orders")
	cfg.Group = rig.Unique("GID_failing")
	if cfg.Orderly {
		cfg.Group = rig.Unique(rig.OrderlyGroup)
	}
	cfg.Reject = true
	cfg.MaxRetries = grpcRetries
	if !lib.Has(rig.RetryLimit) {
		e.LimitRetries(t, prefix+cfg.Group, grpcRetries)
	}
	return &failingApp{
		app: app{topic: rig.Topic{Name: cfg.Topic}, producer: lib.Producer(t, rig.ProducerConfig{NameServer: e})},
		lib: lib, cfg: cfg, storedTopic: e.CreateTopic(t, prefix+cfg.Topic, 1).Name,
		deadLetters: e.CreateTopic(t, "%DLQ%"+prefix+cfg.Group, 1).Name, // 4.5.1 would make it unreadable
	}
}

// expectDead starts the consumer, and follows the messages to their dead letters.
func (a *failingApp) expectDead(t *testing.T, messages ...sent) {
	t.Helper()
	e := a.cfg.NameServer
	e.AwaitStored(t, a.storedTopic, len(messages))
	a.consumer = a.lib.Consumer(t, a.cfg)
	letters := e.AwaitStored(t, a.deadLetters, len(messages))
	for i, s := range messages {
		if dead := letters[i]; dead.Key() != s.Key || !slices.Equal(dead.Body, s.Body) {
			t.Errorf("the dead letter is %s with body %q, want %s with %q", dead.Key(), dead.Body, s.Key, s.Body)
		}
		attempts := a.consumer.AwaitTimes(t, s.Key, 1+grpcRetries)
		if len(attempts) > 1+grpcRetries {
			t.Fatalf("%s was delivered %d times, want %d", s.Key, len(attempts), 1+grpcRetries)
		}
		for n, d := range attempts {
			checkIntact(t, s, d)
			// Python's ordered consumer retries by itself, and does not count that in the message.
			if d.Retries != n && (!a.cfg.Orderly || a.lib.Name != rig.GRPCPython.Name) {
				t.Errorf("delivery %d of %s counts %d retries", n, s.Key, d.Retries)
			}
		}
	}
}

// failOne follows a timed message through its retries, each of which must wait for its level.
func (a *failingApp) failOne(t *testing.T) {
	t.Helper()
	s := a.send(t, rig.Sync, newTimedMessage(a.topic, wholeSecondAfter(shortDelay)))
	a.expectDead(t, s)
	waits := rig.Levels()
	if a.lib.Has(rig.ONSAPI) {
		waits = waits[2:]
	}
	attempts := a.consumer.Of(s.Key)
	for i, d := range attempts[1:] {
		if waited := d.At.Sub(attempts[i].At); waited < waits[i] {
			t.Errorf("retry %d came after %s, want %s", i+1, waited, waits[i])
		}
	}
}

func failsUntilDead(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	newFailingApp(t, lib, rig.ConsumerConfig{NameServer: e}, "").failOne(t)
}

func hidesUntilDead(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	newFailingApp(t, lib, rig.ConsumerConfig{NameServer: e, Simple: true}, "").failOne(t)
}

func holdsAKeyBehindAFailure(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := newFailingApp(t, lib, rig.ConsumerConfig{NameServer: e, Orderly: true}, "")
	var messages []sent
	var want, got []string
	for range 2 {
		m := newMessage(a.topic)
		m.ShardingKey = "account"
		messages = append(messages, a.send(t, rig.Ordered, m))
		want = append(want, slices.Repeat([]string{m.Key}, 1+grpcRetries)...)
	}
	a.expectDead(t, messages...)
	for _, d := range a.consumer.All() {
		got = append(got, d.Key)
	}
	if !slices.Equal(got, want) {
		t.Errorf("received %q, want %q", got, want)
	}
}

func keepsItsInstance(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	newFailingApp(t, lib.In(instanceID), rig.ConsumerConfig{NameServer: e}, instanceID+"%").failOne(t)
}

func losesItsInstance(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	failsUntilDead(t, e, lib.In(instanceID))
	settlesTransactions(t, e, lib.In(instanceID))
}

func gainsAnInstance(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	newFailingApp(t, lib, rig.ConsumerConfig{NameServer: e}, instanceID+"%").failOne(t)
	settlesTransactions(t, e, lib)
}

func signsItsCalls(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	writer := lib.As(rig.Writer.Credentials)
	a := newFailingApp(t, writer, rig.ConsumerConfig{NameServer: e}, "")
	a.failOne(t)
	settlesTransactions(t, e, writer)

	for name, signer := range map[string]rig.Credentials{
		"a wrong secret": wrongSecret, "an unknown key": unknownKey, "no PUB": rig.Reader.Credentials,
	} {
		producer, err := lib.As(signer).TryProducer(t, rig.ProducerConfig{NameServer: e})
		if err == nil {
			producer.Abandon()
			_, err = producer.Try(rig.Sync, newMessage(a.topic))
		}
		if err == nil {
			t.Errorf("a send with %s was accepted", name)
		}
	}
	if stored := e.Read(t, a.storedTopic); len(stored) != 1 {
		t.Errorf("the topic has %d messages, and only 1 was allowed", len(stored))
	}
}

func delaysATransaction(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := startAppOn(t, lib, smallTopic(t, e), rig.ConsumerConfig{NameServer: e})
	producer := lib.Producer(t, rig.ProducerConfig{NameServer: e, Transactional: true})
	begin := func(wait time.Duration, local, onCheck rig.Mode) sent {
		m := newTimedMessage(a.topic, rig.Now().Add(wait))
		m.Properties[rig.OnCheck] = string(onCheck)
		given := m
		// With setStartDeliverTime, ons-client 2.0 sends no half, so nobody checks back.
		if lib.Has(rig.ONSAPI) && local == rig.Undecided {
			given.DeliverAt = 0
			given.Properties[compat.PropertyStartDeliverTime] = m.DeliverAt.String()
		}
		return sent{m, producer.Send(t, local, given), m.DeliverAt}
	}
	rolledBack := begin(2*shortDelay, rig.Rollback, rig.Rollback)
	committed := begin(2*shortDelay, rig.Commit, rig.Undecided)
	checked := begin(shortDelay, rig.Undecided, rig.Commit)

	a.expect(t, committed)
	checked.due = max(checked.due, producer.Checks.Await(t, checked.Key).At)
	a.expect(t, checked)
	a.flush(t)
	a.expectNone(t, "was rolled back", rolledBack)
}

// withdrawWithin is how long a busy machine may take from one send to the next.
const withdrawWithin = 8 * time.Second

func replacesAndCancelsTimers(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	s := &shop{app: startAppOn(t, lib, smallTopic(t, e), rig.ConsumerConfig{NameServer: e}), t: t}
	cancelled := s.send(t, rig.Sync, timeOut(s.topic, "paid", withdrawWithin))
	must(t, s.cancel("paid"))
	replaced := s.send(t, rig.Sync, timeOut(s.topic, "unpaid", withdrawWithin))
	s.expectTimer("unpaid", s.send(t, rig.Sync, timeOut(s.topic, "unpaid", withdrawWithin)))
	s.flush(t)
	s.expectNone(t, "was cancelled or replaced", cancelled, replaced)
}

func recallsOverGRPC(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := startAppOn(t, lib, smallTopic(t, e), rig.ConsumerConfig{NameServer: e})
	recalled := a.send(t, rig.Sync, newTimedMessage(a.topic, wholeSecondAfter(withdrawWithin)))
	must(t, a.producer.Recall(a.topic.Name, recalled.RecallHandle))
	kept := a.send(t, rig.Sync, newTimedMessage(a.topic, recalled.DeliverAt))
	a.expect(t, kept)
	a.flush(t)
	a.expectNone(t, "was recalled", recalled)
	if err := a.producer.Recall(a.topic.Name, kept.RecallHandle); !strings.Contains(fmt.Sprint(err), "tminus: ") {
		t.Errorf("recalling a delivered message gave %v, want tminus's refusal", err)
	}
}

// joinAtTheEnd returns an app whose consumer keeps its own offsets, once it reads every queue.
func joinAtTheEnd(t *testing.T, lib *rig.Library, topic rig.Topic, cfg rig.ConsumerConfig) *app {
	t.Helper()
	cfg.Topic = topic.Name
	a := &app{topic, lib.Producer(t, rig.ProducerConfig{NameServer: cfg.NameServer}), lib.Consumer(t, cfg)}
	type queue struct {
		broker string
		id     int32
	}
	rig.Eventually(t, func() error {
		sendRound(t, a.producer, topic)
		time.Sleep(time.Second)
		read := make(map[queue]bool)
		for _, record := range cfg.NameServer.Read(t, topic.Name) {
			if len(a.consumer.Of(record.Key())) > 0 {
				read[queue{record.Broker, record.Queue}] = true
			}
		}
		if len(read) < topic.Queues {
			return fmt.Errorf("the consumer reads %d of %d queues", len(read), topic.Queues)
		}
		return nil
	})
	return a
}

func broadcasts(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	cfg := rig.ConsumerConfig{NameServer: e, Group: rig.Unique("GID_everyone"), Broadcast: true}
	first := joinAtTheEnd(t, lib, smallTopic(t, e), cfg)
	second := joinAtTheEnd(t, lib, first.topic, cfg)
	messages := sendLargeAndTimed(t, first)
	first.expectAll(t, messages)
	second.expectAll(t, messages)
}

func sendLargeAndTimed(t *testing.T, a *app) []sent {
	t.Helper()
	timed := newLargeMessage(a.topic)
	timed.DeliverAt = wholeSecondAfter(shortDelay)
	return []sent{a.send(t, rig.Sync, newLargeMessage(a.topic)), a.send(t, rig.Sync, timed)}
}

func reachesARemotingConsumer(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := startAppOn(t, lib.To(rig.Go), smallTopic(t, e), rig.ConsumerConfig{NameServer: e})
	for _, s := range sendLargeAndTimed(t, a) {
		if !lib.Has(rig.ONSAPI) {
			s.DeliverAt = 0 // only ons-client's time becomes __STARTDELIVERTIME
		}
		a.expect(t, s)
	}
}

func readsARemotingProducer(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := startAppOn(t, rig.Go.To(lib), smallTopic(t, e), rig.ConsumerConfig{NameServer: e})
	messages := sendLargeAndTimed(t, a)
	a.expectAll(t, messages)
	stored := storedByKey(t, e, a.topic)
	for _, s := range messages {
		if stored[s.Key].SysFlag&codec.SysCompressed == 0 {
			t.Errorf("%s is not stored compressed", s.Key)
		}
	}
}
