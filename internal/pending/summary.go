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

func sumOf(lanes []delay.LaneInfo) (t adminapi.Totals) {
	for _, l := range lanes {
		addLane(&t, l)
	}
	return t
}

// Summary is what the schedule holds. It is read from the stores' running totals.
type Summary struct {
	adminapi.Totals
	// Overdue is how long the oldest due message has waited, paused topics apart.
	Overdue time.Duration
	// Table is the levels in front of the first broker.
	Table   delay.Levels
	Levels  map[int]*adminapi.Totals // all of Table's, and any others that hold something
	Brokers map[string]*adminapi.Totals
}

// Summary costs the same however many lanes and topics there are.
func (s *Service) Summary(ctx context.Context) (sum Summary, err error) {
	var levels, brokers []delay.LaneInfo
	if levels, err = s.Schedule.Totals(ctx, delay.ByLevel); err == nil {
		brokers, err = s.Schedule.Totals(ctx, delay.ByBroker)
	}
	if err == nil {
		sum.Overdue, err = s.Schedule.Overdue(ctx)
	}
	sum.Totals = sumOf(levels)
	sum.Levels = sumBy(levels, func(l delay.Lane) int { return l.Level })
	sum.Brokers = sumBy(brokers, func(l delay.Lane) string { return l.Broker })
	sum.Table = s.levels(cmp.Or(s.Upstream.BrokerNames()...))
	for i := range sum.Table {
		at(sum.Levels, i+1)
	}
	return sum, err
}

// Topics returns those that hold something, or are paused.
func (s *Service) Topics(ctx context.Context) (map[string]*adminapi.Totals, error) {
	lanes, err := s.Schedule.Totals(ctx, delay.ByTopic)
	topics := sumBy(lanes, func(l delay.Lane) string { return l.Topic })
	for _, topic := range s.Schedule.Paused() {
		at(topics, topic)
	}
	return topics, err
}

// Total sums up a topic and a level. Zero values match everything.
func (s *Service) Total(ctx context.Context, topic string, level int) (adminapi.Totals, error) {
	lanes, err := s.Schedule.Total(ctx, topic, level)
	return sumOf(lanes), err
}

func sumBy[K comparable](lanes []delay.LaneInfo, keyOf func(delay.Lane) K) map[K]*adminapi.Totals {
	totals := map[K]*adminapi.Totals{}
	for _, l := range lanes {
		addLane(at(totals, keyOf(l.Lane)), l)
	}
	return totals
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
// read them all if the query has a key or a time, or asks for those in flight, which are few.
func (s *Service) Count(ctx context.Context, q Query) (all, copies int64, err error) {
	if q.Key != "" || q.From != 0 || q.Until != 0 || q.State == delay.InFlight {
		return s.countEntries(ctx, q)
	}
	sum, err := s.Total(ctx, q.Topic, q.Level)
	if err != nil {
		return 0, 0, err
	}
	switch q.State {
	case delay.Waiting:
		q.State = delay.InFlight
		flying, _, err := s.countEntries(ctx, q)
		return max(sum.Held-flying, 0), 0, err // the two readings are moments apart
	case delay.Parked:
		return sum.Parked, 0, nil
	case delay.UnconfirmedCopy:
		return sum.Unconfirmed, sum.Unconfirmed, nil
	default:
		return sum.Held + sum.Parked + sum.Unconfirmed, sum.Unconfirmed, nil
	}
}

func (s *Service) countEntries(ctx context.Context, q Query) (all, copies int64, err error) {
	for h, err := range s.inAnyOrder(ctx, q) {
		if err != nil {
			return 0, 0, err
		}
		all++
		if h.State == delay.UnconfirmedCopy {
			copies++
		}
	}
	return all, copies, nil
}

// Total sums up some stores.
func Total(ctx context.Context, shards []hold.Store) (adminapi.Totals, error) {
	lanes, err := hold.StoredTotal(ctx, shards, "", 0)
	return sumOf(lanes), err
}
