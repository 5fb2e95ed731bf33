package delay_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

// indexedStore counts the lanes that it gives a scheduler.
type indexedStore struct {
	*memoryStore
	delay.LaneIndex // a scheduler needs no totals
	listed          atomic.Int64
	slowness        atomic.Int64 // of DueLanes, as a duration
}

func (s *indexedStore) Lanes(ctx context.Context) ([]delay.LaneInfo, error) {
	lanes, err := s.memoryStore.Lanes(ctx)
	s.listed.Add(int64(len(lanes)))
	return lanes, err
}

func (s *indexedStore) DueLanes(ctx context.Context, until int64, except []string, _ int) ([]delay.LaneInfo, error) {
	<-time.After(time.Duration(s.slowness.Load()))
	lanes, err := s.memoryStore.Lanes(ctx)
	lanes = slices.DeleteFunc(lanes, func(l delay.LaneInfo) bool {
		return l.Held == 0 || l.Head > until || slices.Contains(except, l.Lane.Topic)
	})
	s.listed.Add(int64(len(lanes)))
	return lanes, err
}

// runIndexed starts a scheduler on a store that has an index, and that holds a message in each of some lanes.
func runIndexed(t *testing.T, lanes int32, test func(*fixture, *indexedStore)) {
	run(t, delay.Config{}, func(f *fixture) {
		for queue := range lanes {
			f.add(delay.Lane{Broker: "a", Topic: "idle", Queue: queue, Level: 1}, "idle", time.Hour)
		}
		if err := f.Stop(f.Context()); err != nil {
			t.Fatal(err)
		}
		store := &indexedStore{memoryStore: f.store}
		f.cfg.Store = store
		f.Scheduler = delay.New(f.cfg)
		f.expect(0)
		test(f, store)
	})
}

// addUnseen holds a message that the scheduler is not told of, as when a hint is lost.
func (f *fixture) addUnseen(lane delay.Lane, name string, due time.Duration) {
	f.count++
	e := delay.Entry{ID: delay.MakeID(f.count, lane), Lane: lane, Due: delay.DueAt(f.start.Add(due))}
	if err := f.store.Add(f.Context(), []delay.Message{{Entry: e, Payload: []byte(name)}}); err != nil {
		f.Fatal(err)
	}
}

func TestLanesWithNothingToSendAreListedOnceInATerm(t *testing.T) {
	const lanes = 100
	runIndexed(t, lanes, func(f *fixture, store *indexedStore) {
		f.SetPaused([]string{coupons.Topic})
		f.add(coupons, "paused", sec)
		f.expect(time.Minute)
		if listed := store.listed.Load(); listed != lanes {
			f.Errorf("%d lanes were listed in a minute, want %d", listed, lanes)
		}
	})
}

func TestAMessageWhoseHintWasLostIsStillOnTime(t *testing.T) {
	runIndexed(t, 1, func(f *fixture, _ *indexedStore) {
		const due = 10500 * time.Millisecond
		f.addUnseen(orders, "unseen", due)
		f.expect(due - time.Millisecond)
		f.expect(due, "unseen")

		f.SetPaused([]string{coupons.Topic})
		f.addUnseen(coupons, "paused", due)
		f.expect(due + 5*sec)
		f.SetPaused(nil)
		f.expect(due+5*sec, "paused")
	})
}

func TestFarLanesAreForgottenAndStillOnTime(t *testing.T) {
	runIndexed(t, 100, func(f *fixture, _ *indexedStore) {
		const far = 2*time.Minute + 500*time.Millisecond
		f.add(orders, "near", sec)
		f.add(orders, "far", far)
		f.add(coupons, "farther", far+sec)
		f.expect(sec, "near")
		if known := f.KnownLanes(); known != 0 {
			f.Errorf("the scheduler remembers %d lanes that have nothing due for minutes", known)
		}

		f.expect(far - 30*sec)
		f.add(orders, "behind", far+10*sec) // the lane comes back with this one as its head
		f.expect(far - time.Millisecond)
		f.expect(far, "far")
		f.expect(far+sec, "farther")
		f.expect(far+10*sec, "behind")
	})
}

func TestFlushWaitsForFarLanes(t *testing.T) {
	runIndexed(t, 3, func(f *fixture, store *indexedStore) {
		store.slowness.Store(int64(100 * time.Millisecond))
		f.clock.step.Store(int64(time.Hour))
		if err := f.Flush(f.Context()); err != nil {
			f.Fatal(err)
		}
		f.expect(f.elapsed(), "idle", "idle", "idle")
	})
}

func TestFarLanesAreOnTimeWhenPollsAreSlow(t *testing.T) {
	runIndexed(t, 0, func(f *fixture, store *indexedStore) {
		store.slowness.Store(int64(1800 * time.Millisecond))
		const far, step = 2 * time.Minute, 250 * time.Millisecond
		due := map[int32]time.Duration{}
		for queue := range int32(12) {
			lane := orders
			lane.Queue = queue
			due[queue] = far + time.Duration(queue)*step
			f.add(lane, "far", due[queue])
		}
		delivered := f.advance(far + 10*sec)
		if len(delivered) != len(due) {
			f.Errorf("%d were delivered, want %d", len(delivered), len(due))
		}
		for _, d := range delivered {
			if late := d.at - due[d.lane.Queue]; late > 0 {
				f.Errorf("queue %d is %s late", d.lane.Queue, late)
			}
		}
	})
}

func TestLaterFlushesDoNotHoldUpAnEarlierOne(t *testing.T) {
	runIndexed(t, 1, func(f *fixture, store *indexedStore) {
		store.slowness.Store(int64(100 * time.Millisecond))
		ctx, cancel := context.WithTimeout(f.Context(), 10*sec)
		defer cancel()
		go func() {
			for ctx.Err() == nil {
				<-time.After(70 * time.Millisecond)
				go func() { _ = f.Flush(ctx) }() // the last ones are cancelled
			}
		}()
		if err := f.Flush(ctx); err != nil {
			f.Errorf("after %s: %v", f.elapsed(), err)
		}
		cancel()
		<-time.After(sec)
	})
}
