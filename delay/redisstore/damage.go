package redisstore

import (
	"context"
	"fmt"
	"slices"

	"github.com/tminus-mq/tminus/delay"
)

// A lane's sets of places are what a repair goes by. A message whose entry or payload does not
// agree with its place is parked, and a summary that cannot be read is made anew. Whoever meets
// the damage first repairs it: a claim, a scan, or a listing of the lanes.

// errDamagedEntry answers for one id. Only the message's lane knows its place, which a repair needs.
var errDamagedEntry = fmt.Errorf("%w: the message's entry; list its topic, which parks it", errDamaged)

// mendPlaces repairs what a lane still lists at these positions, if that is damaged, and reports
// whether any was. The messages have the given key, unless that is empty.
func (s *shard) mendPlaces(ctx context.Context, positions []delay.Position, key string) (bool, error) {
	if len(positions) == 0 {
		return false, nil
	}
	lanes, err := s.Lanes(ctx)
	if err != nil {
		return false, err
	}
	var places []any
	for _, l := range lanes {
		slot := l.Lane.Slot()
		for _, p := range positions {
			if p.ID.Slot() == slot {
				places = append(places, appendPosition(appendLane(nil, l.Lane), p))
			}
		}
	}
	total := 0
	for some := range slices.Chunk(places, maxPage) {
		mended, err := s.run(ctx, mendPlacesScript, append([]any{key}, some...)...)
		if err != nil {
			return false, err
		}
		total += len(mended)
	}
	s.noteMended(total)
	return total > 0, nil
}

func (s *shard) mendLanes(ctx context.Context, lanes []string) error {
	args := make([]any, len(lanes))
	for i, lane := range lanes {
		args[i] = lane
	}
	if _, err := s.run(ctx, mendLanesScript, args...); err != nil {
		return err
	}
	s.noteMended(len(lanes))
	return nil
}

func (s *shard) noteMended(count int) {
	if count == 0 {
		return
	}
	total := s.db.mended.Add(int64(count))
	s.db.damageLog.Do(func() {
		s.db.opts.Logger.Error("values in Redis were missing or damaged; messages that cannot be sent are parked",
			"shard", s.number, "so_far", total, "see", "tminus pending list --state parked")
	})
}
