package delay_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

const (
	ms  = time.Millisecond
	sec = time.Second
)

func TestReleasesOnceAndNeverEarly(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.add(orders, "later", 7300*ms)
		id := f.add(orders, "sooner", 1500*ms)
		f.add(orders, "between milliseconds", 2*sec+time.Microsecond)
		f.expect(1500*ms - time.Nanosecond)
		f.expect(1500*ms, "sooner")
		f.expectState(id, 0)
		f.expect(2001*ms - time.Nanosecond)
		f.expect(2001*ms, "between milliseconds")
		f.expect(7299 * ms)
		f.expect(7300*ms, "later")
		f.expect(time.Minute)
	})
}

func TestAnEarlierMessageCutsTheSleepShort(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.add(orders, "far", time.Hour)
		f.expect(100 * ms)
		f.add(orders, "near", 103*ms)
		f.add(onB, "overdue", 50*ms)
		f.expect(100*ms, "overdue")
		f.expect(103*ms, "near")
	})
}

func TestALaneIsOrderedByDueTimeAndThenArrival(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.setLatency(func(delay.Batch) time.Duration { return 10 * ms })
		var want []string
		f.add(orders, "last", sec+ms)
		for n := range 3 * delay.QueueFlight {
			want = append(want, fmt.Sprint(n))
			f.add(orders, want[n], sec)
		}
		f.expect(2*sec, append(want, "last")...)
		if len(f.attemptTimes()) != 4 {
			f.Errorf("%d requests, want 4 batches", len(f.attemptTimes()))
		}
	})
}

func TestFollowsTheClockForward(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.add(orders, "passed", 30*time.Minute)
		f.add(orders, "ahead", time.Hour+10*sec)
		f.clock.step.Add(int64(time.Hour))
		f.expect(time.Hour+sec, "passed")
		f.expect(time.Hour + 10*sec - ms)
		f.expect(time.Hour+10*sec, "ahead")
		if steps := f.Stats().ClockSteps; steps != 1 {
			f.Errorf("counted %d steps, want 1", steps)
		}
	})
}

func TestFollowsTheClockBack(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.add(orders, "m", 500*ms)
		f.expect(400 * ms)
		f.clock.step.Add(int64(-time.Minute)) // while the timer for it is running
		f.expect(499 * ms)
		f.expect(500*ms, "m")
		if steps := f.Stats().ClockSteps; steps != 1 {
			f.Errorf("counted %d steps, want 1", steps)
		}
	})
}

func TestRereadsTheClockAfterClaiming(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		_ = f.store.do(func() error {
			f.store.onClaim = func() {
				f.store.onClaim = nil
				f.clock.step.Add(int64(-5 * sec))
			}
			return nil
		})
		id := f.add(orders, "m", sec)
		f.expect(sec) // the wall reached it, and went back
		f.expectState(id, delay.Waiting)
		f.expect(999 * ms)
		f.expect(sec, "m")
	})
}

func TestAStepBackDoesNotStretchABackOff(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.setAnswer(func(delay.Batch, string) delay.Status { return delay.Unavailable })
		f.add(orders, "m", sec)
		f.expect(2 * time.Minute)
		f.clock.step.Add(int64(-time.Minute))
		f.setAnswer(nil)
		f.expect(time.Minute+5*sec, "m")
	})
}

func TestReschedulingTakesEffectAtOnce(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		sooner, later, never := f.add(coupons, "sooner", time.Hour), f.add(orders, "later", sec), f.add(orders, "never",
			sec)
		for id, change := range map[delay.ID]delay.Change{
			sooner: {Due: f.start.Add(20 * ms).UnixMilli(), Level: 1},
			later:  {Due: f.start.Add(3 * sec).UnixMilli(), Level: 2},
			never:  {Cancel: true},
		} {
			if _, err := f.Edit(f.Context(), id, change); err != nil {
				f.Fatal(err)
			}
		}
		f.expect(20*ms, "sooner")
		f.expect(3*sec - ms)
		f.expect(3*sec, "later")
	})
}

func TestFlushWaitsForWhatIsDue(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.setLatency(func(delay.Batch) time.Duration { return 10 * ms })
		for range delay.QueueFlight + 1 {
			f.add(orders, "due", time.Minute)
		}
		f.add(orders, "not due", time.Hour)
		f.clock.step.Add(int64(time.Minute))
		if err := f.Flush(f.Context()); err != nil {
			f.Fatal(err)
		}
		if got, took := f.Stats().Delivered, f.elapsed()-time.Minute; got != delay.QueueFlight+1 || took != 20*ms {
			f.Errorf("Flush returned after %s with %d delivered, want two batches", took, got)
		}
	})
}

func TestAnIdleLaneIsLeftAlone(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.add(orders, "m", time.Hour)
		f.expect(time.Minute)
		if f.store.claims != 0 {
			f.Errorf("%d claims before anything was due", f.store.claims)
		}
	})
}

func TestAPausedTopicWaitsAndOthersGoOn(t *testing.T) {
	run(t, delay.Config{Paused: []string{"coupons"}}, func(f *fixture) {
		waiting := f.add(coupons, "coupon-1", time.Second)
		f.add(coupons, "coupon-2", 2*time.Second)
		f.add(orders, "order-1", 3*time.Second)
		f.add(orders, "order-2", 2*time.Minute)
		f.expect(time.Minute, "order-1")
		f.expectState(waiting, delay.Waiting)
		f.SetPaused([]string{"orders"})
		f.expect(time.Minute, "coupon-1", "coupon-2")
		f.expect(time.Hour)
		f.SetPaused(nil)
		f.expect(time.Hour, "order-2")
	})
}

func TestReadingAheadSharesClaimsAndIsNeverEarly(t *testing.T) {
	run(t, delay.Config{ReadAhead: func(l delay.Lane) bool { return l == coupons }}, func(f *fixture) {
		for n := range 100 {
			f.add(coupons, "coupon", time.Minute+time.Duration(n)*4*ms)
		}
		for n, d := range f.advance(time.Hour) {
			if want := time.Minute + time.Duration(n)*4*ms; d.at != want {
				f.Fatalf("message %d went at %s, want %s", n, d.at, want)
			}
		}
		if len(f.delivered) != 100 || f.store.claims > 25 {
			f.Errorf("%d went in %d claims, want 100 in 25 at most", len(f.delivered), f.store.claims)
		}
	})
}

func TestReadingAheadGivesWay(t *testing.T) {
	const first = 1500 * ms // between two readings of the list of lanes
	for name, c := range map[string]struct {
		meddle func(*fixture)
		want   []string
	}{
		"to an earlier message": {
			func(f *fixture) { f.add(orders, "between", first+10*ms) }, []string{"between", "second"},
		},
		"to a pause":          {func(f *fixture) { f.SetPaused([]string{"orders"}) }, nil},
		"to a clock set back": {func(f *fixture) { f.clock.step.Store(int64(-time.Hour)) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, delay.Config{ReadAhead: func(delay.Lane) bool { return true }}, func(f *fixture) {
				f.add(orders, "first", first)
				second := f.add(orders, "second", first+15*ms)
				f.expect(first+ms, "first")
				f.expectState(second, delay.InFlight)
				c.meddle(f)
				if f.expect(f.elapsed()+time.Second, c.want...); c.want == nil {
					f.expectState(second, delay.Waiting)
				}
			})
		})
	}
}
