package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tminus-mq/tminus/integration/conformance"
)

// dialects returns the endpoint's columns.
func (c *checked) dialects() []conformance.Dialect {
	if c.cfg.GRPC {
		return []conformance.Dialect{conformance.GRPC}
	}
	return []conformance.Dialect{conformance.ONS, conformance.AliONS, conformance.Java, conformance.Go}
}

// runsOf cuts items wherever the key changes.
func runsOf[T any, K comparable](items []T, key func(T) K) (runs [][]T) {
	for i, item := range items {
		if i == 0 || key(item) != key(items[i-1]) {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], item)
	}
	return runs
}

func listScenarios(out io.Writer, scenarios []conformance.Scenario, asJSON bool) error {
	if asJSON {
		var lines []scenarioLine
		for _, s := range scenarios {
			lines = append(lines, newScenarioLine(s))
		}
		return printJSON(out, lines...)
	}
	list := table{out: out}
	for _, same := range runsOf(scenarios, func(s conformance.Scenario) string { return s.Name }) {
		var dialects []string
		for _, s := range same {
			dialects = append(dialects, string(s.Dialect))
		}
		expected := same[0].Expected
		if same[0].Slow {
			expected += " (--slow)"
		}
		list.add(same[0].Name, strings.Join(dialects, " "), expected)
	}
	return list.flush()
}

func (c *checked) byScenario() [][]conformance.Result {
	return runsOf(c.Results, func(r conformance.Result) string { return r.Name })
}

// describeChecks returns the table, then what lies behind its cells, and last the totals.
func describeChecks(endpoints []*checked, verbose bool) string {
	usable := slices.DeleteFunc(slices.Clone(endpoints), func(e *checked) bool { return e.err != nil })
	var b strings.Builder
	if len(usable) > 0 {
		b.WriteString(checkTable(usable))
	}
	for _, e := range usable {
		for _, results := range e.byScenario() {
			b.WriteString(explainResults(e.addr, results, verbose))
		}
	}
	for _, e := range endpoints {
		if e.err == nil {
			fmt.Fprintf(&b, "\n%s: %d passed, %d failed, %d unsupported, %d skipped, in %s\n", printable(e.addr),
				e.count(conformance.Pass), e.count(conformance.Fail), e.count(conformance.Unsupported),
				e.count(conformance.Skipped), e.took.Round(100*time.Millisecond))
		}
		for _, note := range e.notes() {
			fmt.Fprintf(&b, "  %s\n", note)
		}
	}
	return b.String()
}

// notes tells of the brokers' clocks, and of what could not be removed.
func (c *checked) notes() (notes []string) {
	for _, clock := range c.Clocks {
		direction := "ahead of"
		if clock.Offset < 0 {
			direction = "behind"
		}
		notes = append(notes, fmt.Sprintf(
			"the clock of broker %s is %.1f ms (±%.1f) %s this machine's; delays are judged by it",
			printable(clock.Broker), inMillis(clock.Offset.Abs()), inMillis(clock.Margin), direction))
	}
	for _, left := range c.Left {
		notes = append(notes, "left behind: "+left)
	}
	return notes
}

func inMillis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// checkTable has a row for each scenario, and for each endpoint a column for each dialect.
func checkTable(endpoints []*checked) string {
	rows := [][]string{{""}, {"SCENARIO  "}}
	for _, results := range endpoints[0].byScenario() {
		rows = append(rows, []string{results[0].Name + "  "})
	}
	// Each endpoint's columns are one cell of the whole, so that its address widens none of them.
	for _, e := range endpoints {
		var heading []string
		for _, d := range e.dialects() {
			heading = append(heading, strings.ToUpper(string(d)))
		}
		block := [][]string{append(heading, "LATE BY")}
		for _, results := range e.byScenario() {
			block = append(block, verdictCells(e.dialects(), results))
		}
		for i, line := range slices.Concat([]string{e.addr}, strings.Split(tableText(block), "\n")[:len(block)]) {
			rows[i] = append(rows[i], line+"  ")
		}
	}
	return tableText(rows)
}

func tableText(rows [][]string) string {
	var b strings.Builder
	t := table{out: &b}
	for _, row := range rows {
		t.add(row...)
	}
	_ = t.flush() // a builder takes everything
	return b.String()
}

func verdictCells(dialects []conformance.Dialect, results []conformance.Result) []string {
	cells := slices.Repeat([]string{"-"}, len(dialects))
	var lateness []int64
	for _, r := range results {
		cells[slices.Index(dialects, r.Dialect)] = verdictWord(r.Verdict)
		if r.Late != nil {
			lateness = append(lateness, r.Late.Milliseconds())
		}
	}
	switch {
	case lateness == nil:
		return append(cells, "")
	case slices.Min(lateness) < 0:
		return append(cells, humanize.Comma(-slices.Min(lateness))+" ms early")
	}
	return append(cells, humanize.Comma(slices.Max(lateness))+" ms")
}

func verdictWord(v conformance.Verdict) string {
	if v == conformance.Fail {
		return "FAIL"
	}
	return string(v)
}

// explainResults tells of one scenario once for each way in which it ended.
func explainResults(addr string, results []conformance.Result, verbose bool) string {
	var b strings.Builder
	for _, alike := range runsOf(results, func(r conformance.Result) string { return string(r.Verdict) + r.Remedy }) {
		first := alike[0]
		if first.Verdict == conformance.Pass && !verbose {
			continue
		}
		fmt.Fprintf(&b, "\n%s %s on %s\n  expected  %s\n", verdictWord(first.Verdict), first.Name, printable(addr),
			first.Expected)
		label := "seen"
		for _, same := range runsOf(alike, func(r conformance.Result) string { return r.Seen }) {
			var dialects []string
			for _, r := range same {
				dialects = append(dialects, string(r.Dialect))
			}
			fmt.Fprintf(&b, "  %-8s  %s (%s)\n", label, same[0].Seen, strings.Join(dialects, ", "))
			label = ""
		}
		if first.Remedy != "" {
			fmt.Fprintf(&b, "  remedy    %s\n", first.Remedy)
		}
	}
	return b.String()
}
