package pending_test

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/pending"
	"github.com/tminus-mq/tminus/internal/timers"
)

// calls counts what is asked of the stores: calls by the method's name, and the lanes that they return.
type calls struct {
	mu     sync.Mutex
	counts map[string]int
}

const lanesReturned = "lanes returned"

func (c *calls) add(what string, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts != nil && n > 0 {
		c.counts[what] += n
	}
}

// during returns the counts for some work.
func (c *calls) during(work func()) map[string]int {
	c.mu.Lock()
	c.counts = map[string]int{}
	c.mu.Unlock()
	work()
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.counts)
}

func (c *calls) lanes(lanes []delay.LaneInfo, err error) ([]delay.LaneInfo, error) {
	c.add(lanesReturned, len(lanes))
	return lanes, err
}

type countedStore struct {
	hold.Store
	calls *calls
}

func (s countedStore) Lanes(ctx context.Context) ([]delay.LaneInfo, error) {
	return s.calls.lanes(s.Store.Lanes(ctx))
}

func (s countedStore) DueLanes(ctx context.Context, until int64, except []string, limit int) ([]delay.LaneInfo, error) {
	return s.calls.lanes(s.Store.DueLanes(ctx, until, except, limit))
}

func (s countedStore) Get(ctx context.Context, id delay.ID) (delay.Message, error) {
	s.calls.add("Get", 1)
	return s.Store.Get(ctx, id)
}

func (s countedStore) GetAll(ctx context.Context, ids []delay.ID) ([]delay.Message, error) {
	s.calls.add("GetAll", 1)
	return s.Store.GetAll(ctx, ids)
}

func (s countedStore) Scan(ctx context.Context, f delay.Filter, after delay.Position, n int) ([]delay.Entry, error) {
	s.calls.add("Scan", 1)
	return s.Store.Scan(ctx, f, after, n)
}

func (s countedStore) Walk(ctx context.Context, f delay.Filter, from delay.Position) iter.Seq2[[]delay.Message, error] {
	s.calls.add("Walk", 1)
	return s.Store.Walk(ctx, f, from)
}

func (s countedStore) EditIf(ctx context.Context, seen delay.Entry, change delay.Change) (delay.Entry, error) {
	s.calls.add("EditIf", 1)
	return s.Store.EditIf(ctx, seen, change)
}

func (s countedStore) CancelAll(ctx context.Context, seen []delay.Entry, by string) ([]delay.Entry, error) {
	s.calls.add("CancelAll", 1)
	return s.Store.CancelAll(ctx, seen, by)
}

type countedTimers struct {
	timers.Store
	calls *calls
}

func (s countedTimers) Write(ctx context.Context, w *timers.Write) (bool, error) {
	s.calls.add("Write", 1)
	return s.Store.Write(ctx, w)
}

// manyLanes is enough for several writes to each shard.
const manyLanes = 2400

// spread returns an export with one message in each of manyLanes, due in an hour.
func (f *fixture) spread() (export []adminapi.Entry) {
	for n := range manyLanes {
		export = append(export, f.entry(fmt.Sprint("topic-", n/queues), "key", time.Hour))
	}
	return export
}

func (f *fixture) load(export []adminapi.Entry) {
	f.Helper()
	done, err := f.importAll(export, adminapi.ImportOptions{})
	f.must(err)
	equal(f, "imported", done.Imported, int64(len(export)))
}

// atMost fails for any call that has no limit.
func (f *fixture) atMost(what string, got, limits map[string]int) {
	f.Helper()
	for name, count := range got {
		if count > limits[name] {
			f.Errorf("%s: %s is counted %d times, want %d at most", what, name, count, limits[name])
		}
	}
}

func TestLanesWithNothingDueAreNeverListed(t *testing.T) {
	run(t, func(f *fixture) {
		f.advance(time.Second) // a term starts with a list
		f.load(f.spread())
		f.atMost("a minute of waiting", f.calls.during(func() { f.advance(time.Minute) }), nil)
		f.atMost("an operator's look", f.calls.during(func() {
			sum, err := f.Summary(f.Context())
			f.must(err)
			equal(f, "totals", sum.Totals, adminapi.Totals{Held: manyLanes, NextDue: adminapi.Time(f.at(time.Hour))})
			equal(f, "at level 1", *sum.Levels[1], sum.Totals)
			equal(f, "for broker a", *sum.Brokers["a"], sum.Totals)
			topics, err := f.Topics(f.Context())
			f.must(err)
			equal(f, "topics", len(topics), manyLanes/queues)
			count, _, err := f.Count(f.Context(), pending.Query{Topic: "topic-7", Level: 1})
			f.must(err)
			equal(f, "in one topic", count, queues)
			f.must(f.Schedule.Flush(f.Context()))
		}), nil)
	})
}

func TestCountingWhatWaitsReadsOnlyWhatIsInFlight(t *testing.T) {
	run(t, func(f *fixture) {
		for range 10 {
			f.add("orders", "later", time.Hour)
		}
		f.add("orders", "slow", time.Second)
		f.advance(time.Second + slowDelivery/2)
		f.atMost("the count", f.calls.during(func() {
			count, _, err := f.Count(f.Context(), pending.Query{State: delay.Waiting})
			f.must(err)
			equal(f, "waiting", count, 10)
		}), map[string]int{"Scan": shards, "GetAll": shards})
		equal(f, "delivered", f.advance(slowDelivery), "map[slow:2s]")
	})
}

func TestBulkWorkTakesNoCallForEachMessage(t *testing.T) {
	run(t, func(f *fixture) {
		const writes = manyLanes/hold.WriteMessages + shards
		f.advance(time.Second)
		f.atMost("an import", f.calls.during(func() { f.load(f.spread()) }),
			map[string]int{"GetAll": shards, "Write": writes})

		f.atMost("an export", f.calls.during(func() {
			lines := 0
			f.must(f.Export(f.Context(), pending.Query{}, func([]byte) error { lines++; return nil }))
			equal(f, "lines", lines, manyLanes)
		}), map[string]int{"Walk": shards})

		f.atMost("a purge", f.calls.during(func() {
			p := pending.Purge{AcceptedBy: time.Now().UnixMilli()}
			f.must(f.Purge(f.Context(), &p))
			equal(f, "cancelled", p.Cancelled, manyLanes)
		}), map[string]int{"Scan": 2 * writes, "Walk": shards, "CancelAll": 2 * writes})
	})
}

// scatter returns an export with some messages in each of manyLanes. Each round of the lanes is due a minute later.
func (f *fixture) scatter(rounds int, first time.Duration) (export []adminapi.Entry) {
	for round := range rounds {
		for _, e := range f.spread() {
			e.Due = adminapi.Time(f.at(first + time.Duration(round)*time.Minute))
			export = append(export, e)
		}
	}
	return export
}

func TestAPurgeOfManyLanesTakesWholeLanesAndCountsEachMessageOnce(t *testing.T) {
	run(t, func(f *fixture) {
		const limit = 1000
		f.advance(time.Second)
		export := f.scatter(2, time.Hour)
		acceptedBy := time.Now().UnixMilli()
		var spared int64
		for i := range export {
			if export[i].Topic == "topic-3" { // early in the store's order
				export[i].Accepted++
				spared++
			}
		}
		f.load(export)

		p := pending.Purge{Stretch: pending.Stretch{Limit: limit}, AcceptedBy: acceptedBy}
		f.must(f.Purge(f.Context(), &p))
		equal(f, "cancelled by the first stretch", p.Cancelled, limit)
		late, _, err := f.Count(f.Context(), pending.Query{From: f.at(time.Hour + time.Minute)})
		f.must(err)
		if late > manyLanes-limit/4 {
			f.Errorf("%d of the later messages are left, so it went by due time", late)
		}

		stretches := 1
		for ; p.After != (delay.Position{}); stretches++ {
			f.must(f.Purge(f.Context(), &p))
		}
		equal(f, "stretches", stretches, len(export)/limit+1)
		equal(f, "the counts", p.Purged, adminapi.Purged{Cancelled: int64(len(export)) - spared})
		left, _, err := f.Count(f.Context(), pending.Query{})
		f.must(err)
		equal(f, "left", left, spared)
	})
}

func TestAPurgeOfManyLanesFirstTakesWhatIsDueSoon(t *testing.T) {
	run(t, func(f *fixture) {
		f.load(f.scatter(2, 30*time.Second))
		p := pending.Purge{Stretch: pending.Stretch{Limit: manyLanes}, AcceptedBy: time.Now().UnixMilli()}
		f.must(f.Purge(f.Context(), &p))
		equal(f, "delivered", f.advance(time.Minute), "map[]")
	})
}

func TestAPurgeOfManyLanesEndsThoughItSparesThemAll(t *testing.T) {
	run(t, func(f *fixture) {
		f.load(f.spread())
		p := pending.Purge{Stretch: pending.Stretch{Limit: manyLanes/2 + 1}, AcceptedBy: f.at(-time.Second)}
		for range 2 {
			f.must(f.Purge(f.Context(), &p))
		}
		equal(f, "the position", p.After, delay.Position{})
		equal(f, "the counts", p.Purged, adminapi.Purged{})
	})
}
