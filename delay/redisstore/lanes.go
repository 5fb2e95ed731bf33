package redisstore

import (
	"cmp"
	"context"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/laneindex"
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

// Lanes reads every summary, and so also finds those that are damaged.
func (s *shard) Lanes(ctx context.Context) (lanes []delay.LaneInfo, err error) {
	err = s.withLanes(ctx, func(ctx context.Context, c *laneCopy) error {
		err := s.readWhole(ctx, c)
		if err == nil {
			lanes = c.index.All()
		}
		return err
	})
	return lanes, err
}

func (s *shard) DueLanes(ctx context.Context, until int64, exceptTopics []string, limit int) ([]delay.LaneInfo, error) {
	return askLanes(ctx, s, func(x *laneindex.Index) []delay.LaneInfo { return x.Due(until, exceptTopics, limit) })
}

func (s *shard) Total(ctx context.Context, topic string, level int) (delay.LaneInfo, error) {
	return askLanes(ctx, s, func(x *laneindex.Index) delay.LaneInfo { return x.Total(topic, level) })
}

func (s *shard) Totals(ctx context.Context, by delay.Grouping) ([]delay.LaneInfo, error) {
	return askLanes(ctx, s, func(x *laneindex.Index) []delay.LaneInfo { return x.Totals(by) })
}

// readWhole makes the copy anew, and repairs the summaries that cannot be read.
func (s *shard) readWhole(ctx context.Context, c *laneCopy) error {
	read, err := s.readLanes(ctx)
	if err == nil && len(read.damaged) > 0 {
		if err = s.mendLanes(ctx, read.damaged); err == nil {
			read, err = s.readLanes(ctx)
		}
	}
	if err == nil {
		c.replace(read.lanes, read.newest)
	}
	return err
}

// lanesRead is one reading of all summaries.
type lanesRead struct {
	lanes   []delay.LaneInfo
	damaged []string // the fields of those that cannot be read
	newest  string   // an entry of the log that the reading includes, or ""
}

func (s *shard) readLanes(ctx context.Context) (read lanesRead, err error) {
	if s.upgrading.Load() {
		read.lanes, read.damaged, err = s.readLanesOfBothFormats(ctx)
		return read, err
	}
	var newest *redis.StringSliceCmd
	var summaries *redis.MapStringStringCmd
	var format *redis.SliceCmd
	if err := s.pipeline(ctx, func(pipe redis.Pipeliner) {
		newest = pipe.LRange(ctx, s.key("changes"), -1, -1) // first, so that no change falls between the two
		summaries = pipe.HGetAll(ctx, s.key("summaries"))
		format = pipe.HMGet(ctx, s.key("state"), formatKey)
	}); err != nil {
		return read, err
	}
	if err := ignoreLoss(checkShardFormat(texts(format)[0])); err != nil {
		return read, err
	}
	read.lanes, read.damaged = parseSummaries(summaries.Val())
	read.newest = cmp.Or(newest.Val()...)
	return read, nil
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
