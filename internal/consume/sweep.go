package consume

import (
	"cmp"
	"context"
	"time"

	"github.com/tminus-mq/tminus/internal/leases"
)

const (
	// sweepPeriod is how often every subscription in the store is looked at, in use or not.
	sweepPeriod = 30 * time.Second
	// forgetAfter is how long the store keeps a subscription of which the brokers know everything.
	forgetAfter = 24 * time.Hour
)

// Flush is for when the clock has moved. It returns once the dead letters that are due have been sent.
func (s *Service) Flush(ctx context.Context) error {
	s.renewAll(ctx)
	err := s.sweep(ctx)
	s.ending.Lock() // waits for those that a subscription has begun by itself
	defer s.ending.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sub := range s.active {
		sub.refresh()
	}
	return err
}

func (s *Service) sweepAndLog(ctx context.Context) {
	if err := s.sweep(ctx); err != nil && ctx.Err() == nil {
		s.cfg.Logger.Warn("cannot end the messages that consumers have given up on; they wait", "error", err)
	}
}

func (s *Service) sweep(ctx context.Context) error {
	names, err := s.cfg.Store.Subscriptions(ctx)
	if err != nil {
		return err
	}
	return inParallel(names, func(name leases.Subscription) error { return group{Service: s, name: name}.tidy(ctx) })
}

// tidy does what a subscription needs even when nobody receives.
func (g group) tidy(ctx context.Context) error {
	positions, err := g.cfg.Store.Positions(ctx, g.name)
	if err != nil {
		return err
	}
	now := g.now()
	// One with no queue may be about to get its first, and halves are added without a survey.
	unused, settled := len(positions) > 0 && g.name.Group != "", true
	var changed int64
	for i := range positions {
		p := &positions[i]
		if p.LastDeadline != 0 && p.LastDeadline <= now {
			err = cmp.Or(g.endExpired(ctx, p.Queue), err)
		}
		if p.Queue.Source == leases.Halves && p.Deadline != 0 {
			err = cmp.Or(g.dropOldHalves(ctx, p), err)
		}
		unused = unused && p.Leases == 0
		settled = settled && isSettled(p)
		changed = max(changed, p.Mark.At)
	}
	g.mu.Lock()
	unused = unused && g.active[g.name] == nil
	g.mu.Unlock()
	if unused && (settled && now-changed > forgetAfter.Milliseconds() || !settled && g.isTopicGone(ctx)) {
		return g.cfg.Store.Forget(ctx, g.name)
	}
	_ = g.commitAll(ctx, positions) // the next sweep tries again, and nothing waits for it
	return err
}

func (g group) isTopicGone(ctx context.Context) bool {
	exists, err := g.cfg.Cluster.TopicExists(ctx, g.name.Topic)
	return err == nil && !exists
}
