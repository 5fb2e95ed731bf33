package delay_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

// steppingClock is the fake clock of a synctest bubble, with a wall that can be set.
type steppingClock struct {
	delay.Clock
	step atomic.Int64
}

func (c *steppingClock) Now() time.Time { return c.Clock.Now().Add(time.Duration(c.step.Load())) }

// delivery is one message as the sink took it.
type delivery struct {
	name      string
	lane      delay.Lane
	at        time.Duration // on the wall clock, since the start
	elsewhere bool
}

// fixture is a scheduler on a fake clock. Time passes only in advance.
type fixture struct {
	*testing.T
	*delay.Scheduler
	store *memoryStore
	clock *steppingClock
	start time.Time
	cfg   delay.Config

	mu        sync.Mutex
	count     uint64
	answer    func(b delay.Batch, name string) delay.Status // nil delivers everything
	latency   func(delay.Batch) time.Duration
	delivered []delivery
	reported  int
	busy      map[delay.Lane]int // messages being delivered
	peak      int                // of those, for one queue
	attempts  []time.Duration
	verdict   delay.Fate // on every unconfirmed copy
}

var (
	orders  = delay.Lane{Broker: "a", Topic: "orders", Level: 1}
	coupons = delay.Lane{Broker: "a", Topic: "coupons", Level: 18}
	onB     = delay.Lane{Broker: "b", Topic: "orders", Level: 1}
)

func run(t *testing.T, cfg delay.Config, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{
			T: t, clock: &steppingClock{Clock: delay.SystemClock()}, busy: map[delay.Lane]int{}, verdict: delay.Keep,
		}
		f.store, f.start = newMemoryStore(f.clock), f.clock.Now()
		cfg.Store, cfg.Sink, cfg.Clock, cfg.Logger = f.store, f, f.clock, slog.New(slog.DiscardHandler)
		f.cfg, f.Scheduler = cfg, delay.New(cfg)
		defer func() {
			if err := f.Stop(context.Background()); err != nil {
				t.Error(err)
			}
		}()
		synctest.Wait()
		test(f)
	})
}

func (f *fixture) elapsed() time.Duration { return f.clock.Now().Sub(f.start) }

// Deliver also checks the rules that hold for every batch. A slow answer may have been stored.
func (f *fixture) Deliver(ctx context.Context, b delay.Batch) []delay.Result {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.busy[b.Lane] > 0 {
		f.Errorf("lane %v has two batches in flight", b.Lane)
	}
	f.busy[b.Lane], f.attempts = len(b.Messages), append(f.attempts, f.elapsed())
	defer delete(f.busy, b.Lane)
	flying := 0
	for lane, n := range f.busy {
		if lane.Level = b.Lane.Level; lane == b.Lane {
			flying += n
		}
	}
	f.peak = max(f.peak, flying)
	for _, m := range b.Messages {
		if early := time.UnixMilli(m.Due).Sub(f.clock.Now()); early > 0 || b.Elsewhere && m.Pinned {
			f.Errorf("%s is sent %s early; pinned %t, elsewhere %t", m.Payload, early, m.Pinned, b.Elsewhere)
		}
	}
	if f.latency != nil {
		wait := f.latency(b)
		f.mu.Unlock()
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
		if f.mu.Lock(); ctx.Err() != nil {
			return []delay.Result{{Status: delay.Unavailable}}
		}
	}

	var results []delay.Result
	for _, m := range b.Messages {
		status := delay.Delivered
		if f.answer != nil {
			status = f.answer(b, string(m.Payload))
		}
		result := delay.Result{Status: status, Remark: "about " + string(m.Payload), MaybeSent: f.latency != nil}
		result.Moved = string(m.Payload) == "moved"
		if sender, _, signed := strings.Cut(string(m.Payload), ":"); signed {
			result.Sender = sender
		}
		results = append(results, result)
		if status == delay.Delivered || status == delay.Unconfirmed {
			f.delivered = append(f.delivered, delivery{string(m.Payload), b.Lane, f.elapsed(), b.Elsewhere})
		} else if status != delay.Rejected {
			break
		}
	}
	return results
}

func (f *fixture) Confirm(string, time.Duration) delay.Fate {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.verdict
}

func (f *fixture) setVerdict(verdict delay.Fate) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.verdict = verdict
}

// answerAll gives every message the same answer.
func (f *fixture) answerAll(status delay.Status) {
	f.setAnswer(func(delay.Batch, string) delay.Status { return status })
}

func (f *fixture) setAnswer(answer func(b delay.Batch, name string) delay.Status) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answer = answer
}

func (f *fixture) setLatency(latency func(delay.Batch) time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.latency = latency
}

// add holds a message until a time since the start. A name that ends in "!" is pinned.
// What comes before a colon in a name is its sender.
func (f *fixture) add(lane delay.Lane, name string, due time.Duration) delay.ID {
	f.Helper()
	f.count++
	e := delay.Entry{
		ID: delay.MakeID(f.count, lane), Lane: lane, Due: delay.DueAt(f.start.Add(due)),
		Pinned: name[len(name)-1] == '!',
	}
	if err := f.Add(f.Context(), delay.Message{Entry: e, Payload: []byte(name)}); err != nil {
		f.Fatal(err)
	}
	return e.ID
}

// advance lets time pass until the wall clock shows a time since the start, and
// returns what has been delivered since the last call.
func (f *fixture) advance(to time.Duration) []delivery {
	<-time.After(to - f.elapsed())
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	fresh := f.delivered[f.reported:]
	f.reported = len(f.delivered)
	return fresh
}

// attemptTimes returns when the sink was called.
func (f *fixture) attemptTimes() []time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.attempts)
}

func (f *fixture) expect(at time.Duration, want ...string) {
	f.Helper()
	var got []string
	for _, d := range f.advance(at) {
		if d.elsewhere {
			d.name += " elsewhere"
		}
		got = append(got, d.name)
	}
	if !slices.Equal(got, want) {
		f.Fatalf("at %s: delivered %q, want %q", at, got, want)
	}
}

func (f *fixture) expectState(id delay.ID, want delay.State) delay.Message {
	f.Helper()
	m, err := f.store.Get(f.Context(), id)
	if err != nil && (want != 0 || !errors.Is(err, delay.ErrNotFound)) || m.State != want {
		f.Fatalf("at %s: state %d and error %v, want state %d", f.elapsed(), m.State, err, want)
	}
	return m
}
