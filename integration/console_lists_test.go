//go:build integration

package integration_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

func TestConsoleLists(t *testing.T) {
	rig.OnTurn(t, 3)
	t.Parallel()
	runConsoleCases(t,
		consoleCase{"the place is kept", keepsThePlace},
		consoleCase{"paging during changes", pagesDuringChanges},
		consoleCase{"count and purge", countsAndPurges},
		consoleCase{"links with filters", showsTheFilterOfALink},
		consoleCase{"long values and ids", tellsLongValuesApart},
		consoleCase{"a timer's history", showsATimersHistory},
	)
}

func keepsThePlace(t *testing.T, o *consoleOperator) {
	o.holdMany("orders", 120)
	row := o.row("orders-80")
	inSight := func() {
		t.Helper()
		o.ExpectCount(resultRows, 100)
		o.Await(fmt.Sprintf(`(({top, bottom}) => top >= 0 && bottom <= innerHeight)(
			document.querySelector(%q).getBoundingClientRect())`, row), "true")
	}
	o.load("messages")
	o.Click("#more")
	o.Click(row + " a")
	o.Expect(drawer, "orders-80")
	shared := o.Evaluate("location.href")

	o.Click("#reschedule")
	o.Press("20s\r")
	o.Expect(notices, "Rescheduled orders-80")
	o.closeMessage()
	inSight()

	o.Reload()
	inSight()

	o.Evaluate(`document.querySelector('nav a[href="#/topics"]').click()`) // without scrolling up to it
	o.Expect("h1", "Topics")
	o.Evaluate("history.back()")
	inSight()
	o.Evaluate("history.back()")
	o.Expect(drawer, "orders-80")

	o.Open(shared)
	o.Expect(drawer, "orders-80")
	inSight()
}

func pagesDuringChanges(_ *testing.T, o *consoleOperator) {
	const keys = `[...document.querySelectorAll("#results tbody td:nth-child(3)")].map((cell) => cell.innerText)`
	o.holdMany("orders", 520)
	o.load("messages")
	o.ExpectCount(resultRows, 50)
	o.edit(adminapi.Reschedule, "orders-3", adminapi.Edit{By: "1h"})     // from the first page to the second
	o.edit(adminapi.Reschedule, "orders-70", adminapi.Edit{Delay: "9m"}) // and the reverse
	o.Click("#more")
	o.ExpectCount(resultRows, 100)
	o.Await("new Set("+keys+").size", "100")
	o.Await(keys+`.filter((key) => ["orders-3", "orders-70"].includes(key))`, "orders-70,orders-3")
	o.Expect("#changed", "The list had changed")

	o.load("messages?rows=500")
	o.Click("#later")
	o.ExpectCount(resultRows, 20)
	o.Await(keys+"[0]", "orders-500")
}

func countsAndPurges(t *testing.T, o *consoleOperator) {
	hitchNext := o.behindProxy()
	o.holdMany("orders", 3)
	o.holdMany("coupons", 1200)
	o.load("messages")
	o.Expect("#count", "1,203 messages")
	o.ExpectCount("#purge", 0)
	o.Type("input[name=topic]", "coupons\r")
	o.Expect("#count", "1,200 messages")

	o.Click("#purge")
	o.Expect(dialog, "coupons", "Cancel 1,200 messages")
	o.Screenshot("purge")
	stalled, resume := stall(t)
	hitchNext(stalled)
	o.Click(confirming)
	o.Expect(dialog, "0 of 1,200 done")
	o.Click(dialog + " .stop")
	resume()
	o.Expect(notices, "You stopped it")
	left, err := o.api.Count(t.Context(), adminapi.Filter{Topic: "coupons"})
	must(t, err)
	o.Expect(notices, fmt.Sprintf("Cancelled %s messages", humanize.Comma(1200-left.Count)))
	rest := humanize.Comma(left.Count) + " messages"
	o.Expect("#count", rest)

	o.Click("#purge")
	o.Expect(confirming, "Cancel "+rest)
	mustAccept(t, o.conn, timedSend("coupons", "after-the-count", time.Hour))
	o.Click(confirming)
	o.Expect(notices, "Cancelled "+rest)
	o.ExpectCount(resultRows, 1)
	o.Expect(resultRows, "after-the-count")
	o.expectCounted(adminapi.Filter{Topic: "orders"}, 3)
}

func showsTheFilterOfALink(t *testing.T, o *consoleOperator) {
	const form = `["state", "due_after"].map((name) => document.querySelector("form")?.[name].value)`
	shanghai := loadZone(t, "Asia/Shanghai")
	o.SetZone(shanghai.String())
	o.holdMany("orders", 5)
	from := o.held("orders-2").Due.Time().Truncate(time.Second)
	inField := from.In(shanghai).Format("2006-01-02T15:04")

	for _, after := range []string{from.UTC().Format(time.RFC3339), fmt.Sprint(from.UnixMilli())} {
		o.load("messages?due_after=" + url.QueryEscape(after))
		o.Expect("#count", "3 messages")
		o.Await(form+".join().slice(0, 17)", ","+inField)
	}
	o.Type("input[name=topic]", "not yet searched for")
	o.Click("#clear")
	o.Await(`document.querySelector("input[name=topic]").value`, "")
	o.Expect("#count", "5 messages")
	o.Await(form, ",")

	o.load("messages?state=in-flight")
	o.Expect("#results", "No held message matches")
	o.Await(form, "in_flight,")
	o.load("messages?state=done&due_after=tomorrow")
	o.Expect("#problem", `"tomorrow" is not a time`)
	o.Expect("#results", "Change the search")
	o.Await(form, "done,tomorrow")
}

func tellsLongValuesApart(t *testing.T, o *consoleOperator) {
	const goClientID = "7F0000013C00000000007ea046680001"
	long := strings.Repeat("order-time-out-", 6)
	for _, end := range []string{"A", "B"} {
		mustAccept(t, o.conn, timedSend(long+end, long+"key-"+end, time.Hour))
	}
	send := timedSend("orders", "from-go", 2*time.Hour)
	send.Properties.Set(codec.PropertyUniqueKey, goClientID)
	mustAccept(t, o.conn, send)
	heartbeat := codec.NewRequest(codec.Heartbeat)
	heartbeat.Body = []byte(`{"clientID":"` + long + `client"}`)
	o.conn.Call(t, heartbeat)

	const cut = `[...document.querySelectorAll("td, td > div")]
		.filter((cell) => cell.scrollWidth > cell.clientWidth + 1 || cell.scrollHeight > cell.clientHeight + 1).length`
	for view, want := range map[string]string{"messages": "key-B", "topics": "B", "clients": "client"} {
		o.load(view)
		o.Expect("#results", long+want)
		o.Await(cut, "0")
		o.Screenshot("long-" + view)
	}

	o.load("messages")
	o.Click(o.row(long+"key-B") + " .copy")
	o.Click("input[name=key]")
	o.Paste()
	o.Await("document.activeElement.value", long+"key-B")

	for _, typed := range []string{strings.ToLower(goClientID), strings.ToLower(o.held("from-go").ID)} {
		o.load("messages?key=" + typed)
		o.Expect(resultRows, "from-go")
	}
	o.edit(adminapi.Cancel, "from-go", adminapi.Edit{})
	o.load("messages?key=" + strings.ToUpper(goClientID))
	o.Expect("#history", "Cancelled", goClientID)
}

func showsATimersHistory(t *testing.T, o *consoleOperator) {
	const events = `[...document.querySelectorAll("%s .timeline strong")].map((name) => name.textContent)`
	name := rig.Pair("TMINUS_TIMER", "pay-17")
	o.hold("first-life", 30*time.Minute, name)
	o.hold("second-life", 40*time.Minute, name)
	o.edit(adminapi.Reschedule, "pay-17", adminapi.Edit{By: "10m"})
	second := o.held("pay-17")

	o.load("messages")
	o.openMessage("pay-17")
	o.Expect("#facts", "Timer name", "pay-17", "second-life")
	o.Await(fmt.Sprintf(events, drawer), "accepted,rescheduled")
	o.Expect(drawer+" .timeline", "Due at "+onScreen(second.Due, time.UTC)+", in place of",
		"remoting", "console or API")
	o.Screenshot("detail")
	o.closeMessage()

	o.Click("#clock")
	o.Press("1h")
	o.Screenshot("clock")
	o.Click(confirming)
	o.Expect("#clock", "+1h")
	o.tminus.Endpoint.AwaitStored(t, "orders", 1)
	o.Expect("#results", "No held message matches")
	o.Await(fmt.Sprintf(events, "#history")+".sort()", "accepted,accepted,delivered,replaced,rescheduled")
	o.Screenshot("history")

	o.load("messages?open=" + second.ID)
	o.Expect(drawer, "it was delivered at", "pay-17", "Stored in queue 0 of broker tminus at offset 0")
	o.Await(fmt.Sprintf(events, drawer), "accepted,rescheduled,delivered")
	o.Screenshot("gone")

	o.tminus.Stop(t)
	o.tminus.Start(t, "--history", "0")
	o.Reload()
	o.Expect(drawer, "History is off", "the history does not say what happened to it")
}
