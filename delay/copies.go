package delay

import (
	"context"
	"time"
)

// noteCopies adds to the ledger the copies that a turn has stored. It needs s.mu.
func (s *Scheduler) noteCopies(claimed []Message, outcomes []Outcome, now instant) {
	first := s.ledger.bytes == 0
	for i, o := range outcomes {
		if o.Fate == Keep {
			s.ledger.add(o.ID, len(claimed[i].Payload), o.Remark, now)
		}
	}
	if s.ledger.bytes > 0 && (first || s.ledger.overBudget()) {
		signal(s.copiesChanged)
	}
}

// watchCopies resolves unconfirmed copies, while this scheduler leads.
func (s *Scheduler) watchCopies(running, turns context.Context) {
	for running.Err() == nil {
		var again <-chan time.Time
		if rest, found := s.checkCopies(turns); found {
			again = s.cfg.Clock.After(rest)
		}
		select {
		case <-again:
		case <-s.copiesChanged:
		case <-running.Done():
		}
	}
}

// checkCopies does one step of the work. It reports whether there are copies, and if so, how long to wait.
func (s *Scheduler) checkCopies(ctx context.Context) (rest time.Duration, found bool) {
	s.mu.Lock()
	now := s.now()
	term := s.term
	leading := s.leading(now)
	unread := s.copiesUnread
	found = unread || s.ledger.bytes > 0
	var r resolution
	if leading && !unread {
		r = s.ledger.takeResolved(s.confirmer, now)
	}
	s.mu.Unlock()

	var err error
	switch {
	case leading && unread:
		err = s.readCopies(ctx, term)
	case len(r.outcomes) > 0:
		err = s.resolve(ctx, term, r)
	default:
		return copyPoll, found
	}
	if err == nil {
		return 0, true
	}
	s.noteStoreFailure(err)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.copiesUnread = s.term != 0 // only the store knows which are left
	return maxSleep, true
}

// readCopies fills the ledger from the store.
func (s *Scheduler) readCopies(ctx context.Context, term Term) error {
	var after Position
	for {
		attempt, cancel := context.WithTimeout(ctx, storeTimeout)
		page, err := s.cfg.Store.Scan(attempt, Filter{State: UnconfirmedCopy}, after, resolveBatch)
		cancel()
		if err != nil || !s.addToLedger(term, page) {
			return err
		}
		after = page[len(page)-1].Position()
	}
}

// addToLedger reports whether the next page is wanted.
func (s *Scheduler) addToLedger(term Term, page []Entry) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.term != term {
		return false
	}
	now := s.now()
	for _, e := range page {
		s.ledger.add(e.ID, e.Size, e.Remark, now)
	}
	if len(page) < resolveBatch {
		s.ledger.sort()
		s.copiesUnread = false
		return false
	}
	select {
	case <-s.stopped:
		return false
	default:
		return true
	}
}

func (s *Scheduler) resolve(ctx context.Context, term Term, r resolution) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := s.keeper.Resolve(ctx, term, r.outcomes); err != nil {
		return err
	}
	s.mu.Lock()
	s.stats.Confirmed += r.confirmed
	s.stats.Resent += r.resent
	s.stats.GivenUp += r.expired + r.overBudget
	stats := s.stats
	s.mu.Unlock()

	if r.resent > 0 {
		signal(s.renew) // a renewal rereads the lanes, and so finds the returned messages
		if s.mayLog() {
			s.cfg.Logger.Warn("sending unconfirmed releases again, as their broker may have lost them",
				"answer", r.lastResent, "so_far", stats.Resent)
		}
	}
	if r.expired > 0 {
		s.logGivenUp("not confirmed within "+FormatDuration(s.cfg.KeepUnconfirmed)+": "+r.lastGivenUp, stats.GivenUp)
	}
	if r.overBudget > 0 {
		s.logGivenUp("the copies take too many bytes: "+r.lastGivenUp, stats.GivenUp)
	}
	return nil
}

// logGivenUp writes at most one line a minute, since some clusters never confirm anything.
func (s *Scheduler) logGivenUp(reason string, total int64) {
	if s.giveUpRate.AllowN(time.Time{}.Add(s.cfg.Clock.Uptime()), 1) {
		s.cfg.Logger.Warn("gave up the copy of an unconfirmed release; it is lost if its broker loses it",
			"reason", reason, "so_far", total)
	}
}
