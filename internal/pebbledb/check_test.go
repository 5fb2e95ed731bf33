package pebbledb

import (
	"bytes"
	"errors"
	"log/slog"
	"path"
	"reflect"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestAStoppedDatabaseNeedsNoLog(t *testing.T) {
	f := newFixture(t)
	f.put(0, 50)
	f.stop()
	f.deleteLogs()
	must(t, f.open())
	f.expect(50)
}

func TestCrashesRaiseNoAlarm(t *testing.T) {
	f := newFixture(t)
	written := 0
	for round := range 12 {
		f.put(written, written+round*40) // enough for new logs, and for old ones to be used again
		written += round * 40
		f.crash(round % 3 * 50)
		must(t, f.open())
	}
	f.expect(written)
	if lines := f.lines(); len(lines) > 0 {
		t.Errorf("the log has %q", lines)
	}
}

func TestALogThatHasLostWritesStopsTheStart(t *testing.T) {
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.put(0, 10)
			f.stop()
			must(t, f.open())
			f.put(10, 20)
			f.crash(100)
			path := f.newest(logSuffix)
			harm(f, path)
			for range 2 {
				f.expectRefusal(path, "db/ACCEPT-LOSS")
			}

			must(t, (&DB{fs: f.fs}).createEmpty("db/ACCEPT-LOSS"))
			must(t, f.open())
			f.expectOneLine(path)
			want := map[string]int{"overwritten in the middle": 15, "overwritten at the end": 19, "cut short": 15}[name]
			f.expect(max(want-1, 10))
			if left := f.files("ACCEPT-LOSS"); len(left) > 0 {
				t.Error("the consent outlasts its start")
			}
		})
	}
}

func TestMissingLogsAreNoticedWithoutARecordOfSyncs(t *testing.T) {
	for name, crash := range map[string]func(*fixture){
		"after a power loss": func(f *fixture) { f.crash(0) },
		"of an older release": func(f *fixture) {
			f.crash(100)
			must(f.t, f.fs.Remove("db/SYNCED"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.put(0, 10)
			crash(f)
			f.deleteLogs()
			f.expectRefusal("*.log", "db/ACCEPT-LOSS")
		})
	}
}

func TestAnOldLogMayBeDeleted(t *testing.T) {
	f := newFixture(t)
	f.put(0, 10)
	must(t, f.Flush())
	f.put(10, 20)
	f.crash(100)
	logs := f.files(logSuffix)
	if len(logs) != 2 {
		t.Fatalf("the logs are %q, want one in use and one kept for later", logs)
	}
	must(t, f.fs.Remove(logs[0]))
	must(t, f.open())
	f.expect(20)
}

func TestLogsDeletedWhileOpenLoseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.put(0, 10)
		must(t, f.Flush())
		f.put(10, 20)
		f.deleteLogs()
		time.Sleep(3 * logWatchInterval)
		f.put(20, 30)
		f.crash(100)
		must(t, f.open())
		f.expect(30)
		f.expectOneLine("was deleted")
	})
}

func TestADamagedManifestStopsTheStart(t *testing.T) {
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.put(0, 10)
			f.stop()
			must(t, f.open()) // a run that writes nothing must not forget the manifest
			f.crash(100)
			path := "db/" + path.Ext(f.newest("marker.manifest"))[1:]
			harm(f, path)
			f.expectRefusal(path, "backup")
		})
	}
}

func TestADamagedManifestOfAnOlderReleaseStopsTheStart(t *testing.T) {
	f := newFixture(t)
	f.put(0, 10)
	f.stop()
	must(t, f.fs.Remove("db/SYNCED"))
	harms["overwritten at the end"](f, "db/MANIFEST-000001")
	f.expectRefusal("db/MANIFEST-000001", "backup")
}

func TestAMissingMarkerStopsTheStart(t *testing.T) {
	for _, marker := range []string{"marker.manifest", "marker.format-version"} {
		f := newFixture(t)
		f.put(0, 10)
		f.stop()
		must(t, f.fs.Remove(f.newest(marker)))
		f.expectRefusal("marker", "backup")
	}
}

// The bytes are version 1 of the file.
func TestLayoutOfTheRecordOfSyncs(t *testing.T) {
	state := syncedState{flushed: true, files: []syncedFile{{fileID{Manifest: true, Number: 2}, 3, 4}}}
	const want = "\x01\x01\x00\x01" + "\x01\x00\x00\x00\x00\x00\x00\x00\x02" +
		"\x00\x00\x00\x00\x00\x00\x00\x03" + "\x00\x00\x00\x04"
	if got := state.encode(nil)[checksumSize:]; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzStoredBytes(f *testing.F) {
	f.Add(syncedState{files: []syncedFile{{fileID{Number: 2}, 3, 4}}}.encode(nil))
	f.Add([]byte("\x01\x04name\x02\x07"))
	f.Fuzz(func(t *testing.T, b []byte) {
		firstLogOf(b)
		readManifest(bytes.NewReader(b))
		parseFileID(string(b))
		first, ok := parseSynced(b)
		if !ok {
			return
		}
		if second, ok := parseSynced(first.encode(nil)); !ok || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v", first, second)
		}
	})
}

// fullDisk takes no more bytes once it is full.
type fullDisk struct {
	vfs.FS
	full atomic.Bool
}

func (d *fullDisk) GetDiskUsage(string) (vfs.DiskUsage, error) { return vfs.DiskUsage{}, nil }

func (d *fullDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := d.FS.Create(name, category)
	return fileOnFullDisk{file, d}, err
}

type fileOnFullDisk struct {
	vfs.File
	disk *fullDisk
}

func (f fileOnFullDisk) Write(p []byte) (int, error) {
	if f.disk.full.Load() {
		return 0, syscall.ENOSPC
	}
	return f.File.Write(p)
}

func TestAStopOnAFullDiskLosesNothing(t *testing.T) {
	f := &fixture{t: t, fs: vfs.NewMem()}
	disk := &fullDisk{FS: f.fs}
	var err error
	f.DB, err = Open("db", Options(disk), slog.New(slog.NewTextHandler(f, nil)))
	must(t, err)
	f.put(0, 10)
	disk.full.Store(true)
	if err := f.Close(); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("Close got %v", err)
	}
	f.expectOneLine("keep its *.log files")
	must(t, f.open())
	f.expect(10)
	f.stop()
}
