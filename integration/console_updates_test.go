//go:build integration

package integration_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

func TestConsoleUpdatesInPlace(t *testing.T) {
	rig.OnTurn(t, 0)
	t.Parallel()
	runConsoleCases(t,
		consoleCase{"focus, scroll and a selection", keepsFocusScrollAndSelection},
		consoleCase{"a selection in a row that moves", keepsASelectionThatMoves},
		consoleCase{"a click and an alert", keepsClicksAndAlerts},
		consoleCase{"a selection stops nothing", goesOnWithASelection},
		consoleCase{"rows stay true", keepsRowsTrue},
		consoleCase{"the last due time", showsTheLastDueTime},
		consoleCase{"a message that goes while it opens", opensAMessageThatGoes},
	)
}

func (o *consoleOperator) selectText(selector string) {
	o.t.Helper()
	o.ExpectCount(selector, 1)
	o.Evaluate(fmt.Sprintf("getSelection().selectAllChildren(document.querySelector(%q))", selector))
}

func keepsFocusScrollAndSelection(t *testing.T, o *consoleOperator) {
	for i := range 30 {
		mustAccept(t, o.conn, timedSend(fmt.Sprint("topic-", 10+i), "k", time.Hour))
	}
	o.Resize(660) // too narrow for the table
	o.load("topics")
	o.ExpectCount(resultRows, 30)
	o.Type("#pause input", "half-typed")
	const row = resultRows + `:has(a[href$="topic-20"])`
	o.Evaluate(fmt.Sprintf(`document.querySelector(%q).focus()`, row+" .toggle"))
	o.selectText(row + " .copyable > span")
	o.Evaluate(`(document.querySelector(".scroll").scrollLeft = 40, scrollTo(0, 200))`)

	for i := range 3 {
		mustAccept(t, o.conn, timedSend("topic-20", "k", time.Hour))
		o.Expect(row+" a", fmt.Sprint(2+i))
	}
	const state = `[document.activeElement.className, getSelection(), document.querySelector(".scroll").scrollLeft,
		document.querySelector("#pause input").value]`
	o.Await(state+`.concat(scrollY)`, "toggle,topic-20,40,half-typed,200")

	// Rows come and go around the one in use.
	mustAccept(t, o.conn, timedSend("a-first", "first", time.Hour))
	_, err := o.api.Edit(t.Context(), adminapi.Cancel, "k", adminapi.Edit{Topic: "topic-19"})
	must(t, err)
	o.Expect(resultRows, "a-first")
	o.ExpectCount(resultRows, 30)
	o.Await(state, "toggle,topic-20,40,half-typed")

	o.Type("#results input", "TOPIC-3")
	o.ExpectCount(resultRows, 10)
}

func keepsASelectionThatMoves(t *testing.T, o *consoleOperator) {
	refuse := func(topic string) { o.conn.Call(t, timedSend(topic, "k", 999*24*time.Hour).Command()) }
	refuse("orders")
	refuse("coupons")
	o.load("")
	o.Expect("#refusals li", "coupons")
	o.selectText("#refusals li:last-child strong")
	refuse("orders")
	o.Expect("#refusals li", "orders", "2 times")
	o.Await("getSelection()", "orders")
}

func keepsClicksAndAlerts(t *testing.T, o *consoleOperator) {
	o.hold("first", time.Hour)
	o.tminus.Pending(t, "", "pause", "orders")
	o.load("")
	o.Expect("[role=alert]", "Some topics release nothing")
	o.Evaluate(`(window.announced = 0, window.alertBox = document.querySelector("[role=alert]"),
		new MutationObserver(() => announced++)
			.observe(alertBox, {subtree: true, childList: true, characterData: true}))`)

	release := o.Hold(`.choices a[href$="7d"]`)
	for i := range 2 {
		o.hold("more", time.Hour)
		o.Expect("#held b", fmt.Sprint(2+i))
	}
	release()
	o.Expect(".choices [aria-current]", "7 days")
	o.ExpectCount(".bars a", 56)
	o.Await(`[announced, alertBox.isConnected]`, "0,true")
}

func goesOnWithASelection(t *testing.T, o *consoleOperator) {
	o.hold("first", time.Hour)
	o.load("messages")
	o.selectText("h1")
	o.Click(resultRows + " a")
	o.Expect(drawer, "first")
	o.DoubleClick("#facts .pill")
	o.awaitRefreshes("lookup", 2)
	o.Await("getSelection()", "waiting")

	o.load("")
	o.Expect("#health", "up")
	o.selectText("#held h2")
	o.hold("second", time.Hour)
	o.Expect("#held b", "2")
	o.tminus.Signal(t, syscall.SIGSTOP)
	o.Expect("#problem", "has not answered within 5s")
	o.ExpectCount("#health .good", 0)
	o.tminus.Signal(t, syscall.SIGCONT)
	o.ExpectCount("#health .good", 2)
	o.tminus.Stop(t)
	o.Expect("#problem", "does not answer", "Check that it is running")
	o.ExpectCount("#health .good", 0)
	o.Expect("#health", "unknown")
	o.Screenshot("unreachable")
	o.tminus.Start(t)
	o.ExpectCount("#health .good", 2)
	o.ExpectCount("#problem .banner", 0)
	o.Await("getSelection()", "Held")
}

func keepsRowsTrue(t *testing.T, o *consoleOperator) {
	o.hold("soon", 5*time.Minute)
	o.hold("cancelled", 20*time.Minute)
	o.hold("later", 9*time.Minute+55*time.Second)
	o.holdMany("far", 70)
	soon, cancelled, later, moved := o.row("soon"), o.row("cancelled"), o.row("later"), o.row("far-0")
	o.load("messages")
	o.Expect(soon, "waiting")
	o.Evaluate(fmt.Sprintf(`document.querySelector(%q).focus()`, soon+" a"))
	o.selectText(soon + " td:nth-child(3) div")

	o.edit(adminapi.Cancel, "cancelled", adminapi.Edit{})
	o.edit(adminapi.Reschedule, "far-0", adminapi.Edit{Delay: "3d12h30m"}) // beyond the rows that are shown
	o.tminus.AdvanceClock(t, 6*time.Minute)
	o.Expect(soon+" .state", "delivered")
	o.Expect(cancelled+" .state", "cancelled")
	o.Expect(moved, "in 3d 12h", "waiting")
	o.Expect("#changed", "The list has changed")
	o.Expect("#count", "71 messages")
	o.Await("[document.activeElement.innerText, getSelection()]", "soon,soon")
	o.Screenshot("changed")

	// What the open message says of its time is within seconds of the truth, and counts down.
	o.Click(later + " a")
	o.Expect("#facts", "waiting")
	due := o.held("later").Due
	mistake := fmt.Sprintf(`(([, m, s]) => Math.abs(m * 60 + Number(s ?? 0) - (%d - Date.now()) / 1000))(
		document.querySelector("#facts small").innerText.match(/^in (\d)m(?: (\d+)s)?$/))`, due)
	o.Await(mistake+" < 3", "true")
	shown := o.Evaluate(`document.querySelector("#facts small").innerText`)
	o.Await(fmt.Sprintf(`document.querySelector("#facts small").innerText !== %q`, shown), "true")
	o.tminus.AdvanceClock(t, 4*time.Minute)
	o.Expect(drawer, "it was delivered at", "Stored in queue 0 of broker tminus at offset 1")
	o.ExpectCount("#cancel", 0)

	o.closeMessage()
	o.Click("#changed button")
	o.ExpectCount("tr.gone, #changed button", 0)
	o.ExpectCount(resultRows, 50)
}

// With the due time from before the release, the message would seem to have been delivered early.
func showsTheLastDueTime(t *testing.T, o *consoleOperator) {
	o.hold("order-7", 24*time.Hour)
	row := o.row("order-7")
	o.load("messages?open=" + o.held("order-7").ID)
	o.Expect("#facts", "waiting")
	o.Expect(row, "waiting")

	released, err := o.api.Edit(t.Context(), adminapi.Release, "order-7", adminapi.Edit{})
	must(t, err)
	due := onScreen(released.Results[0].Message.Due, time.UTC)
	o.Expect("#facts", "delivered")
	o.Expect("#facts dd:nth-of-type(2)", due)
	o.Expect(row, "delivered", due)
}

// The message is cancelled between the request for its state and the request for its body.
func opensAMessageThatGoes(t *testing.T, o *consoleOperator) {
	o.hold("order-7", time.Hour)
	o.load("messages")
	o.ExpectCount(resultRows, 1)
	o.Evaluate(`((pass) => {
		window.fetch = async (url, request) => {
			if (url.includes("/messages/")) await pass("api/v1/messages/order-7/cancel", {method: "POST"});
			return pass(url, request);
		};
	})(fetch)`)
	o.Click(resultRows + " a")
	o.Await(`document.querySelector("dialog .banner") !== null`, "true")
	first := o.Evaluate(`document.querySelector("dialog .banner").innerText`)
	if !strings.Contains(first, "It is no longer held: it was cancelled") {
		t.Errorf("the open message says: %s", first)
	}
}
