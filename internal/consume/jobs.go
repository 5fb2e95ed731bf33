package consume

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/upstream"
	"github.com/tminus-mq/tminus/internal/wire"
)

// maxReading bounds the pulls of a subscription that a broker answers at once. Their size is not known before.
const maxReading = 4

// startJobs starts whatever is due, and drops what has been read for nobody.
func (s *subscription) startJobs() {
	s.jobsAt = s.now()
	overBudget := s.readAhead.Load() > s.cfg.Limits.ReadAhead
	s.mu.Lock()
	s.waiting = s.waiters.Len() > 0
	s.mu.Unlock()
	if !s.isWanted() || overBudget {
		s.dropReadAhead()
	}
	if s.storeErr != nil {
		return
	}
	if unsure := s.unsure; len(unsure) > 0 {
		s.unsure = nil
		s.workers.Go(func() { s.release(s.ctx, s.name, unsure) })
	}
	for name, b := range s.brokers {
		if s.name.Group != "" && !b.surveying && s.up >= b.surveyAt {
			s.startSurvey(name, b)
		}
	}

	reading := s.isWanted() && !s.isShared() && (s.waiting || !overBudget)
	full := s.isFull()
	first := s.pullTurn
	for i := range s.queues {
		q := s.queues[(first+i)%len(s.queues)]
		if !reading && q.pull == nil {
			q.atEnd = false // by the next receive, that may no longer be so
		}
		if at := q.endTime(); at != 0 && s.jobsAt >= at && !q.ending {
			s.startEnding(q)
		}
		if !reading || !q.broker.isClear() {
			continue
		}
		if at := q.fetchTime(); at != 0 && s.jobsAt >= at && s.waiting && !q.fetching && len(q.again) == 0 {
			s.startFetch(q)
		}
		hasRoom := len(q.fresh) < MaxBatch && SizeOf(q.fresh) < batchBytes && (q.atEnd || q.broker.reading < maxReading)
		if overBudget { // only what can be handed out at once is read, from one queue at a time
			blocked := full || s.view.Ordered && q.Leases > 0
			hasRoom = !blocked && (q.atEnd || q.broker.reading == 0)
		}
		if hasRoom && q.listed && q.isStored() && q.pull == nil && s.up >= q.pullAt {
			s.startPull(q)
			s.pullTurn = (first + i + 1) % len(s.queues)
		}
	}
}

func (s *subscription) startSurvey(name string, b *broker) {
	var listed []leases.Queue
	for _, q := range s.queues {
		if q.broker == b && q.listed && q.Queue.Source == leases.Topic {
			listed = append(listed, q.Queue)
		}
	}
	start := s.wish.start
	b.surveying = true
	b.surveyAt = s.up + surveyPeriod
	s.startJob(s.ctx, func(ctx context.Context, g group) func() {
		err := g.survey(ctx, name, listed, start)
		return func() {
			b.surveying = false
			b.surveyed = true
			b.err = err
			if err != nil {
				b.surveyAt = min(b.surveyAt, s.up+pollPeriod)
			}
			s.stale.Store(true)
		}
	})
}

func (s *subscription) startPull(q *queue) {
	req := wire.PullRequest{Offset: q.readTo}
	if q.Queue.Source == leases.Topic {
		req.Filter = s.view.Filter
	}
	if q.atEnd {
		req.Wait = upstream.PollWait
	} else {
		q.broker.reading++
	}
	ctx, cancel := context.WithCancel(s.ctx)
	running := &runningPull{waits: q.atEnd, cancel: cancel}
	q.pull = running
	name := q.Queue
	s.startJob(ctx, func(ctx context.Context, g group) func() {
		defer cancel()
		messages, p, err := g.readOn(ctx, name, req)
		return func() {
			if !running.waits {
				q.broker.reading--
			}
			if q.pull == running {
				s.endPull(q, messages, &p, err)
			}
		}
	})
}

func (s *subscription) endPull(q *queue, messages []Message, p *pulled, err error) {
	q.pull = nil
	q.atEnd = err == nil && p.Next >= p.End
	q.err = err
	switch {
	case errors.Is(err, errMoved):
		q.err = nil
		q.dropFresh()
		q.broker.surveyAt = 0
		q.pullAt = s.up + pollPeriod
	case err != nil:
		q.pullAt = s.up + pollPeriod
	default:
		if p.Next == q.readTo && !q.atEnd { // the broker knows of more than it can read yet
			q.pullAt = s.up + pollPeriod
		}
		q.addFresh(messages, p.Next)
	}
}

// errMoved says that a queue's offsets have changed at the broker. A survey finds out where to go on.
var errMoved = errors.New("the group's offset has moved")

// readOn makes a pull for new messages.
func (g group) readOn(ctx context.Context, q leases.Queue, req wire.PullRequest) ([]Message, pulled, error) {
	p, err := g.pull(ctx, q, req)
	switch {
	case err != nil:
		return nil, p, err
	case !p.moved && p.Next >= req.Offset:
		messages := g.messagesOf(q, &p, req.Filter)
		return messages, p, nil
	case req.Offset < p.First:
		g.noteLost(q, p.First-req.Offset)
		p.Next = p.First
		return nil, p, nil
	case req.Offset > p.End:
		return nil, p, g.rewind(ctx, q, p.End)
	}
	return nil, p, errMoved // 5.x answers so once after a reset
}

func (s *subscription) startFetch(q *queue) {
	q.fetching = true
	name := q.Queue
	view := s.view
	s.startJob(s.ctx, func(ctx context.Context, g group) func() {
		messages, notBefore, err := g.fetchExpired(ctx, name, view.Ordered)
		return func() {
			q.fetching = false
			switch {
			case view != s.view:
			case len(messages) > 0:
				q.setAgain(messages)
			case err != nil:
				q.fetchAt = s.after(pollPeriod)
			default:
				q.fetchAt = min(cmp.Or(notBefore, math.MaxInt64), s.after(pollPeriod))
				s.stale.Store(true)
			}
		}
	})
}

func (s *subscription) startEnding(q *queue) {
	q.ending = true
	name := q.Queue
	s.startJob(s.ctx, func(ctx context.Context, g group) func() {
		err := g.endExpired(ctx, name)
		return func() {
			q.ending = false
			q.endAt = s.after(leastWait)
			if err != nil {
				q.endAt = s.after(pollPeriod)
			}
			s.stale.Store(true)
		}
	})
}
