package hold

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

// Held is a held message, opened.
type Held struct {
	delay.Entry
	Envelope Envelope
}

// list returns the first limit entries after a position, over all shards, in order of due time.
func (s *Service) list(ctx context.Context, f delay.Filter, after delay.Position, limit int) ([]delay.Entry, error) {
	var all []delay.Entry
	for _, store := range s.cfg.Shards {
		page, err := store.Scan(ctx, f, after, limit)
		if err != nil {
			return nil, err
		}
		all = append(all, page...)
	}
	slices.SortFunc(all, func(a, b delay.Entry) int { return a.Position().Compare(b.Position()) })
	return all[:min(len(all), limit)], nil
}

// Get returns one held message, or [delay.ErrNotFound].
func (s *Service) Get(ctx context.Context, id delay.ID) (Held, error) {
	m, err := s.cfg.Shards[s.shardOf(id)].Get(ctx, id)
	if err != nil {
		return Held{}, err
	}
	e, err := openEnvelope(m.Payload)
	return Held{Entry: m.Entry, Envelope: e}, err
}

// Each visits every held message that matches, in order of due time.
func (s *Service) Each(ctx context.Context, f delay.Filter, visit func(Held)) error {
	const pageSize = 256
	for after := (delay.Position{}); ; {
		page, err := s.list(ctx, f, after, pageSize)
		for _, e := range page {
			if h, err := s.Get(ctx, e.ID); err == nil {
				visit(h)
			} else if !errors.Is(err, delay.ErrNotFound) { // delivered meanwhile
				return err
			}
			after = e.Position()
		}
		if len(page) < pageSize {
			return err
		}
	}
}

// Offset returns how far the times of entries are ahead of the real clock.
func (s *Service) Offset() time.Duration { return s.cfg.Clock.Offset() }
