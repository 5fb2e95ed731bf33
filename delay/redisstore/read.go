package redisstore

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
)

// Redis serves nobody else during a command, so a scan asks for little at a time.
const (
	maxPage   = 512
	maxFields = 2048
	maxRanges = 256 // in one round trip
)

func (s *shard) Lanes(ctx context.Context) ([]delay.LaneInfo, error) {
	var summaries, copies map[string]string
	if err := s.db.onMaster(ctx, s.keys[lanesPart], func(ctx context.Context, node *redis.Client) error {
		pipe := node.Pipeline()
		first := pipe.HGetAll(ctx, s.keys[lanesPart])
		second := pipe.HGetAll(ctx, s.keys[copyLanesPart])
		_, err := pipe.Exec(ctx)
		summaries, copies = first.Val(), second.Val()
		return err
	}); err != nil {
		return nil, err
	}
	for lane := range copies {
		if summaries[lane] == "" {
			summaries[lane] = string(make([]byte, summarySize))
		}
	}
	lanes := make([]delay.LaneInfo, 0, len(summaries))
	for lane, summary := range summaries {
		info, err := parseNotice(summary + lane)
		if err != nil {
			return nil, err
		}
		if count, ok := copies[lane]; ok {
			info.Unconfirmed, _ = strconv.ParseInt(count, 10, 64) // HINCRBY wrote it
		}
		lanes = append(lanes, info)
	}
	return lanes, nil
}

func (s *shard) Receipt(ctx context.Context, name string) ([]byte, error) {
	return s.db.field(ctx, s.keys[receiptsPart], name)
}

func (s *shard) Tally(ctx context.Context, periods []delay.Period) ([]int64, error) {
	counts := make([]int64, 0, len(periods))
	for some := range slices.Chunk(periods, maxFields) {
		fields := make([]string, len(some))
		for i, p := range some {
			if fields[i] = "m"; p.Hour {
				fields[i] = "h"
			}
			fields[i] += strconv.FormatInt(p.Number, 10)
		}
		if err := s.db.onMaster(ctx, s.keys[talliesPart], func(ctx context.Context, node *redis.Client) error {
			values, err := node.HMGet(ctx, s.keys[talliesPart], fields...).Result()
			for _, value := range values {
				digits, _ := value.(string)
				count, _ := strconv.ParseInt(digits, 10, 64) // an absent field is 0, and HINCRBY wrote the rest
				counts = append(counts, count)
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
	return counts, nil
}

func (s *shard) Get(ctx context.Context, id delay.ID) (delay.Message, error) {
	found, err := s.read(ctx, "payloads", []delay.Position{{ID: id}})
	if err != nil || len(found) == 0 {
		return delay.Message{}, cmp.Or(err, delay.ErrNotFound)
	}
	return found[0], nil
}

// read returns those of the messages that are still held, wherever they are now.
// what is "payloads" or "entries".
func (s *shard) read(ctx context.Context, what string, positions []delay.Position) ([]delay.Message, error) {
	var found []delay.Message
	for some := range slices.Chunk(positions, maxPage) {
		args := []any{what}
		for _, p := range some {
			args = append(args, appendID(nil, p.ID))
		}
		reply, err := s.run(ctx, readScript, args...)
		if err != nil {
			return nil, err
		}
		for ; len(reply) >= 4; reply = reply[4:] {
			e, err := parseEntry(reply[0], states[reply[1]], reply[2])
			if err != nil {
				return nil, err
			}
			found = append(found, delay.Message{Entry: e, Payload: []byte(reply[3])})
		}
	}
	return found, nil
}

// Scan costs a seek in each lane that could have something for the page, or one in
// the index if the filter has a key.
func (s *shard) Scan(ctx context.Context, f delay.Filter, after delay.Position, limit int) ([]delay.Entry, error) {
	if f.State == delay.InFlight {
		return s.scanFlights(ctx, f, after, limit)
	}
	runs, err := s.runsFor(ctx, f)
	if err != nil {
		return nil, err
	}
	var found []delay.Entry
	for size, from := min(limit, maxPage), after; len(found) < limit; size = min(2*size, maxPage) {
		positions, err := s.merge(ctx, runs, from, cmp.Or(f.Until, math.MaxInt64), size)
		if err != nil {
			return nil, err
		}
		messages, err := s.read(ctx, "entries", positions)
		if err != nil {
			return nil, err
		}
		moved := false
		for _, m := range messages {
			// What has moved since its position was read is left out, and the page topped up.
			if _, stayed := slices.BinarySearchFunc(positions, m.Position(), delay.Position.Compare); !stayed {
				moved = true
			} else if matches(f, &m.Entry) {
				found = append(found, m.Entry)
			}
		}
		if moved && f.Key != "" {
			found, from = nil, after
			continue
		} else if len(positions) < size {
			break
		}
		from = positions[size-1]
	}
	return found[:min(len(found), max(limit, 0))], nil
}

func matchesLane(f delay.Filter, l delay.Lane) bool {
	return (f.Topic == "" || l.Topic == f.Topic) && (f.Level == 0 || l.Level == f.Level)
}

func matches(f delay.Filter, e *delay.Entry) bool {
	return matchesLane(f, e.Lane) && (f.State == 0 || e.State == f.State) &&
		(f.Until == 0 || e.Due <= f.Until) && (f.Key == "" || slices.Contains(e.Keys, f.Key))
}

// scanFlights reads them all: a queue has few.
func (s *shard) scanFlights(ctx context.Context, f delay.Filter, after delay.Position, limit int) ([]delay.Entry, error) {
	var flights []delay.Position
	if err := s.db.onMaster(ctx, s.keys[flyingPart], func(ctx context.Context, node *redis.Client) error {
		ids, err := node.HKeys(ctx, s.keys[flyingPart]).Result()
		for _, id := range ids {
			flights = append(flights, delay.Position{ID: delay.ID((&decoder{rest: id}).number(8))})
		}
		return err
	}); err != nil {
		return nil, err
	}
	messages, err := s.read(ctx, "entries", flights)
	var found []delay.Entry
	for _, m := range messages {
		if matches(f, &m.Entry) && m.Position().Compare(after) > 0 {
			found = append(found, m.Entry)
		}
	}
	slices.SortFunc(found, func(a, b delay.Entry) int { return a.Position().Compare(b.Position()) })
	return found[:min(len(found), max(limit, 0))], err
}

// run is the members of a sorted set that share a prefix, and so are in order of position.
type run struct {
	part   int
	prefix []byte
	head   int64 // none is due earlier
}

// runsFor returns the runs that hold all that matches, in order of head.
func (s *shard) runsFor(ctx context.Context, f delay.Filter) ([]run, error) {
	if f.Key != "" {
		return []run{{part: indexPart, prefix: appendText(nil, f.Key)}}, nil
	}
	lanes, err := s.Lanes(ctx)
	var runs []run
	wanted := func(state delay.State) bool { return f.State == 0 || f.State == state }
	for _, l := range lanes {
		if !matchesLane(f, l.Lane) {
			continue
		}
		if l.Held > 0 && wanted(delay.Waiting) {
			runs = append(runs, run{part: waitingPart, prefix: appendLane(nil, l.Lane), head: l.Head})
		}
		if l.Parked > 0 && wanted(delay.Parked) {
			runs = append(runs, run{part: parkedPart, prefix: appendLane(nil, l.Lane)})
		}
		if l.Unconfirmed > 0 && wanted(delay.UnconfirmedCopy) {
			runs = append(runs, run{part: copyPlacesPart, prefix: appendLane(nil, l.Lane)})
		}
	}
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.head, b.head) })
	return runs, err
}

// merge returns the first size positions of all runs together. It reads ever more
// runs at a time, as a full page narrows the range that the rest are asked for.
func (s *shard) merge(ctx context.Context, runs []run, after delay.Position, until int64, size int) ([]delay.Position, error) {
	var page []delay.Position
	last := delay.Position{Due: until, ID: math.MaxUint64}
	for n := 2; len(runs) > 0 && runs[0].head <= last.Due; n = min(2*n, maxRanges) {
		some := runs[:min(n, len(runs))]
		runs = runs[len(some):]
		ranges := make([]*redis.StringSliceCmd, len(some))
		if err := s.db.onMaster(ctx, s.keys[waitingPart], func(ctx context.Context, node *redis.Client) error {
			pipe := node.Pipeline()
			for i, r := range some {
				ranges[i] = pipe.ZRangeByLex(ctx, s.keys[r.part], &redis.ZRangeBy{
					Min: "(" + string(appendPosition(r.prefix, after)), Max: "[" + string(appendPosition(r.prefix, last)), Count: int64(size),
				})
			}
			_, err := pipe.Exec(ctx)
			return err
		}); err != nil {
			return nil, err
		}
		for _, members := range ranges {
			for _, member := range members.Val() {
				page = append(page, positionOf(member))
			}
		}
		slices.SortFunc(page, delay.Position.Compare)
		if page = slices.Compact(page); len(page) >= size { // one that is parked meanwhile is in two runs
			page, last = page[:size], page[size-1]
		}
	}
	return page, nil
}
