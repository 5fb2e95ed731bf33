//go:build integration

package integration_test

import (
	"flag"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// A table is a matrix of clients and features in the documentation, and the scenarios behind it.
type table struct {
	page    string
	columns []column
	rows    []row
	// inSample picks the cells of an ordinary run, by indexes into rows, columns and the column's targets.
	inSample func(r, c, to int) bool
}

// A column is a client.
type column struct {
	heading string
	lib     *rig.Library
	// alsoOn is where it runs besides the usual targets.
	alsoOn []target
}

func (c column) targets() []target { return slices.Concat(targets, c.alsoOn) }

// A row is a feature.
type row struct {
	name, heading string
	needs         rig.Ability
	setup         *setup
	run           func(*testing.T, *rig.Tminus, *rig.Library)
}

// What a cell of the matrix can say.
const (
	cellYes      = "yes"
	cellNo       = "no"
	cellLacking  = "n/a"      // the library lacks the feature, so there is no scenario to run
	cellUntested = "untested" // a full run missed it
)

// A cell has indexes into a table's rows and columns.
type cell struct{ row, column int }

func (tb table) hasScenario(c cell) bool { return tb.columns[c.column].lib.Has(tb.rows[c.row].needs) }

// A matrix is the text of every cell.
type matrix map[cell]string

func (tb table) headings() string {
	text := "| |"
	for _, column := range tb.columns {
		text += " " + column.heading + " |"
	}
	return text + "\n|---|" + strings.Repeat("---|", len(tb.columns)) + "\n"
}

// format returns the table as the documentation has it.
func (tb table) format(m matrix) string {
	text := tb.headings()
	for r, row := range tb.rows {
		text += "| " + row.heading + " |"
		for c := range tb.columns {
			text += " " + m[cell{r, c}] + " |"
		}
		text += "\n"
	}
	return text
}

// read returns the documented table. It fails if that has other rows or columns than the tests.
func (tb table) read(t *testing.T) matrix {
	t.Helper()
	page, err := os.ReadFile(tb.page)
	must(t, err)
	_, body, _ := strings.Cut(string(page), tb.headings())
	documented, expected := matrix{}, matrix{}
	for r, row := range tb.rows {
		_, rest, _ := strings.Cut("\n"+body, "\n| "+row.heading+" |")
		line, _, _ := strings.Cut(rest, "\n")
		for c, text := range strings.Fields(strings.ReplaceAll(line, "|", " ")) {
			documented[cell{r, c}] = text
		}
		for c := range tb.columns {
			expected[cell{r, c}] = tb.expected(cell{r, c})
		}
	}
	if len(documented) != len(expected) || !strings.Contains(string(page), "\n"+tb.format(documented)+"\n") {
		t.Fatalf("%s must have a table with these rows and columns:\n%s", tb.page, tb.format(expected))
	}
	return documented
}

// expected returns what a cell says if nothing fails.
func (tb table) expected(c cell) string {
	if tb.hasScenario(c) {
		return cellYes
	}
	return cellLacking
}

// checkPage needs no scenario, so every run can check every cell with it.
func (tb table) checkPage(t *testing.T) {
	t.Helper()
	for c, text := range tb.read(t) {
		if text != tb.expected(c) {
			t.Errorf("row %s says %q for %s, but that it has a scenario is %t",
				tb.rows[c.row].heading, text, tb.columns[c.column].heading, tb.hasScenario(c))
		}
	}
}

func wholeMatrix() bool { return os.Getenv("TMINUS_MATRIX") != "" }

// run runs a sample of the cells, or all of them, and compares the results with the documentation.
// `make matrix` runs the tests that have Matrix in their names.
func (tb table) run(t *testing.T) {
	documented := tb.read(t)
	found := &results{passed: map[cell]map[target]bool{}}
	// A -run pattern with a slash may leave cells out on purpose.
	complete := wholeMatrix() && !strings.Contains(flag.Lookup("test.run").Value.String(), "/")
	t.Cleanup(func() { // which follows the parallel subtests
		if shown := found.matrix(tb, documented, complete); !maps.Equal(shown, documented) {
			t.Errorf("the results disagree with %s. They give this table:\n%s", tb.page, tb.format(shown))
		}
	})

	type server struct {
		setup *setup
		to    target
	}
	servers := make(map[server]*rig.Tminus)
	for r, row := range tb.rows {
		for c, column := range tb.columns {
			for i, to := range column.targets() {
				name := row.name + "/" + column.lib.Name + "/" + string(to)
				if !tb.hasScenario(cell{r, c}) || !wholeMatrix() && !tb.inSample(r, c, i) || !selected(t, name) {
					continue
				}
				if servers[server{row.setup, to}] == nil {
					servers[server{row.setup, to}] = row.setup.start(t, to)
				}
				tminus := servers[server{row.setup, to}]
				inParallel(t, name, func(t *testing.T) {
					// The first clean-up runs last, so it sees the failures of the others.
					t.Cleanup(func() { found.add(cell{r, c}, to, !t.Failed() && !t.Skipped()) })
					row.run(t, tminus, column.lib)
				})
			}
		}
	}
}

// selected reports whether -run lets a subtest run. One that it leaves out needs no server.
func selected(t *testing.T, subtest string) bool {
	patterns := strings.Split(flag.Lookup("test.run").Value.String(), "/")
	for i, part := range strings.Split(t.Name()+"/"+subtest, "/") {
		if i > 0 && i < len(patterns) {
			if matched, err := regexp.MatchString(patterns[i], part); err == nil && !matched {
				return false
			}
		}
	}
	return true
}

// results are the outcomes of the scenarios that have run.
type results struct {
	mu     sync.Mutex
	passed map[cell]map[target]bool
}

func (r *results) add(c cell, to target, passed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.passed[c] == nil {
		r.passed[c] = map[target]bool{}
	}
	r.passed[c][to] = passed
}

// matrix returns what the results show. After a complete run, a cell is "yes" only if it has passed on
// every target. A sample keeps the documented text of the cells that it did not run.
func (r *results) matrix(tb table, documented matrix, complete bool) matrix {
	r.mu.Lock()
	defer r.mu.Unlock()
	shown := matrix{}
	for c, text := range documented {
		outcomes := slices.Collect(maps.Values(r.passed[c]))
		switch {
		case !tb.hasScenario(c):
			text = cellLacking
		case slices.Contains(outcomes, false):
			text = cellNo
		case complete && len(outcomes) < len(tb.columns[c.column].targets()):
			text = cellUntested
		case len(outcomes) > 0:
			text = cellYes
		}
		shown[c] = text
	}
	return shown
}

func TestMatrixCellsComeFromResults(t *testing.T) {
	t.Parallel()
	first := cell{0, 0}
	for _, c := range []struct {
		name       string
		documented string
		outcomes   []bool
		complete   bool
		want       string
	}{
		{"passed everywhere", cellNo, []bool{true, true, true}, true, cellYes},
		{"failed once", cellYes, []bool{true, false, true}, true, cellNo},
		{"missed a target", cellYes, []bool{true, true}, true, cellUntested},
		{"never ran", cellYes, nil, true, cellUntested},
		{"not in the sample", cellYes, nil, false, cellYes},
		{"failed in the sample", cellYes, []bool{false}, false, cellNo},
		{"passed in the sample", cellNo, []bool{true}, false, cellYes},
	} {
		found := &results{passed: map[cell]map[target]bool{}}
		for i, passed := range c.outcomes {
			found.add(first, targets[i], passed)
		}
		if got := found.matrix(remotingTable, matrix{first: c.documented}, c.complete)[first]; got != c.want {
			t.Errorf("%s: the cell is %q, want %q", c.name, got, c.want)
		}
	}
}
