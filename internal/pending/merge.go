package pending

import (
	"context"
	"errors"
	"iter"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/hold"
)

// pages yields the entries of all shards in order, size at a time.
func (s *Service) pages(ctx context.Context, q Query, after delay.Position, size int) iter.Seq2[[]hold.Listed, error] {
	return func(yield func([]hold.Listed, error) bool) {
		m, err := s.newMerger(ctx, q, after, size)
		for err == nil {
			var page []hold.Listed
			page, err = m.take(ctx)
			if err == nil && (len(page) == 0 || !yield(page, nil)) {
				return
			}
		}
		yield(nil, err)
	}
}

// merger reads each shard a little ahead, and merges what they hold.
type merger struct {
	schedule *hold.Schedule
	filter   delay.Filter
	size     int // of a page
	shards   []*shardReader
}

type shardReader struct {
	shard   int
	entries []hold.Listed
	after   delay.Position
	ended   bool
}

// startOf moves a position on to the query's earliest due time.
func (s *Service) startOf(q Query, after delay.Position) delay.Position {
	if start := s.Schedule.PositionBefore(q.From); q.From != 0 && start.Compare(after) > 0 {
		return start
	}
	return after
}

func (s *Service) newMerger(ctx context.Context, q Query, after delay.Position, size int) (*merger, error) {
	m := &merger{schedule: s.Schedule, filter: q.filter(), size: size}
	after = s.startOf(q, after)

	// A key that is a TMINUS_ID names one message, so no shard needs to be searched.
	switch h, err := s.Schedule.Find(ctx, q.Key); {
	case errors.Is(err, delay.ErrNotFound):
	case err != nil:
		return nil, err
	case h.Position.Compare(after) > 0 && q.matches(&h.Entry):
		m.shards = []*shardReader{{entries: []hold.Listed{h.Listed}, ended: true}}
		return m, nil
	default:
		return m, nil
	}

	for shard := range len(s.Schedule.Shards) {
		m.shards = append(m.shards, &shardReader{shard: shard, after: after})
	}
	ahead := m.ahead()
	return m, hold.InParallel(ctx, len(m.shards), func(ctx context.Context, i int) error {
		return m.read(ctx, m.shards[i], ahead)
	})
}

// ahead returns how many entries to read from a shard at a time.
func (m *merger) ahead() int {
	if m.filter.Key != "" {
		return m.size // one read gets them all, so none can be missed because it moves between two reads
	}
	open := 0
	for _, r := range m.shards {
		if !r.ended {
			open++
		}
	}
	return min(m.size, 2*m.size/open+8)
}

func (m *merger) read(ctx context.Context, r *shardReader, count int) (err error) {
	r.entries, err = m.schedule.Scan(ctx, r.shard, m.filter, r.after, count)
	r.ended = len(r.entries) < count
	if !r.ended {
		r.after = r.entries[len(r.entries)-1].Position
	}
	return err
}

// take returns the next entries: a page of them, or fewer at the end.
func (m *merger) take(ctx context.Context) ([]hold.Listed, error) {
	page := make([]hold.Listed, 0, m.size)
	for len(page) < m.size {
		var first *shardReader
		for _, r := range m.shards {
			if len(r.entries) == 0 && !r.ended {
				if err := m.read(ctx, r, m.ahead()); err != nil {
					return nil, err
				}
			}
			if len(r.entries) > 0 && (first == nil || r.entries[0].Position.Compare(first.entries[0].Position) < 0) {
				first = r
			}
		}
		if first == nil {
			break
		}
		page = append(page, first.entries[0])
		first.entries = first.entries[1:]
	}
	return page, nil
}
