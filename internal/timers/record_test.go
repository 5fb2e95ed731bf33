package timers

import (
	"reflect"
	"testing"
)

func FuzzRecord(f *testing.F) {
	full := record{
		expiry: 1, steps: 2, halves: 3, number: 4, deadline: 5, name: NameKey("orders", "name"),
		last: lastStep{number: 6, cancel: true, at: 7, by: "shop", process: 8, sequence: 9},
		life: life{id: 10, twin: -11, absolute: true, ending: mayBeSent, endedAt: 12, heldUntil: 16},
		past: []pastSend{{twin: 13, fate: prepared, until: 14, ref: 15}},
	}
	if got, err := parseRecord(full.encode()); err != nil || !reflect.DeepEqual(got, full) {
		f.Fatalf("%+v came back as %+v, %v", full, got, err)
	}
	f.Add(full.encode())
	f.Fuzz(func(t *testing.T, stored []byte) {
		first, err := parseRecord(stored)
		if err != nil {
			return
		}
		if second, err := parseRecord(first.encode()); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
