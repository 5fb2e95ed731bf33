//go:build integration

package integration_test

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// varying is what differs from run to run: ids, times, zones and how long things took.
var varying = regexp.MustCompile(`[0-9A-Fa-f]{32}|[\d:.-]{10,}( [A-Z]{3}\b)?|\b(\d[\d.]*(ms|m|s))+\b`)

// The READMEs' commands run as they are written, so on the default ports, and outside the clone.
func TestTheQuickStart(t *testing.T) {
	t.Parallel()
	for _, readme := range []string{"../README.md", "../README.zh-CN.md"} {
		text, err := os.ReadFile(readme)
		must(t, err)
		_, session, _ := strings.Cut(string(text), "```console\n$ ")
		session, _, _ = strings.Cut(session, "```")

		server := rig.NewDaemon(t, "quick-start", "msg=ready", os.Getenv("TMINUS_BIN"), "serve")
		must(t, os.Mkdir(filepath.Join(server.Dir, "bin"), 0o750))
		must(t, os.Symlink(os.Getenv("TMINUS_BIN"), filepath.Join(server.Dir, "bin", "tminus")))
		server.Start(t)
		for step := range strings.SplitSeq(session, "\n$ ") {
			line, want, _ := strings.Cut(step, "\n")
			cmd := exec.CommandContext(t.Context(), "sh", "-c", line)
			cmd.Dir, cmd.Env = server.Dir, []string{"TZ=UTC", "HOME=" + server.Dir}
			got, err := cmd.CombinedOutput()
			shape := func(s string) string {
				return strings.Join(strings.Fields(varying.ReplaceAllString(s, "…")), " ")
			}
			if err != nil || shape(string(got)) != shape(want) {
				t.Fatalf("%s: %s: %v\n got %s\nwant %s", readme, line, err, got, want)
			}
		}
		reply, err := http.Get(regexp.MustCompile(`<(http://127[^>]*)>`).FindStringSubmatch(string(text))[1])
		must(t, err)
		page, _ := io.ReadAll(reply.Body)
		if must(t, reply.Body.Close()); !strings.Contains(string(page), "console/main.js") {
			t.Errorf("%s: the console is not where it says: %s", readme, page)
		}
		server.Stop(t)
	}
}
