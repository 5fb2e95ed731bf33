//go:build integration

package faults

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

type sharedStore interface {
	fullStore
	delay.Rota
}

// staleLease is broken on purpose. It is sound until its lease runs out. From then on
// its scheduler is told that the old term lasts, and releases beside the new leader.
type staleLease struct {
	sharedStore
	ahead sync.Map // by lane: the messages read and not yet due

	mu    sync.Mutex
	term  delay.Term // 0 without a lease
	until time.Time
}

// stale returns the term that has run out, or 0.
func (s *staleLease) stale() delay.Term {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.until) {
		return 0
	}
	return s.term
}

func (s *staleLease) Stand(ctx context.Context, owner string, ttl time.Duration) (bool, error) {
	if s.stale() != 0 {
		return true, nil
	}
	return s.sharedStore.Stand(ctx, owner, ttl)
}

func (s *staleLease) Lead(ctx context.Context, owner string, ttl time.Duration) (delay.Term, error) {
	if term := s.stale(); term != 0 {
		return term, nil
	}
	until := time.Now().Add(ttl)
	term, err := s.sharedStore.Lead(ctx, owner, ttl)
	s.mu.Lock()
	defer s.mu.Unlock()
	if ttl == 0 {
		s.term = 0
	} else if err == nil {
		s.term, s.until = term, until
	}
	return term, err
}

// Claim reads the lane, since the store would refuse the stale term. It reads ahead, so
// that it has something to send however quick the new leader is.
func (s *staleLease) Claim(
	ctx context.Context, term delay.Term, lane delay.Lane, w delay.Window,
) (due []delay.Message, next int64, err error) {
	if s.stale() == 0 {
		return s.sharedStore.Claim(ctx, term, lane, w)
	}
	kept, _ := s.ahead.Load(lane)
	messages, _ := kept.([]delay.Message)
	if len(messages) == 0 {
		entries, err := s.Scan(ctx, delay.Filter{Topic: lane.Topic, Level: lane.Level}, w.After, delay.QueueFlight)
		if err != nil {
			return nil, 0, err
		}
		for _, e := range entries {
			if e.Lane != lane {
				continue
			}
			if m, err := s.Get(ctx, e.ID); err == nil { // else it has just left
				messages = append(messages, m)
			}
		}
	}
	n := slices.IndexFunc(messages, func(m delay.Message) bool { return m.Due > w.Until })
	if n < 0 {
		n = len(messages)
	} else {
		next = messages[n].Due
	}
	s.ahead.Store(lane, messages[n:])
	return messages[:n], next, nil
}

func (s *staleLease) Settle(ctx context.Context, term delay.Term, outcomes []delay.Outcome) error {
	if s.stale() != 0 {
		return nil
	}
	return s.sharedStore.Settle(ctx, term, outcomes)
}
