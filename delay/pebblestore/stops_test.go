package pebblestore

import (
	"slices"
	"testing"

	"github.com/tminus-mq/tminus/delay"
)

func (f *fixture) expectMaybeSent(when string, want ...uint64) {
	f.t.Helper()
	var got []uint64
	for _, e := range f.scan(delay.Filter{}) {
		if e.MaybeSent {
			got = append(got, e.ID.Sequence())
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		f.t.Fatalf("%s: %v may have been sent, want %v", when, got, want)
	}
}

func TestAnUncleanStopMarksWhatMayHaveBeenInFlight(t *testing.T) {
	ways := map[string]func(*fixture){"a crash": (*fixture).crash, "unsettled flights": (*fixture).stop}
	for name, stop := range ways {
		t.Run(name, func(t *testing.T) {
			clock := &stoppedClock{}
			clock.now.Store(100)
			f := newFixture(t, Options{Clock: clock}).start()
			f.add(1, 2, 3, 4, 120, 121, 500)
			f.claim(120)
			f.settle(delay.Outcome{ID: id(1), Fate: delay.Park})
			stop(f)
			f.start()
			f.expectMaybeSent("after the stop", 2, 3, 4, 120)

			f.add(5) // overdue, as an import can be
			f.change(id(1), delay.Change{Due: 1})
			f.change(id(2), delay.Change{Due: 9000})
			f.claim(3)
			f.settle(delay.Outcome{ID: id(1)}, delay.Outcome{ID: id(3), Fate: delay.Park})
			f.expectMaybeSent("after edits", 2, 3, 4, 120)

			clock.now.Store(200)
			f.stop()
			f.start()
			f.expectMaybeSent("after a clean stop", 2, 3, 4, 120)

			f.crash()
			f.start()
			f.expectMaybeSent("after another crash", 1, 2, 3, 4, 5, 120, 121)

			clock.now.Store(50)
			f.crash()
			f.start()
			f.expectMaybeSent("after a crash and a step of the clock", 1, 2, 3, 4, 5, 120, 121)
		})
	}
}

func TestACleanStopMarksNothing(t *testing.T) {
	f := newFixture(t, Options{}).start()
	f.add(1, 2)
	f.claim(1)
	f.settle(delay.Outcome{ID: id(1)})
	f.stop()
	f.start()
	f.expectMaybeSent("after the stop")
}

// The bytes are what format 2 adds.
func TestStoredLayoutOfStops(t *testing.T) {
	m := message(5, []byte("body"))
	m.MaybeSent = true
	for _, c := range []struct{ got, want string }{
		{string(appendRecord(nil, &m, 3)), "\x06\x03\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00body"},
		{string(stops{count: 3, horizon: 7, open: true}.encode()), "\x03\x00\x00\x00\x00\x00\x00\x00\x07\x01"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
