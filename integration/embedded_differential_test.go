//go:build integration

package integration_test

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

const embeddedName, embeddedCluster = "tminus", "DefaultCluster"

// TestEmbeddedAgainstApache plays the same scripts to 4.9.7 and to the embedded broker.
func TestEmbeddedAgainstApache(t *testing.T) {
	rig.OnTurn(t, 2)
	t.Parallel()
	apache := rig.StartCluster(t, rig.V497, 1, rig.BrokerConfig{
		Name: embeddedName,
		Settings: []string{
			"brokerClusterName=" + embeddedCluster, "enablePropertyFilter=true", "traceTopicEnable=true",
		},
	}).Endpoint()
	// Apache's first round of checks creates this topic. Until then, deleting any
	// other would wipe the undecided transactions.
	first := newSide(t, apache, rig.Unique("compared"))
	first.await(fieldRequest(202, "topic", "RMQ_SYS_TRANS_HALF_TOPIC"))
	// In this mode a DELAY reaches the broker.
	embedded := rig.StartEmbedded(t, "--delay-mode", "level").Endpoint

	play := func(t *testing.T, script func(*side)) (onApache, onEmbedded []string) {
		name := rig.Unique("compared")
		a, e := newSide(t, apache, name), newSide(t, embedded, name)
		script(a)
		script(e)
		if len(a.seen) == 0 || len(a.seen) != len(e.seen) {
			t.Fatalf("the script saw %d things on Apache and %d on the embedded broker", len(a.seen), len(e.seen))
		}
		return a.seen, e.seen
	}

	for name, script := range agreements {
		inParallel(t, "agrees/"+name, func(t *testing.T) {
			want, got := play(t, script)
			for i := range want {
				if got[i] != want[i] {
					t.Errorf("step %d:\n  Apache   %s\n  embedded %s", i+1, want[i], got[i])
				}
			}
		})
	}
	for name, d := range differences {
		inParallel(t, "differs/"+name, func(t *testing.T) {
			onApache, onEmbedded := play(t, d.script)
			for i := range onApache {
				a, e := onApache[i], onEmbedded[i]
				if !strings.Contains(a, d.apache) || !strings.Contains(e, d.embedded) || a == e {
					t.Errorf("step %d:\n  Apache   %s\n  want     %s\n  embedded %s\n  want     %s",
						i+1, a, d.apache, e, d.embedded)
				}
			}
		})
	}
}

func TestEmbeddedDifferencesAreDocumented(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/compatibility.md")
	must(t, err)
	var listed []string
	for _, row := range regexp.MustCompile(`(?m)^\| \*\*(.+?)\*\* \|`).FindAllSubmatch(page, -1) {
		listed = append(listed, string(row[1]))
	}
	slices.Sort(listed)
	if tested := slices.Sorted(maps.Keys(differences)); !slices.Equal(listed, tested) {
		t.Errorf("docs/compatibility.md lists\n%q\nand the test has\n%q", listed, tested)
	}
}
