//go:build integration

package integration_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/redisstore"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/timers/timerstest"
)

// A shop is an application that sends its orders' time-outs in their transactions.
type shop struct {
	*app
	t            *testing.T
	tminus       *rig.Tminus
	transactions *rig.Producer
}

func timeOut(topic rig.Topic, order string, wait time.Duration) rig.Message {
	m := newTimedMessage(topic, rig.Now().Add(wait))
	m.Properties["TMINUS_TIMER"] = order
	return m
}

// order sends a time-out. onCheck is the answer if the broker asks how the transaction has ended.
func (s *shop) order(name string, wait time.Duration, local, onCheck rig.Mode) sent {
	m := timeOut(s.topic, name, wait)
	m.Properties[rig.OnCheck] = string(onCheck)
	return sent{m, s.transactions.Send(s.t, local, m), m.DeliverAt}
}

func (s *shop) cancel(name string) error {
	m := newMessage(s.topic)
	m.Properties["TMINUS_TIMER"] = name
	m.Properties["TMINUS_CANCEL"] = "true"
	_, err := s.producer.Try(rig.Sync, m)
	return err
}

func (s *shop) awaitStory(name, want string) (events []adminapi.Event) {
	s.t.Helper()
	rig.Eventually(s.t, func() error {
		out, err := s.tminus.PendingCommand(s.t.Context(), "history", name, "--json").Output()
		var story []string
		events = nil
		for line := range strings.Lines(string(out)) {
			var e adminapi.Event
			must(s.t, json.Unmarshal([]byte(line), &e))
			events = append(events, e)
			story = append(story, e.Event)
		}
		if got := strings.Join(story, " "); got != want {
			return errors.Join(fmt.Errorf("the history of %s is %q, want %q", name, got, want), err)
		}
		return nil
	})
	return events
}

func (s *shop) expectTimer(name string, m sent) {
	s.t.Helper()
	delete(m.Properties, "TMINUS_TIMER")
	m.Properties["TMINUS_WAS_TIMER"] = name
	s.expect(s.t, m)
}

func tellsEachOrdersStory(t *testing.T, tminus *rig.Tminus, lib *rig.Library) {
	s := &shop{app: startApp(t, tminus.Endpoint, lib), t: t, tminus: tminus}
	s.transactions = lib.Producer(t, rig.ProducerConfig{NameServer: tminus.Endpoint, Transactional: true})

	rolledBack := s.order("rolled-back", time.Second, rig.Rollback, rig.Rollback)
	unpaid := s.order("unpaid", shortDelay, rig.Commit, rig.Undecided)
	checked := s.order("checked", shortDelay, rig.Undecided, rig.Commit)
	s.order("paid", time.Hour, rig.Commit, rig.Undecided)
	s.awaitStory("paid", "accepted")
	s.send(t, rig.Sync, timeOut(s.topic, "paid", 2*time.Hour))
	must(t, s.cancel("paid"))
	s.awaitStory("paid", "accepted replaced accepted cancelled")

	s.expectTimer("unpaid", unpaid)
	delivery := s.awaitStory("unpaid", "accepted delivered")[1]
	stored := storedByKey(t, tminus.Endpoint, s.topic)[unpaid.Key]
	if delivery.Queue != stored.Queue || delivery.Offset != stored.QueueOffset || delivery.UniqueKey != unpaid.ID {
		t.Errorf("the history has %+v at %+v, and the broker %+v", delivery, delivery.Delivery, stored)
	}
	err := s.cancel("unpaid")
	checkRefusal(t, "a late cancel", rig.ResponseCode(err), fmt.Sprint(err), "too late", "was delivered at")

	asked := s.transactions.Checks.Await(t, checked.Key)
	if asked.Topic != s.topic.Name || string(asked.Body) != string(checked.Body) ||
		asked.Properties["TMINUS_TIMER"] != "checked" {
		t.Errorf("the check-back shows %+v, and not %+v", asked.Message, checked.Message)
	}
	s.expectTimer("checked", checked)

	s.flush(t)
	s.awaitStory("rolled-back", "")
	if len(s.consumer.Of(rolledBack.Key)) > 0 {
		t.Error("the time-out of a transaction that was rolled back has fired")
	}
	if left := tminus.Pending(t, "", "list"); strings.Contains(left, s.topic.Name) {
		t.Errorf("still held: %s", left)
	}
}

func TestNamedTimersInTransactions(t *testing.T) {
	t.Parallel()
	type pairing struct {
		lib   *rig.Library
		to    target
		store string
	}
	pairings := append(rig.Sample(1, []pairing{
		{rig.Go, target(rig.V451), "pebble"},
		{rig.ONS180, target(rig.V451), "redis"},
		{rig.Java497, target(rig.V497), "redis"},
		{rig.ONS1888, target(rig.V550), "pebble"},
		{rig.Java550, target(rig.V550), "redis"},
		{rig.Go, embeddedTarget, "pebble"},
		{rig.ONS180, embeddedTarget, "pebble"},
	}), pairing{rig.ONS180, target(rig.V451), "pebble"})
	for _, p := range pairings {
		inParallel(t, fmt.Sprintf("%s/%s/%s", p.lib.Name, p.to, p.store), func(t *testing.T) {
			tellsEachOrdersStory(t, p.to.start(t, storeFlags[p.store](t)...), p.lib)
		})
	}
}

func TestNamedTimersInTransactionsWithAccounts(t *testing.T) {
	rig.OnTurn(t, 0)
	t.Parallel()
	for _, to := range rig.Sample(1, targets) {
		inParallel(t, string(to), func(t *testing.T) {
			tminus := to.startGuarded(t, newACLFile(t, rig.Administrator, rig.Writer))
			tellsEachOrdersStory(t, tminus, rig.Java497.As(rig.Writer.Credentials))
			if story := tminus.Pending(t, "", "history", "paid"); !strings.Contains(story, rig.Writer.AccessKey) {
				t.Errorf("the history names no account:\n%s", story)
			}
		})
	}
}

// The commit goes past tminus, which is dead then.
func TestACommitOutlivesTminus(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t, rig.V451)
	tminus := cluster.Proxy(t)
	topic := tminus.Endpoint.NewTopic(t, "orders", "broker-a")
	due := rig.Now().Add(shortDelay)
	half := rig.NewSend(topic.Name, 0, "half", rig.Pair(startDeliverTime, due.String()),
		rig.Pair("TRAN_MSG", "true"), rig.Pair("PGROUP", "GID_raw"))
	half.SysFlag = codec.SysPrepared
	receipt := mustAccept(t, rig.Dial(t, tminus.Endpoint.BrokerAddr(t, "broker-a", codec.MasterID)), half)
	tminus.Kill()

	broker := rig.Dial(t, cluster.Endpoint().BrokerAddr(t, "broker-a", codec.MasterID))
	for range 2 { // this broker publishes it each time
		if reply := broker.Call(t, rig.EndTransaction("GID_raw", receipt, true)); reply.Code != codec.Success {
			t.Fatalf("the commit got code %d: %s", reply.Code, reply.Remark)
		}
	}
	tminus.Start(t)
	stored := cluster.Endpoint().AwaitStored(t, topic.Name, 1)
	if at := rig.Millis(stored[0].StoreTime); at < due {
		t.Errorf("it was stored %s early", due.Sub(at))
	}
	tminus.Stop(t)
	tminus.Start(t)
	mustAccept(t, rig.Dial(t, tminus.Endpoint.BrokerAddr(t, "broker-a", codec.MasterID)),
		rig.NewSend(topic.Name, 0, "last", rig.Pair(timerDelaySec, "2")))
	if stored := cluster.Endpoint().AwaitStored(t, topic.Name, 2); len(stored) != 2 || stored[1].Key() != "last" {
		t.Errorf("the topic has %d messages, and the second is %s", len(stored), stored[1].Key())
	}
}

func TestABatchMayHaveDelaysAndNames(t *testing.T) {
	t.Parallel()
	libraries := map[rig.Version]*rig.Library{rig.V451: rig.Go, rig.V497: rig.Java497, rig.V550: rig.Java550}
	for _, to := range rig.Sample(1, []rig.Version{rig.V451, rig.V497, rig.V550}) {
		inParallel(t, string(to), func(t *testing.T) {
			a := startApp(t, target(to).start(t).Endpoint, libraries[to])
			plain := newMessage(a.topic)
			timed := newTimedMessage(a.topic, rig.Now().Add(shortDelay))
			replaced := timeOut(a.topic, "name", time.Second)
			named := timeOut(a.topic, "name", shortDelay)
			receipt := a.producer.Send(t, rig.Batch, timed, plain, replaced, named)
			if ids := strings.Split(receipt.OffsetID, ","); len(ids) != 4 {
				t.Errorf("the receipt has the ids %q", ids)
			}
			for _, m := range []rig.Message{plain, timed, named} {
				if got := a.consumer.Await(t, m.Key); got.At < m.DeliverAt || string(got.Body) != string(m.Body) {
					t.Errorf("%+v arrived as %+v", m, got)
				}
			}
		})
	}
}

func TestRedisKeepsTimersAndHistory(t *testing.T) {
	t.Parallel()
	for setUp, start := range map[string]func(*testing.T) string{
		"standalone": func(t *testing.T) string { return rig.StartRedis(t, "appendfsync no").URL() },
		"cluster": func(t *testing.T) string {
			rig.OnTurn(t, 1)
			return rig.StartRedisCluster(t, 0).URL
		},
	} {
		t.Run(setUp, func(t *testing.T) {
			address := start(t)
			timerstest.Run(t, func(t *testing.T) delay.Store {
				return openRedis(t, address, redisstore.Options{Name: rig.Unique("timers")}).Shards()[0]
			})
		})
	}
}
