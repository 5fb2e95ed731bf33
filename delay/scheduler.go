package delay

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// ErrStopped is returned by a [Scheduler] that has been stopped.
var ErrStopped = errors.New("the scheduler has stopped")

// Scheduler releases the messages of one [Store].
type Scheduler struct {
	cfg       Config
	rota      Rota       // nil unless the store is shared
	keeper    CopyKeeper // nil unless both the store and the sink can deal with copies
	confirmer Confirmer
	intake    intake

	wakeLoop      chan struct{} // makes the loop run
	renew         chan struct{} // renews the lease now
	copiesChanged chan struct{} // checks the copies now

	stop         context.CancelFunc
	stopped      <-chan struct{}
	abort        context.CancelFunc // ends turns that Stop can no longer wait for
	workers      sync.WaitGroup
	stopRenewing context.CancelFunc // ends the renewal of the lease, which outlasts the workers
	renewer      sync.WaitGroup

	// Only the renewer uses these two.
	cutOff     bool          // the last attempt to reach a shared store failed
	yieldUntil time.Duration // the uptime until which it does not take over the lease

	logRate    *rate.Limiter // thousands of lanes can fail together
	giveUpRate *rate.Limiter

	mu           *sync.Mutex // the group's; guards all below. Never held across I/O
	term         Term        // 0 while another owner leads
	leaseEnd     time.Duration
	handingBack  bool  // another owner is chosen: no turn starts, and the lease goes back after the last
	lanesKnown   bool  // every lane has been listed in this term
	wakeAt       int64 // when the loop will next look, in epoch milliseconds
	queue        *runQueue
	ledger       ledger
	copiesUnread bool // the store may have copies that the ledger lacks
	flushes      []chan struct{}
	flushCalls   uint64 // so far
	polledCalls  uint64 // flushCalls, when the last poll that succeeded began
	stats        Stats
}

// New starts a scheduler. It runs until [Scheduler.Stop].
func New(cfg Config) *Scheduler {
	cfg = cfg.withDefaults()
	running, stop := context.WithCancel(context.Background())
	turns, abort := context.WithCancel(context.Background())
	renewing, stopRenewing := context.WithCancel(context.Background())
	s := &Scheduler{
		cfg: cfg, mu: &cfg.Group.mu, intake: intake{arrived: make(chan struct{}, 1)},
		wakeLoop: make(chan struct{}, 1), renew: make(chan struct{}, 1), copiesChanged: make(chan struct{}, 1),
		stop: stop, stopped: running.Done(), abort: abort, stopRenewing: stopRenewing,
		logRate: rate.NewLimiter(1, 10), giveUpRate: rate.NewLimiter(rate.Every(time.Minute), 1),
	}
	s.queue = newRunQueue(&s.cfg, s.wakeLoop, setOf(cfg.Paused))
	s.ledger.cfg = &s.cfg
	s.rota, _ = cfg.Store.(Rota)
	s.confirmer, _ = cfg.Sink.(Confirmer)
	if s.confirmer != nil {
		s.keeper, _ = cfg.Store.(CopyKeeper)
	}
	s.workers.Go(func() { s.run(running, turns) })
	s.renewer.Go(func() { s.keepLease(renewing) })
	if s.keeper != nil {
		s.workers.Go(func() { s.watchCopies(running, turns) })
	}
	writers := committers
	if s.rota != nil {
		writers = 1 // the other shards keep the store busy, and larger groups cost it less
	}
	for range writers {
		s.workers.Go(func() { s.commit(turns) })
	}
	return s
}

// Stop starts no more deliveries, and waits for those in flight to be settled, so
// that nothing repeats. If ctx ends first, they are cancelled and may repeat. Stop then
// hands the lease back, and leaves the store open.
func (s *Scheduler) Stop(ctx context.Context) error {
	s.stop()
	defer s.abort()
	defer context.AfterFunc(ctx, s.abort)()
	s.workers.Wait()
	s.stopRenewing()
	s.renewer.Wait()
	s.mu.Lock()
	s.setTerm(0)
	s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := s.leave(ctx); err != nil { // nothing is lost by it
		s.cfg.Logger.Warn("cannot hand the lease back; it will run out",
			"within", FormatDuration(leaseTime), "error", err)
	}
	return nil
}

// Edit is [Store.Edit], and makes a new due time take effect at once.
func (s *Scheduler) Edit(ctx context.Context, id ID, change Change) (Entry, error) {
	was, err := s.cfg.Store.Edit(ctx, id, change)
	if err == nil {
		s.noteEdited(was, change)
	}
	return was, err
}

// EditIf is [ConditionalEditor.EditIf], and makes a new due time take effect at once. With
// a store that is not a ConditionalEditor it fails with [errors.ErrUnsupported].
func (s *Scheduler) EditIf(ctx context.Context, seen Entry, change Change) (Entry, error) {
	editor, ok := s.cfg.Store.(ConditionalEditor)
	if !ok {
		return Entry{}, fmt.Errorf("a conditional edit in a %T: %w", s.cfg.Store, errors.ErrUnsupported)
	}
	was, err := editor.EditIf(ctx, seen, change)
	if err == nil {
		s.noteEdited(was, change)
	}
	return was, err
}

func (s *Scheduler) noteEdited(was Entry, change Change) {
	if change.Cancel {
		return
	}
	moved := was
	moved.Lane.Level = change.Level
	moved.Due = change.Due
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteNew(&moved, s.now())
}

// SetPaused replaces the list of topics whose messages wait even when they are due.
// A turn that has begun is finished.
func (s *Scheduler) SetPaused(topics []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue.paused = setOf(topics)
	s.queue.replan(s.now())
	signal(s.wakeLoop)
	signal(s.renew) // polls leave out paused topics
}

func setOf(topics []string) map[string]bool {
	set := make(map[string]bool, len(topics))
	for _, topic := range topics {
		set[topic] = true
	}
	return set
}

// Flush rereads the clock, and returns once all that is due has been delivered,
// is parked or paused, or is backing off. Call it after moving an injected clock.
func (s *Scheduler) Flush(ctx context.Context) error {
	done := make(chan struct{})
	s.mu.Lock()
	s.flushes = append(s.flushes, done)
	s.flushCalls++
	s.mu.Unlock()
	signal(s.renew) // with the move, the lease may have run out, and far lanes may have come due
	select {
	case <-done:
		return nil
	case <-s.stopped:
		return ErrStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Stats returns the counters.
func (s *Scheduler) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Leading = s.leading(s.now())
	return stats
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (s *Scheduler) now() instant {
	return instant{wall: s.cfg.Clock.Now(), up: s.cfg.Clock.Uptime()}
}

// noteHead records a lane's head, as the store has told it. It needs s.mu.
func (s *Scheduler) noteHead(l LaneInfo, now instant) {
	// Whoever becomes leader starts from the store's list, so the others need not keep track.
	if s.term != 0 && l.Head != 0 {
		s.queue.noteHead(l.Lane, l.Head, now)
		s.wakeBy(l.Head)
	}
}

// noteNew records a message that has just been put in a lane. It needs s.mu.
func (s *Scheduler) noteNew(e *Entry, now instant) {
	if s.term != 0 && e.Due != 0 {
		s.queue.noteNew(e, now)
		s.wakeBy(e.Due)
	}
}

func (s *Scheduler) wakeBy(due int64) {
	if due < s.wakeAt {
		signal(s.wakeLoop)
	}
}

// run is the loop. It alone starts turns.
func (s *Scheduler) run(running, turns context.Context) {
	last := s.now()
	for running.Err() == nil {
		s.mu.Lock()
		now := s.now()
		s.noteClockStep(last, now)
		last = now
		sleep := s.dispatch(turns, now)
		s.mu.Unlock()

		select {
		case <-s.cfg.Clock.After(sleep):
		case <-s.wakeLoop:
		case hint := <-s.cfg.Store.Wake():
			s.mu.Lock()
			s.noteNew(&Entry{Lane: hint.Lane, Due: hint.Head}, s.now())
			s.mu.Unlock()
		case <-running.Done():
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue.leaveBudgets()
}

func (s *Scheduler) noteClockStep(last, now instant) {
	step := now.wall.Sub(last.wall) - (now.up - last.up)
	if step.Abs() < minStep {
		return
	}
	s.stats.ClockSteps++
	s.cfg.Logger.Warn("the wall clock stepped; due times follow it", "by", step.Round(time.Millisecond).String())
	s.queue.replan(now)
	signal(s.renew) // far lanes may have come due
}

// dispatch starts every turn that is due and fits, and returns how long to sleep.
func (s *Scheduler) dispatch(ctx context.Context, now instant) time.Duration {
	s.wakeAt = DueAt(now.wall.Add(maxSleep))
	if !s.leading(now) || s.handingBack {
		s.queue.leaveBudgets()
		return maxSleep
	}
	s.queue.applyBrokerHealth(now)
	s.queue.enqueueDue(now)
	for t := s.queue.nextTurn(now); t != nil; t = s.queue.nextTurn(now) {
		t.term = s.term
		s.workers.Go(func() { s.runTurn(ctx, t) })
	}
	polled := len(s.flushes) - int(s.flushCalls-s.polledCalls) // the later calls wait for the next poll
	if polled > 0 && s.lanesKnown && s.queue.idle() {
		for _, done := range s.flushes[:polled] {
			close(done)
		}
		s.flushes = s.flushes[polled:]
	}
	s.wakeAt = min(s.wakeAt, s.queue.nextWake(now))
	return min(maxSleep, -now.since(s.wakeAt))
}
