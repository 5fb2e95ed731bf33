package redisstore

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/delay"
)

var (
	lane   = delay.Lane{Broker: "broker-a", Topic: "orders", Queue: 1, Level: 3}
	sample = delay.Message{Payload: []byte("body"), Entry: delay.Entry{
		ID: delay.MakeID(5, lane), Lane: lane, Due: 5, Accepted: 2, Pinned: true, Keys: []string{"k", "7F01"},
		State: delay.Parked, Remark: "r", Size: 4,
	}}
)

const (
	storedLane    = "\x08broker-a\x06orders\x00\x00\x00\x01\x00\x03"
	storedQueueID = "\x93\x80\xad\xa7\xe2\x42\xcc\xae"
	storedID      = "\x40\x00\x00\x00\x00\x00\x05\x4c"
	storedRecord  = "\x05" + storedQueueID + "\x03\x05\x03\x04" + "\x01r" + "\x02\x02k\x05\x7f\x01" + "body"
	storedItem    = "\x00\x00\x00\x00\x00\x00\x05" + storedID + "\x00\x00\x00\x04"
	storedSummary = "\x00\x00\x00\x00\x00\x00\x00\x05\x00\x00\x00\x00\x00\x00\x01\x2c" +
		"\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x02" + storedLane

	format1Entry = "\x00\x00\x00\x26" + storedLane + "\x00\x00\x00\x00\x00\x00\x00\x05" + storedID +
		"\x00\x00\x00\x04" + "\x01" + "\x00\x00\x00\x00\x00\x00\x00\x02" + "\x00\x00\x00\x01k"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// The bytes are format 2. Changing them needs a new version, and a migration.
func TestStoredLayout(t *testing.T) {
	id := laneIDOf(lane)
	same(t, "the list", listName(id, delay.Parked), "p"+storedQueueID+"\x00\x03")
	same(t, "the record", string(encodeRecord(&sample, id)), storedRecord)
	read := parseRecord(sample.ID, storedRecord)
	read.Lane = lane
	same(t, "the message", read.Message, sample)
	same(t, "its head", read.head, strings.TrimSuffix(storedRecord, "body"))
	same(t, "the item", string(appendItem(nil, item{sample.Position(), 4})), storedItem)
	same(t, "the field", fieldOf(sample.ID), "\x00\x05\x4c")
	shard := newShard(&DB{opts: Options{Name: "shop"}}, 7)
	same(t, "the key", shard.key(recordsOf(sample.ID).part()), "tminus:{shop:7}:records:80000000000")

	bucket, start := hashKey("k")
	same(t, "the bucket", bucket, 0x0254)
	same(t, "the start of an entry", string(start[:]), "\xc3\x29\xa9\x28")
	info, _ := parseSummary(id.text(), storedSummary)
	same(t, "the summary", info, delay.LaneInfo{Lane: lane, Head: 5, Held: 300, Parked: 1, Unconfirmed: 2})
}

func TestAnEntryOfFormat1IsRead(t *testing.T) {
	got, _, ok := parseOldEntry(format1Entry)
	same(t, "whole", ok, true)
	same(t, "the entry", got, delay.Entry{
		ID: sample.ID, Lane: lane, Due: 5, Accepted: 2, Pinned: true, Keys: []string{"k"}, Size: 4,
	})
}

// The proxy of Aliyun's cluster edition reads a script's text, and refuses any other form of call.
func TestEveryCallNamesItsCommandAndItsKeysLiterally(t *testing.T) {
	scripts := []*script{
		claimScript, leadScript, openScript, swapScript, standScript, listScript, findScript,
		trimScript, findPagesScript, readPagesScript,
		positionsScript, leasesScript, applyScript, removeScript, markScript, forgetScript,
		upgradeLanesScript, upgradeNextScript, newWriteScript(writeKind{upgrades: true, hashes: 4}),
	}
	call := regexp.MustCompile(`redis\.p?call.*`)
	literal := regexp.MustCompile(`^redis\.p?call\(('TIME'\)|'[A-Z]+', KEYS\[\d+\][,)])`)
	for _, s := range scripts {
		calls := call.FindAllString(s.source, -1)
		if len(calls) == 0 || regexp.MustCompile(`\bKEYS([^\[]|\[\D)`).MatchString(s.source) {
			t.Errorf("this script has no call, or uses KEYS without a number:\n%s", s.source)
		}
		for _, line := range calls {
			if !literal.MatchString(line) || strings.Count(line, "call(") > 1 {
				t.Errorf("this call would be refused: %s", line)
			}
		}
	}
}

func FuzzStoredBytes(f *testing.F) {
	for _, seed := range []string{storedRecord, storedItem, storedSummary, format1Entry} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, stored string) {
		parseNotice(stored)
		parseItems(stored)
		countIn(stored, delay.Period{Hour: true})
		parseOldEntry(stored)
		parseOldSummary(stored, stored)
		_, _ = parseSummary(stored, stored)
		parseChange(stored)
		first := parseRecord(sample.ID, stored)
		if !first.isWhole() || !isInline(first.Size) {
			return
		}
		second := parseRecord(sample.ID, string(encodeRecord(&first.Message, first.lane)))
		same(t, "the entry, written and read again", second.Entry, first.Entry)
		same(t, "the payload is the same", slices.Equal(second.Payload, first.Payload), true)
	})
}

func FuzzHistoryBucket(f *testing.F) {
	const bucket = "\x00\x07\x02abcdef\x00\x09\x01abc"
	if got := pagesWith(bucket, "def"); len(got) != 1 || len(pagesWith(bucket, "abc")) != 2 {
		f.Fatalf("found %v", got)
	}
	f.Add(bucket, "abc")
	f.Fuzz(func(t *testing.T, bucket, hash string) {
		if found := pagesWith(bucket, hash); len(found) > 0 && !strings.Contains(bucket, hash) {
			t.Fatalf("found %q in the pages %v", hash, found)
		}
	})
}
