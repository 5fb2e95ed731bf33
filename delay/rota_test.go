package delay_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

// sharedStore is one process's way to the fixture's store, with a rota that the test sets.
type sharedStore struct {
	*memoryStore
	chosen, withdrawn, silent atomic.Bool
	changes                   chan struct{}
}

var errSilent = errors.New("no answer")

func (s *sharedStore) hang() error {
	if !s.silent.Load() {
		return nil
	}
	time.Sleep(2 * sec)
	return errSilent
}

func (s *sharedStore) Stand(_ context.Context, _ string, ttl time.Duration) (bool, error) {
	s.withdrawn.Store(ttl == 0)
	return s.chosen.Load(), s.hang()
}

func (s *sharedStore) Add(ctx context.Context, messages []delay.Message) error {
	if err := s.hang(); err != nil {
		return err
	}
	return s.memoryStore.Add(ctx, messages)
}

func (s *sharedStore) Changes() <-chan struct{} { return s.changes }

func (s *sharedStore) choose(chosen bool) {
	s.chosen.Store(chosen)
	s.changes <- struct{}{}
	synctest.Wait()
}

type process struct {
	*delay.Scheduler
	store *sharedStore
}

// runPair has two processes share a store. The first is chosen; additions go through the second.
func runPair(t *testing.T, cfg delay.Config, test func(f *fixture, first, second process)) {
	run(t, cfg, func(f *fixture) {
		if err := f.Stop(f.Context()); err != nil {
			t.Fatal(err)
		}
		var pair [2]process
		for i := range pair {
			cfg, store := f.cfg, &sharedStore{memoryStore: f.store, changes: make(chan struct{})}
			cfg.Store = store
			pair[i] = process{delay.New(cfg), store}
			defer func() { _ = pair[i].Stop(context.Background()) }()
		}
		f.Scheduler = pair[1].Scheduler
		pair[0].store.choose(true)
		test(f, pair[0], pair[1])
	})
}

func expectLeaders(f *fixture, first, second process, want [2]bool) {
	f.Helper()
	if got := [2]bool{first.Stats().Leading, second.Stats().Leading}; got != want {
		f.Fatalf("at %s: leading %v, want %v", f.elapsed(), got, want)
	}
}

func TestAHandOverWaitsForWhatIsInFlight(t *testing.T) {
	for name, leave := range map[string]func(process){
		"to a newcomer": func(p process) { p.store.choose(false) },
		"at a stop":     func(p process) { go func() { _ = p.Stop(context.Background()) }() },
	} {
		t.Run(name, func(t *testing.T) {
			runPair(t, delay.Config{}, func(f *fixture, first, second process) {
				f.setLatency(func(b delay.Batch) time.Duration {
					return map[delay.Lane]time.Duration{orders: 8 * sec}[b.Lane] // longer than a lease
				})
				f.add(orders, "slow", 2*sec)
				f.add(coupons, "due meanwhile", 4*sec)
				f.expect(3*sec + 100*ms)
				leave(first)
				second.store.choose(true)

				f.expect(10*sec - ms)
				expectLeaders(f, first, second, [2]bool{true, false})
				f.expect(10*sec+100*ms, "slow", "due meanwhile")
				expectLeaders(f, first, second, [2]bool{false, true})
				f.expect(time.Minute)
				if a, b := first.Stats().Delivered, second.Stats().Delivered; a != 1 || b != 1 {
					f.Errorf("they delivered %d and %d, want one each", a, b)
				}
			})
		})
	}
}

func TestAStopHandsOverAtOnce(t *testing.T) {
	runPair(t, delay.Config{}, func(f *fixture, first, second process) {
		if err := first.Stop(f.Context()); err != nil || !first.store.withdrawn.Load() {
			f.Fatalf("Stop returned %v; withdrawn %t", err, first.store.withdrawn.Load())
		}
		second.store.choose(true)
		expectLeaders(f, first, second, [2]bool{false, true})
	})
}

func TestALeaderThatIsCutOffStopsBeforeItsHeirStarts(t *testing.T) {
	runPair(t, delay.Config{}, func(f *fixture, first, second process) {
		f.add(orders, "m", 4500*ms)
		f.expect(100 * ms)
		first.store.silent.Store(true)
		second.store.choose(true)
		f.expect(4 * sec)
		expectLeaders(f, first, second, [2]bool{false, false})
		f.expect(5*sec - ms)
		f.expect(5*sec+200*ms, "m")
	})
}

func TestAfterAnOutageTheLastLeaderGetsTimeToComeBack(t *testing.T) {
	runPair(t, delay.Config{}, func(f *fixture, first, second process) {
		first.store.silent.Store(true)
		second.store.silent.Store(true)
		second.store.chosen.Store(true)
		f.expect(10 * sec)
		second.store.silent.Store(false)
		f.expect(11*sec + 400*ms)
		expectLeaders(f, first, second, [2]bool{false, false})
		f.expect(14 * sec)
		expectLeaders(f, first, second, [2]bool{false, true})
	})
}

func TestAdditionsDoNotQueueForASilentStore(t *testing.T) {
	runPair(t, delay.Config{}, func(f *fixture, _, second process) {
		second.store.silent.Store(true)
		refuse := func(count int, within time.Duration) {
			f.Helper()
			start, errs := f.elapsed(), make(chan error)
			for n := range uint64(count) {
				go func() {
					errs <- f.Add(f.Context(),
						delay.Message{Entry: delay.Entry{ID: delay.MakeID(n, orders), Lane: orders, Due: 1}})
				}()
			}
			for range count {
				if err := <-errs; !errors.Is(err, errSilent) || f.elapsed()-start > within {
					f.Errorf("got %v after %s", err, f.elapsed()-start)
				}
			}
		}
		refuse(2000, 2*sec)
		f.expect(4 * sec)
		refuse(1, 0)

		second.store.silent.Store(false)
		f.expect(7 * sec)
		f.add(orders, "m", 9*sec)
		f.expect(9*sec, "m")
	})
}

func TestWhatAnotherProcessAddsBehindAPinnedMessageIsRerouted(t *testing.T) {
	runPair(t, delay.Config{RerouteAfter: 3 * sec}, func(f *fixture, _, _ process) {
		f.setAnswer(func(b delay.Batch, _ string) delay.Status {
			return map[bool]delay.Status{true: delay.Delivered, false: delay.Unavailable}[b.Elsewhere]
		})
		f.add(orders, "pinned!", sec)
		f.add(orders, "first", 2*sec)
		f.expect(10*sec, "first elsewhere")
		f.add(orders, "second", 12*sec)
		f.expect(12*sec, "second elsewhere")
	})
}
