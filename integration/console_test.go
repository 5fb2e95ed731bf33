//go:build integration

package integration_test

import (
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

const (
	markup  = `<img/src=x/onerror=document.title='run'>`
	escapes = "\x1b[31m\u200b\u061c\u202e"
)

// TestConsole goes once through every view, from signing in to signing out.
func TestConsole(t *testing.T) {
	t.Parallel()
	o := newOperator(t, rig.StartBrowser(t), rig.StartEmbedded(t, "--admin-token", "sesame"))
	o.api.Token = "sesame"

	o.load("")
	o.Type("input[name=token]", "wrong\r")
	o.Expect("main", "That token is wrong")
	o.Screenshot("sign-in")
	o.Type("input[name=token]", "sesame\r")
	o.Expect("main", "Nothing is held", "tminus send --namesrv "+string(o.tminus.Endpoint)+" ",
		"No delayed send has been refused")
	o.ExpectCount("#clock", 0)
	o.Screenshot("empty")

	o.holdMany("orders", 45)
	odd := timedSend("orders", "订单"+markup, 9*time.Minute,
		rig.Pair("TAGS", "未支付"+markup+escapes), rig.Pair(markup+"名", escapes+"值"))
	odd.Body = []byte("取消订单\n" + markup + escapes)
	mustAccept(t, o.conn, odd)
	if reply := o.conn.Call(t, timedSend("orders", "never", 999*24*time.Hour).Command()); reply.Code == codec.Success {
		t.Fatal("a delay of 999 days was accepted")
	}
	o.Expect("#held b", "46")
	o.Expect("#refusals", "too far", "--max-delay")
	o.Expect("#health", "Pebble", "Broker tminus")
	// A minute may have begun among the sends.
	o.Await(`[45, 46].includes(document.querySelectorAll(".bars a[href]").length)`, "true")
	o.Screenshot("overview")

	o.visit("messages")
	o.Expect("#count", "46 messages")
	o.Screenshot("messages")
	o.Type("input[name=key]", "orders-\r")
	o.Expect("#results", "No held message matches", "in full")

	cancelsOddText(t, o)
	releasesAndMissesOne(t, o)

	o.visit("parked")
	o.Expect("#results", "Nothing is parked")
	o.visit("topics")
	o.Expect("#results", "orders", "running")
	o.Screenshot("topics")
	o.visit("clients")
	o.Expect("#results", "JAVA", "RocketMQ 4.9.7")
	o.Await(`performance.getEntriesByType("resource").filter((r) => !r.name.startsWith(location.origin)).length`, "0")

	o.Click("#sign-out")
	o.Expect("main", "Sign in")
	o.Reload()
	o.Expect("main", "Sign in")
	o.ExpectCount(".banner, #results", 0)
}

func cancelsOddText(t *testing.T, o *consoleOperator) {
	key := "订单" + markup
	o.openMessage(key)
	o.Expect(drawer, "未支付"+markup+`\x1b[31m\u200b\u061c\u202e`, markup+"名", `\u202e值`, "取消订单\n"+markup)
	o.Click("#cancel")
	o.Expect(dialog, markup, "cannot be undone")
	o.Screenshot("cancel")
	o.Click(dialog + " .back")
	o.expectCounted(adminapi.Filter{Key: key}, 1)
	o.Click("#cancel")
	o.Click(confirming)
	o.Expect(notices, "Cancelled "+key)
	o.Expect(drawer, "It is no longer held: it was cancelled at")
	got := o.Evaluate(`document.querySelectorAll("main img, dialog img").length + document.title`)
	if got != "0Messages · tminus" {
		t.Errorf("markup became elements, or ran: %s", got)
	}
	o.closeMessage()
	o.Expect("#results", "No held message matches")
}

func releasesAndMissesOne(t *testing.T, o *consoleOperator) {
	o.openMessage(" orders-8 ")
	o.Click("#release")
	o.Click(confirming)
	if got := o.tminus.Endpoint.AwaitStored(t, "orders", 1); got[0].Key() != "orders-8" {
		t.Errorf("released %s", got[0].Key())
	}
	o.closeMessage()

	o.openMessage("orders-9")
	o.Click("#cancel")
	o.edit(adminapi.Cancel, "orders-9", adminapi.Edit{})
	o.Click(confirming)
	o.Expect(dialog, "It is no longer held: it was cancelled at")
	o.Press("\x1b")
	o.ExpectCount(dialog, 0)
	o.closeMessage()
}
