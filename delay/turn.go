package delay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"
)

// take runs one turn, in a goroutine of its own.
func (s *Scheduler) take(ctx context.Context, t *turn) {
	r := report{head: t.head, failed: true}
	if claimed, next, err := s.claim(ctx, t); err == nil {
		var outcomes []Outcome
		if len(claimed) > 0 {
			t.first = claimed[0].Due
		}
		t.full = next != 0 && next <= t.window.Until
		outcomes, r = s.deliverAsDue(ctx, t, claimed)
		if next != 0 && t.ahead {
			next -= headStart.Milliseconds()
		}
		if next != 0 {
			r.head = min(r.head, next)
		}
		if err := s.settle(ctx, t.term, outcomes); err != nil {
			r.head, r.failed = t.head, true
		}
	}

	s.mu.Lock()
	l := t.lane
	wasDown, wasRefused := l.broker.down.on, l.refused.on
	s.board.finish(t, r, s.now())
	down, refused := l.broker.down.on, l.refused.on
	if r.stopped != nil {
		s.stats.BackOffs++
	}
	if s.yielding && s.board.turns == 0 {
		signal(s.renew)
	}
	s.mu.Unlock()
	signal(s.poke)

	switch log := s.cfg.Logger; {
	case down && !wasDown && s.mayLog():
		log.Warn("a broker is not taking releases; its lanes back off", "broker", l.Broker, "reason", r.stopped.Remark)
	case wasDown && !down && s.mayLog():
		log.Info("a broker is answering releases again", "broker", l.Broker)
	case refused && !wasRefused && s.mayLog():
		log.Warn("a release was refused and will be retried", "broker", l.Broker, "topic", l.Topic, "queue", l.Queue,
			"parks_after", FormatDuration(s.cfg.ParkAfter), "reason", r.stopped.Remark)
	}
}

func (s *Scheduler) mayLog() bool { return s.logRate.AllowN(time.Time{}.Add(s.cfg.Clock.Uptime()), 1) }

// claim also gives back what the turn was charged and does not need.
func (s *Scheduler) claim(ctx context.Context, t *turn) ([]Message, int64, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	claimed, next, err := s.cfg.Store.Claim(ctx, t.term, t.lane.Lane, t.window)
	if err != nil {
		if errors.Is(err, ErrNotLeader) {
			signal(s.renew)
		} else {
			s.noteStoreHealth(err)
		}
		return nil, 0, err
	}
	bytes := 0
	for i := range claimed {
		bytes += len(claimed[i].Payload)
	}
	s.mu.Lock()
	s.board.charge(t, len(claimed), max(bytes, minTurnBytes))
	queued := len(s.board.rotation) > 0
	s.mu.Unlock()
	if queued {
		signal(s.poke)
	}
	return claimed, next, nil
}

// deliverAsDue is deliver, again and again while a turn that has read ahead has more to wait for.
func (s *Scheduler) deliverAsDue(ctx context.Context, t *turn, claimed []Message) (all []Outcome, total report) {
	for deadline := s.cfg.Clock.Uptime() + readAhead; ; {
		outcomes, r := s.deliver(ctx, t, claimed)
		r.answered, r.took = r.answered || total.answered, r.took || total.took
		r.late, r.trip = max(r.late, total.late), cmp.Or(r.trip, total.trip)
		done := slices.IndexFunc(outcomes, func(o Outcome) bool { return o.Fate == Return })
		if !t.ahead || done < 0 || r.stopped != nil || r.failed || !s.await(t, claimed[done].Due, deadline) {
			return append(all, outcomes...), r
		}
		all, total, claimed = append(all, outcomes[:done]...), r, claimed[done:]
	}
}

// await reports whether a turn is to go on with a message, once that is due.
func (s *Scheduler) await(t *turn, due int64, deadline time.Duration) bool {
	now := s.now()
	wait := max(time.UnixMilli(due).Sub(now.wall), 0)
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
	// A head no later than the turn's first message is old news from the store, and no addition.
	return !s.board.paused[t.lane.Topic] && (t.lane.head >= due || t.lane.head <= t.first)
}

// deliver sends what may go, and decides the fate of every claimed message.
func (s *Scheduler) deliver(ctx context.Context, t *turn, claimed []Message) ([]Outcome, report) {
	// The claim took time, in which the clock may have gone back or the lease run out.
	s.mu.Lock()
	now := s.now()
	r := report{head: never, failed: s.term != t.term || !s.leading(now)}
	s.mu.Unlock()

	batch := Batch{Lane: t.lane.Lane, Elsewhere: t.elsewhere, Messages: make([]Message, 0, len(claimed))}
	for _, m := range claimed {
		if !r.failed && m.Due <= now.wall.UnixMilli() && (!t.elsewhere || !m.Pinned) {
			batch.Messages = append(batch.Messages, m)
		}
	}
	var results []Result
	if len(batch.Messages) > 0 {
		if results = s.cfg.Sink.Deliver(ctx, batch); len(results) == 0 {
			results = []Result{{Status: Unavailable, Remark: "the sink gave no result"}}
		}
	}

	sent := now.up
	if now = s.now(); len(results) > 0 {
		r.trip = now.up - sent
	}
	outcomes := make([]Outcome, len(claimed))
	for i := range claimed {
		m := &claimed[i]
		outcomes[i].ID = m.ID
		overtaken := t.elsewhere && m.Pinned
		if !overtaken && len(results) > 0 && r.stopped == nil {
			outcomes[i], results = s.judge(t, m, results[0], now, &r), results[1:]
		}
		if outcomes[i].Fate == Return && !overtaken {
			r.head = min(r.head, m.Due)
		} else if r.head == never {
			r.passed = m.Position()
		}
	}
	s.count(t, claimed, outcomes, now)
	return outcomes, r
}

func (s *Scheduler) judge(t *turn, m *Message, result Result, now instant, r *report) Outcome {
	r.answered = r.answered || result.Status != Unavailable
	// A message is given up on once its lane has been refused for the whole period,
	// and it has been due for as long: so a backlog is parked together, not one
	// message every period.
	givenUp := t.refused.on && !r.took && now.up-t.refused.since >= s.cfg.ParkAfter &&
		now.wall.Sub(time.UnixMilli(m.Due)) >= s.cfg.ParkAfter
	switch {
	case result.Status == Delivered:
		r.took, r.late = true, max(r.late, now.wall.Sub(time.UnixMilli(m.Due)))
		return Outcome{ID: m.ID, Fate: Remove}
	case t.elsewhere: // only its own broker's word parks a message
	case result.Status == Rejected, result.Status == Refused && givenUp:
		return Outcome{ID: m.ID, Fate: Park, Remark: result.Remark}
	}
	r.stopped = &result
	return Outcome{ID: m.ID, Fate: Return}
}

func (s *Scheduler) count(t *turn, claimed []Message, outcomes []Outcome, now instant) {
	var delivered, parked int64
	var remark string
	for i, o := range outcomes {
		switch o.Fate {
		case Remove:
			delivered++
			if s.cfg.OnDelivered != nil {
				s.cfg.OnDelivered(&claimed[i], now.wall.Sub(time.UnixMilli(claimed[i].Due)))
			}
		case Park:
			parked, remark = parked+1, o.Remark
		case Return:
		}
	}
	s.mu.Lock()
	s.stats.Delivered += delivered
	s.stats.Parked += parked
	if t.elsewhere {
		s.stats.Rerouted += delivered
	}
	total := s.stats.Parked
	s.mu.Unlock()
	if parked > 0 && s.mayLog() {
		s.cfg.Logger.Error("parked a message that the broker refuses", "broker", t.lane.Broker, "topic", t.lane.Topic,
			"queue", t.lane.Queue, "reason", remark, "parked_so_far", total)
	}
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
		retry.extend(s.now())
		select {
		case <-s.cfg.Clock.After(min(retry.wait, maxSleep)): // a longer wait could outlast the lease
		case <-ctx.Done():
			return err
		}
	}
	return nil
}
