package pebblestore

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/delay"
)

// fixture is a store that is led, in the directory "db" of a file system in memory.
type fixture struct {
	*Store
	t    *testing.T
	fs   *vfs.MemFS
	opts Options
	term delay.Term
}

func newFixture(t *testing.T, opts Options) *fixture {
	f := &fixture{t: t, fs: vfs.NewCrashableMem(), opts: opts}
	t.Cleanup(f.stop)
	return f
}

func (f *fixture) start() *fixture {
	opts := f.opts
	if opts.FS == nil {
		opts.FS = f.fs
	}
	f.Store = mustOpen(f.t, "db", opts)
	var err error
	f.term, err = f.Lead(f.t.Context(), "me", time.Hour)
	must(f.t, err)
	return f
}

func (f *fixture) stop() {
	if f.Store != nil {
		must(f.t, f.Close())
		f.Store = nil
	}
}

func (f *fixture) crash() {
	image := f.fs.CrashClone(vfs.CrashCloneCfg{})
	f.stop()
	f.fs = image
}

func id(n uint64) delay.ID { return delay.MakeID(n, lane) }

// noise does not compress.
func noise(n uint64, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(b)
	return b
}

// add stores messages that are each due at their own number.
func (f *fixture) add(numbers ...uint64) {
	for _, n := range numbers {
		must(f.t, f.Add(f.t.Context(), []delay.Message{message(n, nil)}))
	}
}

func (f *fixture) claim(until int64) []delay.Message {
	window := delay.Window{Until: until, Messages: 1 << 20, Bytes: 1 << 30}
	messages, _, err := f.Claim(f.t.Context(), f.term, lane, window)
	must(f.t, err)
	return messages
}

func (f *fixture) settle(outcomes ...delay.Outcome) {
	must(f.t, f.Settle(f.t.Context(), f.term, outcomes))
}

func (f *fixture) change(id delay.ID, change delay.Change) {
	change.Level = lane.Level
	_, err := f.Edit(f.t.Context(), id, change)
	must(f.t, err)
}

func (f *fixture) scan(filter delay.Filter) []delay.Entry {
	entries, err := f.Scan(f.t.Context(), filter, delay.Position{}, 1<<20)
	must(f.t, err)
	return entries
}

// overwrite damages the middle of the oldest file with a suffix, and returns its path.
func (f *fixture) overwrite(suffix string) string {
	names, err := f.fs.List("db")
	must(f.t, err)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, suffix) })
	path := "db/" + slices.Min(names)
	file, err := f.fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	must(f.t, err)
	content, err := io.ReadAll(file)
	must(f.t, err)
	_, err = file.WriteAt([]byte("XXXX"), int64(len(content)/2))
	must(f.t, errors.Join(err, file.Close()))
	return path
}
