package consume

import (
	"slices"

	"github.com/tminus-mq/tminus/internal/leases"
)

// maxRound bounds the waiters that share one write.
const maxRound = 64

// grant is a step that gives some messages to a waiter.
type grant struct {
	waiter   *waiter // nil if the step only passes over what the filter leaves out
	queue    *queue
	messages []Message
}

// round is one write's worth of grants.
type round struct {
	steps   []leases.Step
	grants  []grant // one for each step
	room    int     // for new leases
	now     int64
	waiters []*waiter
}

// handOut leases what has been read to those who wait, in one write, and answers them.
func (s *subscription) handOut() {
	if !s.waiting || s.isShared() {
		return
	}
	r := &round{room: s.room(), now: s.now()}
	s.planRound(r)
	if len(r.steps) == 0 {
		return
	}
	made, err := s.cfg.Store.Apply(s.ctx, s.name, r.steps)
	if err != nil {
		for _, step := range r.steps {
			s.unsure = append(s.unsure, step.New...)
		}
		s.storeErr = err
		s.readAt = s.up
		made = make([]bool, len(r.steps))
	}

	given := make(map[*waiter][]Message, len(r.waiters))
	for i, g := range r.grants {
		repeats := len(r.steps[i].Old)
		if !made[i] || repeats > 0 {
			s.stale.Store(true)
		}
		if !made[i] {
			g.queue.setAgain(nil)
		} else if g.waiter != nil {
			given[g.waiter] = append(given[g.waiter], g.messages...)
			s.Stats.Received.Add(int64(len(g.messages)))
			s.Stats.Redelivered.Add(int64(repeats))
		}
	}
	s.answerRound(r.waiters, given)
	s.signal() // more may be ready for those who still wait
}

func (s *subscription) planRound(r *round) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.waiters.Front()
	if e == nil || waiterAt(e).View != s.view {
		return
	}
	for e != nil && len(r.waiters) < maxRound && s.hasOffer(r) {
		w := waiterAt(e)
		e = e.Next()
		if w.View == s.view && s.fill(r, w) {
			w.claimed = true
			r.waiters = append(r.waiters, w)
		}
	}
	for _, q := range s.queues {
		if q.broker.isClear() && len(q.fresh) == 0 && q.readTo > q.Next {
			r.add(grant{queue: q}, leases.Step{From: q.Next, To: q.readTo})
		}
	}
}

func (r *round) add(g grant, step leases.Step) {
	step.Queue = g.queue.Queue
	g.queue.noteStep(&step)
	r.steps = append(r.steps, step)
	r.grants = append(r.grants, g)
}

func (s *subscription) hasOffer(r *round) bool {
	return slices.ContainsFunc(s.queues, func(q *queue) bool {
		return q.broker.isClear() && (len(q.again) > 0 || len(s.freshOffer(r, q)) > 0)
	})
}

// freshOffer returns the new messages of a queue that may be handed out now.
func (s *subscription) freshOffer(r *round, q *queue) []Message {
	if s.view.Ordered && q.Leases > 0 {
		return nil
	}
	return q.fresh[:min(len(q.fresh), max(r.room, 0))]
}

// basket is what a waiter has been given so far.
type basket struct {
	*waiter
	count, bytes int
}

// pick returns a copy of as many of the first messages as fit.
func (b *basket) pick(offer []Message) []Message {
	n := 0
	for n < len(offer) && b.count < b.Most {
		m := &offer[n]
		if b.count > 0 && b.bytes+m.Size() > batchBytes {
			break
		}
		n++
		b.count++
		b.bytes += m.Size()
	}
	if b.Ordered && n > 0 { // clients work through a batch in turn, so a failure would hold up another queue
		b.count = b.Most
	}
	return slices.Clone(offer[:n])
}

// fill plans a waiter's grants, and reports whether there are any. Expired leases go first.
func (s *subscription) fill(r *round, w *waiter) bool {
	b := basket{waiter: w}
	s.turn++
	for _, plan := range []func(*round, *queue, *basket){s.planAgain, s.planFresh} {
		for i := range s.queues {
			q := s.queues[(s.turn+i)%len(s.queues)]
			if q.broker.isClear() && w.reads(q.Queue) {
				plan(r, q, &b)
			}
		}
	}
	return b.count > 0
}

func (s *subscription) planAgain(r *round, q *queue, b *basket) {
	picked := b.pick(q.again)
	if len(picked) == 0 {
		return
	}
	var step leases.Step
	for i := range picked {
		step.Old = append(step.Old, picked[i].lease)
		step.New = append(step.New, s.lease(b.waiter, &picked[i]))
	}
	if s.view.Ordered { // the rest must wait for these
		q.setAgain(nil)
	} else {
		q.setAgain(q.again[len(picked):])
	}
	r.add(grant{waiter: b.waiter, queue: q, messages: picked}, step)
}

func (s *subscription) planFresh(r *round, q *queue, b *basket) {
	picked := b.pick(s.freshOffer(r, q))
	if len(picked) == 0 {
		return
	}
	q.takeFresh(len(picked))
	r.room -= len(picked)
	step := leases.Step{From: q.Next, To: q.readTo, Alone: s.view.Ordered, New: make([]leases.Lease, len(picked))}
	if len(q.fresh) > 0 {
		step.To = q.fresh[0].QueueOffset
	}
	for i := range picked {
		m := &picked[i]
		m.lease = leases.Lease{Claim: leases.Claim{Queue: q.Queue, Offset: m.QueueOffset}, First: r.now}
		if q.Queue.Source == leases.Retries {
			m.lease.Attempt = m.ReconsumeTimes
		}
		step.New[i] = s.lease(b.waiter, m)
	}
	r.add(grant{waiter: b.waiter, queue: q, messages: picked}, step)
}

// lease gives a message its next lease, and returns that.
func (s *subscription) lease(w *waiter, m *Message) leases.Lease {
	l := &m.lease
	l.Token = newToken()
	l.Deadline = s.after(w.Invisible)
	l.Attempt++
	l.MaxAttempts = w.MaxAttempts
	l.Renewed = w.Holder != nil
	m.Handle = formatHandle(s.sum, l)
	m.Attempt = l.Attempt
	m.First = l.First
	m.Deadline = l.Deadline
	return *l
}

// answerRound puts a waiter that has got nothing back in its place.
func (s *subscription) answerRound(waiters []*waiter, given map[*waiter][]Message) {
	for _, w := range waiters {
		if w.Holder != nil {
			s.keepRenewed(w.Request, given[w])
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range waiters {
		w.claimed = false
		if len(given[w]) > 0 || w.leaving {
			s.reply(w, answer{messages: given[w], err: s.storeErr})
		}
	}
}
