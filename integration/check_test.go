//go:build integration

package integration_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/conformance"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// A finding is a line of `tminus check --json`.
type finding struct {
	Type, Scenario, Dialect, Seen, Error string
	Verdict                              conformance.Verdict
	Left                                 []string
}

type findings struct {
	results []finding
	left    []string
}

// check runs the binary, whose exit status must agree with what it prints.
func check(t *testing.T, e rig.Endpoint, flags ...string) (found findings) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Getenv("TMINUS_BIN"),
		append([]string{"check", string(e), "--json", "--patience", rig.Patience.String()}, flags...)...)
	cmd.Env = []string{} // a developer's TMINUS_ settings would configure it
	out, err := cmd.Output()
	if !errors.As(err, new(*exec.ExitError)) {
		must(t, err)
	}
	checkNoSecret(t, "the findings", out)
	status := 0
	for line := range bytes.Lines(out) {
		var f finding
		if must(t, json.Unmarshal(line, &f)); f.Error != "" {
			t.Fatal(f.Error)
		}
		if found.left = f.Left; f.Type == "result" {
			found.results = append(found.results, f)
		}
		if f.Verdict == conformance.Fail {
			status = 1
		}
	}
	if got := cmd.ProcessState.ExitCode(); got != status || len(found.results) == 0 {
		t.Fatalf("exit status %d, want %d, after %d results: %v", got, status, len(found.results), err)
	}
	return found
}

func (f findings) expectNoFailure(t *testing.T) {
	t.Helper()
	for _, r := range f.results {
		if r.Verdict == conformance.Fail {
			t.Errorf("%s/%s: %s", r.Scenario, r.Dialect, r.Seen)
		}
	}
}

func (f findings) of(scenario string) []finding {
	return slices.DeleteFunc(slices.Clone(f.results), func(r finding) bool { return r.Scenario != scenario })
}

func (f findings) expectFailure(t *testing.T, scenario, seen string) {
	t.Helper()
	results := f.of(scenario)
	if len(results) == 0 || slices.ContainsFunc(results, func(r finding) bool {
		return r.Verdict != conformance.Fail || !strings.Contains(r.Seen, seen)
	}) {
		t.Errorf("want %s to fail with %q, got %+v", scenario, seen, results)
	}
}

// cell is a scenario's verdict in the documentation, which names dialects only where they differ.
func (f findings) cell(scenario string) string {
	var words, each []string
	for _, r := range f.of(scenario) {
		word := strings.Replace(string(r.Verdict), "fail", "**fail**", 1)
		words, each = append(words, word), append(each, r.Dialect+": "+word)
	}
	if len(slices.Compact(words)) == 1 {
		return words[0]
	}
	return strings.Join(each, ", ")
}

type checkedColumn struct {
	heading string
	// sample is the pattern of an ordinary run, or empty if the column is left out of it.
	sample string
	// patience is short where a failure is that nothing happens.
	patience time.Duration
	start    func(*testing.T) rig.Endpoint
	expect   func(findings, *testing.T)
}

func checkedColumns(parent *testing.T) []checkedColumn {
	ignoresONSDelays := func(f findings, t *testing.T) {
		f.expectFailure(t, "delay/start-deliver-time", "`__STARTDELIVERTIME` ignored: delivered")
	}
	var direct, proxied []checkedColumn
	add := func(
		heading string, sampled bool, cluster func(*testing.T) *rig.Cluster, expect func(findings, *testing.T),
	) {
		some, all := "", ""
		if sampled {
			some, all = "start-deliver-time,timer-,delay/long,malformed,in-batch,recall", "*"
		}
		direct = append(direct,
			checkedColumn{
				heading, some, 15 * time.Second, func(t *testing.T) rig.Endpoint { return cluster(t).Endpoint() },
				expect,
			})
		proxied = append(proxied, checkedColumn{"tminus + " + heading, all, rig.Patience,
			func(t *testing.T) rig.Endpoint { return cluster(t).Proxy(t).Endpoint }, findings.expectNoFailure})
	}
	for _, v := range []rig.Version{rig.V451, rig.V497, rig.V550} {
		add(string(v), true, func(t *testing.T) *rig.Cluster { return rig.SharedCluster(t, v) }, ignoresONSDelays)
	}
	var rocksDB *rig.Cluster
	if wholeCheckTable() {
		rocksDB = rig.StartCluster(parent, rig.V550, 1, rig.BrokerConfig{
			Name:     "broker-a",
			Settings: []string{"timerRocksDBEnable=true", "recallMessageEnable=true", "enablePropertyFilter=true"},
		})
	}
	add("5.5.0 RocksDB", false, func(*testing.T) *rig.Cluster { return rocksDB }, func(f findings, t *testing.T) {
		ignoresONSDelays(f, t)
		f.expectFailure(t, "delay/timer-deliver-ms", "`TIMER_DELIVER_MS` not kept: delivered")
	})
	embedded := checkedColumn{
		"Embedded", "*", rig.Patience, func(t *testing.T) rig.Endpoint { return rig.StartEmbedded(t).Endpoint },
		findings.expectNoFailure,
	}
	return slices.Concat(direct, []checkedColumn{embedded}, proxied)
}

func wholeCheckTable() bool { return os.Getenv("TMINUS_CONFORMANCE") != "" }

// TestCheckTable makes the table of docs/compatibility.md, and holds the page against it.
func TestCheckTable(t *testing.T) {
	t.Parallel()
	const page = "../docs/compatibility.md"
	rig.SharedClusters(t)
	columns := checkedColumns(t)
	found := make([]findings, len(columns))
	var checking sync.WaitGroup
	for i, c := range columns {
		checking.Go(func() {
			t.Run(c.heading, func(t *testing.T) {
				switch {
				case wholeCheckTable():
					found[i] = check(t, c.start(t), "--slow", "--patience", c.patience.String())
				case c.sample != "":
					found[i] = check(t, c.start(t), "--run", c.sample)
				default:
					t.Skip("make conformance runs it")
				}
				c.expect(found[i], t)
				for _, r := range found[i].results {
					if r.Verdict != conformance.Pass || strings.HasPrefix(r.Scenario, "delay/") {
						t.Logf("%s/%s: %s: %s", r.Scenario, r.Dialect, r.Verdict, r.Seen)
					}
				}
				for _, left := range found[i].left {
					if !strings.HasPrefix(left, "a delayed message") { // not every broker can recall
						t.Errorf("left behind: %s", left)
					}
				}
			})
		})
		if wholeCheckTable() { // a broker that is kept busy is too late to be caught being early
			checking.Wait()
		}
	}
	checking.Wait()

	text, err := os.ReadFile(page)
	must(t, err)
	table := "| Scenario |"
	for _, c := range columns {
		table += " " + c.heading + " |"
	}
	table += "\n|---|" + strings.Repeat("---|", len(columns)) + "\n"
	scenarios, err := conformance.Scenarios("")
	must(t, err)
	for _, s := range slices.CompactFunc(scenarios, func(a, b conformance.Scenario) bool { return a.Name == b.Name }) {
		start := "| `" + s.Name + "` | "
		_, rest, _ := strings.Cut(string(text), start)
		row, _, _ := strings.Cut(rest, " |\n")
		cells := append(strings.Split(row, " | "), make([]string, len(columns))...)[:len(columns)]
		for i, c := range columns {
			if len(found[i].of(s.Name)) == 0 || s.Slow && !wholeCheckTable() {
				continue
			}
			got := found[i].cell(s.Name)
			if row != "" && got != cells[i] {
				t.Errorf("%s on %s: the page says %s, but it is %s", s.Name, c.heading, cells[i], got)
			}
			cells[i] = got
		}
		table += start + strings.Join(cells, " | ") + " |\n"
	}
	if !strings.Contains(string(text), table) {
		t.Errorf("%s does not have this table:\n%s", page, table)
	}
}

func TestCheckWithAccountsAndTLS(t *testing.T) {
	rig.OnTurn(t, 0)
	t.Parallel()
	as := func(a rig.Account, flags ...string) []string {
		return append(flags, "--access-key", a.AccessKey, "--secret-key", a.SecretKey)
	}
	for _, v := range []rig.Version{rig.V497, rig.V550} {
		inParallel(t, "an account that may not delete, on "+string(v), func(t *testing.T) {
			found := check(t, aclSetup.start(t, target(v)).Endpoint, as(rig.Writer, "--namespace", instanceID)...)
			found.expectNoFailure(t)
			if !slices.ContainsFunc(found.left, func(left string) bool {
				return strings.HasPrefix(left, "topic "+instanceID+"%tminus-check-")
			}) {
				t.Errorf("it does not say that its topic stays: %q", found.left)
			}
		})
	}
	inParallel(t, "TLS", func(t *testing.T) {
		found := check(t, embeddedTarget.startTLSOnly(t).Endpoint, "--tls", "--tls-ca", rig.Trusted.CA, "--run",
			"header,go-client/send")
		json, library := found.cell("header/json"), found.cell("go-client/send")
		if json != "pass" || library != "skipped" {
			t.Errorf("%+v", found.results)
		}
	})
}
