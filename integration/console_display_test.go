//go:build integration

package integration_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

func TestConsoleDisplay(t *testing.T) {
	rig.OnTurn(t, 3)
	t.Parallel()
	runConsoleCases(t,
		consoleCase{"phones", fitsAPhone},
		consoleCase{"Chinese", speaksChinese},
		consoleCase{"the server's notes in Chinese", translatesTheServersNotes},
		consoleCase{"another application's settings", ignoresForeignSettings},
		consoleCase{"days begin at midnight", beginsDaysAtMidnight},
		consoleCase{"bodies that are not UTF-8", showsOtherBodies},
	)
}

// misfits lists what sticks out of the window, and the chart's labels that touch the next one.
const misfits = `(() => {
	const shown = (selector) => [...document.querySelectorAll(selector)].filter((e) => e.getClientRects().length);
	const box = (element) => element.getBoundingClientRect();
	const labels = shown(".bars small");
	return [
		...shown("a, button, input, select, td, dd, p, dialog, .bars small")
			.filter((e) => box(e).left < 0 || box(e).right > document.documentElement.clientWidth),
		...shown(".scroll, dialog, html").filter((e) => e.scrollWidth > e.clientWidth),
		...labels.filter((label, i) => i > 0 && box(labels[i - 1]).right > box(label).left),
	].map((e) => e.outerHTML.slice(0, 100));
})()`

func fitsAPhone(t *testing.T, o *consoleOperator) {
	o.holdMany("orders", 3)
	o.tminus.Pending(t, "", "import", "../cmd/tminus/testdata/export-1.jsonl")
	fits := func() {
		t.Helper()
		for _, width := range []int{320, 390, rig.Phone} {
			o.Resize(width)
			for range 2 {
				o.Evaluate(`document.querySelector("#language").click()`)
				o.Await(misfits, "")
			}
		}
	}
	o.Resize(rig.Phone)
	o.load("")
	for span, bars := range map[string]int{"1h": 60, "1d": 48, "7d": 56, "40d": 40, "1y": 53} {
		o.Click(`.choices a[href$="=` + span + `"]`)
		o.ExpectCount(".bars a", bars)
		fits()
	}
	o.Screenshot("chart")
	for _, view := range []string{"parked", "clients", "topics"} {
		o.visit(view)
		o.Await(`document.querySelector("nav [aria-current]").hash + !!document.querySelector("td")`, "#/"+view+"true")
		fits()
	}
	o.Click(resultRows + `:has(a[href$="topic=orders"]) .toggle`)
	fits()
	o.Click(confirming)
	o.Expect(notices, "Paused orders")

	o.visit("messages")
	o.openMessage("orders-1")
	fits()
	o.Click("#reschedule")
	o.Press("10m")
	fits()
	o.Click(confirming)
	o.Expect(notices, "Rescheduled orders-1")
	o.closeMessage()
	o.Click("#purge")
	o.Expect(confirming, "Cancel 1 message")
	fits()
}

func speaksChinese(_ *testing.T, o *consoleOperator) {
	o.hold("订单-17", 30*time.Minute)
	was := o.held("订单-17")
	for languages, want := range map[string]string{"zh-CN,en": "总览", "fr,zh-TW": "总览", "en-GB,zh": "Overview"} {
		o.Prefer(languages)
		o.load("")
		o.Expect("nav", want)
	}

	o.Prefer("zh-CN")
	o.load("messages?open=" + was.ID)
	o.Expect(drawer, "消息详情", "等待中", "已接收")
	o.Await("[document.documentElement.lang, document.title]", "zh-CN,消息 · tminus")
	o.Click("#reschedule")
	o.Press("1小时30分钟")
	o.Expect("#preview", "比原定时间推迟 1 小时 30 分钟。")
	o.Click(confirming)
	o.Expect(notices, "已将 订单-17 改期至")
	o.expectDue(was.ID, shifted(was.Due, 90*time.Minute))

	o.closeMessage()
	o.Click("#language")
	o.Expect("#count", "1 message")
	o.Reload()
	o.Expect("#count", "1 message")
}

func translatesTheServersNotes(_ *testing.T, o *consoleOperator) {
	o.Prefer("zh-CN")
	o.load("topics")
	o.Type("#pause input", "orders\r")
	o.Click(confirming)
	o.Expect(notices, "已暂停 orders。上游没有这个 Topic，它也没有暂存消息；请核对名称。")

	o.hold("order-7", time.Hour)
	o.load("messages?open=" + o.held("order-7").ID)
	o.Click("#release")
	o.Click(confirming)
	o.Expect(notices, "消息已到期，但它的 Topic 已暂停，恢复后才会投递。")
}

// Behind a reverse proxy, other applications may share the console's origin, and so its storage.
func ignoresForeignSettings(_ *testing.T, o *consoleOperator) {
	o.load("")
	o.Evaluate(`Object.assign(localStorage, {theme: "system", language: "en_US"})`)
	o.Evaluate(`sessionStorage.token = "theirs"`)
	o.Reload()
	o.Expect("main", "Nothing is held")
	o.ExpectCount("#sign-out", 0)
}

func beginsDaysAtMidnight(t *testing.T, o *consoleOperator) {
	newYork := loadZone(t, "America/New_York")
	o.SetZone(newYork.String())

	// A message on each side of a midnight that comes after the clocks have changed.
	now := time.Now().In(newYork)
	_, change := now.ZoneBounds()
	weeks := int(change.Sub(now).Hours())/(7*24) + 2
	midnight := time.Date(now.Year(), now.Month(), now.Day()+7*weeks, 0, 0, 0, 0, newYork)
	o.hold("before", time.Until(midnight)-10*time.Minute)
	o.hold("after", time.Until(midnight)+10*time.Minute)

	o.load("?range=1y")
	o.ExpectCount(".bars a[href]", 2)
	o.Click(".bars a[href] ~ a[href]")
	o.Expect("#count", "1 message")
	o.Expect(resultRows, "after", onScreen(adminapi.Time(midnight.UnixMilli()), newYork)[:len(time.DateOnly)])

	for span, labels := range map[string]int{"7d": 7, "40d": 8} {
		o.load("?range=" + span)
		o.ExpectCount(`.bars a:has(small)[title*=" 00:00:00 to"]`, labels)
		o.ExpectCount(".bars small", labels)
	}

	// The same ranges, as they are two days before a change.
	for span, want := range map[string]string{
		"7d":  "Mar 12 00:00,Mar 13 00:00,Mar 14 00:00,Mar 15 00:00,Mar 16 00:00,Mar 17 00:00,Mar 18 00:00",
		"40d": "Mar 12 00:00,Mar 17 00:00,Mar 22 00:00,Mar 27 00:00,Apr 1 00:00,Apr 6 00:00,Apr 11 00:00,Apr 16 00:00",
	} {
		o.Await(fmt.Sprintf(`import("./console/ranges.js").then(({ranges: {%q: range}, edgesOf}) =>
			edgesOf(range, "2027-03-12T20:45:00Z").slice(0, -1).map((edge) => new Date(edge))
				.flatMap((edge, i) => range.label(edge, i)
					? range.label(edge, i) + " " + edge.toTimeString().slice(0, 5) : []))`,
			span), want)
	}
}

func showsOtherBodies(t *testing.T, o *consoleOperator) {
	open := func(key string, body []byte) (id string) {
		send := timedSend("orders", key, time.Hour)
		send.Body = body
		mustAccept(t, o.conn, send)
		id = o.held(key).ID
		o.load("messages?open=" + id)
		return id
	}

	open("gbk", []byte("\xc8\xa1\xcf\xfb\xb6\xa9\xb5\xa5 17"))
	o.Expect(".body", "can be read as GBK", "取消订单 17", "c8 a1 cf fb")
	o.Evaluate(`document.querySelector(".body").scrollIntoView()`)
	o.Screenshot("gbk")

	serialised := append([]byte("\xac\xed\x00\x05sr\x00\x0ashop.Order"), bytes.Repeat([]byte{0xff}, 5000)...)
	id := open("serialised", serialised)
	o.Expect(".body .note + #hex", "0000  ac ed 00 05 73 72 00 0a 73 68 6f 70 2e 4f 72 64  ....sr..shop.Ord")
	o.Expect(".body .note", "It is not text", "Only the first 2.0 KiB are shown")
	if got := o.Download("#download", id+".bin"); !bytes.Equal(got, serialised) {
		t.Errorf("the download has %d bytes, which are not the %d that were sent", len(got), len(serialised))
	}
}
