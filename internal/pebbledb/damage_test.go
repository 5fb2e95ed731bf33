package pebbledb

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

func TestADamagedBlobFileLosesOnlyItsOwnValues(t *testing.T) {
	for name, harm := range harms {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.put(0, 200)
			must(t, f.Flush())
			path := f.newest(blobSuffix)
			f.put(200, 300)
			f.stop()
			harm(f, path)

			must(t, f.open())
			found, lost := f.read(300)
			if len(lost) == 0 || found+len(lost) != 300 || lost[len(lost)-1] >= 200 {
				t.Fatalf("found %d values, and lost %v", found, lost)
			}
			if name == "overwritten in the middle" && len(lost) > 40 {
				t.Errorf("lost %d values, which is more than one block", len(lost))
			}
			f.expectOneLine(path)
			must(t, f.Damaged())
		})
	}
}

func TestABlobFileThatIsPutBackIsReadAgain(t *testing.T) {
	f := newFixture(t)
	f.put(0, 10)
	f.stop()
	path := f.newest(blobSuffix)
	must(t, f.fs.Rename(path, "elsewhere"))
	must(t, f.open())
	f.stop()
	must(t, f.fs.Rename("elsewhere", path))
	must(t, f.open())
	f.expect(10)
}

func TestARewriteStopsAtDamage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.put(0, 200)
		f.stop()
		path := f.newest(blobSuffix)
		harms["overwritten in the middle"](f, path)
		must(t, f.open())
		remove := func(from, to int) {
			for n := from; n < to; n++ {
				must(t, f.Delete(key(n), pebble.Sync))
			}
			time.Sleep(2 * RewriteAge)
			must(t, f.Reclaim(t.Context()))
			time.Sleep(time.Minute)
		}

		remove(0, 60)
		f.expectOneLine(path) // nothing but the rewrite has read it
		if found, lost := f.read(200); found < 100 || found+len(lost) != 140 {
			t.Errorf("found %d values, and lost %v", found, lost)
		}

		// Once the file has gone, others are rewritten again.
		remove(60, 200)
		f.put(0, 100)
		must(t, f.Flush())
		path = f.newest(blobSuffix)
		remove(0, 60)
		if blobs := f.files(blobSuffix); len(blobs) != 1 || blobs[0] == path {
			t.Errorf("the blob files are %q, want a rewrite of %s", blobs, path)
		}
	})
}

// With references to very many blob files, a compaction would copy the values.
func TestCompactionsGoOnAroundADamagedBlobFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.put(500, 501)
		f.stop()
		harms["overwritten in the middle"](f, f.newest(blobSuffix))
		must(t, f.open())
		for n := range 250 {
			f.put(n, n+1)
			f.put(1000-n, 1001-n)
			must(t, f.Flush())
			time.Sleep(time.Second)
		}
		f.expectOneLine("is damaged")
		must(t, f.Reclaim(t.Context()))
		if found, lost := f.read(1001); found != 500 || len(lost) != 1 {
			t.Errorf("found %d values, and lost %v", found, lost)
		}
	})
}

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestADamagedTableIsReportedOnce(t *testing.T) {
	for _, name := range []string{"overwritten in the middle", "overwritten at the end"} {
		inBubble(t, name, func(t *testing.T) {
			f := newFixture(t)
			for n := range 10 {
				must(t, f.Set(key(n), value(n)[:200], pebble.Sync))
			}
			f.stop()
			path := f.newest(tableSuffix)
			harms[name](f, path)
			must(t, f.open())
			for range 2 {
				if _, _, err := f.Get(key(5)); err == nil || Cause(err).Error() != path+" is damaged" {
					t.Fatalf("a read got %v", err)
				}
			}
			f.put(0, 1)
			must(t, f.Flush())
			time.Sleep(time.Minute)
			if failed := f.Metrics().Compact.FailedCount; failed < 1 || failed > 15 {
				t.Errorf("%d compactions failed in a minute", failed)
			}
			if err := f.Damaged(); err == nil || !strings.Contains(err.Error(), path) {
				t.Errorf("got %v", err)
			}
			f.expectOneLine(path)
		})
	}
}

func TestATableOfTheWrongSizeStopsTheStart(t *testing.T) {
	for _, name := range []string{"cut short", "deleted"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.put(0, 10)
			f.stop()
			path := f.newest(tableSuffix)
			harms[name](f, path)
			f.expectRefusal(path, "backup")
		})
	}
}
