package delay_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

// freezeBrokerA makes it take ten seconds over every request, and then give no answer.
func freezeBrokerA(f *fixture) {
	f.setAnswer(brokerADown)
	f.setLatency(func(b delay.Batch) time.Duration {
		if b.Lane.Broker == "a" && !b.Elsewhere {
			return 10 * sec
		}
		return 0
	})
}

func refuse(prefix string) func(delay.Batch, string) delay.Status {
	return func(_ delay.Batch, name string) delay.Status {
		if strings.HasPrefix(name, prefix) {
			return delay.Refused
		}
		return delay.Delivered
	}
}

func TestAllLanesOfAFrozenBrokerAreRerouted(t *testing.T) {
	const lanes = 256
	run(t, delay.Config{RerouteAfter: 30 * sec}, func(f *fixture) {
		freezeBrokerA(f)
		for n := range int32(lanes) {
			f.add(delay.Lane{Broker: "a", Topic: "orders", Queue: n, Level: 1}, "m", sec)
		}
		f.expect(31*sec - ms)
		if got := len(f.advance(31 * sec)); got < lanes-1 {
			f.Errorf("%d were rerouted on time, want all but the probe's", got)
		}
		f.advance(41 * sec)
		if got := f.Stats().Rerouted; got != lanes {
			f.Errorf("%d were rerouted, want %d", got, lanes)
		}
	})
}

func TestADeadBrokerIsProbedOnceAndNotOnceALane(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.setAnswer(brokerADown)
		for n := range int32(500) {
			f.add(delay.Lane{Broker: "a", Topic: "orders", Queue: n, Level: 1}, "m", sec)
		}
		f.expect(10 * sec)
		before := len(f.attemptTimes())
		f.expect(70 * sec)
		if probes := len(f.attemptTimes()) - before; probes != 60 {
			f.Errorf("%d probes in a minute, want one a second", probes)
		}
		f.setAnswer(nil)
		if got := len(f.advance(71 * sec)); got != 500 {
			f.Errorf("%d went within a second of its return, want all", got)
		}
	})
}

func TestOneLaneThatAlwaysHangsDoesNotKeepItsBrokerDown(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.setLatency(func(b delay.Batch) time.Duration {
			return map[delay.Lane]time.Duration{coupons: 10 * sec}[b.Lane]
		})
		f.setAnswer(func(b delay.Batch, _ string) delay.Status {
			return map[delay.Lane]delay.Status{coupons: delay.Unavailable, orders: delay.Delivered}[b.Lane]
		})
		f.add(coupons, "hangs", sec)
		f.add(orders, "after the probe", 12*sec)
		f.add(orders, "on time", 25*sec)
		f.expect(22*sec, "after the probe")
		f.expect(25*sec, "on time")
	})
}

func TestMessagesThatTheSinkRejectsDoNotEndAnOutage(t *testing.T) {
	run(t, delay.Config{RerouteAfter: 30 * sec}, func(f *fixture) {
		f.setAnswer(func(b delay.Batch, name string) delay.Status {
			if name == "unreadable" {
				return delay.Rejected
			}
			return brokerADown(b, name)
		})
		f.add(orders, "good", sec)
		for n := range 5 {
			f.add(coupons, "unreadable", time.Duration(n+1)*10*sec)
		}
		f.expect(31*sec, "good elsewhere")
	})
}

func TestRefusalsDoNotEndTheOutageOfABrokerThatStoresNothing(t *testing.T) {
	run(t, delay.Config{RerouteAfter: 30 * sec}, func(f *fixture) {
		f.setAnswer(func(b delay.Batch, name string) delay.Status {
			if name == "bad:1" {
				return delay.Refused
			}
			return brokerADown(b, name)
		})
		f.add(orders, "good", sec)
		f.add(coupons, "bad:1", 2*sec)
		f.expect(31*sec, "good elsewhere")
	})
}

func TestALaneKeepsItsPlaceForTheProbeWhileItReroutes(t *testing.T) {
	const hanging = 16
	run(t, delay.Config{RerouteAfter: 30 * sec}, func(f *fixture) {
		f.setLatency(func(b delay.Batch) time.Duration {
			return map[bool]time.Duration{true: 10 * sec}[b.Lane.Topic == "hangs" && !b.Elsewhere]
		})
		f.setAnswer(func(b delay.Batch, _ string) delay.Status {
			return map[bool]delay.Status{true: delay.Unavailable, false: delay.Delivered}[b.Lane.Topic == "hangs"]
		})
		for n := range int32(hanging) {
			f.add(delay.Lane{Broker: "a", Topic: "hangs", Queue: n, Level: 1}, "m", sec)
		}
		f.add(orders, "pinned!", time.Minute)
		for n := range 300 { // each gives the lane's detour a turn
			f.add(orders, "free", time.Minute+time.Duration(n+1)*sec)
		}
		lateness(f, f.advance(time.Minute+hanging*11*sec), "pinned!", time.Minute)
	})
}

func TestAnotherBrokersFailureSaysNothingOfTheLanesOwn(t *testing.T) {
	run(t, delay.Config{RerouteAfter: 30 * sec}, func(f *fixture) {
		f.setAnswer(func(_ delay.Batch, name string) delay.Status {
			return map[bool]delay.Status{true: delay.Unavailable, false: delay.Delivered}[name == "moved"]
		})
		for n := range int32(16) {
			f.add(delay.Lane{Broker: "a", Topic: "static", Queue: n, Level: 1}, "moved", sec)
		}
		f.add(orders, "home", time.Minute)
		f.expect(time.Minute, "home")
	})
}

func TestRefusedMessagesHoldALaneUpForTenMinutesInAll(t *testing.T) {
	for name, bad := range map[string]string{"of one account": "bad:", "of twenty": "bad%d:", "of none": "bad%d"} {
		t.Run(name, func(t *testing.T) {
			run(t, delay.Config{}, func(f *fixture) {
				f.setAnswer(refuse("bad"))
				var good []string
				for n := range 20 {
					good = append(good, fmt.Sprint("good:", n))
					f.add(orders, strings.Replace(bad, "%d", fmt.Sprint(n), 1), sec)
					f.add(orders, good[n], sec)
				}
				f.expect(10 * time.Minute)
				f.expect(10*time.Minute+6*sec, good...)
				if parked := f.Stats().Parked; parked != 20 {
					f.Errorf("%d are parked, want 20", parked)
				}
			})
		})
	}
}

func TestAnAccountThatWasGivenUpHoldsNothingUpUntilItIsAcceptedAgain(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.setAnswer(refuse("bad:"))
		f.add(orders, "bad:first", sec)
		later := f.add(orders, "bad:later", 20*time.Minute)
		f.add(orders, "good:1", 20*time.Minute)
		f.expect(20*time.Minute, "good:1")
		f.expectState(later, delay.Parked)

		f.setAnswer(nil)
		f.add(orders, "bad:restored", 21*time.Minute)
		f.expect(21*time.Minute, "bad:restored")
		f.setAnswer(refuse("bad:"))
		again := f.add(orders, "bad:again", 22*time.Minute)
		f.expect(31 * time.Minute)
		f.expectState(again, delay.Waiting)
	})
}

func TestARefusalThatPassesLeavesTheNextItsWholeTime(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.setAnswer(refuse("first"))
		f.add(orders, "first", sec)
		second := f.add(orders, "second", sec)
		f.expect(9 * time.Minute)
		f.setAnswer(refuse("second"))
		f.expect(18*time.Minute, "first")
		f.expectState(second, delay.Waiting)
	})
}

func TestADetourPassesOverWhatIsRefusedAndComesBackToIt(t *testing.T) {
	run(t, delay.Config{RerouteAfter: sec}, func(f *fixture) {
		f.setAnswer(func(b delay.Batch, name string) delay.Status {
			if !b.Elsewhere {
				return delay.Unavailable
			}
			return refuse("bad:")(b, name)
		})
		bad := f.add(orders, "bad:1", sec)
		f.add(orders, "good:1", sec)
		f.expect(10 * time.Minute)
		f.expect(10*time.Minute+7*sec, "good:1 elsewhere")
		f.expectState(bad, delay.Waiting)
		f.setAnswer(brokerADown)
		f.expect(21*time.Minute, "bad:1 elsewhere")
	})
}

func TestADetourFindsAMessageThatIsMovedBehindIt(t *testing.T) {
	run(t, delay.Config{RerouteAfter: sec}, func(f *fixture) {
		f.setAnswer(brokerADown)
		f.add(orders, "pinned!", 5*sec)
		moved := f.add(orders, "moved", time.Hour)
		f.expect(time.Minute)
		_, err := f.Edit(f.Context(), moved, delay.Change{Due: f.start.Add(sec).UnixMilli(), Level: orders.Level})
		if err != nil {
			f.Fatal(err)
		}
		f.expect(time.Minute, "moved elsewhere")
	})
}

func TestAMessageRemembersThatItMayHaveBeenSent(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		f.setAnswer(brokerADown)
		refused := f.add(orders, "no connection", sec)
		f.expect(2 * sec)
		if f.expectState(refused, delay.Waiting).MaybeSent {
			f.Error("a message that never left is marked")
		}
		freezeBrokerA(f)
		f.expect(5 * sec)
		f.SetPaused([]string{orders.Topic})
		f.expect(20 * sec)
		if was, err := f.Edit(f.Context(), refused, delay.Change{Cancel: true}); err != nil || !was.MaybeSent {
			f.Errorf("the cancel returned %+v and %v", was, err)
		}
	})
}

func TestShardsShareABrokersBudgetFairly(t *testing.T) {
	const turn, shards, lanes = 10 * ms, 4, 16
	large := make([]byte, 512<<10)
	run(t, delay.Config{Group: new(delay.Group)}, func(f *fixture) {
		f.setLatency(func(delay.Batch) time.Duration { return turn })
		for shard := range shards {
			cfg := f.cfg
			cfg.Store = newMemoryStore(f.clock)
			s := delay.New(cfg)
			defer func() { _ = s.Stop(context.Background()) }()
			for n := range lanes * 20 {
				lane := delay.Lane{Broker: "a", Topic: fmt.Sprint(shard), Queue: int32(n % lanes), Level: 1}
				e := delay.Entry{ID: delay.MakeID(uint64(n), lane), Lane: lane, Due: delay.DueAt(f.start.Add(sec))}
				if err := s.Add(f.Context(), delay.Message{Entry: e, Payload: large}); err != nil {
					f.Fatal(err)
				}
			}
		}
		f.add(orders, "order", sec+ms)
		if first := f.advance(sec + turn); len(first) != 8 {
			f.Errorf("%d messages of 512 KiB were in flight, want a broker's 4 MiB", len(first))
		}
		if late := lateness(f, f.advance(5*sec), "order", sec+ms); late > 2*turn {
			f.Errorf("a quiet shard's message was %s late", late)
		}
	})
}

// A store that stalls can add a message after its due time, and so behind what a detour has passed over.
func TestADetourKeepsTheOrderOfAMessageThatIsAddedBehindIt(t *testing.T) {
	run(t, delay.Config{RerouteAfter: sec}, func(f *fixture) {
		f.setAnswer(brokerADown)
		f.setLatency(func(b delay.Batch) time.Duration { return map[bool]time.Duration{true: sec}[b.Elsewhere] })
		f.add(orders, "first!", sec)
		f.add(orders, "slow", 10*sec)
		f.add(orders, "pinned!", 10*sec)
		f.add(orders, "last", 10*sec+900*ms)
		f.expect(10*sec + 500*ms)
		f.add(orders, "late", 9*sec) // while the detour's turn is running
		f.expect(13*sec, "slow elsewhere", "late elsewhere", "last elsewhere")
	})
}

func TestATurnThatReadsAheadGivesWayToAMessageThatIsAddedLate(t *testing.T) {
	run(t, delay.Config{ReadAhead: func(delay.Lane) bool { return true }}, func(f *fixture) {
		f.add(orders, "first", 10*sec)
		f.add(orders, "last", 10*sec+15*ms)
		f.expect(10*sec+5*ms, "first")
		f.add(orders, "late", 9*sec)
		f.expect(11*sec, "late", "last")
	})
}
