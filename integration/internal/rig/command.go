//go:build integration

package rig

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func tminusCommand(ctx context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, os.Getenv("TMINUS_BIN"), args...)
	cmd.Env = []string{} // a developer's TMINUS_ settings would configure it
	return cmd
}

// StartCommand starts the binary and waits until it prints marker. It is killed when the test ends.
func StartCommand(t testing.TB, marker string, args ...string) *Daemon {
	t.Helper()
	d := NewDaemon(t, args[0], marker, append([]string{os.Getenv("TMINUS_BIN")}, args...)...)
	d.Start(t)
	return d
}

// RunCommand runs the binary, and fails the test unless it exits with that status.
func RunCommand(t testing.TB, status int, args ...string) (stdout, stderr string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	defer cancel()
	var out, complaints bytes.Buffer
	cmd := tminusCommand(ctx, args)
	cmd.Stdout = &out
	cmd.Stderr = &complaints
	dieWithParent(cmd)
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) || cmd.ProcessState.ExitCode() != status {
		t.Fatalf("tminus %q: %v, want status %d\n%s%s", args, err, status, &out, &complaints)
	}
	return out.String(), complaints.String()
}

// output runs a command that must succeed, and returns its standard output.
func output(t testing.TB, what string, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	dieWithParent(cmd)
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", what, err, out, &stderr)
	}
	return string(out)
}
