//go:build integration

package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

// Tminus is `tminus serve`, run as the real binary.
type Tminus struct {
	// Ready describes the latest start.
	Ready
	// DataDir is its --data-dir.
	DataDir string

	name string
	args []string
	proc *process
}

// Ready is the log line with which tminus reports that it serves.
type Ready struct {
	Endpoint Endpoint `json:"listen"`
	Admin    string   `json:"admin"`
	// Held and Parked count the messages that were in the store at the start.
	Held   int `json:"held"`
	Parked int `json:"parked"`
}

// StartTminus runs `tminus serve` with flags and waits until it serves. Unless
// flags say otherwise, it has a data directory and ports of its own, which it
// keeps over restarts. If it is running when the test ends, it must stop cleanly.
func StartTminus(t testing.TB, flags ...string) *Tminus {
	t.Helper()
	const brokerPorts = 24
	port, err := reservePorts(4 + brokerPorts)
	must(t, err)

	s := &Tminus{name: Unique("tminus")}
	s.DataDir = dataPath(s.name)
	s.args = append([]string{
		"serve", "--log-format", "json", "--data-dir", s.DataDir, "--admin", loopback(port), "--listen", loopback(port + 3),
		// The first broker's VIP port may lie below the range.
		"--broker-ports", fmt.Sprintf("%d-%d", port+6, port+3+brokerPorts),
	}, flags...)

	showLogOnFailure(t, s.name)
	t.Cleanup(func() {
		if s.proc == nil {
			return
		}
		if !s.proc.alive() {
			t.Errorf("tminus ended by itself: %s", s.proc.cmd.ProcessState)
		} else if err := s.proc.terminate(); err != nil {
			t.Error(err)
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
	cmd := tminusCommand(context.Background(), s.args)
	cmd.Args = append(cmd.Args, flags...)

	var err error
	s.proc, err = startProcess(s.name, cmd)
	must(t, err)
	line, err := s.proc.awaitLine(`"msg":"ready"`)
	must(t, err)
	s.Ready = Ready{Held: -1, Parked: -1} // an absent count must not read as an empty store
	must(t, json.Unmarshal(line, &s.Ready))
}

// Stop sends SIGTERM, and fails the test unless tminus exits with status 0.
func (s *Tminus) Stop(t testing.TB) {
	t.Helper()
	proc := s.proc
	s.proc = nil
	must(t, proc.terminate())
}

// Kill ends tminus with SIGKILL.
func (s *Tminus) Kill() {
	s.proc.kill()
	s.proc = nil
}

// AdvanceClock moves the --test-clock, and returns once what fell due has been dealt with.
func (s *Tminus) AdvanceClock(t testing.TB, by time.Duration) {
	t.Helper()
	client := http.Client{Timeout: Patience}
	reply, err := client.Post("http://"+s.Admin+"/api/v1/clock/advance", "application/json", strings.NewReader(`{"by":"`+by.String()+`"}`))
	must(t, err)
	body, err := io.ReadAll(reply.Body)
	must(t, errors.Join(err, reply.Body.Close()))
	if reply.StatusCode != http.StatusOK {
		t.Fatalf("advance the clock: %s: %s", reply.Status, body)
	}
}

// Log returns what tminus has logged, over all its runs.
func (s *Tminus) Log(t testing.TB) string {
	t.Helper()
	log, err := os.ReadFile(logPath(s.name))
	must(t, err)
	return string(log)
}
