package pebblestore

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/delay"
)

// sizedDisk has as much free as its files leave.
type sizedDisk struct {
	vfs.FS
	size atomic.Uint64
}

func (d *sizedDisk) used() (bytes uint64) {
	names, _ := d.List("db")
	for _, name := range names {
		if info, err := d.Stat("db/" + name); err == nil {
			bytes += uint64(info.Size())
		}
	}
	return bytes
}

func (d *sizedDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.size.Load() - d.used(), TotalBytes: d.size.Load()}, nil
}

func TestRemovalsAtTheFloorMakeRoomWithinAMinute(t *testing.T) {
	const (
		count = 300
		size  = 10_000
		floor = 256 << 20
	)
	cancelEvery := func(f *fixture, step uint64) {
		for n := step; n <= count; n += step {
			f.change(id(n), delay.Change{Cancel: true})
		}
	}
	all := func(fate delay.Fate) (outcomes []delay.Outcome) {
		for n := range uint64(count) {
			outcomes = append(outcomes, delay.Outcome{ID: id(n + 1), Fate: fate})
		}
		return outcomes
	}
	settleAll := func(fate delay.Fate) func(*fixture) {
		return func(f *fixture) {
			f.claim(count)
			f.settle(all(fate)...)
		}
	}
	purge := func(f *fixture) { cancelEvery(f, 1) }
	for name, c := range map[string]struct{ before, remove func(*fixture) }{
		"a purge":      {remove: purge},
		"some cancels": {remove: func(f *fixture) { cancelEvery(f, 10) }},
		"deliveries":   {remove: settleAll(delay.Remove)},
		"parked ones":  {settleAll(delay.Park), purge},
		"copies": {settleAll(delay.Keep), func(f *fixture) {
			must(f.t, f.Resolve(f.t.Context(), f.term, all(delay.Remove)))
		}},
		"a purge, and a restart at once": {remove: func(f *fixture) {
			purge(f)
			f.stop()
			f.start()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := &sizedDisk{FS: vfs.NewMem()}
				disk.size.Store(1 << 40)
				f := newFixture(t, Options{FS: disk, MinFree: floor}).start()
				for n := uint64(1); n <= count; n++ {
					must(t, f.Add(t.Context(), []delay.Message{message(n, noise(n, size))}))
				}
				if c.before != nil {
					c.before(f)
				}
				disk.size.Store(floor + count*size*95/100)
				time.Sleep(5 * time.Second)
				if err := f.Writable(t.Context()); !errors.Is(err, delay.ErrFull) {
					t.Fatalf("at the floor, got %v", err)
				}
				c.remove(f)
				time.Sleep(time.Minute)
				must(t, f.Writable(t.Context()))
			})
		})
	}
}
