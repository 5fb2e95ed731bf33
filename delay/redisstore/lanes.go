package redisstore

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
)

// maxQueueNames bounds the names that a process remembers.
const maxQueueNames = 100_000

// queueNames remembers what the first part of a lane id stands for, which never changes.
type queueNames struct {
	mu    sync.Mutex
	lanes map[uint64]delay.Lane
}

func (q *queueNames) find(id laneID) (delay.Lane, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lane, ok := q.lanes[id.queue]
	lane.Level = int(id.level)
	return lane, ok
}

func (q *queueNames) note(id laneID, lane delay.Lane) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lanes == nil || len(q.lanes) >= maxQueueNames {
		q.lanes = map[uint64]delay.Lane{}
	}
	q.lanes[id.queue] = lane
}

// nameLane fills in a record's lane. If Redis no longer has that lane, the message has left it since it
// was read, and is read again. One that has not left is damaged.
func (s *shard) nameLane(ctx context.Context, r *record) error {
	for r.isWhole() {
		lane, ok, err := s.findLane(ctx, r.lane)
		if ok || err != nil {
			r.Lane = lane
			return err
		}
		again, err := s.readRecords(ctx, []delay.ID{r.ID}, true)
		if err != nil {
			return err
		}
		again[0].damaged = again[0].damaged || again[0].head == r.head
		*r = again[0]
	}
	return nil
}

// findLane looks in both places that have a lane's name, so that damage to one loses nothing.
func (s *shard) findLane(ctx context.Context, id laneID) (lane delay.Lane, ok bool, err error) {
	if lane, ok := s.db.queues.find(id); ok {
		return lane, true, nil
	}
	var name, summary *redis.SliceCmd
	if err := s.pipeline(ctx, func(pipe redis.Pipeliner) {
		name = pipe.HMGet(ctx, s.key("lane-names"), id.text())
		summary = pipe.HMGet(ctx, s.key("summaries"), id.text())
	}); err != nil {
		return delay.Lane{}, false, err
	}
	for _, stored := range []string{string(make([]byte, summarySize)) + texts(name)[0], texts(summary)[0]} {
		if info, err := parseSummary(id.text(), stored); err == nil {
			s.db.queues.note(id, info.Lane)
			return info.Lane, true, nil
		}
	}
	return delay.Lane{}, false, nil
}

func (s *shard) Lanes(ctx context.Context) ([]delay.LaneInfo, error) {
	lanes, damaged, err := s.readLanes(ctx)
	if err != nil || len(damaged) == 0 {
		return lanes, err
	}
	if err := s.mendLanes(ctx, damaged); err != nil {
		return nil, err
	}
	lanes, _, err = s.readLanes(ctx)
	return lanes, err
}

// readLanes returns the lanes that can be read, and the fields of the rest.
func (s *shard) readLanes(ctx context.Context) (lanes []delay.LaneInfo, damaged []string, err error) {
	if s.upgrading.Load() {
		return s.readLanesOfBothFormats(ctx)
	}
	var summaries *redis.MapStringStringCmd
	var format *redis.SliceCmd
	if err := s.pipeline(ctx, func(pipe redis.Pipeliner) {
		summaries = pipe.HGetAll(ctx, s.key("summaries"))
		format = pipe.HMGet(ctx, s.key("state"), formatKey)
	}); err != nil {
		return nil, nil, err
	}
	if err := ignoreLoss(checkShardFormat(texts(format)[0])); err != nil {
		return nil, nil, err
	}
	lanes, damaged = parseSummaries(summaries.Val())
	return lanes, damaged, nil
}

func parseSummaries(summaries map[string]string) (lanes []delay.LaneInfo, damaged []string) {
	for field, summary := range summaries {
		if info, err := parseSummary(field, summary); err == nil {
			lanes = append(lanes, info)
		} else {
			damaged = append(damaged, field)
		}
	}
	return lanes, damaged
}
