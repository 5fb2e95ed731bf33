package delay_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/storetest"
)

// memoryStore is the simplest store that keeps the contract. It can be made to fail.
type memoryStore struct {
	clock delay.Clock

	mu      sync.Mutex
	held    []*delay.Message // in order of position
	byID    map[delay.ID]*delay.Message
	meta    map[string][]byte
	owner   string
	term    delay.Term
	until   time.Duration
	failure error
	claims  int
	onClaim func()
}

func newMemoryStore(clock delay.Clock) *memoryStore {
	return &memoryStore{clock: clock, byID: map[delay.ID]*delay.Message{}, meta: map[string][]byte{}}
}

func TestMemoryStoreKeepsTheContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) storetest.Subject {
		s := newMemoryStore(delay.SystemClock())
		return storetest.Subject{
			Store: s, Meta: s,
			Pass:    func(d time.Duration) { s.until -= d },
			Restart: func() (delay.Store, delay.Meta) { return s, s },
		}
	})
}

func (s *memoryStore) do(f func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return s.failure
	}
	return f()
}

func (s *memoryStore) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = err
}

func (s *memoryStore) find(m *delay.Message) int {
	i, _ := slices.BinarySearchFunc(s.held, m,
		func(a, b *delay.Message) int { return a.Position().Compare(b.Position()) })
	return i
}

func (s *memoryStore) insert(m delay.Message) {
	if m.Size = len(m.Payload); m.State != delay.Parked {
		m.State, m.Remark = delay.Waiting, ""
	}
	s.held, s.byID[m.ID] = slices.Insert(s.held, s.find(&m), &m), &m
}

func (s *memoryStore) remove(m *delay.Message) {
	i := s.find(m)
	s.held = slices.Delete(s.held, i, i+1)
	delete(s.byID, m.ID)
}

func (s *memoryStore) Add(_ context.Context, messages []delay.Message) error {
	return s.do(func() error {
		for _, m := range messages {
			if s.byID[m.ID] == nil {
				s.insert(m)
			}
		}
		return nil
	})
}

func (s *memoryStore) Restore(ctx context.Context, messages []delay.Message, r delay.Receipt) (bool, error) {
	if swapped, err := s.Swap(ctx, "receipt/"+r.Name, r.Old, r.New); !swapped {
		return false, err
	}
	return true, s.Add(ctx, messages)
}

func (s *memoryStore) Receipt(ctx context.Context, name string) ([]byte, error) {
	return s.Load(ctx, "receipt/"+name)
}

func (s *memoryStore) Lead(_ context.Context, owner string, ttl time.Duration) (term delay.Term, err error) {
	err = s.do(func() error {
		if owner != s.owner {
			if s.clock.Uptime() < s.until {
				return delay.ErrNotLeader
			}
			s.owner, s.term = owner, s.term+1
			for _, m := range s.held {
				if m.State == delay.InFlight {
					m.State, m.MaybeSent = delay.Waiting, true
				}
			}
		}
		term, s.until = s.term, s.clock.Uptime()+ttl
		return nil
	})
	return term, err
}

func (s *memoryStore) Lanes(context.Context) (lanes []delay.LaneInfo, err error) {
	err = s.do(func() error {
		index := map[delay.Lane]int{}
		for _, m := range slices.Backward(s.held) {
			i, ok := index[m.Lane]
			if !ok {
				i, index[m.Lane], lanes = len(lanes), len(lanes), append(lanes, delay.LaneInfo{Lane: m.Lane})
			}
			switch m.State {
			case delay.Parked:
				lanes[i].Parked++
			case delay.UnconfirmedCopy:
				lanes[i].Unconfirmed++
			default:
				lanes[i].Head, lanes[i].Held = m.Due, lanes[i].Held+1
			}
		}
		return nil
	})
	return lanes, err
}

func (s *memoryStore) Claim(
	_ context.Context, term delay.Term, lane delay.Lane, w delay.Window,
) (claimed []delay.Message, next int64, err error) {
	err = s.do(func() error {
		if term == 0 || term != s.term {
			return delay.ErrNotLeader
		}
		if s.claims++; s.onClaim != nil {
			s.onClaim()
		}
		for _, m := range s.held {
			if m.Lane != lane || !isScheduled(m) || m.Position().Compare(w.After) <= 0 {
				continue
			}
			if w.Bytes -= m.Size; m.Due > w.Until || len(claimed) == w.Messages || w.Bytes < 0 && len(claimed) > 0 {
				next = m.Due
				break
			}
			m.State = delay.InFlight
			claimed = append(claimed, *m)
		}
		return nil
	})
	return claimed, next, err
}

func (s *memoryStore) Settle(_ context.Context, term delay.Term, outcomes []delay.Outcome) error {
	return s.do(func() error {
		if term != s.term {
			return delay.ErrNotLeader
		}
		for _, o := range outcomes {
			m := s.byID[o.ID]
			if m == nil || m.State != delay.InFlight {
				continue
			}
			m.MaybeSent = m.MaybeSent || o.MaybeSent || o.Fate == delay.Keep
			switch o.Fate {
			case delay.Remove:
				s.remove(m)
			case delay.Park:
				m.State, m.Remark = delay.Parked, o.Remark
			case delay.Keep:
				m.State, m.Remark = delay.UnconfirmedCopy, o.Remark
			default:
				m.State = delay.Waiting
			}
		}
		return nil
	})
}

func (s *memoryStore) Resolve(_ context.Context, term delay.Term, outcomes []delay.Outcome) error {
	return s.do(func() error {
		if term != s.term {
			return delay.ErrNotLeader
		}
		for _, o := range outcomes {
			switch m := s.byID[o.ID]; {
			case m == nil || m.State != delay.UnconfirmedCopy:
			case o.Fate == delay.Return:
				m.State, m.Remark = delay.Waiting, ""
			default:
				s.remove(m)
			}
		}
		return nil
	})
}

func isScheduled(m *delay.Message) bool { return m.State == delay.Waiting || m.State == delay.InFlight }

func (s *memoryStore) Edit(_ context.Context, id delay.ID, change delay.Change) (was delay.Entry, err error) {
	err = s.do(func() error {
		m := s.byID[id]
		if m == nil {
			return delay.ErrNotFound
		} else if m.State == delay.InFlight || m.State == delay.UnconfirmedCopy {
			return delay.ErrTooLate
		}
		s.remove(m)
		if was, m.Due, m.Lane.Level, m.State = m.Entry, change.Due, change.Level, delay.Waiting; !change.Cancel {
			s.insert(*m)
		}
		return nil
	})
	return was, err
}

func (s *memoryStore) Get(_ context.Context, id delay.ID) (m delay.Message, err error) {
	err = s.do(func() error {
		if s.byID[id] == nil {
			return delay.ErrNotFound
		}
		m = *s.byID[id]
		return nil
	})
	return m, err
}

func (s *memoryStore) Scan(
	_ context.Context, f delay.Filter, after delay.Position, limit int,
) (found []delay.Entry, err error) {
	err = s.do(func() error {
		for _, m := range s.held {
			if len(found) < limit && m.Position().Compare(after) > 0 && (f.Until == 0 || m.Due <= f.Until) &&
				(f.Topic == "" || f.Topic == m.Lane.Topic) && (f.Level == 0 || f.Level == m.Lane.Level) &&
				(f.State == 0 || f.State == m.State) && (f.Key == "" || slices.Contains(m.Keys, f.Key)) {
				found = append(found, m.Entry)
			}
		}
		return nil
	})
	return found, err
}

func (s *memoryStore) Tally(_ context.Context, periods []delay.Period) ([]int64, error) {
	counts := make([]int64, len(periods))
	return counts, s.do(func() error {
		for _, m := range s.held {
			for _, p := range delay.PeriodsOf(m.Due) {
				if i := slices.Index(periods, p); i >= 0 && isScheduled(m) {
					counts[i]++
				}
			}
		}
		return nil
	})
}

func (s *memoryStore) Load(_ context.Context, key string) (value []byte, err error) {
	err = s.do(func() error {
		value = s.meta[key]
		return nil
	})
	return value, err
}

func (s *memoryStore) Swap(_ context.Context, key string, old, value []byte) (swapped bool, err error) {
	err = s.do(func() error {
		if swapped = string(s.meta[key]) == string(old); swapped {
			s.meta[key] = value
		}
		return nil
	})
	return swapped, err
}

func (s *memoryStore) Writable(context.Context) error { return s.do(func() error { return nil }) }
func (s *memoryStore) Wake() <-chan delay.LaneInfo    { return nil }
func (s *memoryStore) Close() error                   { return nil }
