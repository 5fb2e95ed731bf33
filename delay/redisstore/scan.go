package redisstore

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/laneindex"
)

// Redis serves nobody else during a command, so a scan asks for little at a time.
const (
	maxPage   = 512
	maxRanges = 128 // in one call
)

// maxRescans is far more moves than one scan by key can be overtaken by. A damaged index would
// otherwise look like a move for ever.
const maxRescans = 100

// list is a lane's messages in one state.
type list struct {
	lane  delay.Lane
	id    laneID
	state delay.State
}

func newList(lane delay.Lane, state delay.State) list {
	return list{lane: lane, id: laneIDOf(lane), state: state}
}

func (l *list) name() string { return listName(l.id, l.state) }

// listing is an item, and the list that has it.
type listing struct {
	list
	item
}

// listingOf returns where a record says that it is listed.
func listingOf(r *record) listing {
	return listing{list{lane: r.Lane, id: r.lane, state: r.State}, item{Position: r.Position(), size: r.Size}}
}

func (l *listing) isOf(r *record) bool {
	return r.isWhole() && r.lane == l.id && r.State == l.state && r.Position() == l.Position && r.Size == l.size
}

// span is a part of a list, with both its ends.
type span struct {
	list        list
	first, last delay.Position
}

// readSpans returns the first items of each span.
func (s *shard) readSpans(ctx context.Context, spans []span, most int) (found []listing, err error) {
	for some := range slices.Chunk(spans, maxRanges) {
		args := []any{most}
		for _, sp := range some {
			var first []byte // a span from the start needs no search
			if sp.first.Due > 0 {
				first = appendPosition(nil, sp.first)
			}
			args = append(args, sp.list.name(), first, appendPosition(nil, sp.last))
		}
		reply, err := s.run(ctx, listScript, args...)
		if err != nil {
			return nil, err
		}
		for i, items := range reply {
			for _, it := range parseItems(items) {
				found = append(found, listing{some[i].list, it})
			}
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
	if err := s.upgradeMatches(ctx, f); err != nil {
		return nil, err
	}
	found, moved, err := s.scanOnce(ctx, f, after, limit)
	for rescans := 0; moved && f.Key != "" && rescans < maxRescans; rescans++ {
		found, moved, err = s.scanOnce(ctx, f, after, limit)
	}
	return found, err
}

// lastOf returns the last position that a filter takes.
func lastOf(f delay.Filter) delay.Position {
	return delay.Position{Due: cmp.Or(f.Until, maxDue), ID: lastPosition.ID}
}

// scanOnce leaves out what has moved since its position was read, and reports whether any has.
func (s *shard) scanOnce(
	ctx context.Context, f delay.Filter, after delay.Position, limit int,
) (found []delay.Entry, moved bool, err error) {
	var lists iter.Seq[laneindex.List]
	if f.Key == "" {
		if lists, err = s.listsFor(ctx, f); err != nil {
			return nil, false, err
		}
	}
	last := lastOf(f)
	for size := min(limit, maxPage); len(found) < limit; size = min(2*size, maxPage) {
		var page []listing
		if f.Key == "" {
			page, err = s.merge(ctx, lists, successor(after), last, size)
		} else {
			page, err = s.findKey(ctx, f.Key, successor(after), last, size)
		}
		if err != nil {
			return nil, false, err
		}
		records, err := s.readMended(ctx, page, f.Key)
		if err != nil {
			return nil, false, err
		}
		for i := range records {
			switch e := records[i].entry(); {
			case !records[i].isWhole() || !matches(f, &e):
			case e.Position() == page[i].Position:
				found = append(found, e)
			default:
				moved = true
			}
		}
		if len(page) < size {
			break
		}
		after = page[size-1].Position
	}
	return found[:min(len(found), max(limit, 0))], moved, nil
}

// readMended reads the records of a page. Most of those that are not where the page has them have just
// gone or moved, but the rest are damaged, and are repaired first.
func (s *shard) readMended(ctx context.Context, page []listing, key string) ([]record, error) {
	ids := make([]delay.ID, len(page))
	for i := range page {
		ids[i] = page[i].ID
		if key == "" && (i == 0 || page[i].id != page[i-1].id) { // which saves a round trip for each new queue
			s.db.queues.note(page[i].id, page[i].lane)
		}
	}
	records, err := s.read(ctx, ids)
	if err != nil {
		return nil, err
	}
	var suspects []listing
	for i := range records {
		r := &records[i]
		if key == "" && !page[i].isOf(r) || key != "" && (!r.isWhole() || r.Position() != page[i].Position) {
			suspects = append(suspects, page[i])
		}
	}
	if key != "" && len(suspects) > 0 {
		if suspects, err = s.inEveryList(ctx, suspects); err != nil {
			return nil, err
		}
	}
	if mended, err := s.mend(ctx, suspects, key); !mended || err != nil {
		return records, err
	}
	return s.read(ctx, ids)
}

// inEveryList returns what may list the items that a key has found. The index does not tell their lanes.
func (s *shard) inEveryList(ctx context.Context, found []listing) (all []listing, err error) {
	lists, err := s.listsFor(ctx, delay.Filter{})
	if err != nil {
		return nil, err
	}
	for l := range lists {
		for _, f := range found {
			if l.Head.Due <= f.Due {
				all = append(all, listing{newList(l.Lane, l.State), f.item})
			}
		}
	}
	return all, nil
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
) (found []delay.Entry, err error) {
	var flights *redis.StringSliceCmd
	if err := s.pipeline(ctx, func(pipe redis.Pipeliner) { flights = pipe.HKeys(ctx, s.key("flying")) }); err != nil {
		return nil, err
	}
	var ids []delay.ID
	for _, text := range flights.Val() {
		if text != "" {
			ids = append(ids, parseID(text))
		}
	}
	for some := range slices.Chunk(ids, maxPage) {
		records, err := s.read(ctx, some)
		if err != nil {
			return nil, err
		}
		for i := range records {
			if e := records[i].entry(); records[i].isWhole() && matches(f, &e) && e.Position().Compare(after) > 0 {
				found = append(found, e)
			}
		}
	}
	slices.SortFunc(found, func(a, b delay.Entry) int { return a.Position().Compare(b.Position()) })
	return found[:min(len(found), max(limit, 0))], nil
}

// listsFor returns the lists that hold all that matches, in order of head.
func (s *shard) listsFor(ctx context.Context, f delay.Filter) (iter.Seq[laneindex.List], error) {
	isEmpty := false
	lists, err := askLanes(ctx, s, func(x *laneindex.Index) iter.Seq[laneindex.List] {
		isEmpty = x.Len() == 0
		return x.Lists(f)
	})
	if isEmpty {
		_, err = s.readRecords(ctx, nil, false) // which fails if the shard is lost, and not empty
	}
	return lists, err
}

// merge returns the first size items of all lists together. It reads ever more
// lists at a time, as a full page narrows the range that the rest are asked for.
func (s *shard) merge(
	ctx context.Context, lists iter.Seq[laneindex.List], first, last delay.Position, size int,
) (page []listing, err error) {
	var spans []span
	read := func() {
		var more []listing
		more, err = s.readSpans(ctx, spans, size)
		spans = spans[:0]
		page = firstInOrder(append(page, more...), size)
		if len(page) == size {
			last = page[size-1].Position
		}
	}
	together := 2
	for l := range lists {
		if l.Head.Due > last.Due || err != nil {
			break
		}
		spans = append(spans, span{list: newList(l.Lane, l.State), first: first, last: last})
		if len(spans) == together {
			read()
			together = min(2*together, maxRanges)
		}
	}
	if len(spans) > 0 {
		read()
	}
	return page, err
}

// firstInOrder also drops repeats: a message that is parked meanwhile is in two lists.
func firstInOrder(page []listing, size int) []listing {
	slices.SortFunc(page, func(a, b listing) int { return a.Compare(b.Position) })
	page = slices.CompactFunc(page, func(a, b listing) bool { return a.Position == b.Position })
	return page[:min(len(page), size)]
}

// findKey returns the first size positions that the index has for a key, or for one with the same hash.
func (s *shard) findKey(ctx context.Context, key string, first, last delay.Position, size int) ([]listing, error) {
	bucket, start := hashKey(key)
	reply, err := s.run(ctx, findScript,
		be.AppendUint16(nil, bucket), appendPosition(start[:], first), appendPosition(start[:], last), size)
	var page []listing
	for _, entries := range reply {
		for d := (decoder{rest: entries}); len(d.rest) >= itemSize; {
			isKey := d.take(uint64(len(start))) == string(start[:])
			if p := d.position(); isKey && p.Compare(first) >= 0 && p.Compare(last) <= 0 {
				page = append(page, listing{item: item{Position: p}})
			}
		}
	}
	return firstInOrder(page, size), err
}
