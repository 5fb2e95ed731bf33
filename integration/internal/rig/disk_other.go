//go:build integration && !linux

package rig

import "testing"

// SmallDisk returns an empty directory. Only on Linux can it be a small file system.
func SmallDisk(t testing.TB, _ int64) (dir string, small bool) { return t.TempDir(), false }
