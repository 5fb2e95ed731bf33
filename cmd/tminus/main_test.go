package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/tminustest"
	"github.com/tminus-mq/tminus/internal/bench"
)

const beTminus = "TEST_BINARY_IS_TMINUS"

// TestMain lets the test binary stand in for the real one, so that each command has a
// process to itself, as rocketmq-client-go's global state expects.
func TestMain(m *testing.M) {
	if os.Getenv(beTminus) != "" {
		main()
	}
	for _, variable := range os.Environ() { // a developer's own settings would configure the commands
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "TMINUS_") {
			_ = os.Unsetenv(name) // it fails only for a bad name
		}
	}
	os.Exit(m.Run())
}

type outcome struct {
	status         int
	stdout, stderr string
}

func command(ctx context.Context, t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	// The race detector would also report rocketmq-client-go's own races, and fail the exit status.
	cmd.Env = append(os.Environ(), beTminus+"=1",
		"GORACE=exitcode=0 atexit_sleep_ms=0 log_path="+filepath.Join(t.TempDir(), "race"))
	return cmd
}

func tminus(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := command(ctx, t, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Dir = strings.NewReader(stdin), &stdout, &stderr, t.TempDir()
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func (o outcome) expect(t *testing.T, status int, parts ...string) outcome {
	t.Helper()
	for _, part := range append(parts, "") {
		if o.status != status || !strings.Contains(o.stdout+o.stderr, part) {
			t.Fatalf("want status %d and %q, got %+v", status, part, o)
		}
	}
	if status != 0 && strings.Count(o.stderr, "\n") != 1 {
		t.Fatalf("an error should be one line: %q", o.stderr)
	}
	return o
}

func TestMisuseIsExplainedInOneLine(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"serve --levels 1s,5s":                                 `--levels: level 1 is "1s,5s"`,
		"serve --config missing.yml":                           "missing.yml",
		"serve --lsten :1":                                     "see tminus serve --help",
		"serve --upstream redis://:hunter2@host:6379":          `"***@host:6379"`,
		"serve --listen redis://:hunter2@host:6379":            `"redis://…"`,
		"serve redis+sentinel://s/m?sentinel_password=hunter2": `"redis+sentinel://…"`,
		"send x":                                          "--topic",
		"send --topic a.b x":                              "not a topic name",
		"send --topic t":                                  "the body is empty",
		"send --topic t a b":                              "put quotes round",
		"send --topic t --delay 5 x":                      "like 500ms, 90s",
		"send --topic t --delay 5s --level 2 x":           "--delay and --level each say when",
		"send --topic t --delay 5s --property DELAY=2 x":  "--delay and --property DELAY",
		"send --topic t --at 1800000000 x":                "add 000",
		"send --topic t --property novalue x":             "name=value",
		"send --topic t --access-key a x":                 "go together",
		"send --topic t --tls x":                          "add --tls-insecure",
		"consume --topic t --tls-insecure":                "add --tls",
		"consume --topic t --namesrv localhost --count 1": "host:port",
		"pending lsit":                                    "unknown command", "pending cancel": "name one message id",
		"pending purge":                "--all for everything",
		"pending purge --all --topic=": "the value is empty", "pending reschedule x": "one of --delay, --by and --at",
		"pending list --due-before 1/2/2027": "ambiguous", "pending list --admin 9880": "like 127.0.0.1:9880",
		"bench":                              "name one endpoint",
		"bench 127.0.0.1:1 --size 3":         "--size is 3",
		"bench 127.0.0.1:1 --property LATER": "TIMER_DELIVER_MS",
	} {
		tminus(t, "", strings.Fields(args)...).expect(t, exitMisused, want)
	}
	tminus(t, strings.Repeat("x", maxBody+1), "send", "--topic", "t").expect(t, exitMisused, "4 MiB")
}

func TestVersion(t *testing.T) {
	t.Parallel()
	for _, arg := range []string{"version", "--version"} {
		tminus(t, "", arg).expect(t, 0, " "+runtime.Version()+" "+runtime.GOOS+"/"+runtime.GOARCH+"\n")
	}
}

func TestServeWarnsOfAMistypedVariable(t *testing.T) {
	t.Parallel()
	// which ends it
	cmd := command(t.Context(), t, "serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--data-dir",
		os.DevNull)
	cmd.Env = append(cmd.Env, "TMINUS_UPSTRAEM=127.0.0.1:1")
	if out, _ := cmd.CombinedOutput(); !bytes.Contains(out, []byte("variable=TMINUS_UPSTRAEM")) {
		t.Errorf("it said: %s", out)
	}
}

func TestADataDirectoryServesOneProcess(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := tminustest.Start(t, tminustest.WithDataDir(dir))
	tminus(t, "", "serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--data-dir", dir).expect(t, exitFailed,
		"locked by another tminus")
	tminus(t, "", "serve", "--listen", s.Addr()).expect(t, exitFailed, "already in use")
	tminus(t, "", "send", "--namesrv", s.AdminURL(), "--topic", "t", "x").expect(t, exitFailed,
		"does not answer as a RocketMQ name server")
	s.Close()
	tminus(t, "", "send", "--namesrv", s.Addr(), "--topic", "t", "x").expect(t, exitFailed,
		"cannot reach a name server")
}

func TestSendAndConsume(t *testing.T) {
	t.Parallel()
	s := tminustest.Start(t)
	to := func(verb string, args ...string) []string {
		return append([]string{
			verb, "--topic", "orders", "--namesrv", strings.Replace(s.Addr(), "127.0.0.1", "localhost", 1),
		}, args...)
	}
	o := tminus(t, "",
		to("send", "--delay", "2d", "--tag", "unpaid", "--key", "订单-1", "--property", "a=b=c", "取消")...).expect(t, 0,
		"to orders, due")
	if o.stderr != "" {
		t.Errorf("send is not quiet: %s", o.stderr)
	}
	tminus(t, "\x1b[2J\xff\n", to("send", "--at", time.Now().Add(72*time.Hour).Format(time.RFC3339))...).expect(t, 0)
	tminus(t, "", to("send", "--delay", "401d", "x")...).expect(t, exitFailed, "raise --max-delay")
	tminus(t, "", to("consume", "--count", "1", "--timeout", "300ms")...).expect(t, exitFailed, "0 of 1 messages")

	s.Advance(49 * time.Hour)
	tminus(t, "", to("consume", "--count", "1")...).expect(t, 0, " late ", "[tag=unpaid key=订单-1 a=b=c]  取消\n")
	s.Advance(24 * time.Hour)
	// the group goes on where it stopped
	tminus(t, "", to("consume", "--count", "1")...).expect(t, 0, `"\x1b[2J\xff\n"`)

	var got arrival
	out := tminus(t, "", to("consume", "--from-start", "--tag", "unpaid", "--count", "1", "--json")...).expect(t,
		0).stdout
	err := json.Unmarshal([]byte(out), &got)
	if err != nil || got.Body != "取消" || got.LateMs == nil || *got.LateMs < time.Hour.Milliseconds() {
		t.Errorf("got %s, %v; want it an hour late", out, err)
	}
}

func TestBenchMeasuresAnEndpoint(t *testing.T) {
	t.Parallel()
	s := tminustest.Start(t)
	small := []string{
		"bench", s.Addr(), "--json", "--warm-up", "0", "--duration", "200ms", "--in-flight", "8", "--rate", "100",
		"--burst", "50",
	}
	out := tminus(t, "", append(small, "--delay", "100ms", "--lead", "3s")...).expect(t, 0).stdout
	var results [3]bench.Result
	lines := json.NewDecoder(strings.NewReader(out))
	for i := range results {
		if err := lines.Decode(&results[i]); err != nil || results[i].PerSecond <= 0 {
			t.Fatalf("result %d of %s: %v", i, out, err)
		}
	}
	for i, want := range map[int]int{1: 20, 2: 50} {
		if r := results[i]; r.Messages != want || r.Early+r.Missing+r.Repeated != 0 || r.Min < 0 || r.P99 < r.P50 {
			t.Errorf("%s", out)
		}
	}
	tminus(t, "", append(small, "--run", "pull", "--size", "200000")...).expect(t, 0, `"name":"pull"`)
	// Told that level 1 is a minute, it finds the server's one second early.
	tminus(t, "", append(small, "--run", "steady,burst", "--property", "DELAY", "--levels", "1m")...).expect(t, 0,
		`"early":20`, "cannot name one instant")
}
