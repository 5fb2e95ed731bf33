//go:build integration

package integration_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

func TestConsoleOnRedisWithTwoReplicas(t *testing.T) {
	rig.OnTurn(t, 0)
	t.Parallel()
	redis, upstream := rig.StartRedis(t), rig.StartEmbedded(t)
	flags := []string{"--redis", redis.URL(), "--upstream", string(upstream.Endpoint)}
	b := rig.StartBrowser(t)
	other := newOperator(t, b, rig.StartTminus(t, flags...))
	o := newOperator(t, b, rig.StartTminus(t, flags...))
	other.conn = dialBroker(t, other.tminus.Endpoint, upstream.Endpoint.CreateTopic(t, "orders", 4).Name)
	other.holdMany("orders", 60)

	// Each replica shows what the other has done.
	o.load("messages")
	cancelled := o.row("orders-1")
	o.Expect(cancelled, "waiting")
	other.edit(adminapi.Cancel, "orders-1", adminapi.Edit{})
	o.Expect(cancelled, "cancelled")
	was := o.held("orders-2")
	o.openMessage("orders-2")
	o.Click("#reschedule")
	o.Press("10m\r")
	o.Expect(notices, "Rescheduled")
	other.load("messages?open=" + was.ID)
	other.Expect(drawer+" .timeline", "Rescheduled", onScreen(shifted(was.Due, 10*time.Minute), time.UTC))

	o.load("")
	o.Expect("#held b", "59")
	o.Expect("#health", "Redis, leading")
	redis.Kill()
	o.Expect("main", "The store is failing")
	o.Expect("#held", "unknown")
	o.Await(`[...new Set([...document.querySelectorAll("#levels td:nth-child(4)")].map((cell) => cell.innerText))]`,
		"unknown")
	o.Screenshot("store-down")

	// A view that is opened during the outage recovers by itself.
	o.visit("messages")
	o.Expect("#problem", "The store failed")
	redis.Start(t)
	o.Expect("#count", "59 messages")
	o.ExpectCount(resultRows, 50)
	o.ExpectCount("#problem .banner", 0)

	o.Evaluate("scrollTo(0, 1000)")
	redis.Kill()
	o.Expect("#problem", "The store failed")
	o.Await(`scrollY > 500 && document.querySelector("#problem").getBoundingClientRect().top >= 0`, "true")
	o.Screenshot("outage")
	o.visit("parked")
	o.Expect("#results", "Trying again")
	redis.Start(t)
	o.Expect("#results", "Nothing is parked")
}

// The broker is a synchronous master without its slave, so what it stores is unconfirmed.
func TestConsoleWithARealBroker(t *testing.T) {
	rig.OnTurn(t, 1)
	t.Parallel()
	cluster := rig.StartCluster(t, rig.V497, 1,
		rig.BrokerConfig{Name: "broker-a", Settings: []string{"brokerRole=SYNC_MASTER"}})
	topic := cluster.Endpoint().NewTopic(t, "orders").Name
	o := newOperator(t, rig.StartBrowser(t), cluster.Proxy(t, "--test-clock"))
	conn := dialBroker(t, o.tminus.Endpoint, topic)
	for i := range 4 {
		send := timedSend(topic, fmt.Sprint("order-", i), time.Hour)
		send.Body = []byte(strings.Repeat("x", 5000))
		mustAccept(t, conn, send)
	}

	cluster.UpdateConfig(t, cluster.Brokers[0], "maxMessageSize=2048")
	o.tminus.AdvanceClock(t, 2*time.Hour)
	o.load("")
	o.Expect(".banner", "See 4 parked messages")
	o.Click(".banner a")
	o.Expect(resultRows, "parked", "code 13")
	o.Screenshot("parked")

	// Until the cause is mended, a retry parks it again.
	first := o.row("order-0")
	o.Click(first + " .retry")
	o.Click(confirming)
	o.Expect(notices, "order-0 is being tried again")
	o.load("parked?open=" + o.held("order-0").ID)
	o.Expect(drawer, "Why it cannot be delivered", "code 13")
	o.Await(`[...document.querySelectorAll(".timeline strong")].map((name) => name.textContent)`,
		"accepted,parked,retried,parked")
	o.Screenshot("parked-detail")
	o.closeMessage()

	cluster.UpdateConfig(t, cluster.Brokers[0], "maxMessageSize=4194304")
	o.Click("#retry-all")
	o.Expect(confirming, "Retry 4 messages")
	o.Click(confirming)
	o.Expect(notices, "Retried 4 messages")
	o.Expect("#results", "Nothing is parked")
	cluster.Endpoint().AwaitStored(t, topic, 4)

	o.visit("")
	o.Expect(".banner", "See 4 unconfirmed releases")
	o.Click(".banner a")
	o.Expect("#count", "4 messages")
	o.Expect(resultRows, "unconfirmed", "answered code 11")
	o.ExpectCount("#purge", 0)
	o.Screenshot("unconfirmed")
	o.Click(first + " a")
	o.Expect(drawer, "It has been delivered", "keeps a copy")
	o.ExpectCount("#cancel, #reschedule, #release", 0)
}

func TestConsoleWithRealClients(t *testing.T) {
	rig.OnTurn(t, 2)
	t.Parallel()
	runConsoleCases(t,
		consoleCase{"compressed bodies", showsCompressedBodies},
		consoleCase{"every protocol", listsEveryProtocol},
	)
}

func showsCompressedBodies(t *testing.T, o *consoleOperator) {
	printed := rig.RunProgram(t, "apache-5.5.0", "CompressedBodies.java", o.tminus.Endpoint)
	body := strings.Repeat("取消订单 17\n", 3<<16)
	for key, name := range map[string]string{"LZ4": "LZ4", "ZSTD": "Zstandard", "ZLIB": "zlib"} {
		m := o.held(key)
		if !strings.Contains(printed, key+" "+m.UniqueKey) {
			t.Fatalf("%s is held as %s, and the producer printed: %s", key, m.UniqueKey, printed)
		}
		sent := fmt.Sprintf("%.1f KiB", float64(m.Size)/1024)
		if m.Size < 1024 {
			sent = fmt.Sprint(m.Size, " B")
		}
		o.load("messages?open=" + m.ID)
		o.Expect(".body h3", "3.0 MiB, sent as "+sent+" with "+name)
		o.Expect(".body .note:has(+ #body)", "Only the first 64.0 KiB are shown")
		o.Expect("#body", "取消订单 17\n取消订单 17\n")
		if got := o.Download("#download", m.ID+".txt"); string(got) != body {
			t.Errorf("%s: the download has %d bytes, which are not the %d that were sent", key, len(got), len(body))
		}
	}
	o.Screenshot("compressed")
}

func listsEveryProtocol(t *testing.T, o *consoleOperator) {
	e := o.tminus.Endpoint
	topic := e.NewTopic(t, "orders").Name
	o.load("clients")
	libraries := map[string]*rig.Library{"remoting": rig.Go, "grpc": rig.GRPCPython, "http": rig.HTTPPython}
	for protocol, lib := range libraries {
		group := "GID_" + protocol
		lib.Consumer(t, rig.ConsumerConfig{NameServer: e, Topic: topic, Group: group})
		o.Click(`.choices a[href$="=` + protocol + `"]`)
		o.Expect("#results tbody", group)
		o.Await(`new Set([...document.querySelectorAll("td:nth-child(2)")].map((cell) => cell.innerText)).size`, "1")
	}
	o.Click(`.choices a[href="#/clients"]`)
	o.Expect("#results tbody", "remoting", "gRPC", "ONS HTTP")
	o.Screenshot("clients")
	o.Type("#results input", "gid_HTTP")
	o.Expect(".choices", "remoting 0", "gRPC 0")
	o.Expect("#results tbody", "ONS HTTP")
}
