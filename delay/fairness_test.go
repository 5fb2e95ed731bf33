package delay_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

func lateness(f *fixture, deliveries []delivery, name string, due time.Duration) time.Duration {
	f.Helper()
	i := slices.IndexFunc(deliveries, func(d delivery) bool { return d.name == name })
	if i < 0 {
		f.Fatalf("%s was not delivered", name)
	}
	return deliveries[i].at - due
}

func TestABacklogDelaysOtherLanesByOneTurn(t *testing.T) {
	const turn = 10 * ms
	sameQueue := coupons
	sameQueue.Level = 2
	run(t, delay.Config{}, func(f *fixture) {
		f.setLatency(func(delay.Batch) time.Duration { return turn })
		for range 20 * delay.QueueFlight {
			f.add(coupons, "coupon", sec)
		}
		f.add(sameQueue, "retry", sec+15*ms)
		f.add(orders, "order", sec+15*ms)
		got := f.advance(2 * sec)
		if late := lateness(f, got, "order", sec+15*ms); late != turn {
			f.Errorf("another queue's message was %s late, want only its own send", late)
		}
		if late := lateness(f, got, "retry", sec+15*ms); late > 2*turn {
			f.Errorf("another level's message was %s late, want one turn's wait at most", late)
		}
		if len(got) != 20*delay.QueueFlight+2 {
			f.Errorf("delivered %d", len(got))
		}
	})
}

func TestABacklogTakesShortTurnsWhileItMakesOthersLate(t *testing.T) {
	const turn = 50 * ms
	body := strings.Repeat("x", 64<<10)
	for _, c := range []struct {
		broker  string
		queuing time.Duration
		short   int
	}{{"crowded", 25 * ms, 2}, {"only far away", 0, 8}} {
		run(t, delay.Config{}, func(f *fixture) {
			f.setLatency(func(b delay.Batch) time.Duration {
				if b.Lane == orders {
					return turn + c.queuing
				}
				return turn
			})
			for range 250 {
				f.add(coupons, body, sec)
			}
			f.add(orders, "order", sec+2*turn+ms)
			for _, step := range []struct {
				from time.Duration
				want int
			}{{sec + turn, 8}, {sec + 5*turn, c.short}, {2*sec + 2*turn, c.short}, {2*sec + 5*turn, 8}} {
				f.advance(step.from)
				if got := len(f.advance(step.from + turn)); got != step.want {
					f.Errorf("a broker that is %s: the turn at %s took %d messages of 64 KiB, want %d",
						c.broker, step.from, got, step.want)
				}
			}
		})
	}
}

func TestLanesTakeTurnsOnTheByteBudget(t *testing.T) {
	const turn, lanes = 10 * ms, 32
	large := strings.Repeat("x", 512<<10)
	run(t, delay.Config{}, func(f *fixture) {
		f.setLatency(func(delay.Batch) time.Duration { return turn })
		for n := range lanes * 20 {
			lane := coupons
			lane.Queue = int32(n % lanes)
			f.add(lane, large[:len(large)-n%2], sec)
		}
		f.add(orders, "order", sec+ms)
		first := f.advance(sec + turn)
		if len(first) != 8 {
			f.Errorf("%d messages of 512 KiB were in flight, want a broker's 4 MiB", len(first))
		}
		// Each of the lanes ahead of it has one turn, not the twenty that it needs.
		if late := lateness(f, f.advance(3*sec), "order", sec+ms); late > (lanes/8+1)*turn {
			f.Errorf("the small lane was %s late", late)
		}
	})
}

func TestAQueueHasBoundedFlightOverAllItsLevels(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.setLatency(func(b delay.Batch) time.Duration { return time.Duration(b.Lane.Level) * ms })
		for n := range 2000 {
			lane := orders
			lane.Level = 1 + n%5
			f.add(lane, "m", sec)
		}
		if got := f.advance(2 * sec); len(got) != 2000 || f.peak != delay.QueueFlight {
			f.Errorf("delivered %d with up to %d in flight, want 2000 and %d", len(got), f.peak, delay.QueueFlight)
		}
	})
}

func TestFrozenBrokersHoldUpOnlyTheirOwnLanes(t *testing.T) {
	large := strings.Repeat("x", 512<<10)
	run(t, delay.Config{}, func(f *fixture) {
		f.setLatency(func(b delay.Batch) time.Duration {
			if b.Lane.Broker == onB.Broker {
				return 0
			}
			return 10 * sec
		})
		for n := range 200 { // enough to use up the whole budget
			f.add(delay.Lane{Broker: strings.Repeat("f", 1+n%10), Topic: "t", Queue: int32(n), Level: 1}, large, sec)
		}
		f.add(onB, "healthy", 2*sec)
		f.expect(2*sec, "healthy")
	})
}
