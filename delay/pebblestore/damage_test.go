package pebblestore

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/delay"
)

func TestALostMessageIsParkedAndRemovedLikeAnyOther(t *testing.T) {
	const count = 200
	f := newFixture(t, Options{}).start()
	for n := uint64(1); n <= count; n++ {
		m := message(n, noise(n, 1000))
		m.Keys = []string{fmt.Sprint("order-", n)}
		must(t, f.Add(t.Context(), []delay.Message{m}))
	}
	f.stop()
	path := f.overwrite(".blob")
	f.start()

	if listed := f.scan(delay.Filter{}); len(listed) != count {
		t.Fatalf("listed %d, want %d", len(listed), count)
	}
	var outcomes []delay.Outcome
	for _, m := range f.claim(count) {
		o := delay.Outcome{ID: m.ID, Fate: delay.Remove}
		if len(m.Payload) == 0 {
			o = delay.Outcome{ID: m.ID, Fate: delay.Park, Remark: "it is empty"}
		} else if !bytes.Equal(m.Payload, noise(uint64(m.Due), 1000)) {
			t.Fatalf("message %d is wrong", m.Due)
		}
		outcomes = append(outcomes, o)
	}
	f.settle(outcomes...)
	must(t, f.Writable(t.Context()))

	parked := f.scan(delay.Filter{})
	if len(parked) == 0 || len(parked) > 40 {
		t.Fatalf("%d are left, want those of one block", len(parked))
	}
	for _, e := range parked {
		byKey := delay.Filter{Key: fmt.Sprint("order-", e.Due)}
		if e.State != delay.Parked || !strings.Contains(e.Remark, path) || len(f.scan(byKey)) != 1 {
			t.Fatalf("%+v is not parked under its key, with the name of the file", e)
		}
		f.change(e.ID, delay.Change{Due: 1000 + e.Due})
		if found := f.scan(byKey); len(found) != 1 || found[0].Due != 1000+e.Due {
			t.Fatalf("after a reschedule, its key finds %+v", found)
		}
		f.change(e.ID, delay.Change{Cancel: true})
		if found := f.scan(byKey); len(found) != 0 {
			t.Fatalf("after a cancel, its key finds %+v", found)
		}
	}
	if lanes, err := f.Lanes(t.Context()); err != nil || len(lanes) != 0 {
		t.Errorf("the lanes are %+v, %v", lanes, err)
	}
}

func TestALostMessageCanBeCancelledBeforeItIsDue(t *testing.T) {
	f := newFixture(t, Options{}).start()
	must(t, f.Add(t.Context(), []delay.Message{message(1, noise(1, 1000))}))
	f.stop()
	path := f.overwrite(".blob")
	f.start()
	m, err := f.Get(t.Context(), id(1))
	if err != nil || m.State != delay.Waiting || !strings.Contains(m.Remark, path) {
		t.Fatalf("got %+v, %v", m, err)
	}
	f.change(id(1), delay.Change{Cancel: true})
	if left := f.scan(delay.Filter{}); len(left) != 0 {
		t.Errorf("%+v are left", left)
	}
}

func TestALostValueStartsAfresh(t *testing.T) {
	f := newFixture(t, Options{}).start()
	_, err := f.Swap(t.Context(), "ports", nil, noise(1, 1000))
	must(t, err)
	f.stop()
	f.overwrite(".blob")
	f.start()
	extend := func(old []byte) ([]byte, error) { return append(old, "new"...), nil }
	must(t, delay.Update(t.Context(), f, "ports", extend))
	if value, err := f.Load(t.Context(), "ports"); err != nil || string(value) != "new" {
		t.Errorf("got %q, %v", value, err)
	}
}

func TestADamagedTableStopsAddsButNotOtherLanes(t *testing.T) {
	f := newFixture(t, Options{}).start()
	other := delay.Lane{Broker: "broker-z", Topic: "orders"}
	messages := []delay.Message{{Entry: delay.Entry{ID: delay.MakeID(9000, other), Lane: other, Due: 1}}}
	for n := uint64(1); n <= 2000; n++ {
		messages = append(messages, message(n, noise(n, 200))) // too small for a blob file
	}
	must(t, f.Add(t.Context(), messages))
	f.stop()
	path := f.overwrite(".sst")
	f.start()

	all := delay.Window{Until: 9000, Messages: 9000, Bytes: 1 << 30}
	_, _, claimErr := f.Claim(t.Context(), f.term, lane, all)
	for _, err := range []error{claimErr, f.Add(t.Context(), []delay.Message{message(9001, nil)})} {
		if err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want the name of the file", err)
		}
	}
	claimed, _, err := f.Claim(t.Context(), f.term, other, all)
	if must(t, err); len(claimed) != 1 {
		t.Fatalf("claimed %d of the other lane", len(claimed))
	}
	f.settle(delay.Outcome{ID: claimed[0].ID, Fate: delay.Remove})
}
