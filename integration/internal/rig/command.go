//go:build integration

package rig

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"testing"
)

// A Command is the tminus binary doing something other than serving.
type Command struct{ proc *process }

func tminusCommand(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, os.Getenv("TMINUS_BIN"), args...)
	cmd.Env = []string{} // a developer's TMINUS_ settings would configure it
	return cmd
}

// StartCommand starts the binary and waits until it prints marker. It is killed when the test ends.
func StartCommand(t testing.TB, marker string, args ...string) *Command {
	t.Helper()
	name := Unique(args[0])
	showLogOnFailure(t, name)
	proc, err := startProcess(name, tminusCommand(context.Background(), args))
	must(t, err)
	t.Cleanup(proc.kill)
	_, err = proc.awaitLine(marker)
	must(t, err)
	return &Command{proc}
}

// Await waits until the command has printed a line with marker.
func (c *Command) Await(t testing.TB, marker string) {
	t.Helper()
	_, err := c.proc.awaitLine(marker)
	must(t, err)
}

// Stop sends SIGTERM, and fails the test unless the command exits with status 0.
func (c *Command) Stop(t testing.TB) {
	t.Helper()
	must(t, c.proc.terminate())
}

// Kill ends the command with SIGKILL.
func (c *Command) Kill() { c.proc.kill() }

// RunCommand runs the binary, and fails the test unless it exits with that status.
func RunCommand(t testing.TB, status int, args ...string) (stdout, stderr string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	defer cancel()
	var out, complaints bytes.Buffer
	cmd := tminusCommand(ctx, args)
	cmd.Stdout, cmd.Stderr = &out, &complaints
	dieWithParent(cmd)
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) || cmd.ProcessState.ExitCode() != status {
		t.Fatalf("tminus %q: %v, want status %d\n%s%s", args, err, status, &out, &complaints)
	}
	return out.String(), complaints.String()
}
