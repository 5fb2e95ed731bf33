package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rivo/uniseg"

	"github.com/tminus-mq/tminus/integration/tminustest"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

// pendingOn returns what runs tminus pending, in this process, against a server.
func pendingOn(t *testing.T, s *tminustest.Server) func(stdin string, args ...string) outcome {
	return func(stdin string, args ...string) outcome {
		var stdout, stderr strings.Builder
		status := run(t.Context(), append([]string{"pending", "--admin", s.AdminURL()}, args...),
			strings.NewReader(stdin), &stdout, &stderr)
		return outcome{status, stdout.String(), stderr.String()}
	}
}

func TestPendingShowsAndSteers(t *testing.T) {
	t.Parallel()
	s := tminustest.Start(t)
	pending := pendingOn(t, s)
	pending("", "list").expect(t, 0, "no held message")
	for _, args := range [][]string{
		{"--delay", "1h", "--key", "订单-1", "--key", "twin", "--tag", "未支付", "第一行\n\x1b]0;title\a <b>"},
		{
			"--delay", "2h", "--key", "\x1b[2J", "--key", "twin", "--tag", "\u009b31m", "--property",
			"\x1b[1m=\u202egnp", "\xff",
		},
	} {
		tminus(t, "", append([]string{"send", "--namesrv", s.Addr(), "--topic", "orders"}, args...)...).expect(t, 0)
	}

	list := pending("", "list", "--topic", "orders").expect(t, 0, "in 2h", `"\x1b[2J twin"`, "订单-1 twin").stdout
	lines := strings.Split(list, "\n")
	column := func(line, cell string) int {
		before, _, _ := strings.Cut(line, cell)
		return uniseg.StringWidth(before)
	}
	keys := column(lines[0], "KEYS")
	if len(lines) != 4 || column(lines[1], "订单-1") != keys || column(lines[2], `"\x1b[2J`) != keys {
		t.Errorf("the columns do not line up:\n%s", list)
	}
	for _, o := range []outcome{
		pending("", "list").expect(t, 0), pending("", "list", "--json").expect(t, 0, `\u009b31m`),
		pending("", "show", "订单-1").expect(t, 0, "TAGS = 未支付", "\n第一行\n\"\\x1b]0;title\\a <b>\"\n"),
		pending("", "show", "\x1b[2J").expect(t, 0, `"\x1b[1m" = "\u202egnp"`, "00000000  ff"),
		pending("", "cancel", "twin").expect(t, exitFailed, "TMINUS_ID", "订单-1 twin", "nothing was changed", "--all"),
		pending("", "cancel", "\x1b[3J").expect(t, exitFailed, "not found"),
	} {
		if strings.ContainsAny(o.stdout+o.stderr, "\x1b\a\u009b\u202e") {
			t.Errorf("a terminal would obey some of %q", o.stdout+o.stderr)
		}
	}
	var first adminapi.Message
	out := pending("", "list", "--limit", "1", "--json").expect(t, 0).stdout
	if json.Unmarshal([]byte(out), &first) != nil || first.Tag != "未支付" {
		t.Errorf("with --limit 1: %s", out)
	}
	pending("", "list", "--due-after", "90m", "--due-before",
		time.Now().Add(3*time.Hour).Format("2006/01/02 15:04")).expect(t, 0, "in 2h")

	pending("", "reschedule", first.UniqueKey, "--delay", "3d").expect(t, 0, "rescheduled "+first.UniqueKey, "(in 3d)")
	pending("", "pause", "orders").expect(t, 0, "paused orders, which has 2 held messages")
	pending("", "topics").expect(t, 0, "orders  2     0       paused")
	pending("", "resume", "orders").expect(t, 0, "resumed orders")
	pending("", "resume", "ordres").expect(t, 0, "was not paused", "unknown")
	pending("", "pause", "ordres").expect(t, 0, "paused ordres", "unknown") // asking has not created it
	pending("", "reschedule", first.ID, "--by", "-1d").expect(t, 0, "(in 2d)")
	pending("", "release", first.ID).expect(t, 0, "released "+first.UniqueKey)
	s.Advance(0)
	pending("", "cancel", first.ID, "--json").expect(t, exitFailed, `{"outcome":"not_found","ended":{`)
	pending("", "cancel", "twin").expect(t, 0, "cancelled ", "which was due")
	if s.Advance(30 * 24 * time.Hour); len(s.Delivered("orders")) != 1 {
		t.Errorf("delivered: %v", s.Delivered("orders"))
	}
}

// testdata/export-1.jsonl is what version 1 of the format wrote. It must import for good.
func TestPendingImportsExportsAndPurgesMoreThanAPage(t *testing.T) {
	t.Parallel()
	s := tminustest.Start(t)
	pending := pendingOn(t, s)
	pending("", "import", "testdata/export-1.jsonl").expect(t, 0, "imported 2 messages")
	pending("", "show", "订单-17").expect(t, 0, "2099-", "customer = 张三", "\ncancel if unpaid\n")
	pending("", "show", "refused").expect(t, 0, "parked", "code 13")

	entry, err := adminapi.ParseEntry([]byte(pending("", "export", "--key", "订单-17").expect(t, 0).stdout))
	if err != nil {
		t.Fatal(err)
	}
	var lines strings.Builder
	entry.Topic, entry.Body = "coupons", make([]byte, 500) // the file then takes two requests, and so does its purge
	for n := range 8500 {
		entry.Number, entry.ID = int64(n+1), fmt.Sprintf("%s%04X00", entry.ID[:26], n+100)
		_ = printJSON(&lines, entry)
	}
	file := filepath.Join(t.TempDir(), "backup.jsonl")
	if err := os.WriteFile(file, []byte(lines.String()+"oops\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	pending("", "import", file).expect(t, exitFailed, "imported 8,500 messages", "backup.jsonl, line 8501: ")
	pending(lines.String(), "import", "-").expect(t, 0, "imported 0 messages", "8,500 messages already held")
	for _, verb := range []string{"list --json", "export"} {
		out := pending("", strings.Fields(verb+" --topic coupons")...).expect(t, 0).stdout
		if strings.Count(out, "\n") != 8500 {
			t.Errorf("%s printed %d lines", verb, strings.Count(out, "\n"))
		}
	}

	for _, answer := range []string{"", "no\n"} {
		o := pending(answer, "purge", "--topic", "coupons")
		if o.status != exitFailed || !strings.Contains(o.stderr, "Cancel 8,500 held messages in topic coupons?") {
			t.Errorf("answering %q: %+v", answer, o)
		}
	}
	pending(" Y\r\n", "purge", "--topic", "coupons").expect(t, 0, "cancelled 8,500 messages")
	pending("", "purge", "--all", "--yes", "--json").expect(t, 0, `"cancelled":2,`)
}

// testdata/export-2.jsonl is what version 2 of the format wrote. It must import for good.
func TestAnExportedTimerKeepsItsName(t *testing.T) {
	t.Parallel()
	s := tminustest.Start(t)
	pending := pendingOn(t, s)
	pending("", "import", "testdata/export-2.jsonl").expect(t, 0, "imported 1 message")
	pending("", "show", "order-18").expect(t, 0, "2099-0", "unpaid", "customer = 张三", strings.Repeat("long body ", 50))
	tminus(t, "", "send", "--namesrv", s.Addr(), "--topic", "orders", "--timer", "order-18", "--cancel").expect(t, 0)
	if held := s.Held("orders"); len(held) != 0 {
		t.Errorf("a cancel by its name has left %+v", held)
	}
}

func TestATimerAndItsHistory(t *testing.T) {
	t.Parallel()
	s := tminustest.Start(t)
	pending := pendingOn(t, s)
	send := func(args ...string) outcome {
		return tminus(t, "", append([]string{"send", "--namesrv", s.Addr(), "--topic", "orders"}, args...)...)
	}
	const name = "订单\x1b[2J"
	send("--timer", name, "--delay", "1h", "first").expect(t, 0, `as timer "订单\x1b[2J"`)
	send("--timer", name, "--delay", "2h", "second").expect(t, 0)
	send("--timer", "paid", "--delay", "1h", "paid").expect(t, 0)
	send("--timer", "paid", "--cancel").expect(t, 0, "cancelled timer paid of topic")
	send("--cancel").expect(t, exitMisused, "--timer")
	send("--timer", strings.Repeat("n", 256), "x").expect(t, exitMisused, "255")
	if held := s.Held("orders"); len(held) != 1 || held[0].Timer != name {
		t.Fatalf("held: %+v", held)
	}
	pending("", "reschedule", name, "--by", "1m", "--if-due", "2027-03-01 12:30:00").expect(t, exitFailed, "not at")

	s.Advance(2 * time.Hour)
	send("--timer", name, "--cancel").expect(t, exitFailed, "too late")
	pending("", "cancel", "paid").expect(t, exitFailed, "it was cancelled at")
	pending("", "history", "never").expect(t, exitFailed, "not found")
	pending("", "history", "paid", "--json").expect(t, 0, `"event":"accepted"`, `"event":"cancelled"`)
	pending("", "history", name).expect(t, 0, "replaced", "delivered", "offset 0")
	var story []string
	for _, e := range s.History(name) {
		story = append(story, e.Kind)
	}
	if fmt.Sprint(story) != "[accepted replaced accepted delivered]" {
		t.Errorf("tminustest's history is %v", story)
	}
}
