package delay

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"
)

// keepLease takes, renews or hands back the lease once a second. It also looks for lanes that are due.
func (s *Scheduler) keepLease(ctx context.Context) {
	var changes <-chan struct{}
	if s.rota != nil {
		changes = s.rota.Changes()
	}
	for ctx.Err() == nil {
		began := s.cfg.Clock.Uptime()
		pause := maxSleep
		err := s.poll(ctx)
		if err != nil {
			pause = quickPoll
		}
		if errors.Is(err, ErrNotLeader) {
			err = nil
		}
		s.noteStall(err, s.cfg.Clock.Uptime()-began)
		s.noteStoreHealth(err)
		select {
		case <-s.cfg.Clock.After(pause):
		case <-s.renew:
		case <-changes:
		case <-ctx.Done():
		}
	}
}

// poll returns [ErrNotLeader] if this scheduler should lead, and cannot yet.
func (s *Scheduler) poll(ctx context.Context) (err error) {
	// Stop does not cancel it: a cancelled renewal could reach the store after the lease was handed back.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()

	chosen := true
	if s.rota != nil {
		if chosen, err = s.rota.Stand(ctx, s.cfg.Owner, candidateTime); err != nil {
			s.cutOff = true
			return err
		}
		if s.cutOff {
			s.cutOff = false
			s.yieldUntil = s.cfg.Clock.Uptime() + leaderGrace
		}
	}
	s.mu.Lock()
	s.handingBack = !chosen
	held := s.term != 0
	drained := s.queue.turns == 0
	if !chosen && drained {
		s.setTerm(0)
	}
	s.mu.Unlock()

	switch {
	case chosen && !held && s.cfg.Clock.Uptime() < s.yieldUntil:
		return ErrNotLeader
	case chosen, held && !drained:
		return s.lead(ctx)
	case held:
		return s.handBack(ctx)
	}
	return nil
}

func (s *Scheduler) lead(ctx context.Context) error {
	asked := s.cfg.Clock.Uptime()
	term, err := s.cfg.Store.Lead(ctx, s.cfg.Owner, leaseTime)
	if errors.Is(err, ErrNotLeader) {
		term = 0
	} else if err != nil {
		return err
	}
	s.mu.Lock()
	s.setTerm(term)
	s.leaseEnd = asked + leaseTime - leaseMargin
	flushCalls := s.flushCalls
	s.mu.Unlock()
	if term == 0 {
		return ErrNotLeader
	}

	// From here on additions are noted, so the list misses nothing.
	lanes, err := s.readLanes(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	now := s.now()
	for _, l := range lanes {
		s.noteHead(l, now)
		if s.rota != nil {
			s.queue.recheckDetour(l.Lane, now)
		}
		if l.Unconfirmed > 0 && !s.lanesKnown {
			s.copiesUnread = true
			signal(s.copiesChanged)
		}
	}
	s.lanesKnown = true
	s.polledCalls = flushCalls
	s.mu.Unlock()
	signal(s.wakeLoop)
	return nil
}

// readLanes returns every lane at the start of a term. After that it is only for what the scheduler has
// forgotten or has not been told of, so it needs only the lanes that fall due before the next reading.
func (s *Scheduler) readLanes(ctx context.Context) ([]LaneInfo, error) {
	s.mu.Lock()
	known := s.lanesKnown
	paused := s.queue.paused // it is replaced, and never changed
	s.mu.Unlock()
	index, ok := s.cfg.Store.(LaneIndex)
	if !known || !ok {
		return s.cfg.Store.Lanes(ctx)
	}
	until := DueAt(s.cfg.Clock.Now().Add(pollAhead))
	return index.DueLanes(ctx, until, slices.Sorted(maps.Keys(paused)), math.MaxInt)
}

// setTerm begins a term, or with 0 ends one. It needs s.mu.
func (s *Scheduler) setTerm(term Term) {
	if term == s.term {
		return
	}
	s.term = term
	s.lanesKnown = false
	// Another leader changes the lanes and the copies, so what is known of them is dropped.
	s.ledger.clear()
	s.copiesUnread = false
	if s.queue.turns == 0 {
		s.queue.leaveBudgets()
		s.queue = newRunQueue(&s.cfg, s.wakeLoop, s.queue.paused)
	}
	if s.rota != nil && term != 0 {
		s.cfg.Logger.Info("leading", "term", uint64(term))
	} else if s.rota != nil {
		s.cfg.Logger.Info("no longer leading")
	}
}

func (s *Scheduler) handBack(ctx context.Context) error {
	if _, err := s.cfg.Store.Lead(ctx, s.cfg.Owner, 0); !errors.Is(err, ErrNotLeader) {
		return err
	}
	return nil
}

// leave withdraws from the rota first, so that the next owner is already chosen when the lease is free.
func (s *Scheduler) leave(ctx context.Context) error {
	if s.rota != nil {
		if _, err := s.rota.Stand(ctx, s.cfg.Owner, 0); err != nil {
			return err
		}
	}
	return s.handBack(ctx)
}

// noteStall keeps additions from piling up in front of a store that does not answer.
func (s *Scheduler) noteStall(err error, took time.Duration) {
	if took < stallTime {
		err = nil
	}
	s.intake.setRefusal(err)
}

// leading needs s.mu.
func (s *Scheduler) leading(now instant) bool { return s.term != 0 && now.up < s.leaseEnd }

func (s *Scheduler) noteStoreHealth(err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	s.mu.Lock()
	s.stats.StoreError = err
	s.mu.Unlock()
	s.cfg.Outage.note(s, err)
}
