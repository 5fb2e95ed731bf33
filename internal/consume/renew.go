package consume

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/internal/leases"
)

const (
	// A holder's lease lasts renewFor, and is renewed once less than renewBelow of it is left.
	renewFor    = time.Minute
	renewBelow  = 40 * time.Second
	renewPeriod = 5 * time.Second
	// renewAtMost frees a message whose consumer is alive, but stuck.
	renewAtMost = 3 * time.Hour
	// silentFor is three of a client's heartbeats.
	silentFor = 30 * time.Second
)

// Holder is a push consumer, whose messages stay hidden for as long as it is heard from.
// The replica that has handed them out renews their leases.
type Holder struct {
	service *Service
	heard   atomic.Int64       // the real uptime
	held    map[int64]*renewal // by token; under the mutex of the renewals
}

// NewHolder returns one that has just been heard from.
func (s *Service) NewHolder() *Holder {
	h := &Holder{service: s, held: map[int64]*renewal{}}
	h.Heard()
	return h
}

// Heard records a sign of life.
func (h *Holder) Heard() { h.heard.Store(int64(h.service.cfg.RealClock.Uptime())) }

// IsAlive reports whether it has been heard from lately.
func (h *Holder) IsAlive() bool {
	return h.service.cfg.RealClock.Uptime()-time.Duration(h.heard.Load()) <= silentFor
}

// Leave ends the renewals. The messages come again at their deadlines.
func (h *Holder) Leave() { h.heard.Store(math.MinInt64 / 2) }

type renewal struct {
	leases.Claim
	name     leases.Subscription
	holder   *Holder
	request  string
	since    time.Duration // the real uptime
	deadline atomic.Int64
}

type renewals struct {
	mu      sync.Mutex
	byToken map[int64]*renewal
}

func (s *Service) keepRenewed(r *Request, messages []Message) {
	s.renewals.mu.Lock()
	defer s.renewals.mu.Unlock()
	for i := range messages {
		l := &messages[i].lease
		kept := &renewal{
			Claim: l.Claim, name: r.Subscription, holder: r.Holder, request: r.ID, since: s.cfg.RealClock.Uptime(),
		}
		kept.deadline.Store(l.Deadline)
		s.renewals.byToken[l.Token] = kept
		r.Holder.held[l.Token] = kept
	}
}

func (rs *renewals) forget(claims ...leases.Claim) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, c := range claims {
		if r := rs.byToken[c.Token]; r != nil {
			delete(rs.byToken, c.Token)
			delete(r.holder.held, c.Token)
		}
	}
}

// takeBack releases what an earlier receive of the same id was given. It would be renewed for hours otherwise.
func (s *Service) takeBack(ctx context.Context, r *Request) {
	if r.ID == "" {
		return
	}
	var claims []leases.Claim
	s.renewals.mu.Lock()
	for _, kept := range r.Holder.held {
		if kept.request == r.ID && kept.name == r.Subscription {
			claims = append(claims, kept.Claim)
		}
	}
	s.renewals.mu.Unlock()
	s.release(ctx, r.Subscription, claims)
}

func (s *Service) renewAll(ctx context.Context) {
	var due []*renewal
	soon := s.after(renewBelow)
	s.renewals.mu.Lock()
	for _, r := range s.renewals.byToken {
		if r.deadline.Load() < soon {
			due = append(due, r)
		}
	}
	s.renewals.mu.Unlock()
	_ = inParallel(due, func(r *renewal) error {
		s.renew(ctx, r)
		return nil
	})
}

// renew reports whether the holder keeps the message. After a failure of the store it does, and the next
// round tries again.
func (s *Service) renew(ctx context.Context, r *renewal) bool {
	if !r.holder.IsAlive() || s.cfg.RealClock.Uptime()-r.since > renewAtMost {
		s.renewals.forget(r.Claim)
		return false
	}
	l, err := group{Service: s, name: r.name}.edit(ctx, r.Claim, func(l *leases.Lease) error {
		if !l.Renewed { // the consumer has set a deadline of its own, through another replica
			return ErrStaleHandle
		}
		l.Deadline = s.after(renewFor)
		return nil
	})
	if errors.Is(err, ErrStaleHandle) {
		s.renewals.forget(r.Claim)
		return false
	}
	if err == nil {
		r.deadline.Store(l.Deadline)
	}
	return true
}

// withoutRenewed renews and leaves out the leases that have expired though their holders are alive. That
// happens when the test clock moves, and after an outage of the store.
func (s *Service) withoutRenewed(ctx context.Context, found []leases.Lease, now int64) []leases.Lease {
	return slices.DeleteFunc(found, func(l leases.Lease) bool {
		s.renewals.mu.Lock()
		r := s.renewals.byToken[l.Token]
		s.renewals.mu.Unlock()
		return r != nil && l.Deadline <= now && s.renew(ctx, r)
	})
}
