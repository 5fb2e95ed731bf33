package delay

import (
	"context"
	"fmt"
)

const (
	// With two, one group is being written while the other waits for its sync.
	committers    = 2
	groupMessages = 256
	groupBytes    = 1 << 20
)

type addition struct {
	message Message
	done    chan error
}

// Add stores m, and returns once it is durable. Concurrent calls share one write.
// After an error m may be held all the same, as with any send that times out.
func (s *Scheduler) Add(ctx context.Context, m Message) error {
	if err := m.check(); err != nil {
		return err
	}
	s.mu.Lock()
	stalled := s.stalled
	s.mu.Unlock()
	if stalled != nil {
		return stalled
	}
	a := &addition{message: m, done: make(chan error, 1)}
	select {
	case s.adds <- a:
		return <-a.done
	case <-s.stopped:
		return ErrStopped
	case <-ctx.Done():
		return ctx.Err()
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
		s.noteAdded(messages)
	}
	return done, err
}

func (m *Message) check() error {
	if !m.ID.Valid() || m.Due <= 0 {
		return fmt.Errorf("message %016X, due at %d: want an ID from MakeID and a due time above 0", m.ID, m.Due)
	}
	return nil
}

func (s *Scheduler) noteAdded(messages []Message) {
	heads := make([]LaneInfo, 0, len(messages))
	for i := range messages {
		if m := &messages[i]; m.State != Parked {
			heads = append(heads, LaneInfo{Lane: m.Lane, Head: m.Due})
		}
	}
	s.note(heads...)
}

// commit writes whatever is waiting as one group, and never waits for more.
func (s *Scheduler) commit(ctx context.Context) {
	var (
		group    []*addition
		messages []Message
	)
	for {
		select {
		case first := <-s.adds:
			group = s.gather(append(group[:0], first))
		case <-s.stopped:
			return
		}
		messages = messages[:0]
		for _, a := range group {
			messages = append(messages, a.message)
		}
		began := s.cfg.Clock.Uptime()
		writing, cancel := context.WithTimeout(ctx, storeTimeout)
		err := s.cfg.Store.Add(writing, messages)
		cancel()
		if err == nil {
			s.noteAdded(messages)
		} else if s.cfg.Clock.Uptime()-began >= stallTime {
			s.refuseWaiting(err)
		}
		for _, a := range group {
			a.done <- err
		}
		clear(group)
		clear(messages)
	}
}

// refuseWaiting answers those who queued behind a write that hung. Another such
// wait would outlast their producers' patience.
func (s *Scheduler) refuseWaiting(err error) {
	for {
		select {
		case a := <-s.adds:
			a.done <- err
		default:
			return
		}
	}
}

func (s *Scheduler) gather(group []*addition) []*addition {
	for size := len(group[0].message.Payload); len(group) < groupMessages && size < groupBytes; {
		select {
		case a := <-s.adds:
			group, size = append(group, a), size+len(a.message.Payload)
		default:
			return group
		}
	}
	return group
}
