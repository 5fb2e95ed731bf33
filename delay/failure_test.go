package delay_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

func brokerADown(b delay.Batch, _ string) delay.Status {
	if b.Lane.Broker == "a" && !b.Elsewhere {
		return delay.Unavailable
	}
	return delay.Delivered
}

func TestBacksOffUpToFiveSecondsForEver(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.setAnswer(brokerADown)
		id := f.add(orders, "1", sec)
		f.add(orders, "2", sec)
		f.expect(time.Hour)
		f.expectState(id, delay.Waiting)
		var waits []time.Duration
		for i := 1; i < len(f.attemptTimes()); i++ {
			waits = append(waits, f.attemptTimes()[i]-f.attemptTimes()[i-1])
		}
		want := []time.Duration{50 * ms, 100 * ms, 200 * ms, 400 * ms, 800 * ms, 1600 * ms, 3200 * ms, 5 * sec}
		if !slices.Equal(slices.Compact(waits), want) {
			f.Errorf("waited %v, want %v", slices.Compact(waits), want)
		}
		f.setAnswer(nil)
		f.expect(time.Hour+5*sec, "1", "2")
	})
}

func TestOneAnswerEndsTheWaitOfAllABrokersLanes(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.setAnswer(brokerADown)
		f.add(orders, "stuck", sec)
		f.expect(time.Minute)
		f.setAnswer(nil)
		f.add(coupons, "fresh", time.Minute)
		f.expect(time.Minute, "fresh", "stuck")
	})
}

func TestReroutesWhatIsNotPinned(t *testing.T) {
	run(t, delay.Config{RerouteAfter: 30 * sec}, func(f *fixture) {
		f.setAnswer(brokerADown)
		var pinned []string
		for range delay.QueueFlight + 1 { // more than one claim of them stands in the way
			pinned = append(pinned, "first!")
			f.add(orders, "first!", sec)
		}
		f.add(orders, "free", sec)
		f.add(orders, "second!", 2*sec)
		f.add(orders, "later", 44*sec)
		f.add(coupons, "other lane", 50*sec)
		f.expect(31*sec - ms)
		f.expect(31*sec, "free elsewhere")
		f.expect(44*sec, "later elsewhere")
		f.expect(50*sec, "other lane elsewhere") // the outage is the broker's, so it does not wait again

		f.setAnswer(nil)
		f.add(orders, "third!", 51*sec)
		f.expect(56*sec, append(pinned, "second!", "third!")...)
		f.add(orders, "home", 57*sec)
		f.expect(57*sec, "home")
		if got := f.Stats().Rerouted; got != 3 {
			f.Errorf("counted %d rerouted, want 3", got)
		}
	})
}

func TestAnotherBrokersRefusalParksNothing(t *testing.T) {
	run(t, delay.Config{RerouteAfter: sec}, func(f *fixture) {
		f.setAnswer(func(b delay.Batch, _ string) delay.Status {
			if b.Elsewhere {
				return delay.Rejected
			}
			return delay.Unavailable
		})
		f.add(orders, "1", sec)
		f.add(orders, "2", sec)
		f.expect(20 * time.Minute)
		f.setAnswer(nil)
		if got := f.advance(21 * time.Minute); len(got) != 2 || got[0].name != "1" {
			f.Errorf("delivered %v, want both in order", got)
		}
	})
}

func TestARejectedMessageIsParkedAtOnce(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.setAnswer(func(_ delay.Batch, name string) delay.Status {
			if name == "bad" {
				return delay.Rejected
			}
			return delay.Delivered
		})
		f.add(orders, "before", sec)
		bad := f.add(orders, "bad", sec)
		f.add(orders, "after", sec)
		f.expect(sec, "before", "after")
		f.setAnswer(nil)
		f.expect(10 * time.Minute)
		if m := f.expectState(bad, delay.Parked); m.Remark != "about bad" || f.Stats().Parked != 1 {
			f.Errorf("remark %q, %d counted", m.Remark, f.Stats().Parked)
		}
	})
}

func TestARefusedBacklogIsParkedAfterTenMinutes(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.setAnswer(func(delay.Batch, string) delay.Status { return delay.Refused })
		first, second, young := f.add(orders, "1", sec), f.add(orders, "2", sec), f.add(orders, "young", 5*time.Minute)
		f.expect(10 * time.Minute)
		f.expectState(first, delay.Waiting)
		f.expect(10*time.Minute + 6*sec)
		f.expectState(first, delay.Parked)
		f.expectState(second, delay.Parked)
		f.expect(14 * time.Minute)
		f.expectState(young, delay.Waiting) // it gets its own ten minutes
		f.setAnswer(nil)
		f.expect(14*time.Minute+5*sec, "young")
	})
}

func TestAnOutageDoesNotCountTowardsParking(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.answerAll(delay.Refused)
		id := f.add(orders, "m", sec)
		f.expect(time.Minute)
		f.answerAll(delay.Unavailable)
		f.expect(20 * time.Minute)
		f.answerAll(delay.Refused)
		f.expect(29 * time.Minute)
		f.expectState(id, delay.Waiting)
	})
}

func TestALaneWaitsForItsOutcomeToBeStored(t *testing.T) {
	broken := errors.New("broken")
	run(t, delay.Config{}, func(f *fixture) {
		f.setLatency(func(delay.Batch) time.Duration { return 10 * ms })
		f.add(orders, "1", sec)
		f.add(orders, "2", 2*sec)
		f.expect(sec + ms)
		f.store.fail(broken)
		f.expect(time.Minute, "1")
		if err := f.Add(f.Context(),
			delay.Message{Entry: delay.Entry{ID: delay.MakeID(99, orders), Due: 1}}); !errors.Is(err, broken) {
			f.Errorf("Add returned %v", err)
		}
		if err := f.Stats().StoreError; !errors.Is(err, broken) {
			f.Errorf("the store's health is %v", err)
		}
		f.store.fail(nil)
		f.expect(time.Minute+6*sec, "2")
		if err := f.Stats().StoreError; err != nil {
			f.Errorf("the store's health is still %v", err)
		}
	})
}

func TestStopSettlesWhatIsInFlight(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.setLatency(func(delay.Batch) time.Duration { return 500 * ms })
		f.add(orders, "flying", sec)
		f.add(orders, "waiting", sec+ms)
		f.expect(sec + 2*ms)
		if err := f.Stop(f.Context()); err != nil {
			f.Fatal(err)
		}
		f.expect(1500*ms, "flying")
		if err := f.Add(f.Context(),
			delay.Message{Entry: delay.Entry{ID: delay.MakeID(99, orders), Due: 1}}); !errors.Is(err,
			delay.ErrStopped) {
			f.Errorf("Add returned %v", err)
		}
		f.Scheduler = delay.New(f.cfg) // it need not wait out the lease
		f.expect(2*sec, "waiting")
		f.expect(time.Minute)
	})
}

func TestStopGivesUpAtItsDeadlineAndLosesNothing(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.setLatency(func(delay.Batch) time.Duration { return time.Hour })
		id := f.add(orders, "m", sec)
		f.expect(sec)
		ctx, cancel := context.WithTimeout(f.Context(), sec)
		defer cancel()
		if err := f.Stop(ctx); !errors.Is(err, context.DeadlineExceeded) || f.elapsed() != 2*sec {
			f.Errorf("Stop returned %v at %s", err, f.elapsed())
		}
		f.expectState(id, delay.Waiting)
	})
}

func TestOnlyTheLeaderReleases(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		leader := f.Scheduler
		f.Scheduler = delay.New(f.cfg)
		f.add(orders, "found by polling", 100*ms)
		f.add(orders, "after the hand-over", 10*sec)
		f.expect(sec, "found by polling")
		if err := leader.Stop(f.Context()); err != nil {
			f.Fatal(err)
		}
		f.expect(10*sec, "after the hand-over")
		if first, second := leader.Stats().Delivered, f.Stats().Delivered; first != 1 || second != 1 {
			f.Errorf("they delivered %d and %d, want one each", first, second)
		}
	})
}
