package pebblestore

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/storetest"
)

type stoppedClock struct {
	delay.Clock
	up  atomic.Int64
	now atomic.Int64 // epoch milliseconds
}

func (c *stoppedClock) Now() time.Time { return time.UnixMilli(c.now.Load()) }

func (c *stoppedClock) Uptime() time.Duration { return time.Duration(c.up.Load()) }

func mustOpen(t testing.TB, dir string, opts Options) *Store {
	t.Helper()
	opts.Logger = slog.New(slog.DiscardHandler)
	s, err := Open(dir, opts)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var lane = delay.Lane{Broker: "broker-a", Topic: "orders", Queue: 1, Level: 3}

func message(n uint64, payload []byte) delay.Message {
	return delay.Message{Entry: delay.Entry{ID: delay.MakeID(n, lane), Lane: lane, Due: int64(n)}, Payload: payload}
}

// Each restart is a power cut: whatever was not synced is gone.
func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Subject {
		fs, clock := vfs.NewCrashableMem(), &stoppedClock{}
		clock.now.Store(time.Now().UnixMilli()) // all of the suite's messages are due
		s := mustOpen(t, "db", Options{FS: fs, Clock: clock})
		t.Cleanup(func() { must(t, s.Close()) })
		return storetest.Subject{
			Store: s, Meta: s,
			Pass: func(d time.Duration) { clock.up.Add(int64(d)) },
			Restart: func() (delay.Store, delay.Meta) {
				fs = fs.CrashClone(vfs.CrashCloneCfg{})
				must(t, s.Close())
				s = mustOpen(t, "db", Options{FS: fs, Clock: clock})
				return s, s
			},
		}
	})
}

func TestRefusesANewerFormat(t *testing.T) {
	opts := Options{FS: vfs.NewMem()}
	s := mustOpen(t, "db", opts)
	swapped, err := s.Swap(t.Context(), formatKey, []byte("2"), []byte("3"))
	if must(t, errors.Join(err, s.Close())); !swapped {
		t.Fatal("a new store is not in format 2")
	}
	for range 2 { // the refusal changes nothing, and lets go of the lock
		if _, err := Open("db", opts); !errors.Is(err, delay.ErrNewerFormat) ||
			!strings.Contains(err.Error(), "format is 3") {
			t.Fatalf("got %v", err)
		}
	}
}

type smallDisk struct {
	vfs.FS
	free atomic.Uint64
}

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.free.Load(), TotalBytes: 1 << 40}, nil
}

func TestAFullDiskStopsAddsButNotReleases(t *testing.T) {
	disk, clock := &smallDisk{FS: vfs.NewMem()}, &stoppedClock{}
	setFree := func(bytes uint64) {
		disk.free.Store(bytes)
		clock.up.Add(int64(time.Second))
	}
	setFree(1 << 30)
	s := mustOpen(t, "db", Options{FS: disk, Clock: clock})
	defer func() { must(t, s.Close()) }()
	must(t, s.Add(t.Context(), []delay.Message{message(1, nil)}))

	setFree(100 << 20)
	if err := s.Add(t.Context(), []delay.Message{message(2, nil)}); !errors.Is(err, delay.ErrFull) ||
		!strings.Contains(err.Error(), "100 MiB free") {
		t.Fatalf("got %v", err)
	}
	term, err := s.Lead(t.Context(), "me", time.Minute)
	must(t, err)
	claimed, _, err := s.Claim(t.Context(), term, lane, delay.Window{Until: 9, Messages: 9, Bytes: 9})
	if must(t, err); len(claimed) != 1 {
		t.Fatalf("claimed %d, want 1", len(claimed))
	}
	must(t, s.Settle(t.Context(), term, []delay.Outcome{{ID: claimed[0].ID, Fate: delay.Remove}}))

	setFree(1 << 30)
	must(t, s.Add(t.Context(), []delay.Message{message(2, nil)}))
}

// The bytes are format 1. Changing them needs a new version, and a migration.
func TestStoredLayout(t *testing.T) {
	m := message(5, []byte("body"))
	m.Accepted, m.Pinned, m.Keys, m.Remark = 2, true, []string{"k"}, "r"
	const laneBytes = "\x08broker-a\x06orders\x00\x00\x00\x01\x00\x03"
	const id = "\x40\x00\x00\x00\x00\x00\x05\x4c"
	const due = "\x00\x00\x00\x00\x00\x00\x00\x05"
	for _, c := range []struct{ got, want string }{
		{string(messageKey(waitingPrefix, lane, m.Position())), "w" + laneBytes + due + id},
		{string(idKey(m.ID)), "i" + id},
		{string(indexKey("k", m.Position())), "k\x01k" + due + id},
		{string(tallyKey(delay.Period{Hour: true, Number: 5})), "th" + due},
		{string(appendRecord(nil, &m, 0)), "\x01\x00\x00\x00\x00\x00\x00\x00\x02\x01r\x01\x01kbody"},
		{string(encodeSummary(summary{Head: m.Position(), Held: 300, Parked: 1})), due + id + "\xac\x02\x01"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func FuzzStoredBytes(f *testing.F) {
	m := message(1, []byte("body"))
	m.Keys = []string{"a", "b"}
	f.Add(messageKey(waitingPrefix, lane, m.Position()), appendRecord(nil, &m, 1))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		_, _, _ = parseSummary(key, value)
		_, _ = parseStops(value)
		e, _ := parseMessageKey(key)
		first, err := parseRecord(e, value)
		if err != nil {
			return
		}
		encoded := appendRecord(nil, &first.Message, first.stops)
		second, err := parseRecord(e, encoded)
		if err != nil || string(appendRecord(nil, &second.Message, second.stops)) != string(encoded) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}

// BenchmarkHoldAndRelease takes 1 KiB messages through the store, in synced groups.
func BenchmarkHoldAndRelease(b *testing.B) {
	s := mustOpen(b, b.TempDir(), Options{})
	defer func() { must(b, s.Close()) }()
	term, err := s.Lead(b.Context(), "me", time.Hour)
	must(b, err)
	noise := rand.NewChaCha8([32]byte{})
	group, outcomes := make([]delay.Message, 128), make([]delay.Outcome, 128)
	payloads := make([]byte, len(group)<<10)
	b.ReportAllocs()
	b.ResetTimer()
	for n := 0; n < b.N; n += len(group) {
		_, _ = noise.Read(payloads)
		for i := range group {
			group[i] = message(uint64(n+i+1), payloads[i<<10:][:1<<10])
			outcomes[i] = delay.Outcome{ID: group[i].ID, Fate: delay.Remove}
		}
		must(b, s.Add(b.Context(), group))
		_, _, err := s.Claim(b.Context(), term, lane,
			delay.Window{Until: 1 << 60, Messages: len(group), Bytes: 1 << 20})
		must(b, errors.Join(err, s.Settle(b.Context(), term, outcomes)))
	}
}

func TestTalliesSurviveCompactionsAndAreSwept(t *testing.T) {
	clock := &stoppedClock{}
	s := mustOpen(t, "db", Options{FS: vfs.NewMem(), Clock: clock})
	defer func() { must(t, s.Close()) }()
	term, err := s.Lead(t.Context(), "me", 24*time.Hour)
	must(t, err)
	const hour, rounds = 3_600_000, 6
	for n := uint64(1); n <= rounds; n++ {
		m := message(n*hour, nil)
		must(t, errors.Join(s.Add(t.Context(), []delay.Message{m}), s.db.Flush()))
		if n < rounds {
			_, err := s.Edit(t.Context(), m.ID, delay.Change{Cancel: true})
			must(t, errors.Join(err, s.db.Flush()))
		}
		must(t, s.db.Compact(t.Context(), []byte{0}, []byte{255}, false))
	}
	clock.up.Add(int64(time.Hour))
	must(t, s.Settle(t.Context(), term, nil))
	keys, periods := 0, delay.PeriodsOf(rounds*hour)
	must(t, s.each([]byte{tallyPrefix}, []byte{tallyPrefix + 1}, func(*pebble.Iterator) bool { keys++; return true }))
	if counts, err := s.Tally(t.Context(), periods[:]); err != nil || counts[0] != 1 || counts[1] != 1 || keys != 2 {
		t.Errorf("counts %v in %d keys, %v; want 1 and 1 in 2", counts, keys, err)
	}
}

func TestNoRepeatEscapesTheLookUp(t *testing.T) {
	var a addedIDs
	random, added := rand.New(rand.NewPCG(1, 2)), map[delay.ID]bool{}
	for n := range uint64(5 * recentIDs) {
		id := delay.MakeID(n+random.Uint64N(100), lane) + delay.ID(random.IntN(2))
		if random.IntN(100) == 0 {
			id = delay.MakeID(random.Uint64N(n+1), lane)
		}
		if added[id] && !a.mayHave(id) {
			t.Fatalf("%X was taken for new", id)
		}
		a.note(id)
		added[id] = true
	}
	var fresh addedIDs
	for n := range uint64(3 * recentIDs) {
		id := delay.MakeID(8+(n^7), lane) // out of order, in runs of eight
		if fresh.mayHave(id) {
			t.Fatalf("%X was not spared the look-up", id)
		}
		fresh.note(id)
	}
}

func TestAPageOpensOnlyTheLanesNearIt(t *testing.T) {
	const lanes, limit = 5000, 20
	f := newFixture(t, Options{}).start()
	messages := make([]delay.Message, lanes)
	for n := range messages {
		messages[n] = message(uint64(1+n*7%lanes), nil)
		messages[n].Lane.Queue = int32(n)
	}
	must(t, f.Add(t.Context(), messages))

	p := &page{last: endOfLane, limit: limit}
	v, lists, err := f.beginScan(p)
	must(t, err)
	must(t, p.fill(v, lists))
	seeks := v.it.Stats().ForwardSeekCount[pebble.InterfaceCall]
	must(t, v.close())
	if seeks < limit || seeks > 2*limit {
		t.Errorf("a page of %d took %d seeks", limit, seeks)
	}
}
