package delay

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

const (
	// With two, one group is being written while the other waits for its sync.
	committers    = 2
	groupMessages = 256
	groupBytes    = 1 << 20
	// maxQueued is for callers that have no bound of their own. It is seconds of work.
	maxQueued = 1 << 16
)

var errBacklog = errors.New("too many messages are waiting to be written; slow down")

// intake is the additions that wait for a committer.
type intake struct {
	arrived chan struct{}

	mu       sync.Mutex
	messages []Message
	done     []func(error)
	refusal  error // why they are refused without trying, or nil
}

// Add stores m, and returns once it is durable. Concurrent calls share one write.
// After an error m may be held all the same, as with any send that times out.
func (s *Scheduler) Add(ctx context.Context, m Message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	result := make(chan error, 1)
	s.Submit(m, func(err error) { result <- err })
	return <-result
}

// Submit is [Scheduler.Add] without the wait, and so without a goroutine for each message.
// done is called once, perhaps before Submit returns, and must not block.
func (s *Scheduler) Submit(m Message, done func(error)) {
	q, err := &s.intake, m.check()
	q.mu.Lock()
	switch {
	case err != nil:
	case q.refusal != nil:
		err = q.refusal
	case len(q.messages) >= maxQueued:
		err = errBacklog
	default:
		q.messages = append(q.messages, m)
		q.done = append(q.done, done)
	}
	first := len(q.messages) == 1
	q.mu.Unlock()
	if err != nil {
		done(err)
	} else if first {
		signal(q.arrived)
	}
}

// Restore is [Store.Restore], and has the messages released when they are due.
func (s *Scheduler) Restore(ctx context.Context, messages []Message, r Receipt) (bool, error) {
	for i := range messages {
		if err := messages[i].check(); err != nil {
			return false, err
		}
	}
	done, err := s.cfg.Store.Restore(ctx, messages, r)
	if done {
		s.Notice(messages)
	}
	return done, err
}

func (m *Message) check() error {
	if !m.ID.Valid() || m.Due <= 0 {
		return fmt.Errorf("message %016X, due at %d: want an ID from MakeID and a due time above 0", m.ID, m.Due)
	}
	return nil
}

// Notice tells of messages that were put in the store in another way, so that they are released on time.
func (s *Scheduler) Notice(messages []Message) {
	now := s.now()
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range messages {
		if m := &messages[i]; m.State != Parked {
			s.noteNew(&m.Entry, now)
		}
	}
}

// commit writes whatever is waiting as one group, and never waits for more.
func (s *Scheduler) commit(ctx context.Context) {
	var (
		messages []Message
		done     []func(error)
	)
	for {
		select {
		case <-s.intake.arrived:
		case <-s.stopped:
			s.intake.setRefusal(ErrStopped)
			s.intake.refuseWaiting(ErrStopped)
			return
		}
		messages, done = s.intake.take(messages[:0], done[:0])
		if len(messages) == 0 {
			continue
		}
		began := s.cfg.Clock.Uptime()
		writing, cancel := context.WithTimeout(ctx, storeTimeout)
		err := s.cfg.Store.Add(writing, messages)
		cancel()
		if err == nil {
			s.Notice(messages)
		} else if s.cfg.Clock.Uptime()-began >= stallTime {
			s.intake.refuseWaiting(err) // another such wait would outlast their producers' patience
		}
		for _, tell := range done {
			tell(err)
		}
		clear(messages)
		clear(done)
	}
}

// take returns the next group. It is given empty slices, which it may keep.
func (q *intake) take(messages []Message, done []func(error)) ([]Message, []func(error)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := 0
	for size := 0; n < min(len(q.messages), groupMessages) && size < groupBytes; n++ {
		size += len(q.messages[n].Payload)
	}
	if n == len(q.messages) {
		q.messages, messages = messages, q.messages
		q.done, done = done, q.done
		return messages, done
	}
	messages = append(messages, q.messages[:n]...)
	done = append(done, q.done[:n]...)
	clear(q.messages[:n])
	clear(q.done[:n])
	q.messages = q.messages[n:]
	q.done = q.done[n:]
	signal(q.arrived)
	return messages, done
}

// setRefusal does nothing once the scheduler has stopped.
func (q *intake) setRefusal(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !errors.Is(q.refusal, ErrStopped) {
		q.refusal = err
	}
}

func (q *intake) refuseWaiting(err error) {
	q.mu.Lock()
	done := q.done
	q.messages = nil
	q.done = nil
	q.mu.Unlock()
	for _, tell := range done {
		tell(err)
	}
}
