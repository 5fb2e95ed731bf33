//go:build integration

package integration_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"text/template"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// guideBlocks returns the guide's code in one language, with the addresses of s in place of the default ones.
func guideBlocks(t *testing.T, s *rig.Tminus, language string) (blocks []string) {
	t.Helper()
	page, err := os.ReadFile("../docs/guide.md")
	must(t, err)
	text := strings.NewReplacer("127.0.0.1:9876", string(s.Endpoint), "127.0.0.1:9880", s.Admin).Replace(string(page))
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, block[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("the guide has no %s", language)
	}
	return blocks
}

// historyDetails are the ids, addresses, times and offsets, which differ from run to run.
var historyDetails = regexp.MustCompile(`\S*\d\S*`)

// The guide's examples run as they are written. The Go one is in tminustest, and a test in
// cmd/tminus checks that the Chinese guide has the same code.
func TestTheGuide(t *testing.T) {
	t.Parallel()
	s := rig.StartEmbedded(t, "--test-clock")
	shell := func(line string) string {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", `tminus() { "$TMINUS_BIN" "$@"; }; `+line)
		cmd.Env = append(os.Environ(), "TZ=UTC", "TMINUS_ADMIN="+s.Admin, "no_proxy=*")
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", line, err, out)
		}
		return string(out)
	}

	var java strings.Builder
	program := template.Must(template.ParseFiles("testdata/programs/Guide.java.tmpl"))
	must(t, program.Execute(&java, guideBlocks(t, s, "java")))
	source := filepath.Join(t.TempDir(), "Guide.java")
	must(t, os.WriteFile(source, []byte(java.String()), 0o600))
	const want = "after 30 minutes: order-19\nafter 45 minutes: order-17\nset again: order-18\ntoo late: true\n"
	if got := rig.RunJava(t, "ons-1.8.8.8", source, s.Admin); !strings.HasSuffix(got, want) {
		t.Fatalf("Java printed\n%swant\n%s", got, want)
	}

	line, shown, _ := strings.Cut(strings.TrimPrefix(guideBlocks(t, s, "console")[0], "$ "), "\n")
	shape := func(text string) string {
		return strings.Join(strings.Fields(historyDetails.ReplaceAllString(text, "…")), " ")
	}
	if got := shell(line); shape(got) != shape(shown) {
		t.Errorf("%s printed\n%sand the guide shows\n%s", line, got, shown)
	}

	rig.RunPython(t, "ons-http-python-1.0.3", guideBlocks(t, s, "python")[0])
	rig.RunNode(t, "grpc-node-1.0.8", guideBlocks(t, s, "js")[0])
	expectDelivered := func(want bool) {
		t.Helper()
		for _, timer := range []string{"order-20", "order-21"} {
			if got := s.Pending(t, "", "history", timer); strings.Contains(got, "delivered") != want {
				t.Errorf("%s: want delivered to be %t, and its history is\n%s", timer, want, got)
			}
		}
	}
	expectDelivered(false)
	shell(guideBlocks(t, s, "sh")[0])
	expectDelivered(true)
}
