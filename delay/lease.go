package delay

import (
	"context"
	"errors"
)

// keepLease renews the lease and rereads the list of lanes once a second.
func (s *Scheduler) keepLease(ctx context.Context) {
	for {
		s.noteStoreHealth(s.poll(ctx))
		select {
		case <-s.cfg.Clock.After(maxSleep):
		case <-s.renew:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Scheduler) poll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()

	asked := s.cfg.Clock.Uptime()
	term, err := s.cfg.Store.Lead(ctx, s.cfg.Owner, leaseTime)
	if errors.Is(err, ErrNotLeader) {
		term = 0
	} else if err != nil {
		return err
	}
	s.mu.Lock()
	if term != s.term {
		s.term, s.listed = term, false
	}
	s.leaseEnd = asked + leaseTime - leaseMargin
	s.mu.Unlock()
	if term == 0 {
		return nil
	}

	// From here on additions are noted, so the list misses nothing.
	lanes, err := s.cfg.Store.Lanes(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.noteLocked(lanes, s.now())
	s.listed = true
	s.mu.Unlock()
	signal(s.poke)
	return nil
}

// leading needs s.mu.
func (s *Scheduler) leading(now instant) bool { return s.term != 0 && now.up < s.leaseEnd }

func (s *Scheduler) noteStoreHealth(err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	s.mu.Lock()
	was := s.stats.StoreError
	s.stats.StoreError = err
	s.mu.Unlock()
	if err != nil && was == nil {
		s.cfg.Logger.Error("the store is failing; releases wait for it", "error", err)
	} else if err == nil && was != nil {
		s.cfg.Logger.Info("the store is working again")
	}
}
