//go:build integration

package figures_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/bench"
)

const million = 1_000_000

// BenchmarkPublishedMillion fills Pebble, exports that, and imports it into Redis.
func BenchmarkPublishedMillion(b *testing.B) {
	c, steady := startWarm(b)
	topic, file := c.Endpoint().NewTopic(b, "million"), filepath.Join(b.TempDir(), "export.jsonl")
	var names []string
	cells := map[string][]string{}
	for _, store := range []string{"Pebble", "Redis"} {
		b.Run(store, func(b *testing.B) {
			note := func(name, cell string) {
				if fmt.Println(store, name, cell); cells[name] == nil {
					names = append(names, name)
				}
				cells[name] = append(cells[name], cell)
			}
			var s *rig.Tminus
			if store == "Pebble" {
				filled := c.Proxy(b)
				load{topic: topic, size: 256, connections: 1, inFlight: 512, delay: inAMonth}.send(b, filled.Endpoint,
					0, million)
				note("Export", transfer(b, filled, file, "export"))
				filled.Stop(b)
				s = c.Proxy(b)
			} else {
				s = c.Proxy(b, "--redis", startRedis(b).URL())
			}
			s.Endpoint.BrokerAddr(b, "broker-a", 0)
			note("Import", transfer(b, s, os.DevNull, "import", file))
			if store == "Redis" {
				note("Export", transfer(b, s, os.DevNull, "export"))
			}
			timeReads(b, s, note)
			note("Another topic's p99, before a purge", steadyP99(b, s, steady).in(" ms"))

			p99, speed := purgeBeside(b, s, topic, steady)
			note("and during it", number(p99)+" ms")
			note("Purge", number(speed)+"/s")
		})
	}
	figures := newTable("", "Pebble", "Redis")
	for _, name := range names {
		figures.row(append([]string{name}, cells[name]...)...)
	}
	if !b.Failed() {
		publish(b, "million", figures.String())
	}
}

// purgeBeside cancels the million. It returns another topic's p99 over the first seconds, and the purge's speed.
func purgeBeside(b *testing.B, s *rig.Tminus, topic, steady rig.Topic) (p99, speed float64) {
	var report bytes.Buffer
	purge := s.PendingCommand(b.Context(), "purge", "--topic", topic.Name, "--yes", "--json")
	purge.Stdout = &report
	start := time.Now()
	must(b, purge.Start())
	p99 = measure(b, settings(s.Endpoint, steady, bench.Steady)).P99
	left, err := s.API().Count(b.Context(), adminapi.Filter{Topic: topic.Name})
	must(b, err)
	if left.Count == 0 {
		b.Fatal("the purge ended before the other topic was measured")
	}

	must(b, purge.Wait())
	var done adminapi.Purged
	must(b, json.Unmarshal(report.Bytes(), &done))
	if done.Cancelled != million {
		b.Fatalf("the purge cancelled %d, want a million", done.Cancelled)
	}
	return p99, million / time.Since(start).Seconds()
}

// transfer gives the most memory that the server had by half-time and by the end, and the command in all.
func transfer(b *testing.B, s *rig.Tminus, output string, args ...string) string {
	out, err := os.Create(output)
	must(b, err)
	defer func() { must(b, out.Close()) }()
	cmd, start, ended := s.PendingCommand(b.Context(), args...), time.Now(), make(chan error, 1)
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	s.ResetPeak(b)
	must(b, cmd.Start())
	go func() { ended <- cmd.Wait() }()
	var peaks []int64
	var commandPeak int64
	for {
		select {
		case <-time.After(100 * time.Millisecond):
			peaks = append(peaks, s.Usage(b).Peak)
			commandPeak = max(commandPeak, peakOf(cmd))
		case err := <-ended:
			must(b, err)
			return fmt.Sprintf("%s s; server %s by half-time, %s by the end; command %s",
				number(time.Since(start).Seconds()), megabytes(peaks[len(peaks)/2]), megabytes(peaks[len(peaks)-1]),
				megabytes(commandPeak))
		}
	}
}

// peakOf returns 0 once the command has ended. Its Maxrss is of no use: that starts from the memory of this process.
func peakOf(cmd *exec.Cmd) (bytes int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &bytes)
	return bytes << 10
}

func timeReads(b *testing.B, s *rig.Tminus, note func(name, cell string)) {
	someDay := func() int64 { return time.Now().Add(rand.N(25 * 24 * time.Hour)).UnixMilli() }
	for _, read := range []struct {
		name, want string
		path       func() string
	}{
		{"A page of 100, from a random time", `"next"`, func() string {
			return fmt.Sprint("/messages?due_after=", someDay())
		}},
		{"A random key, with its body", `"body`, func() string { return "/messages/" + orderKey(rand.N(million)) }},
		{"The overview", `"held":1000000`, func() string { return "/overview" }},
		{"Its chart, for 40 days", `"later":0`, func() string { return "/histogram?step=1d&buckets=40" }},
	} {
		note(read.name, timeRead(b, s, read.want, read.path))
	}
}
