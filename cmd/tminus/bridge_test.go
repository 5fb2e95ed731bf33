package main

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/integration/tminustest"
	"github.com/tminus-mq/tminus/internal/bridge"
)

func TestBridgeMisuseIsExplainedInOneLine(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"":                          "name a step",
		"plan --topic t":            "--from, --to and --topic are needed",
		"plan --topic a b":          "write --topic a,b",
		"plan --topic %RETRY%g":     "name that with --group",
		"plan --group a=b.c":        `--group: the new name "b.c"`,
		"plan --from localhost":     "host:port",
		"run --rate fast":           "like 5000",
		"run --metrics a:b":         "like 127.0.0.1:9881",
		"run --to-tls-ca x.pem":     "add --to-tls",
		"cutover":                   "name the one group",
		"verify":                    "has no checkpoint",
		"finish":                    "has no checkpoint",
		"finish --to-admin x":       "not an admin address",
		"timers":                    "name the source with --from",
		"finish --from-admin :9880": "are both",
		"timers --from-levels soon": "--from-levels",
		"run --from 127.0.0.1:1 --to http://127.0.0.1:1 --topic t": "identical",
	} {
		tminus(t, "", strings.Fields("bridge "+args)...).expect(t, exitMisused, want)
	}
}

func TestBridgeStepsSayWhatTheyFound(t *testing.T) {
	t.Parallel()
	source, target, dir := tminustest.Start(t), tminustest.Start(t), t.TempDir()
	step := func(name string, more ...string) outcome {
		return tminus(t, "", append([]string{"bridge", name, "--data-dir", dir}, more...)...)
	}
	send := func() { tminus(t, "", "send", "--namesrv", source.Addr(), "--topic", "orders", "x").expect(t, 0) }
	ends := []string{
		"--from", "http://" + source.Addr(), "--to", target.Addr(), "--topic", "orders = purchases,", "--group",
		"GID_billing=GID_payments",
	}

	step("plan", ends...).expect(t, exitFailed, "the source has no topic orders")
	send()
	step("plan", append(ends, "--queues", "2")...).expect(t, 0, "purchases (created)  4 to 2  1", "share target queues")
	step("run", append(ends, "--once", "--rate", "100/s", "--metrics", "0")...).expect(t, 0, "copied 1 at", "lag 0",
		"http://127.0.0.1:")
	step("cutover", "--group", "GID_billing").expect(t, 0, "Start the group on the target. 1 message(s) wait there")
	step("cutover", "--group", "GID_payments").expect(t, exitMisused, "use the source's, --group GID_billing")
	step("verify").expect(t, 0, "so far is copied: 1 message(s) intact, 0 repeated.", "only with --from-admin")
	send()
	step("verify", "--json").expect(t, exitFailed, `"missing":1`, "messages are lost: 1 missing")
}

func TestBridgeFinishSaysWhatItLeftUndone(t *testing.T) {
	t.Parallel()
	source, target, dir := tminustest.Start(t), tminustest.Start(t), t.TempDir()
	step := func(name string, more ...string) outcome {
		return tminus(t, "", append([]string{"bridge", name, "--data-dir", dir}, more...)...)
	}
	tminus(t, "", "send", "--namesrv", source.Addr(), "--topic", "orders", "--delay", "1h", "x").expect(t, 0)
	step("run", "--from", source.Addr(), "--to", target.Addr(), "--topic", "orders", "--once").expect(t, 0)
	admin := "--from-admin=" + source.AdminURL()
	step("timers", admin).expect(t, 0, "orders  held  1 ", "1 delay(s) are pending")
	step("timers", admin, "--list", "--json").expect(t, 0, `"kind":"held"`, `"topic":"orders"`)
	step("verify", admin).expect(t, 0, "1 delay(s) are pending at the source")

	got := step("finish", "--to-admin", target.AdminURL())
	_, complaint, _ := strings.Cut(got.stderr, "\ntminus: ")
	got.stderr = "tminus: " + complaint
	got.expect(t, exitFailed, "Took over 0 delay(s).", "Not counted: the source is tminus", "keep the source")
	got = step("finish", admin, "--to-admin", target.AdminURL())
	if !strings.Contains(got.stderr, "taking over delays") {
		t.Errorf("the progress is %q", got.stderr)
	}
	got.stderr = ""
	got.expect(t, 0, "Took over 1 delay(s).", "can be switched off")
	step("timers", admin, "--json").expect(t, 0, `"pending":0,"taken_over":1`)
	tminus(t, "", "pending", "list", "--admin", target.AdminURL()).expect(t, 0, "orders")
}

func TestBridgeLetsTheSourceGoOnlyWhenNoDelayIsLeft(t *testing.T) {
	for _, c := range []struct {
		delays bridge.Census
		done   bool
	}{
		{bridge.Census{DelayCount: bridge.DelayCount{TakenOver: 4}}, true},
		{bridge.Census{DelayCount: bridge.DelayCount{Pending: 1}}, false},
		{bridge.Census{Unlisted: []string{"ONS"}}, false},
	} {
		notes, err := judgeFinish(bridge.Finished{Verdict: bridge.Verdict{Delays: c.delays}})
		if strings.Contains(notes, "Nothing is lost") != c.done || strings.Contains(notes, "switched off") != c.done ||
			(err == nil) != c.done {
			t.Errorf("%+v gives %q and %v", c.delays, notes, err)
		}
	}
}

func TestBridgeDoesNotEchoAPassword(t *testing.T) {
	t.Parallel()
	for _, addr := range []string{"user:sekret@127.0.0.1:1", "http://user:sekret,2@127.0.0.1:1"} {
		got := tminus(t, "", "bridge", "plan", "--to", addr)
		if got.expect(t, exitMisused, "--to", "***@127.0.0.1:1"); strings.Contains(fmt.Sprint(got), "sekret") {
			t.Errorf("the password is in %v", got)
		}
	}
}

func TestBridgeVerdictSaysHowMuchWasCompared(t *testing.T) {
	for _, c := range []struct {
		found            bridge.Finding
		verdict, failure string
	}{
		{bridge.Finding{}, "Nothing is lost", "<nil>"},
		{
			bridge.Finding{Intact: 3, Aged: 9}, "Verified in part: 3 message(s) intact, 0 repeated, 9 not compared.",
			"<nil>",
		},
		{bridge.Finding{Aged: 9}, "9 message(s) could not be compared", "nothing is verified"},
		{
			bridge.Finding{Intact: 3, Aged: 9, Unconsumed: 2}, "9 message(s) could not be compared",
			"2 expired on the target unconsumed",
		},
	} {
		all, notes := sumFindings(bridge.Verdict{Findings: []bridge.Finding{c.found}})
		err := failureOf(all)
		if !strings.Contains(notes, c.verdict) || all.Aged > 0 && strings.Contains(notes, "Nothing is lost") ||
			!strings.Contains(fmt.Sprint(err), c.failure) {
			t.Errorf("%+v gives %q and %v", c.found, notes, err)
		}
	}
}

func TestBridgeStatusShowsTrouble(t *testing.T) {
	status := bridge.Status{
		Counts: bridge.Counts{Copied: 12000, Lag: 3400, Expired: 7}, PerSecond: 50, SecondsLeft: new(67.2),
	}
	if got, want := describeStatus(status), "copied 12,000 at 50/s, lag 3,400, 1m8s left, 7 EXPIRED"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzBridgeFlags(f *testing.F) {
	for _, s := range []string{"500/s", "-1", "9881", "[::1]:1", "a=b, c,"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if n, err := parseRate(s); err == nil && n < 0 {
			t.Errorf("%q is a rate of %d", s, n)
		}
		if addr, err := parseMetricsAddr(s); err == nil {
			if _, _, err := net.SplitHostPort(addr); err != nil {
				t.Errorf("%q is the address %q: %v", s, addr, err)
			}
		}
		if names, err := parseRenames("--topic", []string{s}); err == nil && len(names) == 0 {
			t.Errorf("%q names nothing, and is accepted", s)
		}
	})
}
