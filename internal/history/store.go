package history

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tminus-mq/tminus/delay"
)

// Limits bound a history. The oldest events go first.
type Limits struct {
	// For is how long an event is kept. With 0 there is no history.
	For   time.Duration
	Bytes int64
}

// Store is the history of one shard.
type Store interface {
	// Start turns it on. clock is the schedule's. It must come before the first write.
	Start(limits Limits, clock delay.Clock)
	// Pages returns the newest pages with a hash, and perhaps some without it. The newest comes first.
	Pages(ctx context.Context, hash uint64, most int) ([][]byte, error)
	// Trim deletes what is too old. Writes keep the bytes within their limit themselves.
	Trim(ctx context.Context) error
	// Oldest returns the time of the oldest event that is not too old.
	Oldest() int64
	// Skipped counts the events that were left out, because the store was full.
	Skipped() int64
}

// Recorder is what all stores have in common.
type Recorder struct {
	settings atomic.Pointer[settings] // a store has work of its own, which may be running at the start
	skipped  atomic.Int64
}

type settings struct {
	limits Limits
	clock  delay.Clock
}

// Start implements [Store]. A store calls it too, with no limits and its own clock.
func (r *Recorder) Start(limits Limits, clock delay.Clock) {
	r.settings.Store(&settings{limits, clock})
}

// Limits returns those of Start.
func (r *Recorder) Limits() Limits { return r.settings.Load().limits }

// NewPage begins the events of a write.
func (r *Recorder) NewPage() Page {
	s := r.settings.Load()
	return Page{Now: s.clock.Now().UnixMilli(), on: s.limits.For > 0}
}

// Oldest implements [Store].
func (r *Recorder) Oldest() int64 {
	s := r.settings.Load()
	return s.clock.Now().Add(-s.limits.For).UnixMilli() + 1
}

// Skip counts the events of a page that was not stored.
func (r *Recorder) Skip(p *Page) { r.skipped.Add(int64(p.count)) }

// Skipped implements [Store].
func (r *Recorder) Skipped() int64 { return r.skipped.Load() }

// Query selects the events of the message with an id, or else of those with a key.
type Query struct {
	ID    delay.ID
	Key   string
	Topic string // "" is any
}

func (q Query) hash() uint64 {
	if q.ID != 0 {
		return hashID(q.ID)
	}
	return xxhash.Sum64String(q.Key)
}

func (q Query) matches(m *delay.Entry) bool {
	if q.Topic != "" && q.Topic != m.Lane.Topic {
		return false
	}
	if q.ID != 0 {
		return m.ID == q.ID
	}
	return slices.Contains(m.Keys, q.Key)
}

// Search returns the latest events that match, in the order in which they were written, and no more than
// most. It reports whether there may be older ones. A damaged page is passed over.
func Search(ctx context.Context, s Store, q Query, most int) (found []Event, more bool, err error) {
	mostPages := most
	if q.ID != 0 {
		mostPages += 8 * idsInBlock // for the events of its neighbours
	}
	pages, err := s.Pages(ctx, q.hash(), mostPages+1)
	if err != nil {
		return nil, false, err
	}
	oldest := s.Oldest()
	for _, page := range pages {
		events, _ := parsePage(page)
		for _, e := range slices.Backward(events) {
			if e.At >= oldest && q.matches(&e.Message) {
				found = append(found, e)
			}
		}
		if len(found) > most {
			break
		}
	}
	more = len(pages) > mostPages || len(found) > most
	found = found[:min(len(found), most)]
	slices.Reverse(found)
	return found, more, nil
}
