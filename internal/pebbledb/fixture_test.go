package pebbledb

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is a database in the directory "db" of a file system in memory.
type fixture struct {
	*DB
	t  *testing.T
	fs *vfs.MemFS

	mu  sync.Mutex
	log bytes.Buffer
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, fs: vfs.NewCrashableMem()}
	must(t, f.open())
	t.Cleanup(f.stop)
	return f
}

func (f *fixture) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(p)
}

// lines returns the warnings and errors so far.
func (f *fixture) lines() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(strings.Lines(f.log.String()))
}

func (f *fixture) expectOneLine(part string) {
	f.t.Helper()
	if lines := f.lines(); len(lines) != 1 || !strings.Contains(lines[0], part) {
		f.t.Errorf("the log is %q, want one line with %q", lines, part)
	}
}

func (f *fixture) open() (err error) {
	f.DB, err = Open("db", Options(f.fs), slog.New(slog.NewTextHandler(f, nil)))
	return err
}

// expectRefusal also checks that the refusal deletes nothing.
func (f *fixture) expectRefusal(parts ...string) {
	f.t.Helper()
	before := f.files("")
	err := f.open()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			f.t.Fatalf("open: got %v, want one line with %q", err, part)
		}
	}
	if after := f.files(""); !slices.Equal(after, before) {
		f.t.Errorf("the files were %q, and are now %q", before, after)
	}
}

func (f *fixture) stop() {
	if f.DB != nil {
		must(f.t, f.Close())
		f.DB = nil
	}
}

// crash keeps this much of what is not synced: a kill keeps 100%, and a power loss may keep nothing.
func (f *fixture) crash(percent int) {
	image := f.fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: rand.New(rand.NewPCG(1, 2))})
	f.stop()
	f.fs = image
}

func key(n int) []byte { return fmt.Appendf(nil, "key %06d", n) }

// value is large enough for a blob file, and does not compress.
func value(n int) []byte {
	b := make([]byte, 1000)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(b)
	return b
}

func (f *fixture) put(from, to int) {
	for n := from; n < to; n++ {
		must(f.t, f.Set(key(n), value(n), pebble.Sync))
	}
}

// read returns how many of the first n values are there, and which are lost.
func (f *fixture) read(n int) (found int, lost []int) {
	f.t.Helper()
	for i := range n {
		got, closer, err := f.Get(key(i))
		if errors.Is(err, pebble.ErrNotFound) {
			continue
		}
		must(f.t, err)
		right := bytes.Equal(got, value(i))
		switch err := closer.Close(); {
		case IsLostValue(err):
			lost = append(lost, i)
		case err != nil || !right:
			f.t.Fatalf("value %d is wrong: %v", i, err)
		default:
			found++
		}
	}
	return found, lost
}

func (f *fixture) expect(n int) {
	f.t.Helper()
	if found, _ := f.read(n); found != n {
		f.t.Fatalf("found %d of %d values", found, n)
	}
}

// files returns the paths that contain part, in order.
func (f *fixture) files(part string) (paths []string) {
	names, err := f.fs.List("db")
	must(f.t, err)
	for _, name := range slices.Sorted(slices.Values(names)) {
		if strings.Contains(name, part) {
			paths = append(paths, "db/"+name)
		}
	}
	return paths
}

func (f *fixture) newest(part string) string {
	paths := f.files(part)
	return paths[len(paths)-1]
}

func (f *fixture) deleteLogs() {
	for _, path := range f.files(logSuffix) {
		must(f.t, f.fs.Remove(path))
	}
}

func (f *fixture) edit(path string, change func([]byte) []byte) {
	file, err := f.fs.Open(path)
	must(f.t, err)
	content, err := io.ReadAll(file)
	must(f.t, errors.Join(err, file.Close()))
	file, err = f.fs.Create(path, vfs.WriteCategoryUnspecified)
	must(f.t, err)
	_, err = file.Write(change(content))
	must(f.t, errors.Join(err, file.Close()))
}

// harms are the ways to damage a file.
var harms = map[string]func(f *fixture, path string){
	"overwritten in the middle": func(f *fixture, path string) {
		f.edit(path, func(b []byte) []byte { copy(b[len(b)/2:], "XXXX"); return b })
	},
	"overwritten at the end": func(f *fixture, path string) {
		f.edit(path, func(b []byte) []byte { copy(b[len(b)-20:], "XXXX"); return b })
	},
	"cut short": func(f *fixture, path string) { f.edit(path, func(b []byte) []byte { return b[:len(b)/2] }) },
	"emptied":   func(f *fixture, path string) { f.edit(path, func([]byte) []byte { return nil }) },
	"deleted":   func(f *fixture, path string) { must(f.t, f.fs.Remove(path)) },
}
