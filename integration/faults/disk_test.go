//go:build integration

package faults

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	powerLostMarker = `"msg":"the power is off"`
	// syncTime leaves room for a cut to fall between a write and its sync.
	syncTime = 2 * time.Millisecond
)

// disk is a file system in memory that knows what has been synced. It starts as a
// copy of a real directory, and when the power fails it leaves there what survived.
type disk struct {
	*vfs.MemFS
	dir      string
	skipSync bool
	power    sync.RWMutex // syncs hold it to read; once it is taken to write, none returns again
}

func loadDisk(dir string, skipSync bool) (*disk, error) {
	d := &disk{MemFS: vfs.NewCrashableMem(), dir: dir, skipSync: skipSync}
	if _, err := vfs.Clone(vfs.Default, d.MemFS, dir, dir, vfs.CloneSync); err != nil {
		return nil, err
	}
	root, err := d.MemFS.OpenDir("")
	if err != nil {
		return nil, err
	}
	return d, errors.Join(root.Sync(), root.Close())
}

func (d *disk) failOnSignal(log *slog.Logger) {
	cut := make(chan os.Signal, 1)
	signal.Notify(cut, syscall.SIGUSR1)
	<-cut
	d.power.Lock()
	// Half the time, some unsynced blocks had reached the platter all the same.
	survived := vfs.CrashCloneCfg{RNG: rand.New(rand.NewPCG(rand.Uint64(), 0))}
	if !d.skipSync && rand.IntN(2) == 0 {
		survived.UnsyncedDataPercent = 50
	}
	err := os.RemoveAll(d.dir)
	if err == nil {
		_, err = vfs.Clone(d.CrashClone(survived), vfs.Default, d.dir, d.dir)
	}
	if err != nil {
		panic(err)
	}
	log.Info("the power is off")
}

func (d *disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := d.MemFS.Create(name, category)
	return d.wrap(name, f, err)
}

func (d *disk) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := d.MemFS.ReuseForWrite(old, name, category)
	return d.wrap(name, f, err)
}

func (d *disk) OpenDir(name string) (vfs.File, error) {
	f, err := d.MemFS.OpenDir(name)
	return d.wrap(name, f, err)
}

func (d *disk) wrap(name string, f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return diskFile{File: f, disk: d, isLog: strings.HasSuffix(name, ".log")}, nil
}

type diskFile struct {
	vfs.File
	disk  *disk
	isLog bool
}

func (f diskFile) SyncData() error { return f.Sync() }

func (f diskFile) Sync() error {
	time.Sleep(syncTime)
	f.disk.power.RLock()
	defer f.disk.power.RUnlock()
	if f.isLog && f.disk.skipSync {
		return nil
	}
	return f.File.Sync()
}
