//go:build integration && !linux

package rig

import "os/exec"

// dieWithParent has no equivalent here: a test binary that panics leaves its children running.
func dieWithParent(*exec.Cmd) {}
