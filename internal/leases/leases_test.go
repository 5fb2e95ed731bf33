package leases_test

import (
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/delay/pebblestore"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/leases/leasestest"
	"github.com/tminus-mq/tminus/internal/packed"
)

func TestPebbleKeepsTheContract(t *testing.T) {
	leasestest.Run(t, func(t *testing.T) (leases.Store, func() leases.Store) {
		fs := vfs.NewCrashableMem()
		open := func() leases.Store {
			store, err := pebblestore.Open("db", pebblestore.Options{FS: fs, Logger: slog.New(slog.DiscardHandler)})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = store.Close() })
			return store.Leases()
		}
		return open(), func() leases.Store {
			fs = fs.CrashClone(vfs.CrashCloneCfg{})
			return open()
		}
	})
}

func FuzzStoredForms(f *testing.F) {
	f.Add((&leases.Lease{Claim: leases.Claim{Offset: 1, Token: 2}, Deadline: 3, Half: 4, Committed: true}).Append(nil))
	f.Add(leases.Mark{Serial: 1, Committed: -1, Run: "started 1"}.Append(nil))
	f.Fuzz(func(t *testing.T, stored []byte) {
		q := leases.ReadQueue(&packed.Reader{Rest: stored})
		if again := leases.ReadQueue(&packed.Reader{Rest: q.Append(nil)}); again != q {
			t.Fatalf("%+v became %+v", q, again)
		}
		if l, err := leases.ParseLease(q, stored); err == nil {
			if again, err := leases.ParseLease(q, l.Append(nil)); again != l {
				t.Fatalf("%+v became %+v (%v)", l, again, err)
			}
		}
		if m, err := leases.ParseMark(stored); err == nil {
			if again, err := leases.ParseMark(m.Append(nil)); again != m {
				t.Fatalf("%+v became %+v (%v)", m, again, err)
			}
		}
	})
}
