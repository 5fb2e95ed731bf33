package delay_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

var keeping = delay.Config{KeepUnconfirmed: time.Hour}

// keepTwo has two messages answered Unconfirmed, after one second. It returns the first.
func keepTwo(f *fixture) (first delay.ID) {
	f.answerAll(delay.Unconfirmed)
	first = f.add(orders, "1", sec)
	f.add(orders, "2", sec)
	f.expect(sec, "1", "2")
	f.setAnswer(nil)
	return first
}

func (f *fixture) expectEnds(confirmed, resent, givenUp int64) {
	f.Helper()
	st := f.Stats()
	if got, want := [3]int64{st.Confirmed, st.Resent, st.GivenUp}, [3]int64{confirmed, resent, givenUp}; got != want {
		f.Errorf("confirmed, resent and given up: %v, want %v", got, want)
	}
}

func (f *fixture) restart() {
	f.Helper()
	if err := f.Stop(f.Context()); err != nil {
		f.Fatal(err)
	}
	f.Scheduler = delay.New(f.cfg)
}

func TestACopyIsKeptUntilItIsConfirmedAndItsLaneFlows(t *testing.T) {
	run(t, keeping, func(f *fixture) {
		first := keepTwo(f)
		f.add(orders, "3", 2*sec)
		f.expect(2*sec, "3")
		f.expect(time.Minute)
		if m := f.expectState(first, delay.UnconfirmedCopy); !strings.HasPrefix(m.Remark, "about 1") {
			f.Errorf("its remark is %q", m.Remark)
		}
		if _, err := f.Edit(f.Context(), first, delay.Change{Cancel: true}); !errors.Is(err, delay.ErrTooLate) {
			f.Errorf("a cancel got %v", err)
		}
		f.setVerdict(delay.Remove)
		f.expect(time.Minute + sec)
		f.expectState(first, 0)
		f.expectEnds(2, 0, 0)
	})
}

func TestCopiesThatMayBeLostAreSentAgainInOrder(t *testing.T) {
	for name, meddle := range map[string]func(*fixture){
		"at once":         func(*fixture) {},
		"after a restart": (*fixture).restart,
		"after the store has failed": func(f *fixture) {
			f.store.fail(errors.New("broken"))
			f.setVerdict(delay.Return)
			f.expect(3 * sec)
			f.store.fail(nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, keeping, func(f *fixture) {
				first := keepTwo(f)
				meddle(f)
				f.setVerdict(delay.Return)
				f.expect(f.elapsed()+2*sec, "1", "2")
				f.expect(time.Minute)
				f.expectState(first, 0)
				f.expectEnds(0, 2, 0)
			})
		})
	}
}

func TestACopyIsGivenUpOnTimeThoughTheSchedulerRestarts(t *testing.T) {
	run(t, keeping, func(f *fixture) {
		first := keepTwo(f)
		f.expect(40 * time.Minute)
		f.restart()
		f.expect(time.Hour)
		f.expectState(first, delay.UnconfirmedCopy)
		f.expect(time.Hour + 2*sec)
		f.expectState(first, 0)
		f.expectEnds(0, 0, 2)
	})
}

func TestTheOldestCopiesAreGivenUpBeyondTheByteLimit(t *testing.T) {
	run(t, delay.Config{KeepUnconfirmed: time.Hour, KeepUnconfirmedBytes: 1 << 20}, func(f *fixture) {
		f.answerAll(delay.Unconfirmed)
		var ids []delay.ID
		for n := range 5 {
			ids = append(ids, f.add(orders, strings.Repeat("x", 300<<10+n), time.Duration(n+1)*sec))
		}
		f.advance(5 * sec)
		for n, want := range []delay.State{0, 0, delay.UnconfirmedCopy, delay.UnconfirmedCopy, delay.UnconfirmedCopy} {
			f.expectState(ids[n], want)
		}
		f.expectEnds(0, 0, 2)
	})
}

func TestWithoutCopiesAnUnconfirmedMessageIsCountedAndGone(t *testing.T) {
	for name, change := range map[string]func(*delay.Config){
		"switched off":             func(cfg *delay.Config) { cfg.KeepUnconfirmed = 0 },
		"in a store that has none": func(cfg *delay.Config) { cfg.Store = struct{ delay.Store }{cfg.Store} },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, keeping, func(f *fixture) {
				change(&f.cfg)
				f.restart()
				first := keepTwo(f)
				f.expectState(first, 0)
				f.expectEnds(0, 0, 2)
			})
		})
	}
}
