package pebblestore

import (
	"context"

	"github.com/tminus-mq/tminus/delay"
)

func (s *Store) loadLanes() error {
	return s.db.Each(lanePrefix, func(key, value []byte) error {
		lane, sum, err := parseSummary(key, value)
		s.lanes.Set(lane, sum)
		return err
	})
}

// Lanes implements [delay.Store].
func (s *Store) Lanes(context.Context) ([]delay.LaneInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lanes.All(), nil
}

// DueLanes implements [delay.LaneIndex].
func (s *Store) DueLanes(_ context.Context, until int64, exceptTopics []string, limit int) ([]delay.LaneInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lanes.Due(until, exceptTopics, limit), nil
}

// Total implements [delay.LaneIndex].
func (s *Store) Total(_ context.Context, topic string, level int) (delay.LaneInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lanes.Total(topic, level), nil
}

// Totals implements [delay.LaneIndex].
func (s *Store) Totals(_ context.Context, by delay.Grouping) ([]delay.LaneInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lanes.Totals(by), nil
}
