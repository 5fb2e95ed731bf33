//go:build integration

package rig

import (
	"fmt"
	"os"
	"syscall"
	"testing"
)

// SmallDisk returns an empty directory, and whether it is a file system of that
// many bytes. It is one only where the suite has a mount namespace of its own.
func SmallDisk(t testing.TB, size int64) (dir string, small bool) {
	t.Helper()
	dir = t.TempDir()
	if os.Getenv("TMINUS_OWN_MOUNTS") == "" ||
		syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", size)) != nil {
		return dir, false
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir, true
}
