//go:build integration

package integration_test

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

func TestConsoleChanges(t *testing.T) {
	rig.OnTurn(t, 2)
	t.Parallel()
	runConsoleCases(t,
		consoleCase{"a preview in local time", previewsInLocalTime},
		consoleCase{"a lost reply", survivesALostReply},
		consoleCase{"a slow change", reportsSlowChanges},
		consoleCase{"a topic that holds nothing", pausesAnEmptyTopic},
	)
}

func shifted(at adminapi.Time, d time.Duration) adminapi.Time {
	return at + adminapi.Time(d.Milliseconds())
}

func (o *consoleOperator) expectDue(key string, want adminapi.Time) {
	o.t.Helper()
	if got := o.held(key).Due; got != want {
		o.t.Errorf("%s is due at %s, want %s", key, got, want)
	}
}

func previewsInLocalTime(t *testing.T, o *consoleOperator) {
	shanghai := loadZone(t, "Asia/Shanghai")
	o.SetZone(shanghai.String())
	o.hold("order-7", 30*time.Minute)
	was := o.held("order-7")
	o.load("messages?open=" + was.ID)

	o.Click("#reschedule")
	o.Press("10m")
	o.Expect("#preview", onScreen(shifted(was.Due, 10*time.Minute), shanghai), "10m later")
	o.Screenshot("reschedule")
	o.Evaluate(`document.querySelector("#way-by").focus()`)
	o.Press(kb.ArrowDown + kb.ArrowDown)
	o.Await(`[document.activeElement.id, document.activeElement.checked]`, "way-due,true")
	o.Click("#way-delay")
	o.Await("document.activeElement.id", "new-delay")
	o.Press("10m")
	o.Expect("#preview.warn", "earlier than before")
	o.Type("#new-delay", "soon\r")
	o.Expect("#preview", "Write a number and a unit")
	o.Type("#new-by", "-1h\r")
	o.Expect("#preview", onScreen(shifted(was.Due, -time.Hour), shanghai)+" has passed")
	o.Type("#new-by", "401d\r")
	o.Expect("#preview", onScreen(shifted(was.Due, 401*24*time.Hour), shanghai), "--max-delay allows 400d")
	o.expectDue("order-7", was.Due)

	// Someone else moves it while the dialog is open.
	o.edit(adminapi.Reschedule, "order-7", adminapi.Edit{By: "1h"})
	o.Type("#new-by", "2h\r")
	o.Expect(dialog, "Nothing was done", "its time had changed to "+onScreen(shifted(was.Due, time.Hour), shanghai))
	o.expectDue("order-7", shifted(was.Due, time.Hour))
	o.Expect("#preview", onScreen(shifted(was.Due, 3*time.Hour), shanghai))
	o.Press("\r")
	o.Expect(notices, "Rescheduled order-7 to "+onScreen(shifted(was.Due, 3*time.Hour), shanghai))
	o.expectDue(was.ID, shifted(was.Due, 3*time.Hour))

	o.Expect("#facts", onScreen(shifted(was.Due, 3*time.Hour), shanghai))
	o.Click("#reschedule")
	o.Type("#new-delay", "2d30m\r")
	o.Expect("#facts", "in 2d")
}

func survivesALostReply(_ *testing.T, o *consoleOperator) {
	hitchNext := o.behindProxy()
	o.hold("order-7", 30*time.Minute)
	was := o.held("order-7")
	o.load("messages?open=" + was.ID)

	o.Click("#reschedule")
	hitchNext(loseReply)
	o.Press("10m\r")
	o.Expect(dialog, "HTTP 502", "may or may not have been made")
	o.Expect("#facts", onScreen(shifted(was.Due, 10*time.Minute), time.UTC))
	o.Press("\r")
	o.Expect(notices, "Rescheduled order-7")
	o.expectDue("order-7", shifted(was.Due, 10*time.Minute))

	o.closeMessage()
	o.Click("#clock")
	hitchNext(loseReply)
	o.Press("5m\r")
	o.Expect(dialog, "may or may not have been made")
	o.Press("\r")
	o.Expect(notices, "Moved the clock forward by 5m")
	o.expectDue("order-7", shifted(was.Due, 5*time.Minute))
}

func reportsSlowChanges(t *testing.T, o *consoleOperator) {
	hitchNext := o.behindProxy()
	o.holdMany("orders", 2)
	cancelSlowly := func(key string) (resume func()) {
		stalled, resume := stall(t)
		hitchNext(stalled)
		o.openMessage(key)
		o.Click("#cancel")
		o.Click(confirming)
		o.Expect(dialog, "Working…", "does not stop the change")
		o.Screenshot("working")
		o.Click(dialog + " .back")
		o.closeMessage()
		o.Expect(notices, "Cancel a message ("+key+")", "Working…")
		return resume
	}
	o.load("messages")

	cancelSlowly("orders-0") // and never answered
	o.Expect(notices, "(orders-0): tminus has not answered within 15s", "may or may not have been made")
	o.Screenshot("time-out")

	resume := cancelSlowly("orders-1")
	o.visit("topics")
	resume()
	o.Expect(notices, "Cancelled orders-1", "has not answered")
	o.expectCounted(adminapi.Filter{}, 1)
}

func pausesAnEmptyTopic(t *testing.T, o *consoleOperator) {
	o.load("topics")
	o.Expect("#results", "No topic holds anything")
	o.Type("#pause input", "orders\r")
	o.Click(confirming)
	o.Expect(notices, "Paused orders", "check its name")
	o.Expect(resultRows, "orders", "paused")

	o.hold("order-7", time.Minute)
	o.tminus.AdvanceClock(t, time.Hour)
	o.expectCounted(adminapi.Filter{}, 1)
	o.Click(".toggle")
	o.Click(confirming)
	o.tminus.Endpoint.AwaitStored(t, "orders", 1)
}
