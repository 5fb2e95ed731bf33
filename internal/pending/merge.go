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
			page, err = m.take(ctx, size)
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
	ahead    int // how many entries to read from a shard at a time
	shards   []*shardReader
}

type shardReader struct {
	shard   int
	entries []hold.Listed
	after   delay.Position
	ended   bool
}

func (s *Service) newMerger(ctx context.Context, q Query, after delay.Position, size int) (*merger, error) {
	m := &merger{
		schedule: s.Schedule,
		filter:   delay.Filter{Topic: q.Topic, Key: q.Key, Level: q.Level, State: q.State, Until: q.Until},
		ahead:    min(size, 2*size/len(s.Schedule.Shards)+8),
	}
	if q.Key != "" {
		m.ahead = size // one read gets them all, so none can be missed because it moves between two reads
	}
	if start := s.Schedule.PositionBefore(q.From); q.From != 0 && start.Compare(after) > 0 {
		after = start
	}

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
	return m, hold.InParallel(ctx, len(m.shards), func(ctx context.Context, i int) error {
		return m.read(ctx, m.shards[i])
	})
}

func (m *merger) read(ctx context.Context, r *shardReader) (err error) {
	r.entries, err = m.schedule.Scan(ctx, r.shard, m.filter, r.after, m.ahead)
	r.ended = len(r.entries) < m.ahead
	if !r.ended {
		r.after = r.entries[len(r.entries)-1].Position
	}
	return err
}

// take returns the next entries: size of them, or fewer at the end.
func (m *merger) take(ctx context.Context, size int) (page []hold.Listed, err error) {
	for len(page) < size {
		var first *shardReader
		for _, r := range m.shards {
			if len(r.entries) == 0 && !r.ended {
				m.ahead = min(2*m.ahead, size) // a few shards may hold all that matches
				if err := m.read(ctx, r); err != nil {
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
