//go:build integration

package setups_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// A visibleDifference is something that an application sees otherwise behind tminus. Each is in docs/delays.md.
type visibleDifference struct {
	what          string // a pattern for "way/stage/what"
	stock, tminus string // patterns for the values; what is absent is ""
}

var visibleDifferences = []visibleDifference{
	{`.*/receipt/has a queue offset`, `true`, `false`},
	{`level/receipt/has a recall handle`, `false`, `true`},
	{`.*/held/by the receipt's offset id`, `(SCHEDULE_TOPIC_XXXX|rmq_sys_wheel_timer) true .*`, `orders true .*`},
	{`.*/afterwards/by the receipt's offset id`, `(SCHEDULE_TOPIC_XXXX|rmq_sys_wheel_timer) true .*`, `not found`},
	{`.*/TMINUS_(ID|LEVEL|DUE)`, ``, `.+`},
	{`.*/WAIT`, `true`, ``},
	{`.*/TIMER_DELAY_(SEC|MS)`, `9|9000`, `\+9|\+9000`},
	{`.*/TIMER_(ENQUEUE|DEQUEUE)_MS`, `<time>`, ``},
	{`.*/(retry|dead letter)/TIMER_OUT_MS`, `<time>`, ``},
	// The broker delays a popped message's retry by its level once more.
	{`level/popped again/REAL_TOPIC`, `%RETRY%.*`, `orders`},
}

func (d visibleDifference) explains(what, stock, tminus string) bool {
	matches := func(pattern, text string) bool { return regexp.MustCompile("^(" + pattern + ")$").MatchString(text) }
	return matches(d.what, what) && matches(d.stock, stock) && matches(d.tminus, tminus)
}

// observeDelayedMessages returns what Apache's Java client sees, by "way/stage/what".
func observeDelayedMessages(t *testing.T, e rig.Endpoint) map[string]string {
	t.Helper()
	seen := map[string]string{}
	for line := range strings.Lines(rig.RunProgram(t, "apache-5.5.0", "DelayedMessage.java", e)) {
		what, value, ok := strings.Cut(strings.TrimSpace(line), "=")
		if ok && strings.Count(what, "/") == 2 {
			seen[what] = value
		}
	}
	return seen
}

func TestADelayedMessageLooksAsOnAStockBroker(t *testing.T) {
	for _, v := range []rig.Version{rig.V497, rig.V550} {
		t.Run(string(v), func(t *testing.T) {
			cluster := rig.StartCluster(t, v, 1,
				rig.BrokerConfig{Name: "broker-a", Settings: []string{"traceTopicEnable=true"}})
			stock := observeDelayedMessages(t, cluster.Endpoint())
			ours := observeDelayedMessages(t, cluster.Proxy(t).Endpoint)
			if got := ours["level/delivered/delays"]; got != "[5, 0, 0, 0]" {
				t.Errorf("getDelayTimeLevel() and the three timer getters give %q, want level 5", got)
			}

			all := maps.Clone(stock)
			maps.Copy(all, ours)
			for _, what := range slices.Sorted(maps.Keys(all)) {
				known := slices.ContainsFunc(visibleDifferences, func(d visibleDifference) bool {
					return d.explains(what, stock[what], ours[what])
				})
				if stock[what] != ours[what] && !known {
					t.Errorf("%s: %q on the broker, and %q behind tminus", what, stock[what], ours[what])
				}
			}
			t.Logf("compared %d observations", len(all))
		})
	}
}
