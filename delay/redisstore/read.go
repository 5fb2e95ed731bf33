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

// maxRescans is far more moves than one scan by key can be overtaken by. A damaged index would
// otherwise look like a move for ever.
const maxRescans = 100

func (s *shard) Lanes(ctx context.Context) ([]delay.LaneInfo, error) {
	lanes, damaged, err := s.readLanes(ctx)
	if err != nil || len(damaged) == 0 {
		return lanes, err
	}
	if err := s.mendLanes(ctx, damaged); err != nil {
		return nil, err
	}
	lanes, _, err = s.readLanes(ctx) // what is damaged even now is no lane's name
	return lanes, err
}

// readLanes returns the lanes that can be read, and the stored names of the rest.
func (s *shard) readLanes(ctx context.Context) (lanes []delay.LaneInfo, damaged []string, err error) {
	var summaries, copies map[string]string
	if err := s.db.onMaster(ctx, s.keys[lanesPart], func(ctx context.Context, node *redis.Client) error {
		pipe := node.Pipeline()
		first := pipe.HGetAll(ctx, s.keys[lanesPart])
		second := pipe.HGetAll(ctx, s.keys[copyLanesPart])
		_, err := pipe.Exec(ctx)
		summaries = first.Val()
		copies = second.Val()
		return err
	}); err != nil {
		return nil, nil, err
	}
	for lane := range copies {
		if _, ok := summaries[lane]; !ok {
			summaries[lane] = string(make([]byte, summarySize))
		}
	}
	for lane, summary := range summaries {
		info, err := parseNotice(summary + lane)
		if count, ok := copies[lane]; ok && err == nil {
			info.Unconfirmed, err = strconv.ParseInt(count, 10, 64)
		}
		if err != nil || len(summary) != summarySize {
			damaged = append(damaged, lane)
		} else {
			lanes = append(lanes, info)
		}
	}
	return lanes, damaged, nil
}

func (s *shard) Receipt(ctx context.Context, name string) ([]byte, error) {
	return s.db.field(ctx, s.keys[receiptsPart], name)
}

func (s *shard) Tally(ctx context.Context, periods []delay.Period) ([]int64, error) {
	counts := make([]int64, 0, len(periods))
	for some := range slices.Chunk(periods, maxFields) {
		fields := make([]string, len(some))
		for i, p := range some {
			fields[i] = "m"
			if p.Hour {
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

// Get returns no payload in place of one that has the wrong size.
func (s *shard) Get(ctx context.Context, id delay.ID) (delay.Message, error) {
	found, damaged, err := s.read(ctx, "payloads", []delay.Position{{ID: id}})
	switch {
	case err != nil:
		return delay.Message{}, err
	case damaged:
		return delay.Message{}, errDamagedEntry
	case len(found) == 0:
		return delay.Message{}, delay.ErrNotFound
	}
	m := found[0]
	if len(m.Payload) != m.Size {
		m.Payload = nil
		m.Remark = cmp.Or(m.Remark, "its payload in Redis is missing or damaged")
	}
	return m, nil
}

// read returns those of the messages that are still held, wherever they are now. It leaves
// out those with a damaged entry, and reports whether there are any. what is "payloads" or "entries".
func (s *shard) read(
	ctx context.Context, what string, positions []delay.Position,
) (found []delay.Message, damaged bool, err error) {
	for some := range slices.Chunk(positions, maxPage) {
		args := []any{what}
		for _, p := range some {
			args = append(args, appendID(nil, p.ID))
		}
		reply, err := s.run(ctx, readScript, args...)
		if err != nil {
			return nil, false, err
		}
		for ; len(reply) >= 4; reply = reply[4:] {
			e, err := parseEntry(reply[0], states[reply[1]], reply[2])
			if err != nil {
				damaged = true
				continue
			}
			found = append(found, delay.Message{Entry: e, Payload: []byte(reply[3])})
		}
	}
	return found, damaged, nil
}

// Scan costs a seek in each lane that could have something for the page, or one in
// the index if the filter has a key.
func (s *shard) Scan(ctx context.Context, f delay.Filter, after delay.Position, limit int) ([]delay.Entry, error) {
	if f.State == delay.InFlight {
		return s.scanFlights(ctx, f, after, limit)
	}
	found, moved, err := s.scanOnce(ctx, f, after, limit)
	for rescans := 0; moved && f.Key != "" && rescans < maxRescans; rescans++ {
		found, moved, err = s.scanOnce(ctx, f, after, limit)
	}
	return found, err
}

// scanOnce leaves out what has moved since its position was read, and reports whether any has.
func (s *shard) scanOnce(
	ctx context.Context, f delay.Filter, after delay.Position, limit int,
) (found []delay.Entry, moved bool, err error) {
	runs, err := s.runsFor(ctx, f)
	if err != nil {
		return nil, false, err
	}
	for size := min(limit, maxPage); len(found) < limit; size = min(2*size, maxPage) {
		positions, err := s.merge(ctx, runs, after, cmp.Or(f.Until, math.MaxInt64), size)
		if err != nil {
			return nil, false, err
		}
		messages, err := s.readMended(ctx, positions, f.Key)
		if err != nil {
			return nil, false, err
		}
		// An id that is listed twice is read twice.
		slices.SortFunc(messages, func(a, b delay.Message) int { return a.Position().Compare(b.Position()) })
		for _, m := range slices.CompactFunc(messages, func(a, b delay.Message) bool { return a.ID == b.ID }) {
			_, stayed := slices.BinarySearchFunc(positions, m.Position(), delay.Position.Compare)
			switch {
			case !matches(f, &m.Entry):
			case stayed:
				found = append(found, m.Entry)
			default:
				moved = true
			}
		}
		if len(positions) < size {
			break
		}
		after = positions[size-1]
	}
	return found[:min(len(found), max(limit, 0))], moved, nil
}

// readMended reads the entries that were listed at some positions. Most of those that are not
// there have just gone or moved, but the rest are damaged, and are repaired first.
func (s *shard) readMended(ctx context.Context, positions []delay.Position, key string) ([]delay.Message, error) {
	messages, _, err := s.read(ctx, "entries", positions)
	if err != nil {
		return nil, err
	}
	inPlace := make(map[delay.Position]bool, len(messages))
	for i := range messages {
		inPlace[messages[i].Position()] = true
	}
	absent := slices.DeleteFunc(slices.Clone(positions), func(p delay.Position) bool { return inPlace[p] })
	mended, err := s.mendPlaces(ctx, absent, key)
	if mended {
		messages, _, err = s.read(ctx, "entries", positions)
	}
	return messages, err
}

func matchesLane(f delay.Filter, l delay.Lane) bool {
	return (f.Topic == "" || l.Topic == f.Topic) && (f.Level == 0 || l.Level == f.Level)
}

func matches(f delay.Filter, e *delay.Entry) bool {
	return matchesLane(f, e.Lane) && (f.State == 0 || e.State == f.State) &&
		(f.Until == 0 || e.Due <= f.Until) && (f.Key == "" || slices.Contains(e.Keys, f.Key))
}

// scanFlights reads them all: a queue has few.
func (s *shard) scanFlights(
	ctx context.Context, f delay.Filter, after delay.Position, limit int,
) ([]delay.Entry, error) {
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
	messages, _, err := s.read(ctx, "entries", flights)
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
func (s *shard) merge(
	ctx context.Context, runs []run, after delay.Position, until int64, size int,
) ([]delay.Position, error) {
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
					Min: "(" + string(appendPosition(r.prefix, after)),
					Max: "[" + string(appendPosition(r.prefix, last)), Count: int64(size),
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
		page = slices.Compact(page)
		if len(page) >= size { // one that is parked meanwhile is in two runs
			page, last = page[:size], page[size-1]
		}
	}
	return page, nil
}
