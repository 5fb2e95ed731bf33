//go:build integration

package integration_test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

const matrixPage = "../docs/compatibility.md"

// What a cell of the matrix can say.
const (
	cellYes      = "yes"
	cellNo       = "no"
	cellLacking  = "n/a"      // the library lacks the feature, so there is no scenario to run
	cellUntested = "untested" // a full run missed it
)

// A cell has indexes into matrixRows and matrixColumns.
type cell struct{ row, column int }

func (c cell) hasScenario() bool { return matrixColumns[c.column].lib.Has(matrixRows[c.row].needs) }

// A matrix is the text of every cell.
type matrix map[cell]string

// String returns the table as the documentation has it.
func (m matrix) String() string {
	text := "| |"
	for _, column := range matrixColumns {
		text += " " + column.heading + " |"
	}
	text += "\n|---|" + strings.Repeat("---|", len(matrixColumns)) + "\n"
	for r, row := range matrixRows {
		text += "| " + row.heading + " |"
		for c := range matrixColumns {
			text += " " + m[cell{r, c}] + " |"
		}
		text += "\n"
	}
	return text
}

// readMatrix returns the documented table. It fails if that has other rows or columns than the tests.
func readMatrix(t *testing.T) matrix {
	t.Helper()
	page, err := os.ReadFile(matrixPage)
	must(t, err)
	documented := matrix{}
	for r, row := range matrixRows {
		_, rest, _ := strings.Cut(string(page), "\n| "+row.heading+" |")
		line, _, _ := strings.Cut(rest, "\n")
		for c, text := range strings.Fields(strings.ReplaceAll(line, "|", " ")) {
			documented[cell{r, c}] = text
		}
	}
	if !strings.Contains(string(page), "\n"+documented.String()+"\n") {
		t.Fatalf("%s must have a table with these rows and columns:\n%s", matrixPage, documented)
	}
	return documented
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

// table returns what the results show. After a complete run, a cell is "yes" only if it has passed on
// every target. A sample keeps the documented text of the cells that it did not run.
func (r *results) table(documented matrix, complete bool) matrix {
	r.mu.Lock()
	defer r.mu.Unlock()
	table := matrix{}
	for c, text := range documented {
		outcomes := slices.Collect(maps.Values(r.passed[c]))
		switch {
		case !c.hasScenario():
			text = cellLacking
		case slices.Contains(outcomes, false):
			text = cellNo
		case complete && len(outcomes) < len(targets):
			text = cellUntested
		case len(outcomes) > 0:
			text = cellYes
		}
		table[c] = text
	}
	return table
}

// This needs no scenario, so every run checks it for every cell.
func TestMatrixHasAScenarioUnlessItSaysNotApplicable(t *testing.T) {
	t.Parallel()
	for c, text := range readMatrix(t) {
		if c.hasScenario() && text != cellYes || !c.hasScenario() && text != cellLacking {
			t.Errorf("row %s says %q for %s, but that it has a scenario is %t",
				matrixRows[c.row].heading, text, matrixColumns[c.column].heading, c.hasScenario())
		}
	}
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
		if got := found.table(matrix{first: c.documented}, c.complete)[first]; got != c.want {
			t.Errorf("%s: the cell is %q, want %q", c.name, got, c.want)
		}
	}
}
