package pending

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/upstream"
)

func addLane(t *adminapi.Totals, l delay.LaneInfo) {
	t.Held += l.Held
	t.Parked += l.Parked
	t.Unconfirmed += l.Unconfirmed
	if head := adminapi.Time(l.Head); l.Held > 0 && (t.NextDue == 0 || head < t.NextDue) {
		t.NextDue = head
	}
}

// Summary is what the schedule holds. It is read from the lanes, and not from messages.
type Summary struct {
	adminapi.Totals
	// Overdue is how long the oldest due message has waited, paused topics apart.
	Overdue time.Duration
	// Table is the levels in front of the first broker.
	Table   delay.Levels
	Levels  map[int]*adminapi.Totals    // all of Table's, and any others that hold something
	Topics  map[string]*adminapi.Totals // those that hold something, or are paused
	Brokers map[string]*adminapi.Totals
}

// Summary reads the lanes of every shard.
func (s *Service) Summary(ctx context.Context) (Summary, error) {
	lanes, err := s.Schedule.Lanes(ctx)
	sum := Summary{
		Levels:  map[int]*adminapi.Totals{},
		Topics:  map[string]*adminapi.Totals{},
		Brokers: map[string]*adminapi.Totals{},
	}
	now := s.Schedule.Now().UnixMilli()
	for _, l := range lanes {
		addLane(&sum.Totals, l)
		addLane(at(sum.Levels, l.Lane.Level), l)
		addLane(at(sum.Topics, l.Lane.Topic), l)
		addLane(at(sum.Brokers, l.Lane.Broker), l)
		if l.Held > 0 && !s.Schedule.IsPaused(l.Lane.Topic) {
			sum.Overdue = max(sum.Overdue, time.Duration(now-l.Head)*time.Millisecond)
		}
	}
	sum.Table = s.levels(cmp.Or(s.Upstream.BrokerNames()...))
	for i := range sum.Table {
		at(sum.Levels, i+1)
	}
	for _, topic := range s.Schedule.Paused() {
		at(sum.Topics, topic)
	}
	return sum, err
}

func at[K comparable](totals map[K]*adminapi.Totals, key K) *adminapi.Totals {
	if totals[key] == nil {
		totals[key] = &adminapi.Totals{}
	}
	return totals[key]
}

// Peers returns how the name servers and the brokers are doing. A broker that holds
// nothing, and has not been registered since the start, is taken to be retired.
func (s *Service) Peers(sum Summary) []upstream.Peer {
	return s.Upstream.Health(slices.Collect(maps.Keys(sum.Brokers)))
}

// Count returns how many messages match, and how many of those are unconfirmed copies. It has to
// read them all if the query has a key or a time, or tells waiting messages from those in flight.
func (s *Service) Count(ctx context.Context, q Query) (all, copies int64, err error) {
	if q.Key != "" || q.From != 0 || q.Until != 0 || q.State == delay.Waiting || q.State == delay.InFlight {
		return s.countEntries(ctx, q)
	}
	lanes, err := s.Schedule.Lanes(ctx)
	var sum adminapi.Totals
	for _, l := range lanes {
		if (q.Topic == "" || q.Topic == l.Lane.Topic) && (q.Level == 0 || q.Level == l.Lane.Level) {
			addLane(&sum, l)
		}
	}
	switch q.State {
	case delay.Parked:
		return sum.Parked, 0, err
	case delay.UnconfirmedCopy:
		return sum.Unconfirmed, sum.Unconfirmed, err
	default:
		return sum.Held + sum.Parked + sum.Unconfirmed, sum.Unconfirmed, err
	}
}

func (s *Service) countEntries(ctx context.Context, q Query) (all, copies int64, err error) {
	for page, err := range s.pages(ctx, q, delay.Position{}, pageSize) {
		if err != nil {
			return 0, 0, err
		}
		for _, e := range page {
			all++
			if e.State == delay.UnconfirmedCopy {
				copies++
			}
		}
	}
	return all, copies, nil
}

// Total sums the lanes of some stores.
func Total(ctx context.Context, shards []delay.Store) (t adminapi.Totals, err error) {
	lanes, err := hold.StoredLanes(ctx, shards)
	for _, l := range lanes {
		addLane(&t, l)
	}
	return t, err
}
