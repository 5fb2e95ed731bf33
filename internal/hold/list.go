package hold

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/delay"
)

const (
	pageSize = 256
	// readers is how many messages are read or edited at a time. It hides Redis's round
	// trips, and lets edits share a sync.
	readers = 16
)

// Query selects held messages. Zero fields match everything. Times are epoch milliseconds.
type Query struct {
	Topic string
	// Key is any id that a user may have: one of KEYS, the UNIQ_KEY, or the TMINUS_ID.
	Key         string
	Level       int
	State       delay.State
	From, Until int64 // the earliest and the latest due time
}

// Messages yields what matches and comes after a position, in order of due time. It is no
// snapshot: what is added or moved meanwhile is seen only if that is further on. expected
// is about how many will be taken.
func (s *Service) Messages(ctx context.Context, q Query, after delay.Position, expected int) iter.Seq2[Held, error] {
	return func(yield func(Held, error) bool) {
		for page, err := range s.pages(ctx, q, after, min(max(expected, 1), pageSize)) {
			if err != nil {
				yield(Held{}, err)
				return
			}
			for len(page) > 0 {
				some := page[:fitting(page)]
				page = page[len(some):]
				opened, err := s.open(ctx, q, some)
				if err != nil {
					yield(Held{}, err)
					return
				}
				for _, h := range opened {
					if !yield(h, nil) {
						return
					}
				}
			}
		}
	}
}

// fitting returns how many of the first entries may be in memory together.
func fitting(entries []delay.Entry) int {
	room := 8 << 20
	for i, e := range entries {
		if room -= e.Size; room < 0 {
			return max(i, 1)
		}
	}
	return len(entries)
}

// open leaves out what has gone, moved or ceased to match since it was listed. A look-up by key
// follows a message that has moved, or a cancel would be told that it is not there.
func (s *Service) open(ctx context.Context, q Query, entries []delay.Entry) ([]Held, error) {
	opened := make([]Held, len(entries))
	err := inParallel(ctx, len(entries), func(ctx context.Context, i int) error {
		h, err := s.Get(ctx, entries[i].ID)
		if listed := entries[i].Position(); err == nil && (h.Position == listed || q.Key != "") && q.matches(&h.Entry) {
			opened[i], opened[i].Position = h, listed
		} else if !errors.Is(err, delay.ErrNotFound) {
			return err
		}
		return nil
	})
	return slices.DeleteFunc(opened, func(h Held) bool { return h.ID == 0 }), err
}

func inParallel(ctx context.Context, n int, f func(ctx context.Context, i int) error) error {
	all, ctx := errgroup.WithContext(ctx)
	for worker := range min(n, readers) {
		all.Go(func() (err error) {
			for i := worker; i < n && err == nil; i += readers {
				if err = ctx.Err(); err == nil {
					err = f(ctx, i)
				}
			}
			return err
		})
	}
	return all.Wait()
}

// pages yields the entries of all shards in order, size at a time. Their times are the schedule's.
func (s *Service) pages(ctx context.Context, q Query, after delay.Position, size int) iter.Seq2[[]delay.Entry, error] {
	return func(yield func([]delay.Entry, error) bool) {
		m, err := s.newMerger(ctx, q, after, size)
		for page := []delay.Entry(nil); err == nil; {
			if page, err = m.take(ctx, size); err == nil && (len(page) == 0 || !yield(page, nil)) {
				return
			}
		}
		yield(nil, err)
	}
}

// merger reads each shard a little ahead.
type merger struct {
	filter delay.Filter
	ahead  int
	shards []*shardReader
}

type shardReader struct {
	store   delay.Store
	entries []delay.Entry
	after   delay.Position
	ended   bool
}

func (s *Service) newMerger(ctx context.Context, q Query, after delay.Position, size int) (*merger, error) {
	offset := s.cfg.Clock.offset.Load()
	m := &merger{filter: delay.Filter{Topic: q.Topic, Key: q.Key, Level: q.Level, State: q.State}, ahead: min(size, 2*size/len(s.cfg.Shards)+8)}
	if q.Key != "" {
		m.ahead = size // in one reading, which a move cannot slip through
	}
	if q.Until != 0 {
		m.filter.Until = q.Until + offset
	}
	if start := (delay.Position{Due: q.From + offset - 1, ID: math.MaxUint64}); q.From != 0 && start.Compare(after) > 0 {
		after = start
	}
	switch h, err := s.byHeldID(ctx, q.Key); {
	case err == nil && h.Position.Compare(after) > 0 && q.matches(&h.Entry):
		entry := h.Entry
		entry.Due, entry.Accepted = entry.Due+offset, entry.Accepted+offset
		m.shards = []*shardReader{{entries: []delay.Entry{entry}, ended: true}}
	case errors.Is(err, delay.ErrNotFound):
		for _, store := range s.cfg.Shards {
			m.shards = append(m.shards, &shardReader{store: store, after: after})
		}
	case err != nil:
		return nil, err
	}
	return m, inParallel(ctx, len(m.shards), func(ctx context.Context, i int) error { return m.refill(ctx, m.shards[i]) })
}

// matches leaves the key out, which never changes. The times of h are on the real clock.
func (q Query) matches(h *delay.Entry) bool {
	return (q.Topic == "" || q.Topic == h.Lane.Topic) && (q.Level == 0 || q.Level == h.Lane.Level) &&
		(q.State == 0 || q.State == h.State) && (q.From == 0 || h.Due >= q.From) && (q.Until == 0 || h.Due <= q.Until)
}

func (m *merger) refill(ctx context.Context, r *shardReader) (err error) {
	if len(r.entries) > 0 || r.ended {
		return nil
	}
	r.entries, err = r.store.Scan(ctx, m.filter, r.after, m.ahead)
	if r.ended = len(r.entries) < m.ahead; !r.ended {
		r.after = r.entries[len(r.entries)-1].Position()
	}
	return err
}

func (m *merger) take(ctx context.Context, size int) (page []delay.Entry, err error) {
	for len(page) < size {
		var first *shardReader
		for _, r := range m.shards {
			if len(r.entries) == 0 && !r.ended {
				m.ahead = min(2*m.ahead, size) // few shards hold what matches
			}
			if err := m.refill(ctx, r); err != nil {
				return nil, err
			}
			if len(r.entries) > 0 && (first == nil || r.entries[0].Position().Compare(first.entries[0].Position()) < 0) {
				first = r
			}
		}
		if first == nil {
			break
		}
		page, first.entries = append(page, first.entries[0]), first.entries[1:]
	}
	return page, nil
}
