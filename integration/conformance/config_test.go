package conformance

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestPatternsAsPeopleWriteThem(t *testing.T) {
	for pattern, want := range map[string]string{
		"recall":                     "[recall/in-time/java recall/too-late/java]",
		"RECALL/*":                   "[recall/in-time/java recall/too-late/java]",
		"*lz4*":                      "[compression/lz4/java]",
		"lz4, zstd,":                 "[compression/lz4/java compression/zstd/java]",
		"lz4|zstd":                   "[compression/lz4/java compression/zstd/java]",
		"filter/*/ali-ons":           "[filter/tag/ali-ons]",
		"^header/.*/ons$":            "[header/json/ons header/binary/ons]",
		"^delay/long$":               "[delay/long/ons delay/long/java]",
		"transaction/check-back/ons": "[transaction/check-back/ons]",
		"(":                          `"(" is not a pattern`,
		"send/sync,dealy":            `no scenario matches "dealy"`,
		"lz4|zdts":                   `no scenario matches "zdts"`,
		"dealy":                      `no scenario matches "dealy"`,
	} {
		list, err := Scenarios(pattern)
		if got := fmt.Sprint(list); got != want && (err == nil || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%s: got %s, %v; want %s", pattern, got, err, want)
		}
	}
}

func FuzzPattern(f *testing.F) {
	for _, seed := range []string{"", "delay/*/ons", "a,b", "(", `\*`, "**"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		if list, err := Scenarios(pattern); (err == nil) == (len(list) == 0) {
			t.Errorf("%d scenarios, and %v", len(list), err)
		}
	})
}

func TestEveryScenarioIsInTheDocumentedTable(t *testing.T) {
	page, err := os.ReadFile("../../docs/compatibility.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range scripts() {
		if !strings.Contains(string(page), "| `"+s.name+"` |") {
			t.Errorf("docs/compatibility.md lacks %s; `make conformance` prints the table", s.name)
		}
	}
}

func TestEverySlowScriptExists(t *testing.T) {
	for _, name := range slowScripts {
		if found, err := Scenarios(name); err != nil || !found[0].Slow {
			t.Errorf("%s selects %v, %v; want a slow scenario", name, found, err)
		}
	}
}
