//go:build integration

package rig

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Tminus is `tminus serve`, run as the real binary.
type Tminus struct {
	*Daemon
	// Ready describes the latest start.
	Ready
	// DataDir is its --data-dir.
	DataDir string
}

// Ready is the log line with which tminus reports that it serves.
type Ready struct {
	Endpoint Endpoint `json:"listen"`
	Admin    string   `json:"admin"`
	// Held and Parked count the messages that were in the store at the start.
	Held   int `json:"held"`
	Parked int `json:"parked"`
}

const readyMarker = `"msg":"ready"`

// AwaitReady returns what this run of a tminus, which logs in JSON, says once it serves.
func (d *Daemon) AwaitReady(t testing.TB) Ready {
	t.Helper()
	ready := Ready{Held: -1, Parked: -1} // an absent count must not read as an empty store
	must(t, json.Unmarshal(d.Await(t, readyMarker), &ready))
	return ready
}

// StartTminus runs `tminus serve` with flags and waits until it serves. Unless
// flags say otherwise, it has a data directory and ports of its own, which it
// keeps over restarts. If it is running when the test ends, it must stop cleanly.
func StartTminus(t testing.TB, flags ...string) *Tminus {
	t.Helper()
	return StartProgram(t, os.Getenv("TMINUS_BIN"), flags...)
}

// StartProgram is [StartTminus] for another build.
func StartProgram(t testing.TB, program string, flags ...string) *Tminus {
	t.Helper()
	const brokerPorts = 24
	port, s := FreePorts(t, 4+brokerPorts), &Tminus{Daemon: NewDaemon(t, "tminus", readyMarker)}
	s.DataDir = filepath.Join(s.Dir, "data")
	s.argv = append([]string{
		program, "serve", "--log-format", "json", "--data-dir", s.DataDir, "--admin", loopback(port),
		"--listen", loopback(port + 3),
		// The first broker's VIP port may lie below the range.
		"--broker-ports", fmt.Sprintf("%d-%d", port+6, port+3+brokerPorts),
	}, flags...)
	t.Cleanup(func() {
		if s.proc != nil && s.proc.alive() {
			s.Stop(t)
		}
	})
	s.Start(t)
	return s
}

// StartEmbedded starts tminus with its embedded broker, set up like the rig's
// Apache brokers; see [StartTminus].
func StartEmbedded(t testing.TB, flags ...string) *Tminus {
	t.Helper()
	return StartTminus(t, append([]string{"--levels", LevelTable, "--transaction-check-interval", "3s"}, flags...)...)
}

// Proxy starts tminus in front of the cluster; see [StartTminus].
func (c *Cluster) Proxy(t testing.TB, flags ...string) *Tminus {
	t.Helper()
	return StartTminus(t, append([]string{"--upstream", string(c.Endpoint())}, flags...)...)
}

// Start starts a stopped tminus again. flags override the first ones, for this run.
func (s *Tminus) Start(t testing.TB, flags ...string) {
	t.Helper()
	s.Daemon.Start(t, flags...)
	s.Ready = s.AwaitReady(t)
}

// AdvanceClock moves the --test-clock, and returns once what fell due has been dealt with.
func (s *Tminus) AdvanceClock(t testing.TB, by time.Duration) {
	t.Helper()
	must(t, s.TryAdvanceClock(by))
}

// TryAdvanceClock is [Tminus.AdvanceClock] for when a broker may not take what falls due.
// That is an error, but the clock has moved.
func (r Ready) TryAdvanceClock(by time.Duration) error {
	request := strings.NewReader(`{"by":"` + by.String() + `"}`)
	_, err := pageOf(web.Post("http://"+r.Admin+"/api/v1/clock/advance", "application/json", request))
	return err
}
