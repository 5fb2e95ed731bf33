//go:build integration

package integration_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// A remedy is something that a client cannot do on a stock 4.x broker, and can through tminus.
type remedy struct {
	name string
	lib  *rig.Library
	// fails is given the broker's own name server, and works tminus.
	fails, works func(*testing.T, rig.Endpoint, *rig.Library)
}

var remedies = []remedy{
	{"transaction ids", rig.ONS179, showsNoTransactionIDs, showsTransactionIDs},
	{"transaction ids", rig.ONS180, showsNoTransactionIDs, showsTransactionIDs},
	{"transaction ids", rig.ONS184, showsNoTransactionIDs, showsTransactionIDs},
	{"check immunity", rig.ONS180, ignoresCheckImmunity, honoursCheckImmunity},
	{"pull consumer", rig.ONS1888, starvesAPullConsumer, feedsAPullConsumer},
	{"new topic", rig.AliONS, cannotSendToANewTopic, sendsToANewTopic},
	{"retry route", rig.AliONS, findsNoRetryRoute, retriesInANewGroup},
}

func mendsWhatBreaksOn(t *testing.T, v rig.Version) {
	cluster := rig.SharedCluster(t, v)
	tminus := cluster.Proxy(t)
	for _, r := range remedies {
		name := r.name + "/" + r.lib.Name + "/" + string(v)
		inParallel(t, name+"/direct", func(t *testing.T) { r.fails(t, cluster.Endpoint(), r.lib) })
		inParallel(t, name+"/tminus", func(t *testing.T) { r.works(t, tminus.Endpoint, r.lib) })
	}
}

func servesItsAddressOverHTTP(t *testing.T) {
	cluster := rig.SharedCluster(t, rig.V497)
	tminus := cluster.Proxy(t)
	for _, lib := range []*rig.Library{rig.ONS180, rig.AliONS} {
		inParallel(t, lib.Name+"/tminus", func(t *testing.T) { findsTminusByURL(t, tminus, lib) })
		inParallel(t, lib.Name+"/direct", func(t *testing.T) {
			e := cluster.Endpoint()
			_, err := lib.Via("http://"+string(e)+"/nsaddr").TryProducer(t, rig.ProducerConfig{NameServer: e})
			if err == nil {
				t.Error("the producer got an address from a stock name server")
			}
		})
	}
}

func findsTminusByURL(t *testing.T, tminus *rig.Tminus, lib *rig.Library) {
	sendsSynchronously(t, tminus.Endpoint, lib.Via("http://"+tminus.Admin+"/nsaddr"))
}

// A payer sends transactions that it commits only when the broker checks back.
type payer struct {
	*rig.Producer
	topic rig.Topic
}

func startPayer(t *testing.T, e rig.Endpoint, lib *rig.Library) payer {
	t.Helper()
	topic := e.NewTopic(t, "payments")
	return payer{lib.Producer(t, rig.ProducerConfig{NameServer: e, Transactional: true}), topic}
}

// awaitCheck begins a transaction, with that immunity unless it is empty, and returns its first check-back.
func (p payer) awaitCheck(t *testing.T, immunitySeconds string) (rig.Receipt, rig.Delivery) {
	t.Helper()
	m := newMessage(p.topic)
	m.Properties[rig.OnCheck] = string(rig.Commit)
	if immunitySeconds != "" {
		m.Properties["CheckImmunityTimeInSeconds"] = immunitySeconds
	}
	return p.Send(t, rig.Undecided, m), p.Checks.Await(t, m.Key)
}

func showsTransactionIDs(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	receipt, check := startPayer(t, e, lib).awaitCheck(t, "")
	if receipt.ID == "" || receipt.ExecutedID != receipt.ID || check.ID != receipt.ID {
		t.Errorf("the send returned id %q, the executor saw %q and the checker %q",
			receipt.ID, receipt.ExecutedID, check.ID)
	}
}

func showsNoTransactionIDs(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	if receipt, check := startPayer(t, e, lib).awaitCheck(t, ""); receipt.ExecutedID != "" || check.ID != "" {
		t.Errorf("the executor saw id %q and the checker %q, want none", receipt.ExecutedID, check.ID)
	}
}

func honoursCheckImmunity(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	p := startPayer(t, e, lib)
	p.awaitCheck(t, "") // until its first heartbeat, every transaction would seem immune
	if receipt, check := p.awaitCheck(t, "12"); check.At.Sub(receipt.Began) < 12*time.Second {
		t.Errorf("checked after %s, though immune for 12 s", check.At.Sub(receipt.Began))
	}
}

// The immunity outlasts the wait for a check-back, so a broker that honoured it would fail the test.
func ignoresCheckImmunity(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	startPayer(t, e, lib).awaitCheck(t, fmt.Sprint(int(3*rig.Patience.Seconds())))
}

func feedsAPullConsumer(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	sendsPlainAndTimed(t, startAppOn(t, lib, e.NewTopic(t, "orders"), rig.ConsumerConfig{NameServer: e, Pull: true}),
		rig.Sync)
}

func starvesAPullConsumer(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	a := startApp(t, e, lib)
	puller := lib.Consumer(t, rig.ConsumerConfig{NameServer: e, Topic: a.topic.Name, Pull: true})
	for range 5 {
		a.flush(t)
		time.Sleep(time.Second)
	}
	if got := len(puller.All()); got > 0 {
		t.Errorf("the pull consumer received %d messages", got)
	}
}

// sendsToANewTopic sends a plain message to one, and a timed message to another.
func sendsToANewTopic(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	producer := lib.Producer(t, rig.ProducerConfig{NameServer: e})
	for _, m := range []rig.Message{
		newMessage(unknownTopic()), newTimedMessage(unknownTopic(), rig.Now().Add(shortDelay)),
	} {
		producer.Send(t, rig.Sync, m)
		rig.Eventually(t, func() error {
			_, err := e.Route(m.Topic)
			return err
		})
		if got := e.AwaitStored(t, m.Topic, 1)[0]; got.Key() != m.Key || rig.Millis(got.StoreTime) < m.DeliverAt {
			t.Errorf("%s has %s since %d, want %s and not before %s",
				m.Topic, got.Key(), got.StoreTime, m.Key, m.DeliverAt)
		}
	}
}

func cannotSendToANewTopic(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	m := newMessage(unknownTopic())
	_, err := lib.Producer(t, rig.ProducerConfig{NameServer: e}).Try(rig.Sync, m)
	if err == nil || !strings.Contains(err.Error(), m.Topic) {
		t.Errorf("got %v, want an error that names the topic", err)
	}
}

func unknownTopic() rig.Topic { return rig.Topic{Name: rig.Unique("unknown")} }

// rejectInANewGroup returns a consumer, whose group no broker knew, that has failed one message.
func rejectInANewGroup(t *testing.T, e rig.Endpoint, lib *rig.Library) (*rig.Consumer, string) {
	t.Helper()
	m := newMessage(e.CreateTopic(t, rig.Unique("orders"), 1))
	lib.Producer(t, rig.ProducerConfig{NameServer: e}).Send(t, rig.Sync, m)
	e.AwaitStored(t, m.Topic, 1)
	consumer := lib.Consumer(t, rig.ConsumerConfig{NameServer: e, Topic: m.Topic, Reject: true})
	consumer.Await(t, m.Key)
	return consumer, m.Key
}

func isAboutARetryRoute(complaint string) bool {
	return strings.Contains(complaint, "route info") && strings.Contains(complaint, "%RETRY%")
}

func retriesInANewGroup(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	consumer, key := rejectInANewGroup(t, e, lib)
	if retry := consumer.AwaitTimes(t, key, 2)[1]; retry.Retries != 1 {
		t.Errorf("the second delivery counts %d retries", retry.Retries)
	}
	if complaints := consumer.Complaints(); slices.ContainsFunc(complaints, isAboutARetryRoute) {
		t.Errorf("the consumer raised %q", complaints)
	}
}

func findsNoRetryRoute(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	consumer, _ := rejectInANewGroup(t, e, lib)
	if complaints := consumer.Complaints(); !slices.ContainsFunc(complaints, isAboutARetryRoute) {
		t.Errorf("the consumer raised %q, and nothing about its retry route", complaints)
	}
}
