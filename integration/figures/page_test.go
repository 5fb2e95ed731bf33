//go:build integration

package figures_test

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // so that the load takes less of the cores that it shares with every peer
	os.Exit(rig.Main(m))
}

const docs = "../../docs/"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// publish replaces what stands between a section's two marks in the page.
func publish(b *testing.B, section, text string) {
	b.Helper()
	fmt.Println(text)
	open, end := "<!-- "+section+": written by make bench -->\n", "<!-- /"+section+" -->"
	page, err := os.ReadFile(docs + "performance.md")
	must(b, err)
	before, _, hasOpen := strings.Cut(string(page), open)
	_, after, hasEnd := strings.Cut(string(page), end)
	if !hasOpen || !hasEnd {
		b.Fatalf("performance.md lacks %q or %q", open, end)
	}
	must(b, os.WriteFile(docs+"performance.md", []byte(before+open+text+"\n"+machine(b)+"\n"+end+after), 0o600))
}

func machine(b *testing.B) string {
	field := func(file, name string) string {
		text, err := os.ReadFile(file)
		must(b, err)
		_, rest, _ := strings.Cut(string(text), name)
		line, _, _ := strings.Cut(rest, "\n")
		return strings.Trim(line, ": \t")
	}
	memory, err := humanize.ParseBytes(strings.Replace(field("/proc/meminfo", "MemTotal"), "kB", "KiB", 1))
	must(b, err)
	return fmt.Sprintf("<sub>%d cores (%s), %s of memory, %s.</sub>",
		runtime.NumCPU(), field("/proc/cpuinfo", "model name"), humanize.IBytes(memory), runtime.Version())
}

type table struct{ strings.Builder }

func newTable(headings ...string) *table {
	t := &table{}
	t.row(headings...)
	t.WriteString(strings.Repeat("|---", len(headings)) + "|\n")
	return t
}

func (t *table) row(cells ...string) { t.WriteString("| " + strings.Join(cells, " | ") + " |\n") }

// samples is one figure, from each round.
type samples []float64

func (s samples) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

// in gives the median, and then the range.
func (s samples) in(unit string) string {
	switch len(s) {
	case 0:
		return ""
	case 1:
		return number(s[0]) + unit
	}
	return fmt.Sprintf("%s%s (%s to %s)", number(s.median()), unit, number(slices.Min(s)), number(slices.Max(s)))
}

// number keeps about three digits.
func number(v float64) string {
	switch size := max(v, -v); {
	case size >= 10_000:
		return humanize.Comma(int64(v/100+0.5) * 100)
	case size >= 100:
		return humanize.Comma(int64(v + 0.5))
	case size >= 3:
		return fmt.Sprintf("%.1f", v)
	}
	return fmt.Sprintf("%.2f", v)
}

func megabytes(bytes int64) string { return fmt.Sprintf("%d MB", bytes/1e6) }
