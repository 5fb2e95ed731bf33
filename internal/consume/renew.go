package consume

import (
	"context"
	"errors"
	"maps"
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
	renewBatch  = 256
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
	name    leases.Subscription
	holder  *Holder
	request string
	since   time.Duration // the real uptime
	lease   leases.Lease  // as it was last written; under the mutex of the renewals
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
			name: r.Subscription, holder: r.Holder, request: r.ID, since: s.cfg.RealClock.Uptime(), lease: *l,
		}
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
	var held []leases.Lease
	s.renewals.mu.Lock()
	for _, kept := range r.Holder.held {
		if kept.request == r.ID && kept.name == r.Subscription {
			held = append(held, kept.lease)
		}
	}
	s.renewals.mu.Unlock()
	s.release(ctx, r.Subscription, held)
}

func (s *Service) renewAll(ctx context.Context) {
	due := map[leases.Subscription][]leases.Lease{}
	soon := s.after(renewBelow)
	s.renewals.mu.Lock()
	for _, r := range s.renewals.byToken {
		if r.lease.Deadline < soon {
			due[r.name] = append(due[r.name], r.lease)
		}
	}
	s.renewals.mu.Unlock()
	_ = inParallel(slices.Collect(maps.Keys(due)), func(name leases.Subscription) error {
		for some := range slices.Chunk(due[name], renewBatch) {
			group{Service: s, name: name}.renew(ctx, some)
		}
		return nil
	})
}

// isRenewed reports whether a lease has a holder here that may still keep it. If not, that is forgotten.
func (s *Service) isRenewed(c leases.Claim) bool {
	s.renewals.mu.Lock()
	r := s.renewals.byToken[c.Token]
	s.renewals.mu.Unlock()
	if r != nil && r.holder.IsAlive() && s.cfg.RealClock.Uptime()-r.since <= renewAtMost {
		return true
	}
	s.renewals.forget(c)
	return false
}

// renew moves the deadlines of those leases that are still held, in one write. After a failure of the
// store they stay held, and the next round tries again.
func (g group) renew(ctx context.Context, held []leases.Lease) {
	var steps []leases.Step
	for _, l := range held {
		if g.isRenewed(l.Claim) {
			later := l
			later.Deadline = g.after(renewFor)
			steps = append(steps, replacing(l, later))
		}
	}
	if len(steps) == 0 {
		return
	}
	made, err := g.cfg.Store.Apply(ctx, g.name, steps)
	for i := 0; i < len(steps) && err == nil; i++ {
		now := steps[i].New[0]
		if !made[i] { // it has ended or changed, or the reply to an earlier renewal was lost
			now, err = g.find(ctx, now.Claim)
		}
		// The second is a consumer that has set a deadline of its own, through another replica.
		if errors.Is(err, ErrStaleHandle) || err == nil && !now.Renewed {
			g.renewals.forget(steps[i].Old[0].Claim)
			err = nil
		} else if err == nil {
			g.renewals.note(now)
		}
	}
}

func (rs *renewals) note(l leases.Lease) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r := rs.byToken[l.Token]; r != nil {
		r.lease = l
	}
}

// withoutRenewed renews and leaves out the leases that have expired though their holders are alive. That
// happens when the test clock moves, and after an outage of the store.
func (g group) withoutRenewed(ctx context.Context, found []leases.Lease, now int64) []leases.Lease {
	var held []leases.Lease
	found = slices.DeleteFunc(found, func(l leases.Lease) bool {
		isHeld := l.Renewed && l.Deadline <= now && g.isRenewed(l.Claim)
		if isHeld {
			held = append(held, l)
		}
		return isHeld
	})
	g.renew(ctx, held)
	return found
}
