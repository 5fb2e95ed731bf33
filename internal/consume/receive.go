package consume

import (
	"container/list"
	"context"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/upstream"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// MaxBatch is the most messages that one receive returns.
	MaxBatch = 32

	// leastWait lets a broker tell of a message that it has stored just before a receive.
	leastWait = 50 * time.Millisecond
	// firstLook bounds how long a receive with a shorter wait gives the brokers to say what they have.
	firstLook = 2 * time.Second
)

// Start is where a new group begins in a queue for which the broker names no offset. A value above 0
// is a time in epoch milliseconds.
type Start int64

// The starts that are no time.
const (
	Newest Start = 0
	Oldest Start = -1
)

// Request asks for messages. A subscription with no group asks for the halves that are due for a check.
type Request struct {
	leases.Subscription
	// Layout has the topic's queues. Halves need none.
	Layout *upstream.Layout
	Signer compat.Credentials
	View
	Start Start

	Most        int
	Wait        time.Duration
	Invisible   time.Duration
	MaxAttempts int32

	// Holder, if set, has the leases renewed, and Invisible is not used.
	Holder *Holder
	// ID is the same when a holder repeats a receive whose answer it never got.
	ID string
	// Queue, if it names a broker, is the only one of the topic that an ordered receive reads.
	Queue leases.Queue
}

// View is what all consumers of a subscription should agree on.
type View struct {
	Filter  wire.Filter
	Ordered bool
}

// waiter is a receive that waits. The subscription's mutex guards its state.
type waiter struct {
	*Request
	approved []string // the brokers that let it read

	place   *list.Element // nil once it has left the line
	claimed bool          // the subscription is leasing messages for it
	leaving bool          // it is to be answered as soon as that has ended
	answer  chan answer
}

// reads reports whether the waiter may be given a queue's messages.
func (w *waiter) reads(q leases.Queue) bool {
	if w.Ordered && w.Queue.Broker != "" && q.Source == leases.Topic && q != w.Queue {
		return false
	}
	return q.Source == leases.Halves || slices.Contains(w.approved, q.Broker)
}

type answer struct {
	messages []Message
	err      error
}

// Receive returns messages as soon as there are any, or none after the wait. If they cannot be passed on,
// call [Service.Release].
func (s *Service) Receive(ctx context.Context, r Request) ([]Message, error) {
	defer s.Stats.Waiting.Add(-1)
	if err := s.countWaiting(); err != nil {
		return nil, err
	}
	if r.Holder != nil {
		r.Invisible = renewFor
		s.takeBack(ctx, &r)
	}
	if err := checkInvisible(r.Invisible, time.Millisecond); err != nil {
		return nil, err
	}
	r.Most = min(max(r.Most, 1), MaxBatch)
	began := s.cfg.RealClock.Uptime()
	w := &waiter{Request: &r, answer: make(chan answer, 1)}
	if err := s.approve(ctx, w); err != nil {
		return nil, err
	}
	sub, err := s.use(r.Subscription)
	if err != nil {
		return nil, err
	}
	defer sub.unuse()

	sub.join(w)
	a := sub.await(ctx, w, began)
	if ctx.Err() != nil {
		s.Release(ctx, r.Subscription, a.messages)
		return nil, ctx.Err()
	}
	return a.messages, a.err
}

func (s *Service) countWaiting() error {
	if s.Stats.Waiting.Add(1) > s.cfg.Limits.Waiting {
		return tooMany("%d receives are waiting, which is the limit; use fewer consumers, or add a replica",
			s.cfg.Limits.Waiting)
	}
	return nil
}

// approve asks the topic's brokers whether the waiter may read it.
func (s *Service) approve(ctx context.Context, w *waiter) (err error) {
	if w.Group == "" {
		return nil
	}
	if w.Layout.IsStatic() {
		return unsupported(w.Topic, "is static")
	}
	for _, q := range w.Layout.Queues {
		err = s.cfg.Cluster.MayConsume(ctx, q.Broker, w.Group, w.Topic, w.Signer)
		if isRefusal(err) {
			return err
		} else if err == nil {
			w.approved = append(w.approved, q.Broker)
		}
	}
	if len(w.approved) == 0 {
		return err
	}
	return nil
}

func (s *subscription) join(w *waiter) {
	s.mu.Lock()
	w.place = s.waiters.PushBack(w)
	s.latest = wish{layout: w.Layout, start: w.Start, account: w.Signer.AccessKey}
	s.joined = true
	s.looking = true
	s.mu.Unlock()
	s.signal()
}

// await is given the real uptime at which the receive began.
func (s *subscription) await(ctx context.Context, w *waiter, began time.Duration) answer {
	clock := s.cfg.RealClock
	patience := firstLook
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2) //nolint:forbidigo // a context's deadline is the machine's
	}
	wait := max(w.Wait-(clock.Uptime()-began), leastWait)
	for {
		select {
		case a := <-w.answer:
			return a
		case <-clock.After(wait):
			if s.isLooking() && clock.Uptime()-began < patience {
				wait = leastWait
				continue
			}
		case <-s.interrupted.Done():
		case <-ctx.Done():
		}
		s.leave(w)
		return <-w.answer
	}
}

func (s *subscription) isLooking() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.looking
}

// leave has the waiter answered at once, or as soon as the leases that are being written for it are.
func (s *subscription) leave(w *waiter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.leaving = true
	if w.place == nil || w.claimed {
		return
	}
	if w.place == s.waiters.Front() {
		s.signal() // the next may have another view
	}
	s.reply(w, answer{err: s.trouble})
}

// reply needs the mutex.
func (s *subscription) reply(w *waiter, a answer) {
	s.waiters.Remove(w.place)
	w.place = nil
	w.answer <- a
}
