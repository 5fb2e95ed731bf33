package delay

import (
	"context"
	"errors"
	"time"
)

// runTurn runs one turn, in a goroutine of its own.
func (s *Scheduler) runTurn(ctx context.Context, t *turn) {
	r := &report{head: never, resume: never}
	claimed, next, err := s.claim(ctx, t)
	if err == nil {
		s.deliverAsDue(ctx, t, claimed, r)
		err = s.settle(ctx, t.term, r.outcomes)
	}
	if next != 0 {
		r.full = next <= t.window.Until
		if t.ahead {
			next -= earlyStart.Milliseconds()
		}
		r.noteWaiting(next)
	}
	if err != nil {
		r.failed = true
		r.passed = Position{}
		r.noteWaiting(t.head)
	}

	s.mu.Lock()
	now := s.now()
	if err == nil && t.term == s.term {
		s.noteCopies(claimed, r.outcomes, now)
	}
	l := t.lane
	wasDown := l.lines.down != nil
	wasRefused := t.task.refusals.running
	s.queue.finish(t, r, now)
	down := l.lines.down != nil
	s.stats.add(t, r)
	if s.handingBack && s.queue.turns == 0 {
		signal(s.renew)
	}
	stats := s.stats
	s.mu.Unlock()
	signal(s.wakeLoop)

	log := s.cfg.Logger
	switch {
	case down && !wasDown && s.mayLog():
		log.Warn("a broker is not taking releases; its lanes back off", "broker", l.Broker, "reason", r.stopped.Remark)
	case wasDown && !down && s.mayLog():
		log.Info("a broker is answering releases again", "broker", l.Broker)
	case r.refused() && !wasRefused && s.mayLog():
		log.Warn("a release was refused and will be retried", "broker", l.Broker, "topic", l.Topic, "queue", l.Queue,
			"rerouted", t.task.elsewhere, "parks_after", FormatDuration(s.cfg.ParkAfter), "reason", r.stopped.Remark)
	}
	if r.parked > 0 && s.mayLog() {
		log.Error("parked a message that the broker refuses", "broker", l.Broker, "topic", l.Topic,
			"queue", l.Queue, "reason", r.parkedFor, "parked_so_far", stats.Parked)
	}
	if r.notKept > 0 {
		s.logGivenUp("no copies are kept", stats.GivenUp)
	}
}

func (st *Stats) add(t *turn, r *report) {
	st.Delivered += r.stored
	st.Parked += r.parked
	st.GivenUp += r.notKept
	if t.task.elsewhere {
		st.Rerouted += r.stored
	}
	if r.stopped != nil {
		st.BackOffs++
	}
}

func (s *Scheduler) mayLog() bool { return s.logRate.AllowN(time.Time{}.Add(s.cfg.Clock.Uptime()), 1) }

// claim also gives back the part of the turn's budget that it does not need.
func (s *Scheduler) claim(ctx context.Context, t *turn) ([]Message, int64, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	claimed, next, err := s.cfg.Store.Claim(ctx, t.term, t.lane.Lane, t.window)
	if err != nil {
		s.noteStoreFailure(err)
		return nil, 0, err
	}
	bytes := 0
	for i := range claimed {
		bytes += len(claimed[i].Payload)
	}
	s.mu.Lock()
	s.queue.charge(t, len(claimed), max(bytes, minTurnBytes))
	othersWait := len(s.queue.rotation) > 0
	s.mu.Unlock()
	if othersWait {
		signal(s.wakeLoop)
	}
	return claimed, next, nil
}

func (s *Scheduler) noteStoreFailure(err error) {
	if errors.Is(err, ErrNotLeader) {
		signal(s.renew)
	} else {
		s.noteStoreHealth(err)
	}
}

// deliverAsDue gives every claimed message an outcome. A turn that has read ahead sends several
// times, as its messages fall due.
func (s *Scheduler) deliverAsDue(ctx context.Context, t *turn, claimed []Message, r *report) {
	r.outcomes = make([]Outcome, 0, len(claimed))
	deadline := s.cfg.Clock.Uptime() + readAhead
	rest := claimed
	for len(rest) > 0 {
		rest = rest[s.deliver(ctx, t, rest, r):]
		if len(rest) == 0 || !t.ahead || r.stopped != nil || r.failed {
			break
		}
		if !s.await(t, rest[0].Due, deadline) {
			break
		}
	}
	for i := range rest {
		r.outcomes = append(r.outcomes, Outcome{ID: rest[i].ID, Fate: Return})
		r.noteWaiting(rest[i].Due)
	}
}

// await waits until a message is due, and reports whether the turn is to go on with it.
func (s *Scheduler) await(t *turn, due int64, deadline time.Duration) bool {
	now := s.now()
	wait := max(-now.since(due), 0)
	if now.up+wait > deadline { // the clock went back, or the broker is slow
		return false
	}
	select {
	case <-s.cfg.Clock.After(wait):
	case <-s.stopped:
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return t.lane.added >= due && !s.queue.paused[t.lane.Topic]
}

// deliver sends those of the messages that may go now, and returns how many it has given outcomes to.
func (s *Scheduler) deliver(ctx context.Context, t *turn, messages []Message, r *report) int {
	// The claim took time, in which the clock may have gone back or the lease run out.
	s.mu.Lock()
	before := s.now()
	r.failed = s.term != t.term || !s.leading(before)
	s.mu.Unlock()
	if r.failed {
		return 0
	}

	batch := Batch{Lane: t.lane.Lane, Elsewhere: t.task.elsewhere, Messages: make([]Message, 0, len(messages))}
	for _, m := range messages {
		if m.Due <= before.wall.UnixMilli() && (!batch.Elsewhere || !m.Pinned) {
			batch.Messages = append(batch.Messages, m)
		}
	}
	var results []Result
	now := before
	if len(batch.Messages) > 0 {
		results = s.cfg.Sink.Deliver(ctx, batch)
		if len(results) == 0 {
			results = []Result{{Status: Unavailable, Remark: "the sink gave no result", MaybeSent: true}}
		}
		results = results[:min(len(results), len(batch.Messages))]
		now = s.now()
		r.roundTrip = now.up - before.up
	}

	earlier := len(r.outcomes)
	j := decider{cfg: &s.cfg, keepsCopies: s.keeper != nil && s.cfg.KeepUnconfirmed > 0, turn: t, report: r, now: now}
	s.mu.Lock()
	decided := j.decide(messages, results)
	s.mu.Unlock()
	for i, o := range r.outcomes[earlier:] {
		if s.cfg.OnDelivered != nil && (o.Fate == Remove || o.Fate == Keep) {
			s.cfg.OnDelivered(&messages[i], now.since(messages[i].Due))
		}
	}
	return decided
}

// settle keeps trying: until it has succeeded the lane must not send again.
func (s *Scheduler) settle(ctx context.Context, term Term, outcomes []Outcome) error {
	var retry backOff
	for len(outcomes) > 0 {
		// Even a turn that was cut short records what it knows to be delivered.
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
		err := s.cfg.Store.Settle(attempt, term, outcomes)
		cancel()
		if err == nil || errors.Is(err, ErrNotLeader) {
			return err
		}
		s.noteStoreHealth(err)
		retry.extend(s.now(), maxSleep) // a longer wait could outlast the lease
		select {
		case <-s.cfg.Clock.After(retry.wait):
		case <-ctx.Done():
			return err
		}
	}
	return nil
}
