package consume

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/internal/leases"
)

// queue is what a subscription's loop knows of one.
type queue struct {
	leases.Position
	broker *broker
	listed bool          // it is in the topic's route, so new messages are read from it
	budget *atomic.Int64 // the bytes that all queues have read ahead

	// fresh has what is wanted of the offsets from Next up to readTo.
	fresh  []Message
	readTo int64
	atEnd  bool // the last pull has found nothing after readTo
	pull   *runningPull
	pullAt time.Duration // the uptime of the next pull after a failure
	err    error         // of the last pull

	// again has the messages of expired leases, by offset.
	again    []Message
	fetching bool
	fetchAt  int64 // no such messages are fetched before this time

	ending bool
	endAt  int64 // the same for ending the last leases
}

type runningPull struct {
	waits  bool
	cancel context.CancelFunc
}

// isStored reports whether the store has the queue.
func (q *queue) isStored() bool { return q.Mark.Serial > 0 }

// adopt takes the store's word on the queue, which is zero if the store does not have it.
func (q *queue) adopt(p leases.Position) {
	p.Queue = q.Queue
	wasStored := q.isStored()
	if p.Deadline != q.Deadline || p.Leases != q.Leases {
		q.fetchAt = 0
	}
	if wasStored && p.Mark.Serial == 0 {
		q.broker.surveyAt = 0
	}
	was := q.Next
	q.Position = p
	if !wasStored || !q.isStored() || p.Next < was || p.Next > q.readTo {
		q.abandonPull()
		q.dropFresh()
		return
	}
	passed := 0
	for passed < len(q.fresh) && q.fresh[passed].QueueOffset < p.Next {
		passed++
	}
	q.takeFresh(passed)
}

// takeFresh removes the first of the fresh messages.
func (q *queue) takeFresh(count int) {
	q.budget.Add(-int64(SizeOf(q.fresh[:count])))
	clear(q.fresh[:count])
	q.fresh = q.fresh[count:]
}

func (q *queue) addFresh(messages []Message, readTo int64) {
	q.budget.Add(int64(SizeOf(messages)))
	q.fresh = append(q.fresh, messages...)
	q.readTo = readTo
}

func (q *queue) dropFresh() {
	q.takeFresh(len(q.fresh))
	if q.readTo != q.Next {
		q.abandonPull()
	}
	q.readTo = q.Next
}

func (q *queue) abandonPull() {
	if q.pull != nil {
		q.pull.cancel()
	}
	q.pull = nil
	q.atEnd = false
}

func (q *queue) setAgain(messages []Message) {
	q.budget.Add(int64(SizeOf(messages) - SizeOf(q.again)))
	q.again = messages
}

// fetchTime returns when there may be expired leases to fetch, or 0.
func (q *queue) fetchTime() int64 {
	if q.Deadline == 0 {
		return 0
	}
	return max(q.Deadline, q.fetchAt)
}

// endTime is the same for the leases that are last.
func (q *queue) endTime() int64 {
	if q.LastDeadline == 0 {
		return 0
	}
	return max(q.LastDeadline, q.endAt)
}

// isLooking reports whether an answer that may bring messages is about to come.
func (q *queue) isLooking() bool {
	b := q.broker
	return q.pull != nil && !q.pull.waits && q.err == nil || q.fetching ||
		b.surveying && (!b.surveyed || b.err == nil && q.listed && !q.isStored())
}

// noteStep brings the position up to date with a step that is about to be made.
func (q *queue) noteStep(step *leases.Step) {
	if step.From != step.To {
		q.Next = step.To
	}
	q.Leases += len(step.New) - len(step.Old)
	for i := range step.New {
		q.NoteDeadline(&step.New[i])
	}
}
