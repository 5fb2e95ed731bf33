package storage

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t rapid.TB, disk vfs.FS) *Store {
	t.Helper()
	s, err := Open("data", disk, slog.New(slog.DiscardHandler))
	must(t, err)
	return s
}

func newRecord(topic, key string, storeTime int64) codec.Record {
	host := netip.MustParseAddrPort("127.0.0.1:1")
	return codec.Record{
		Topic: topic, StoreTime: storeTime, BornHost: host, StoreHost: host, Body: []byte(key),
		Properties: codec.Pairs{{Name: codec.PropertyKeys, Value: key}},
	}
}

func logOffsets(records []codec.Record) (offsets []int64) {
	for _, r := range records {
		offsets = append(offsets, r.LogOffset)
	}
	return offsets
}

// model is what a store should hold.
type model struct {
	disk  *vfs.MemFS
	store *Store
	now   int64
	log   []codec.Record
	ends  map[Queue]int64
}

func (m *model) topic(t *rapid.T) Topic {
	name := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "topic")
	topic, err := m.store.PutTopic(name, TopicConfig{ReadQueues: 2, WriteQueues: 2})
	must(t, err)
	return topic
}

func (m *model) append(t *rapid.T) {
	topic := m.topic(t)
	queue := topic.Queue(rapid.Int32Range(0, 1).Draw(t, "queue"))
	var records []codec.Record
	for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"x", "y"}), 1, 4).Draw(t, "keys") {
		m.now++
		records = append(records, newRecord(topic.Name, key, m.now))
	}
	commit, err := m.store.Append(queue, records)
	must(t, errors.Join(err, commit.Wait()))
	m.log, m.ends[queue] = append(m.log, records...), m.ends[queue]+int64(len(records))
}

// skipSegment stands for 64 MiB of traffic on other topics.
func (m *model) skipSegment(*rapid.T) {
	m.store.mu.Lock()
	defer m.store.mu.Unlock()
	m.store.counters.logEnd += 1 << segmentBits
}

func (m *model) trim(t *rapid.T) {
	before, below := rapid.Int64Range(0, m.now+1).Draw(t, "before"), rapid.Int64Range(0, m.store.Extent().Max).Draw(t,
		"below")
	dropped, err := m.store.Trim(before, below)
	must(t, err)
	was := len(m.log)
	m.log = slices.DeleteFunc(m.log, func(r codec.Record) bool { return r.StoreTime < before || r.LogOffset < below })
	if int(dropped) != was-len(m.log) {
		t.Fatalf("dropped %d, want %d", dropped, was-len(m.log))
	}
	floor := m.store.Extent().Min
	for prefix, kept := range map[byte][]byte{
		logPrefix: offsetKey(nil, logPrefix, floor), indexPrefix: segmentKey(nil, floor>>segmentBits),
	} {
		must(t, m.store.db.Each(prefix, func(key, _ []byte) error {
			if string(key) < string(kept[1:]) {
				return fmt.Errorf("key %c%x is left below the floor, %d", prefix, key, floor)
			}
			return nil
		}))
	}
	if len(m.log) > 0 && floor != m.log[0].LogOffset {
		t.Fatalf("the floor is %d, and the oldest record is at %d", floor, m.log[0].LogOffset)
	}
}

func (m *model) deleteTopic(t *rapid.T) {
	name := m.topic(t).Name
	must(t, m.store.DeleteTopic(name))
	m.log = slices.DeleteFunc(m.log, func(r codec.Record) bool { return r.Topic == name })
}

func (m *model) losePower(t *rapid.T) {
	m.disk = m.disk.CrashClone(vfs.CrashCloneCfg{})
	must(t, m.store.Close())
	m.store = open(t, m.disk)
}

func (m *model) check(t *rapid.T) {
	where := func(match func(codec.Record) bool) []int64 {
		return logOffsets(slices.DeleteFunc(slices.Clone(m.log), func(r codec.Record) bool { return !match(r) }))
	}
	for _, topic := range m.store.Topics() {
		for number := range topic.ReadQueues {
			queue := topic.Queue(number)
			want := where(func(r codec.Record) bool { return r.Topic == topic.Name && r.Queue == number })
			bounds := Bounds{m.ends[queue] - int64(len(want)), m.ends[queue]}
			page, err := m.store.Read(queue, bounds.Min, Selection{Messages: math.MaxInt32, Bytes: 1 << 20})
			must(t, err)
			records, err := codec.ParseRecords(page.Records)
			must(t, err)
			if page.Bounds != bounds || !slices.Equal(logOffsets(records), want) {
				t.Fatalf("%v has %v in %v, want %v in %v", queue, logOffsets(records), page.Bounds, want, bounds)
			}
		}
		found, err := m.store.Find(Query{
			Topic: topic, Key: "x", Until: math.MaxInt64, Messages: math.MaxInt32, Bytes: 1 << 20,
		})
		must(t, err)
		if want := where(func(r codec.Record) bool {
			return r.Topic == topic.Name && string(r.Body) == "x"
		}); !slices.Equal(logOffsets(found), want) {
			t.Fatalf("found %v in %s, want %v", logOffsets(found), topic.Name, want)
		}
	}
}

func TestTheStoreFollowsItsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{disk: vfs.NewCrashableMem(), ends: map[Queue]int64{}}
		m.store = open(t, m.disk)
		defer func() { must(t, m.store.Close()) }()
		t.Repeat(map[string]func(*rapid.T){
			"append": m.append, "append more": m.append, "skip a segment": m.skipSegment, "trim": m.trim,
			"delete a topic": m.deleteTopic, "lose power": m.losePower, "": m.check,
		})
	})
}

func TestReadsStayWholeWhileRetentionChasesAppends(t *testing.T) {
	s := open(t, vfs.NewMem())
	defer func() { must(t, s.Close()) }()
	topic, err := s.PutTopic("a", TopicConfig{})
	must(t, err)
	queue := topic.Queue(0)

	const total = 300
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() {
		for i := range total {
			commit, err := s.Append(queue, []codec.Record{newRecord("a", fmt.Sprint(i), 0)})
			if err := errors.Join(err, commit.Wait()); err != nil {
				t.Error(err)
			}
		}
	})
	workers.Go(func() {
		for s.Bounds(queue).Min < total && !t.Failed() {
			if _, err := s.Trim(1, 0); err != nil {
				t.Error(err)
			}
		}
	})
	for from := int64(0); from < total && !t.Failed(); {
		<-s.Watch(queue, from)
		page, err := s.Read(queue, from, Selection{Messages: 4, Bytes: 1 << 20})
		must(t, err)
		records, err := codec.ParseRecords(page.Records)
		must(t, err)
		for i, r := range records {
			if want := fmt.Sprint(from + int64(i)); string(r.Body) != want {
				t.Errorf("read %s, want %s", r.Body, want)
			}
		}
		from = max(page.Next, page.Min)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	disk := vfs.NewMem()
	s := open(t, disk)
	must(t, s.db.Set([]byte{formatKey}, []byte("2"), pebble.Sync))
	must(t, s.Close())
	for range 2 { // the first refusal must leave no lock behind
		_, err := Open("data", disk, slog.New(slog.DiscardHandler))
		if !errors.Is(err, delay.ErrNewerFormat) ||
			!strings.Contains(err.Error(), "its format is 2, and this version reads up to 1") {
			t.Errorf("got %v", err)
		}
	}
}

func TestGroupsAreCapped(t *testing.T) {
	s := open(t, vfs.NewMem())
	defer func() { must(t, s.Close()) }()
	for i := range MaxGroups {
		_, err := s.CreateGroup(fmt.Sprint(i))
		must(t, err)
	}
	if _, err := s.CreateGroup("one more"); !errors.Is(err, ErrLimit) {
		t.Errorf("got %v, want the limit", err)
	}
	_, err := s.PutGroup(DefaultGroup("0"))
	must(t, err)
}

var errUnreadable = errors.New("input/output error")

// flakyDisk fails one read of a file of large values, once it is armed.
type flakyDisk struct {
	vfs.FS
	armed atomic.Bool
}

type flakyFile struct {
	vfs.File
	disk *flakyDisk
}

func (d *flakyDisk) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := d.FS.Open(name, opts...)
	if err != nil || !strings.HasSuffix(name, ".blob") {
		return f, err
	}
	return flakyFile{f, d}, nil
}

func (f flakyFile) ReadAt(b []byte, offset int64) (int, error) {
	if f.disk.armed.Swap(false) {
		return 0, errUnreadable
	}
	return f.File.ReadAt(b, offset)
}

func TestAReadReportsTheDisksError(t *testing.T) {
	disk := &flakyDisk{FS: vfs.NewMem()}
	s := open(t, disk)
	defer func() { must(t, s.Close()) }()
	topic, err := s.PutTopic("a", TopicConfig{})
	must(t, err)
	large := newRecord("a", strings.Repeat("x", 1024), 0)
	commit, err := s.Append(topic.Queue(0), []codec.Record{large, large})
	must(t, errors.Join(err, commit.Wait(), s.db.Flush()))

	disk.armed.Store(true)
	if page, err := s.Read(topic.Queue(0), 0, Selection{Messages: 2, Bytes: 1 << 20}); !errors.Is(err, errUnreadable) {
		t.Errorf("got %d bytes, up to offset %d, and error %v; want the disk's", len(page.Records), page.Next, err)
	}
}

func TestNamesThatAreNotUTF8OutlastARestart(t *testing.T) {
	const group = "\xb6\xa9\xb5\xa5" // GBK
	disk := vfs.NewMem()
	s := open(t, disk)
	_, err := s.CreateGroup(group)
	must(t, err)
	want, err := s.PutTopic("%RETRY%"+group, TopicConfig{})
	must(t, errors.Join(err, s.Close()))

	s = open(t, disk)
	defer func() { must(t, s.Close()) }()
	if got, _ := s.Topic(want.Name); got != want {
		t.Errorf("the topic is %+v, want %+v", got, want)
	}
	if got, _ := s.Group(group); got != DefaultGroup(group) {
		t.Errorf("the group is %+v", got)
	}
}
