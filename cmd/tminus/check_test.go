package main

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/conformance"
	"github.com/tminus-mq/tminus/integration/tminustest"
)

func TestCheckExplainsMisuse(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"check":                                 "name one endpoint",
		"check 127.0.0.1:1 127.0.0.1:2 a:3":     "or two to compare",
		"check localhost":                       "host:port",
		"check 127.0.0.1:1 --run dealy":         "--list names them",
		"check 127.0.0.1:1 --topic a.b":         "not a topic name",
		"check 127.0.0.1:1 --group a.b":         "not a group name",
		"check 127.0.0.1:1 --access-key a":      "go together",
		"check 127.0.0.1:1 --junit 127.0.0.1:2": "as its file",
		"check 127.0.0.1:1 --run lz4,dealy":     `matches "dealy"`,
		"check 127.0.0.1:1 --run check-back":    "add --slow",
		"check --junit 127.0.0.1:1":             "as its file",
		"check 127.0.0.1:1 --json --junit -":    "would both print",
	} {
		var stdout, stderr bytes.Buffer
		outcome{
			run(t.Context(), strings.Fields(args), nil, &stdout, &stderr), stdout.String(), stderr.String(),
		}.expect(t, exitMisused, want)
	}
}

func TestCheckComparesTwoEndpoints(t *testing.T) {
	t.Parallel()
	sound, broken := tminustest.Start(t), tminustest.Start(t)
	broken.Intercept(func(r tminustest.Request) tminustest.Fault {
		if r.Code == codec.LockQueues {
			return tminustest.Fail(codec.SystemError, "\x1b[2J</failure>")
		}
		return tminustest.Fault{}
	})
	file := filepath.Join(t.TempDir(), "check.xml")
	args := []string{
		"check", "http://" + sound.Addr(), broken.Addr(), "--run", "locks,send/sync/go", "--run", "check-back/ons",
		"--patience", "30s",
	}
	out := tminus(t, "", append(args, "--junit", file)...).expect(t, exitFailed,
		"3 of 5 scenarios failed on "+broken.Addr(), `"\x1b[2J</failure>"`, "add --slow")
	row := "group/locks pass - pass pass FAIL - FAIL FAIL"
	if !strings.Contains(strings.Join(strings.Fields(out.stdout), " "), row) {
		t.Errorf("no row %q in\n%s", row, out.stdout)
	}

	var junit junitReport
	text, err := os.ReadFile(file)
	if err = errors.Join(err, xml.Unmarshal(text, &junit)); err != nil || len(junit.Suites) != 2 {
		t.Fatalf("%v in %s", err, text)
	}
	s := junit.Suites[1]
	if junit.Suites[0].Failures != 0 || s.Tests != 5 || s.Failures != 3 || s.Skipped != 1 ||
		!strings.Contains(s.Cases[1].Failure.Text, "</failure>") {
		t.Errorf("%s", text)
	}

	broken.Close()
	lines := json.NewDecoder(strings.NewReader(tminus(t, "", "check", sound.Addr(), broken.Addr(), "--run", "lz4",
		"--json").expect(t, exitFailed, "cannot check "+broken.Addr()).stdout))
	var result resultLine
	var first, second summaryLine
	if err := errors.Join(lines.Decode(&result), lines.Decode(&first), lines.Decode(&second)); err != nil ||
		result.Scenario != "compression/lz4" || result.Verdict != conformance.Pass || first.Pass != 1 ||
		len(first.Clocks) != 1 || second.Error == "" {
		t.Errorf("got %+v, %+v, %+v, %v", result, first, second, err)
	}
	tminus(t, "", "check", sound.Addr(), "--run", "lz4", "--junit", "-").expect(t, 0,
		`<testcase name="compression/lz4/java"`)
	tminus(t, "", "check", "--list", "--run", "check-back/go").expect(t, 0,
		"transaction/check-back  go  a producer is asked", "(--slow)\n")
}

func TestCheckSpeaksGRPC(t *testing.T) {
	t.Parallel()
	s := tminustest.Start(t)
	args := []string{"check", s.Addr(), "--protocol", "grpc", "--run", "settings", "--timeout", "30s"}
	out := tminus(t, "", args...).expect(t, 0, "2 passed").stdout
	want := "SCENARIO GRPC LATE BY settings/producer pass settings/consumer pass"
	if !strings.Contains(strings.Join(strings.Fields(out), " "), want) {
		t.Errorf("no %q in\n%s", want, out)
	}
	tminus(t, "", append(args, "--json")...).expect(t, 0, `"scenario":"settings/consumer","dialect":"grpc"`)
	tminus(t, "", "check", "--list", "--protocol", "grpc").expect(t, 0, "receive/redelivery")
	tminus(t, "", append(args, "--run", "ons/")...).expect(t, exitMisused, "--protocol grpc --list")
	tminus(t, "", "check", s.Addr()+";127.0.0.1:1", "--protocol", "grpc").expect(t, exitMisused, "gRPC takes one")
	s.Close()
	tminus(t, "", args...).expect(t, exitFailed, "that it serves gRPC")
}

func TestCheckTableShowsLatenessAndEarliness(t *testing.T) {
	t.Parallel()
	result := func(
		name string, d conformance.Dialect, v conformance.Verdict, late time.Duration, seen, remedy string,
	) conformance.Result {
		return conformance.Result{
			Scenario: conformance.Scenario{Name: name, Dialect: d, Expected: "on time"}, Verdict: v, Late: &late,
			Seen: seen, Remedy: remedy,
		}
	}
	got := describeChecks([]*checked{{addr: "a:1", took: time.Second, Report: conformance.Report{
		Results: []conformance.Result{
			result("delay/a", conformance.ONS, conformance.Pass, 3*time.Millisecond, "fine", ""),
			result("delay/a", conformance.Go, conformance.Pass, 1200*time.Millisecond, "fine", ""),
			result("delay/b", conformance.Java, conformance.Fail, -2996*time.Millisecond, "early", "mend it"),
			result("delay/b", conformance.Go, conformance.Fail, -time.Millisecond, "early", "mend it"),
		},
		Clocks: []conformance.Clock{{Broker: "b\x1b", Offset: -1500 * time.Microsecond, Margin: time.Millisecond}},
		Left:   []string{"topic t"},
	}}}, false)
	const want = `            a:1
SCENARIO    ONS   ALI-ONS  JAVA  GO    LATE BY
delay/a     pass  -        -     pass  1,200 ms
delay/b     -     -        FAIL  FAIL  2,996 ms early

FAIL delay/b on a:1
  expected  on time
  seen      early (java, go)
  remedy    mend it

a:1: 2 passed, 2 failed, 0 unsupported, 0 skipped, in 1s
  the clock of broker "b\x1b" is 1.5 ms (±1.0) behind this machine's; delays are judged by it
  left behind: topic t
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAnInterruptedCheckKeepsItsResults(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server := tminustest.Start(t)
	server.Intercept(func(r tminustest.Request) tminustest.Fault {
		if r.Code == codec.RecallMessage { // seconds after the other has ended
			cancel()
			return tminustest.Drop()
		}
		return tminustest.Fault{}
	})
	var stdout, stderr bytes.Buffer
	status := run(ctx, []string{"check", server.Addr(), "--run", "route/addresses,too-late"}, nil, &stdout, &stderr)
	outcome{status, stdout.String(), stderr.String()}.expect(t, exitFailed,
		"1 passed, 0 failed, 0 unsupported, 1 skipped", "interrupted (java)")
}
