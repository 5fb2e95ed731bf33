//go:build integration

package rig

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// Usage is what a process has used. Reading it needs Linux.
type Usage struct {
	CPU          time.Duration
	Memory, Peak int64 // resident bytes
}

// Usage returns that of this run.
func (d *Daemon) Usage(t testing.TB) (u Usage) {
	t.Helper()
	read := func(name string) string {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", d.proc.cmd.Process.Pid, name))
		must(t, err)
		return string(text)
	}
	for name, bytes := range map[string]*int64{"VmRSS:": &u.Memory, "VmHWM:": &u.Peak} {
		_, rest, _ := strings.Cut(read("status"), name)
		_, err := fmt.Sscan(rest, bytes)
		must(t, err)
		*bytes <<= 10
	}
	_, stat, _ := strings.Cut(read("stat"), ") ")
	var user, system time.Duration
	_, err := fmt.Sscan(strings.Join(strings.Fields(stat)[11:], " "), &user, &system)
	must(t, err)
	u.CPU = (user + system) * 10 * time.Millisecond
	return u
}

// ResetPeak has [Usage.Peak] start again from the memory in use now.
func (d *Daemon) ResetPeak(t testing.TB) {
	t.Helper()
	must(t, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", d.proc.cmd.Process.Pid), []byte("5"), 0))
}
