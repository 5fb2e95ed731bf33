package main

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/integration/tminustest"
	"github.com/tminus-mq/tminus/internal/adminapi"
	front "github.com/tminus-mq/tminus/internal/front/remoting"
	"github.com/tminus-mq/tminus/internal/server"
)

// here runs a command in this process.
func here(t *testing.T, args ...string) outcome {
	var stdout, stderr strings.Builder
	status := run(t.Context(), args, strings.NewReader(""), &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

func TestStatusShowsWhatARetryMends(t *testing.T) {
	t.Parallel()
	s := tminustest.Start(t)
	pending := pendingOn(t, s)
	here(t, "status", "--admin", s.AdminURL()).expect(t, 0, "healthy", "nothing waits")
	pending("", "import", "testdata/export-1.jsonl").expect(t, 0)
	pending("", "pause", "orders").expect(t, 0)
	here(t, "status", "--admin", s.AdminURL()).
		expect(t, exitFailed, "NOT healthy", "1 parked message;", "next is due 2099-", "(2 held)", "paused: orders")

	pending("", "retry").expect(t, exitMisused, "--all")
	pending("", "retry", "refused", "--level", "1").expect(t, exitMisused, "--level")
	pending("", "retry", "--state", "waiting").expect(t, exitMisused, "only parked")
	pending("", "retry", "unknown", "--all").expect(t, exitFailed, "not found")
	pending("", "retry", "--topic", "other").expect(t, 0, "retried 0 messages")
	pending("", "retry", "--all").expect(t, 0, "retried 1 message")
	here(t, "status", "--admin", s.AdminURL(), "--json").expect(t, 0, `{"healthy":true,"problems":[],`)
}

func TestStatusNamesEachProblem(t *testing.T) {
	got := strings.Join(problemsOf(&adminapi.Overview{
		Store: adminapi.Store{Trouble: "full"}, NotServing: "port taken", OverdueMs: 61_500,
		Upstream: []adminapi.Peer{
			{Addr: "ns", Trouble: "refused"}, {Broker: "a", Held: 1234, Trouble: "gone"}, {Broker: "well"},
		},
	}), "\n")
	outcome{stdout: got}.expect(t, 0,
		"stored: full", "port taken", "name server ns", "1,234 held messages: gone", "1m1s")
	if strings.Count(got, "\n") != 4 {
		t.Error(got)
	}
}

func TestAHandoverAsksAndSaysWhatIsLeft(t *testing.T) {
	t.Parallel()
	answers := map[string]string{
		"count": `{"count":3}`,
		"handover": `{"seen":3,"changed":1,"maybe_sent":1,"left":[` +
			`{"reason":"no_fit","count":2,"last_due":"2099-06-15T00:00:00Z","example":"broker \u001b has no timer"}]}`,
		"move": `{"changed":1,"left":[{"reason":"no_queue","count":2,"last_due":"2099-06-15T00:00:00Z"}]}`,
	}
	pending := func(args ...string) outcome { return pendingAnswered(t, answers, "", args...) }
	pending("handover").expect(t, exitMisused, "--all")
	if o := pending("handover", "--all"); o.status != exitFailed || o.stdout != "" ||
		!strings.Contains(o.stderr, "Hand 3 held messages over") {
		t.Errorf("with no answer: %+v", o)
	}
	pending("handover", "--all", "--dry-run").expect(t, 0, "would hand over 1 message")
	pending("handover", "--all", "--yes").expect(t, exitFailed, "handed over 1 message;", "may arrive twice",
		"left 2 messages, the last due 2099-06-1", `\x1b has no timer`, "still holds 3 messages, of which some came")
	pending("move", "--from-broker", "a").expect(t, exitMisused, "--to-broker")
	pending("move", "--from-broker", "a", "--to-broker", "b").expect(t, exitFailed, "moved 1 message", "no queue")
}

func TestAStoppedServerIsExported(t *testing.T) {
	t.Parallel()
	cfg := server.DefaultConfig()
	cfg.Listen, cfg.Admin, cfg.BrokerPorts, cfg.DataDir = "127.0.0.1:0", "127.0.0.1:0", front.PortRange{}, t.TempDir()
	cfg.MinFree, cfg.Logger = 1, slog.New(slog.DiscardHandler)
	stopped := func(args ...string) outcome {
		return here(t, append([]string{"pending", "export", "--data-dir", cfg.DataDir}, args...)...)
	}
	stopped().expect(t, exitFailed, "has no schedule")
	if files, _ := os.ReadDir(cfg.DataDir); len(files) > 0 {
		t.Fatalf("it has created %v", files)
	}

	s, err := server.Start(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	here(t, "pending", "--admin", s.AdminAddr(), "import", "testdata/export-1.jsonl").expect(t, 0)
	running := here(t, "pending", "--admin", s.AdminAddr(), "export").expect(t, 0).stdout
	stopped().expect(t, exitFailed, "locked by another tminus")
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}

	got := stopped().expect(t, 0).stdout
	nameOf := func(lines string) string {
		first, _ := adminapi.ParseEntry([]byte(strings.SplitN(lines, "\n", 2)[0]))
		return first.Export
	}
	if strings.Count(got, "\n") != 2 || strings.ReplaceAll(got, nameOf(got), nameOf(running)) != running {
		t.Errorf("stopped:\n%srunning:\n%s", got, running)
	}
	if parked := stopped("--state", "parked").expect(t, 0, "refused").stdout; strings.Count(parked, "\n") != 1 {
		t.Errorf("parked: %s", parked)
	}
	stopped("--admin", "127.0.0.1:1").expect(t, exitMisused, "not both")
}
