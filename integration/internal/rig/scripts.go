//go:build integration

package rig

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// RunPython runs Python code with the packages of a peer, such as "ons-http-python-1.0.3". It must succeed.
func RunPython(t testing.TB, peer, code string) {
	t.Helper()
	runScript(t, "PYTHONPATH="+filepath.Join(os.Getenv("TMINUS_PEERS"), peer), "python3", "-c", code)
}

// RunNode is [RunPython] for Node.js.
func RunNode(t testing.TB, peer, code string) {
	t.Helper()
	runScript(t, "NODE_PATH="+filepath.Join(os.Getenv("TMINUS_PEERS"), peer, "node_modules"), "node", "-e", code)
}

func runScript(t testing.TB, libraryPath, interpreter string, args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, interpreter, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), libraryPath, "HOME="+cmd.Dir) // the libraries write logs there
	output(t, interpreter, cmd)
}
