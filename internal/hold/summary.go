package hold

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/upstream"
)

// Totals sums up some lanes.
type Totals struct {
	Held   int64 // waiting or in flight
	Parked int64
	// Unconfirmed counts the copies that are kept in case a broker loses a release.
	Unconfirmed int64
	Head        int64 // the earliest due time among the held, or 0
}

func (t *Totals) add(l delay.LaneInfo) {
	t.Held, t.Parked = t.Held+l.Held, t.Parked+l.Parked
	t.Unconfirmed += l.Unconfirmed
	if l.Held > 0 && (t.Head == 0 || l.Head < t.Head) {
		t.Head = l.Head
	}
}

// Summary is what the schedule holds. It is read from the lanes, and not from messages.
type Summary struct {
	Totals
	// Overdue is how long the oldest due message has waited, paused topics apart.
	Overdue time.Duration
	// Table is the levels in front of the first broker.
	Table   delay.Levels
	Levels  map[int]*Totals    // all of Table's, and any others that hold something
	Topics  map[string]*Totals // those that hold something, or are paused
	Brokers map[string]*Totals
}

// Summary reads the lanes of every shard.
func (s *Service) Summary(ctx context.Context) (Summary, error) {
	lanes, err := allLanes(ctx, s.cfg.Shards)
	sum := Summary{Levels: map[int]*Totals{}, Topics: map[string]*Totals{}, Brokers: map[string]*Totals{}}
	now, offset := s.Now().UnixMilli(), s.cfg.Clock.offset.Load()
	for _, l := range lanes {
		l.Head -= offset
		for _, t := range []*Totals{&sum.Totals, at(sum.Levels, l.Lane.Level), at(sum.Topics, l.Lane.Topic), at(sum.Brokers, l.Lane.Broker)} {
			t.add(l)
		}
		if l.Held > 0 && !s.IsPaused(l.Lane.Topic) {
			sum.Overdue = max(sum.Overdue, time.Duration(now-l.Head)*time.Millisecond)
		}
	}
	sum.Table = s.cfg.Policy.Table(s.cfg.Cluster.KnownSettings(cmp.Or(s.cfg.Cluster.BrokerNames()...)))
	for i := range sum.Table {
		at(sum.Levels, i+1)
	}
	for _, topic := range s.Paused() {
		at(sum.Topics, topic)
	}
	return sum, err
}

func at[K comparable](totals map[K]*Totals, key K) *Totals {
	if totals[key] == nil {
		totals[key] = &Totals{}
	}
	return totals[key]
}

// Upstream returns how the name servers and the brokers are doing. A broker that holds
// nothing, and has not been registered since the start, is taken to be retired.
func (s *Service) Upstream(sum Summary) []upstream.Peer {
	return s.cfg.Cluster.Health(slices.Collect(maps.Keys(sum.Brokers)))
}

// Count returns how many messages match, and how many of those are unconfirmed copies. It has to
// read them all if the query has a key or a time, or tells waiting messages from those in flight.
func (s *Service) Count(ctx context.Context, q Query) (all, copies int64, err error) {
	if q.Key != "" || q.From != 0 || q.Until != 0 || q.State == delay.Waiting || q.State == delay.InFlight {
		return s.countEntries(ctx, q)
	}
	lanes, err := allLanes(ctx, s.cfg.Shards)
	var sum Totals
	for _, l := range lanes {
		if (q.Topic == "" || q.Topic == l.Lane.Topic) && (q.Level == 0 || q.Level == l.Lane.Level) {
			sum.add(l)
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

// Due returns how many held messages fall due between each edge and the next. The edges
// are ascending whole minutes. It reads a counter for each hour, and for each odd minute.
func (s *Service) Due(ctx context.Context, edges []time.Time) ([]int64, error) {
	var periods []delay.Period
	var bucketOf []int
	offset := s.cfg.Clock.Offset().Round(time.Minute)
	for i := range len(edges) - 1 {
		for t, end := edges[i].Add(offset), edges[i+1].Add(offset); t.Before(end); {
			p, length := delay.PeriodsOf(t.UnixMilli()), time.Minute
			if t.Equal(t.Truncate(time.Hour)) && end.Sub(t) >= time.Hour {
				p[0], length = p[1], time.Hour
			}
			periods, bucketOf, t = append(periods, p[0]), append(bucketOf, i), t.Add(length)
		}
	}
	tallies := make([][]int64, len(s.cfg.Shards))
	if err := inParallel(ctx, len(tallies), func(ctx context.Context, i int) (err error) {
		tallies[i], err = s.cfg.Shards[i].Tally(ctx, periods)
		return err
	}); err != nil {
		return nil, err
	}
	counts := make([]int64, len(edges)-1)
	for _, tally := range tallies {
		for i, n := range tally {
			counts[bucketOf[i]] += n
		}
	}
	return counts, nil
}

// Total sums the lanes of some stores.
func Total(ctx context.Context, shards []delay.Store) (t Totals, err error) {
	lanes, err := allLanes(ctx, shards)
	for _, l := range lanes {
		t.add(l)
	}
	return t, err
}

func allLanes(ctx context.Context, shards []delay.Store) ([]delay.LaneInfo, error) {
	lanes := make([][]delay.LaneInfo, len(shards))
	if err := inParallel(ctx, len(shards), func(ctx context.Context, i int) (err error) {
		lanes[i], err = shards[i].Lanes(ctx)
		return err
	}); err != nil {
		return nil, err
	}
	return slices.Concat(lanes...), nil
}
