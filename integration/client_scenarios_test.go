//go:build integration

package integration_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// shortDelay outlasts a send on a busy machine, so that the message is held.
const shortDelay = 2300 * time.Millisecond

// A clientScenario is something that applications do. It knows of the server
// only its endpoint, and that its levels are rig.LevelTable.
type clientScenario struct {
	name string
	run  func(*testing.T, rig.Endpoint, *rig.Library)
	// needs is what a library must have an API for.
	needs rig.Ability
}

var clientScenarios = []clientScenario{
	{name: "sync, async and one-way", run: sendsInEveryMode, needs: rig.Modes},
	{name: "batch", run: sendsABatch, needs: rig.Batches},
	{name: "ordered", run: keepsOrderByKey},
	{name: "transactions", run: settlesTransactions, needs: rig.Transactions},
	{name: "retry to dead letter", run: retriesToDeadLetter},
	{name: "delay levels", run: honoursDelayLevels, needs: rig.DelayLevels},
	{name: "timer properties", run: honoursTimerProperties},
	{name: "rebalance", run: rebalancesTwoConsumers},
}

// runClientScenarios runs every scenario that lib is capable of, in parallel.
func runClientScenarios(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	t.Helper()
	for _, s := range clientScenarios {
		if lib.Has(s.needs) {
			inParallel(t, s.name, func(t *testing.T) { s.run(t, e, lib) })
		}
	}
}

func sendsInEveryMode(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	sendsPlainAndTimed(t, startApp(t, e, lib), rig.Sync, rig.Async, rig.OneWay)
}

func sendsSynchronously(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	sendsPlainAndTimed(t, startApp(t, e, lib), rig.Sync)
}

func sendsPlainAndTimed(t *testing.T, a *app, modes ...rig.Mode) {
	t.Helper()
	var messages []sent
	for _, mode := range modes {
		for range a.topic.Queues {
			messages = append(messages, a.send(t, mode, newLargeMessage(a.topic)))
		}
		for range a.topic.Queues {
			messages = append(messages, a.send(t, mode, newTimedMessage(a.topic, rig.Now().Add(shortDelay))))
		}
	}
	a.expectAll(t, messages)
}

func sendsABatch(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := startApp(t, e, lib)
	batch := []rig.Message{newMessage(a.topic), newLargeMessage(a.topic), newMessage(a.topic)}
	receipt := a.producer.Send(t, rig.Batch, batch...)
	for _, m := range batch {
		a.expect(t, sent{Message: m, Receipt: rig.Receipt{Began: receipt.Began, Ended: receipt.Ended}})
	}

	stored := storedByKey(t, e, a.topic)
	for i, m := range batch {
		got := fmt.Sprint(stored[m.Key].Broker, " queue ", stored[m.Key].Queue, " offset ", stored[m.Key].QueueOffset)
		want := fmt.Sprint(receipt.Broker, " queue ", receipt.Queue, " offset ", receipt.QueueOffset+int64(i))
		if got != want {
			t.Errorf("entry %d is at %s, want %s", i, got, want)
		}
	}
}

func keepsOrderByKey(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := startAppOn(t, lib, e.NewTopic(t, "orders"), rig.ConsumerConfig{NameServer: e, Orderly: true})
	var messages []sent
	want := make(map[string][]string)
	for i := range 60 {
		m := newMessage(a.topic)
		m.ShardingKey = fmt.Sprint("account-", i%6)
		m.Properties["account"] = m.ShardingKey
		messages = append(messages, a.send(t, rig.Ordered, m))
		want[m.ShardingKey] = append(want[m.ShardingKey], m.Key)
	}
	a.expectAll(t, messages)

	for account, keys := range want {
		var got []string
		for _, d := range a.consumer.All() {
			if d.Properties["account"] == account {
				got = append(got, d.Key)
			}
		}
		if !slices.Equal(got, keys) {
			t.Errorf("%s received %q, want %q", account, got, keys)
		}
	}
}

func settlesTransactions(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := startApp(t, e, lib)
	producer := lib.Producer(t, rig.ProducerConfig{NameServer: e, Transactional: true})
	begin := func(local, onCheck rig.Mode) sent {
		m := newMessage(a.topic)
		m.Properties[rig.OnCheck] = string(onCheck)
		return sent{Message: m, Receipt: producer.Send(t, local, m)}
	}
	// Where the local transaction decides, a check-back would leave it open for ever.
	committed := begin(rig.Commit, rig.Undecided)
	rolledBack := begin(rig.Rollback, rig.Undecided)
	rolledBackOnCheck := begin(rig.Undecided, rig.Rollback)
	committedOnCheck := begin(rig.Undecided, rig.Commit)

	a.expect(t, committed)
	producer.Checks.Await(t, rolledBackOnCheck.Key)
	committedOnCheck.due = producer.Checks.Await(t, committedOnCheck.Key).At
	a.expect(t, committedOnCheck)

	a.flush(t)
	for _, s := range []sent{rolledBack, rolledBackOnCheck} {
		if len(a.consumer.Of(s.Key)) > 0 {
			t.Errorf("%s was rolled back, yet delivered", s.Key)
		}
	}
}

func retriesToDeadLetter(t *testing.T, e rig.Endpoint, lib *rig.Library) { rejectUntilDead(t, e, lib) }

// rejectUntilDead follows one timed message through its retries, and returns the names that it used.
func rejectUntilDead(t *testing.T, e rig.Endpoint, lib *rig.Library) (topic, group string) {
	t.Helper()
	const retries = 2
	group = rig.Unique("GID_failing")
	// A client that finds no retry topic at start looks again only after 30 s,
	// and 4.5.1 would make the dead letters unreadable.
	e.CreateTopic(t, "%RETRY%"+group, 1)
	deadLetters := e.CreateTopic(t, "%DLQ%"+group, 1)
	if !lib.Has(rig.RetryLimit) {
		e.LimitRetries(t, group, retries)
	}

	a := &app{topic: e.NewTopic(t, "orders"), producer: lib.Producer(t, rig.ProducerConfig{NameServer: e})}
	s := a.send(t, rig.Sync, newTimedMessage(a.topic, rig.Now().Add(shortDelay)))
	e.AwaitStored(t, a.topic.Name, 1)
	a.consumer = lib.Consumer(t, rig.ConsumerConfig{
		NameServer: e, Group: group, Topic: a.topic.Name, Reject: true, MaxRetries: retries,
	})

	if dead := e.AwaitStored(t, deadLetters.Name, 1)[0]; dead.Key() != s.Key || !slices.Equal(dead.Body, s.Body) {
		t.Errorf("the dead letter is %s with body %q, want %s with %q", dead.Key(), dead.Body, s.Key, s.Body)
	}
	attempts := a.consumer.AwaitTimes(t, s.Key, 1+retries)
	if len(attempts) > 1+retries {
		t.Fatalf("delivered %d times, want %d", len(attempts), 1+retries)
	}
	for i, d := range attempts {
		checkIntact(t, s, d)
		if d.Retries != i {
			t.Errorf("delivery %d counts %d retries", i, d.Retries)
		}
		// Retry n waits for level n+2.
		if i > 0 && d.At.Sub(attempts[i-1].At) < rig.Levels()[i+1] {
			t.Errorf("retry %d came after %s, want %s", i, d.At.Sub(attempts[i-1].At), rig.Levels()[i+1])
		}
	}
	return a.topic.Name, group
}

func honoursDelayLevels(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := startApp(t, e, lib)
	var messages []sent
	for _, level := range []int{1, 2, 4, 5} {
		m := newMessage(a.topic)
		m.Level = level
		messages = append(messages, a.sendAfter(t, m, rig.Levels()[level-1]))
	}
	expectNearTheirTime(t, e, a, messages)
}

func honoursTimerProperties(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := startApp(t, e, lib)
	with := func(name, value string) rig.Message {
		m := newMessage(a.topic)
		m.Properties[name] = value
		return m
	}
	due := rig.Now().Add(3100 * time.Millisecond)
	absolute := a.send(t, rig.Sync, with(timerDeliverMS, due.String()))
	absolute.due = due
	expectNearTheirTime(t, e, a, []sent{
		absolute,
		a.sendAfter(t, with(timerDelaySec, "3"), 3*time.Second),
		a.sendAfter(t, with(timerDelayMS, "2600"), 2600*time.Millisecond),
	})
}

// expectNearTheirTime is expectAll with two more checks. The due time that tminus
// states must be exact, which a wrong level fails. The release gets slack for a busy
// machine. It is judged by the store time, as a consumer's pull can miss a message
// and sleep for 5 s.
func expectNearTheirTime(t *testing.T, e rig.Endpoint, a *app, messages []sent) {
	t.Helper()
	const slack = 5 * time.Second
	a.expectAll(t, messages)
	stored := storedByKey(t, e, a.topic)
	for _, s := range messages {
		record := stored[s.Key]
		// A relative delay starts at some moment of the send, and is rounded up.
		sending := s.Ended.Sub(s.Began) + 2*time.Millisecond
		stated, err := strconv.ParseInt(record.Properties.Get(compat.PropertyDue), 10, 64)
		must(t, err)
		if off := rig.Millis(stated).Sub(s.due); off < 0 || off > sending {
			t.Errorf("%s: the stated due time is off by %s, and the send took %s", s.Key, off, sending)
		}
		if late := rig.Millis(record.StoreTime).Sub(s.due); late > slack+sending {
			t.Errorf("%s was stored %s late", s.Key, late)
		}
	}
}

func rebalancesTwoConsumers(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	topic := e.NewTopic(t, "orders")
	cfg := rig.ConsumerConfig{NameServer: e, Group: rig.Unique("GID_pair"), Topic: topic.Name}
	a := startAppOn(t, lib, topic, cfg)
	first, second := a.consumer, lib.Consumer(t, cfg)

	// While queues change hands a message may reach both, but none may be lost.
	rig.Eventually(t, func() error {
		keys := sendRound(t, a.producer, topic)
		rig.Eventually(t, func() error {
			if slices.ContainsFunc(keys, func(key string) bool { return len(first.Of(key))+len(second.Of(key)) == 0 }) {
				return errors.New("a message has reached neither consumer")
			}
			return nil
		})
		var toFirst, toSecond int
		for _, key := range keys {
			toFirst += len(first.Of(key))
			toSecond += len(second.Of(key))
		}
		if toFirst != len(keys)/2 || toSecond != len(keys)/2 {
			time.Sleep(250 * time.Millisecond)
			return fmt.Errorf("of %d queues, one consumer reads %d and the other %d", len(keys), toFirst, toSecond)
		}
		return nil
	})

	if lib == rig.Python {
		// It hangs if it gets a queue back while its last pull there is still parked.
		time.Sleep(25 * time.Second)
	}
	second.Close(t)
	a.flush(t)
}
