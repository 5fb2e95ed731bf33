//go:build integration

package rig

import (
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
)

// A Daemon is a long-running process that a test may kill, freeze and start again. It
// is killed when the test ends.
type Daemon struct {
	// Dir is a directory of its own, in which it runs.
	Dir string

	name   string
	marker string
	argv   []string
	proc   *process
}

// NewDaemon prepares a server that prints marker once it serves.
func NewDaemon(t testing.TB, prefix, marker string, argv ...string) *Daemon {
	t.Helper()
	d := &Daemon{name: Unique(prefix), marker: marker, argv: argv}
	d.Dir = dataPath(d.name)
	must(t, os.MkdirAll(d.Dir, 0o750))
	showLogOnFailure(t, d.name)
	t.Cleanup(func() {
		if d.proc != nil && !d.proc.alive() {
			t.Errorf("%s ended by itself: %s", d.name, d.proc.cmd.ProcessState)
		}
		d.Kill()
		if err := os.RemoveAll(d.Dir); err != nil {
			t.Error(err)
		}
	})
	return d
}

// Start runs it, with args added for this run, and waits for the marker.
func (d *Daemon) Start(t testing.TB, args ...string) {
	t.Helper()
	d.Launch(t, args...)
	d.Await(t, d.marker)
}

// Launch is [Daemon.Start] without the wait.
func (d *Daemon) Launch(t testing.TB, args ...string) {
	t.Helper()
	cmd := exec.Command(d.argv[0], slices.Concat(d.argv[1:], args)...)
	cmd.Dir = d.Dir
	cmd.Env = []string{}
	var err error
	d.proc, err = startProcess(d.name, cmd)
	must(t, err)
}

// UseProgram changes the program that later starts run.
func (d *Daemon) UseProgram(path string) { d.argv[0] = path }

// Stop sends SIGTERM, and fails the test unless it exits with status 0.
func (d *Daemon) Stop(t testing.TB) {
	t.Helper()
	proc := d.proc
	d.proc = nil
	must(t, proc.terminate())
}

// Kill ends it with SIGKILL, if it is running.
func (d *Daemon) Kill() {
	if d.proc != nil {
		d.proc.kill()
		d.proc = nil
	}
}

// Signal sends it a signal: SIGSTOP freezes it, and SIGCONT lets it go on.
func (d *Daemon) Signal(t testing.TB, sig syscall.Signal) {
	t.Helper()
	must(t, d.proc.cmd.Process.Signal(sig))
}

// Await waits until this run has printed marker, and returns that line.
func (d *Daemon) Await(t testing.TB, marker string) []byte {
	t.Helper()
	line, err := d.proc.awaitLine(marker, Patience)
	must(t, err)
	return line
}

// Log returns what it has printed, over all its runs.
func (d *Daemon) Log(t testing.TB) string {
	t.Helper()
	log, err := os.ReadFile(logPath(d.name))
	must(t, err)
	return string(log)
}
