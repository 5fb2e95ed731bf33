//go:build integration

package rig

import (
	"os/exec"
	"syscall"
)

// dieWithParent keeps a child from outliving a test binary that panics or times out.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
