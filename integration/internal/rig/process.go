//go:build integration

package rig

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"
)

// A process is one run of a child. Its output is appended to the log of its
// name, so that a restart continues the same file.
type process struct {
	name     string
	cmd      *exec.Cmd
	logStart int64
	exited   chan struct{}
}

// running holds every *process that has not exited.
var running sync.Map

func startProcess(name string, cmd *exec.Cmd) (*process, error) {
	log, err := os.OpenFile(logPath(name), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // the child has its own copy
	info, err := log.Stat()
	if err != nil {
		return nil, err
	}

	cmd.Stderr = log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	p := &process{name: name, cmd: cmd, logStart: info.Size(), exited: make(chan struct{})}
	running.Store(p, nil)
	go func() {
		_ = cmd.Wait() // cmd.ProcessState tells how it ended
		running.Delete(p)
		close(p.exited)
	}()
	return p, nil
}

// awaitLine returns the first whole line of this run that contains marker.
func (p *process) awaitLine(marker string, limit time.Duration) ([]byte, error) {
	timeout := time.After(limit)
	for {
		out, err := os.ReadFile(logPath(p.name))
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(out[p.logStart:]) {
			if bytes.Contains(line, []byte(marker)) && bytes.HasSuffix(line, []byte("\n")) {
				return line, nil
			}
		}
		select {
		case <-p.exited:
			return nil, fmt.Errorf("%s ended (%s) before printing %q:\n%s",
				p.name, p.cmd.ProcessState, marker, logTail(p.name))
		case <-timeout:
			return nil, fmt.Errorf("%s did not print %q in %s:\n%s", p.name, marker, limit, logTail(p.name))
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// kill sends SIGKILL and waits. A process that has already ended is no error.
func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// terminate sends SIGTERM, and reports anything but a timely exit with status 0.
func (p *process) terminate() error {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("signal %s: %w", p.name, err)
	}
	select {
	case <-p.exited:
		if !p.cmd.ProcessState.Success() {
			return fmt.Errorf("%s after SIGTERM: %s", p.name, p.cmd.ProcessState)
		}
		return nil
	case <-time.After(Patience):
		p.kill()
		return fmt.Errorf("%s was still running %s after SIGTERM", p.name, Patience)
	}
}

func killAll() {
	for p := range running.Range {
		p.(*process).kill()
	}
}

func logTail(name string) string {
	const most = 3 << 10
	log, err := os.ReadFile(logPath(name))
	if err != nil {
		return err.Error()
	}
	if len(log) > most {
		_, log, _ = bytes.Cut(log[len(log)-most:], []byte("\n"))
	}
	return string(log)
}

// showLogOnFailure prints the end of a log when the test ends, if it failed.
func showLogOnFailure(t testing.TB, name string) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the end of %s:\n%s", logPath(name), logTail(name))
		}
	})
}
