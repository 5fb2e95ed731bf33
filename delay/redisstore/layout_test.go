package redisstore

import (
	"reflect"
	"testing"

	"github.com/tminus-mq/tminus/delay"
)

var lane = delay.Lane{Broker: "broker-a", Topic: "orders", Queue: 1, Level: 3}

const (
	storedLane  = "\x08broker-a\x06orders\x00\x00\x00\x01\x00\x03"
	storedEntry = "\x00\x00\x00\x26" + storedLane + "\x00\x00\x00\x00\x00\x00\x00\x05" +
		"\x40\x00\x00\x00\x00\x00\x05\x4c" +
		"\x00\x00\x00\x04" + "\x01" + "\x00\x00\x00\x00\x00\x00\x00\x02" + "\x00\x00\x00\x01k"
	storedNotice = "\x00\x00\x00\x00\x00\x00\x00\x05\x00\x00\x00\x00\x00\x00\x01\x2c\x00\x00\x00\x00\x00\x00\x00\x01" +
		storedLane
)

// The bytes are format 1. Changing them needs a new version, and a migration.
func TestStoredLayout(t *testing.T) {
	m := delay.Message{Payload: []byte("body"), Entry: delay.Entry{
		ID: delay.MakeID(5, lane), Lane: lane, Due: 5, Accepted: 2, Pinned: true, Keys: []string{"k"},
		State: delay.Parked, Remark: "r", Size: 4,
	}}
	if got := string(encodeEntry(&m)); got != storedEntry {
		t.Errorf("got %q, want %q", got, storedEntry)
	}
	if got, err := parseEntry(storedEntry, delay.Parked, "r"); err != nil || !reflect.DeepEqual(got, m.Entry) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := parseNotice(storedNotice); err != nil ||
		got != (delay.LaneInfo{Lane: lane, Head: 5, Held: 300, Parked: 1}) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got := newShard(&DB{opts: Options{Name: "shop"}}, 7).keys[waitingPart]; got != "tminus:{shop:7}:waiting" {
		t.Errorf("got key %s", got)
	}
}

func FuzzStoredBytes(f *testing.F) {
	f.Add(storedEntry)
	f.Add(storedNotice)
	f.Fuzz(func(t *testing.T, stored string) {
		_, _ = parseNotice(stored)
		positionOf(stored)
		first, err := parseEntry(stored, delay.Waiting, "")
		if err != nil || first.Due < 0 {
			return
		}
		first.Size = 0
		if second, err := parseEntry(string(encodeEntry(&delay.Message{Entry: first})), delay.Waiting,
			""); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
