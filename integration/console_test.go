//go:build integration

package integration_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

const (
	markup     = `<img/src=x/onerror=document.title='run'>`
	escapes    = "\x1b[31m\u202e"
	confirming = "dialog.confirm button[type=submit]"
)

func TestConsole(t *testing.T) {
	t.Parallel()
	tminus, b := rig.StartEmbedded(t, "--admin-token", "sesame"), rig.StartBrowser(t)
	api := tminus.API()
	api.Token = "sesame"
	held := func(key string) []adminapi.Message {
		page, err := api.List(t.Context(), adminapi.Filter{Key: key}, "", 10)
		must(t, err)
		return page.Messages
	}
	visit := func(view string) { b.Click(`nav a[href="#/` + view + `"]`) }
	open := func(key string) {
		b.Type("input[name=key]", key+"\r")
		b.Expect("#results .foot", "1 message,")
		b.Expect("#results tbody", strings.TrimSpace(key))
		b.Click("#results tbody tr")
		b.Expect("dialog.drawer", "TMINUS_ID")
	}

	b.Open("http://" + tminus.Admin)
	b.Type("input[name=token]", "wrong\r")
	b.Expect("main", "That token is wrong")
	b.Screenshot("sign-in")
	b.Type("input[name=token]", "sesame\r")
	b.Expect("main", "Nothing is held", "tminus send", "No delayed send has been refused")
	b.Screenshot("empty")

	conn := rig.Dial(t, string(tminus.Endpoint))
	send := func(want codec.Code, key string, wait time.Duration, properties ...codec.Pair) {
		s := rig.NewSend("orders", 0, key,
			append(properties, rig.Pair(startDeliverTime, rig.Now().Add(wait).String()))...)
		s.Body = []byte("取消订单\n" + markup + escapes)
		if reply := conn.Call(t, s.Command()); reply.Code != want {
			t.Fatalf("%s: code %d, %s", key, reply.Code, reply.Remark)
		}
	}
	for n := range 60 {
		send(codec.Success, fmt.Sprint("order-", n), time.Duration(10+n%45)*time.Minute)
	}
	send(codec.Success, "订单"+markup, 9*time.Minute, rig.Pair("TAGS", "未支付"+markup+escapes),
		rig.Pair(markup+"名", escapes+"值"))
	send(codec.MessageIllegal, "never", 999*24*time.Hour)
	b.Expect("#held", "61")
	b.Expect("#refusals", "too far", "--max-delay")
	b.Expect("#health", "Pebble", "Broker tminus")
	// a minute may have begun among the sends
	if bars := b.Evaluate(`document.querySelectorAll(".bars a[href]").length`); bars != "46" && bars != "47" {
		t.Errorf("the chart has %s bars, want one for each of 46 minutes", bars)
	}
	b.Screenshot("overview")

	visit("messages")
	b.Expect("#results", "The first 50 messages")
	b.Screenshot("messages")
	b.Click("#results .foot button")
	b.Expect("#results", "61 messages")
	b.Type("input[name=key]", "order-\r")
	b.Expect("#results", "No held message matches", "in full")

	open("订单" + markup)
	b.Expect("dialog.drawer", "未支付"+markup+`\x1b[31m\u202e`, markup+"名", `\u202e值`, "取消订单\n"+markup)
	if got := b.Evaluate(
		`document.querySelectorAll("main img, dialog img").length + document.title`); got != "0Messages · tminus" {
		t.Errorf("markup became elements, or ran: %s", got)
	}
	b.Screenshot("detail")
	b.Click("#cancel")
	b.Expect("dialog.confirm", markup, "cannot be undone")
	b.Screenshot("cancel")
	b.Click("dialog.confirm .back")
	if len(held("订单"+markup)) != 1 {
		t.Fatal("going back cancelled the message")
	}
	b.Click("#cancel")
	b.Click(confirming)
	b.Expect("#toast", "Cancelled 订单"+markup)
	b.Expect("#results", "No held message matches")

	was := held("order-7")[0]
	open(" order-7 ")
	b.Click("#reschedule")
	b.Type("#new-delay", "401d\r")
	b.Expect("dialog.confirm", "--max-delay")
	b.Screenshot("reschedule")
	b.Type("#new-by", "2h\r")
	b.Expect("#results", "in 2h 1")
	if now := held("order-7")[0]; now.ID != was.ID || now.Due.Time().Sub(was.Due.Time()) != 2*time.Hour {
		t.Errorf("postponed by 2h from %+v to %+v", was, now)
	}

	open("order-8")
	b.Click("#release")
	b.Click(confirming)
	if got := tminus.Endpoint.AwaitStored(t, "orders", 1); got[0].Key() != "order-8" {
		t.Errorf("released %s", got[0].Key())
	}

	open("order-9")
	b.Click("#cancel")
	_, err := api.Edit(t.Context(), adminapi.Cancel, "order-9", adminapi.Edit{})
	must(t, err)
	b.Click(confirming)
	b.Expect("dialog.confirm", "Not found", "it was cancelled at")
	b.Click("dialog.confirm .back")
	b.Click("dialog.drawer .head button")

	visit("parked")
	b.Expect("#results", "Nothing is parked")
	tminus.Pending(t, "", "--admin-token", "sesame", "import", "../cmd/tminus/testdata/export-1.jsonl")
	visit("topics")
	b.Expect("#results", "orders", "running")
	b.Screenshot("topics")
	visit("parked")
	b.Expect("#results", "code 13: message body size exceeded")
	b.Screenshot("parked")
	b.Click("button.retry")
	b.Click(confirming)
	b.Expect("#results", "Nothing is parked")

	visit("clients")
	b.Expect("#results", "JAVA", "RocketMQ 4.9.7")
	b.Screenshot("clients")
	outside := b.Evaluate(
		`performance.getEntriesByType("resource").filter((r) => !r.name.startsWith(location.origin)).length`)
	if outside != "0" {
		t.Errorf("%s things were loaded from outside", outside)
	}
	tminus.Stop(t)
	b.Expect("main", "does not answer", "Check that it is running")
	b.Screenshot("unreachable")
}
