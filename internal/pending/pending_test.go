package pending_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/pending"
)

func TestListingMergesTheShardsByDueTime(t *testing.T) {
	run(t, func(f *fixture) {
		var want []int
		used := map[int]bool{}
		for i := range 60 {
			minute := 1 + i*7%60
			used[f.Schedule.ShardOf(f.add("orders", strconv.Itoa(minute), time.Duration(minute)*time.Minute).ID)] = true
			want = append(want, minute)
		}
		slices.Sort(want)
		equal(f, "shards in use", len(used), shards)
		equal(f, "all", f.keys(pending.Query{}), fmt.Sprint(want))

		span := pending.Query{From: f.at(10 * time.Minute), Until: f.at(12 * time.Minute)}
		equal(f, "a span, with both ends", f.keys(span), "[10 11 12]")
		count, _, err := f.Count(f.Context(), span)
		f.must(err)
		equal(f, "its count", count, 3)

		counts, err := f.Schedule.CountDue(f.Context(),
			[]time.Time{f.start, f.start.Add(time.Hour), f.start.Add(61 * time.Minute)})
		f.must(err)
		equal(f, "due in the first hour, and in the next minute", fmt.Sprint(counts), "[59 1]")
	})
}

func TestAnIDFindsItsMessageOnlyIfTheRestMatches(t *testing.T) {
	run(t, func(f *fixture) {
		f.add("orders", "other", time.Hour)
		h, err := f.Schedule.Get(f.Context(), f.add("orders", "wanted", time.Hour).ID)
		f.must(err)
		equal(f, "by id", f.keys(pending.Query{Key: strings.ToLower(h.Envelope.ID)}), "[wanted]")
		equal(f, "on another topic", f.keys(pending.Query{Key: h.Envelope.ID, Topic: "coupons"}), "[]")
	})
}

func TestEditsDecideWhenAMessageArrives(t *testing.T) {
	run(t, func(f *fixture) {
		_, err := f.Release(f.Context(), f.add("orders", "released", time.Minute), nobody)
		f.must(err)
		_, err = f.Schedule.Delete(f.Context(), f.add("orders", "cancelled", time.Second), nobody)
		f.must(err)

		// Each of these saw the first due time, and all must count.
		postponed := f.add("orders", "postponed", time.Second)
		var racing sync.WaitGroup
		for range 10 {
			racing.Go(func() {
				_, err := f.Reschedule(f.Context(), postponed, nobody, 0,
					func(due time.Time) time.Time { return due.Add(time.Second) })
				if err != nil {
					f.Error(err)
				}
			})
		}
		racing.Wait()

		equal(f, "delivered", f.advance(2*time.Minute), "map[postponed:11s released:0s]")
		if _, err := f.Release(f.Context(), postponed, nobody); !errors.Is(err, delay.ErrNotFound) {
			f.Errorf("an edit after the delivery: got error %v", err)
		}
	})
}

func TestANewDueTimeMustBeInRange(t *testing.T) {
	run(t, func(f *fixture) {
		for wait, refused := range map[time.Duration]bool{
			0: true, time.Millisecond: false, maxDelay: false, maxDelay + time.Millisecond: true,
		} {
			equal(f, "refused after "+wait.String(), errors.Is(f.CheckDue(f.start.Add(wait)), pending.ErrBadTime),
				refused)
		}
	})
}

func TestAPurgeSparesOtherTopicsAndLaterSends(t *testing.T) {
	run(t, func(f *fixture) {
		for range 100 {
			f.add("orders", "old", time.Hour)
		}
		f.add("coupons", "coupon", time.Hour)
		p := pending.Purge{
			Stretch:    pending.Stretch{Query: pending.Query{Topic: "orders"}, Limit: 1},
			AcceptedBy: time.Now().UnixMilli(),
		}
		f.advance(time.Second)
		f.add("orders", "new", 2*time.Hour)

		f.must(f.Purge(f.Context(), &p))
		if p.After == (delay.Position{}) {
			f.Fatalf("a purge with a limit went to the end, and cancelled %d", p.Cancelled)
		}
		p.Limit = 0
		f.must(f.Purge(f.Context(), &p))
		equal(f, "cancelled", p.Cancelled, 100)
		equal(f, "left", f.keys(pending.Query{}), "[coupon new]")
	})
}

func TestAnImportHoldsNothingTwice(t *testing.T) {
	run(t, func(f *fixture) {
		export := []adminapi.Entry{f.entry("orders", "soon", time.Second)}
		for range queues {
			export = append(export, f.entry("orders", "later", time.Hour))
		}
		load := func(opts adminapi.ImportOptions) adminapi.Imported {
			done, err := f.importAll(slices.Clone(export), opts)
			f.must(err)
			return done
		}
		equal(f, "at first", load(adminapi.ImportOptions{}), adminapi.Imported{Imported: 1 + queues})
		equal(f, "into fewer queues", load(adminapi.ImportOptions{Queues: 2}), adminapi.Imported{Held: 1 + queues})
		equal(f, "delivered", f.advance(time.Minute), "map[soon:1s]")
		equal(f, "after a delivery", load(adminapi.ImportOptions{}), adminapi.Imported{Held: queues, Gone: 1})
		equal(f, "again, on request", load(adminapi.ImportOptions{Again: true}),
			adminapi.Imported{Held: queues, Imported: 1})
	})
}

func TestAnImportStopsAtABadEntry(t *testing.T) {
	run(t, func(f *fixture) {
		export := []adminapi.Entry{
			f.entry("orders", "good", time.Hour), f.entry("orders", "bad", time.Hour),
			f.entry("orders", "last", time.Hour),
		}
		export[1].Broker = "gone"
		_, err := f.importAll(export, adminapi.ImportOptions{})
		bad, ok := errors.AsType[*pending.BadImport](err)
		if !ok || bad.Index != 1 || !strings.Contains(err.Error(), "--broker") {
			f.Errorf("got error %v", err)
		}
		equal(f, "held", f.keys(pending.Query{}), "[good]")
	})
}

func TestAPausedTopicWaitsAndIsNotOverdue(t *testing.T) {
	run(t, func(f *fixture) {
		_, err := f.Schedule.SetPaused(f.Context(), "orders", true)
		f.must(err)
		e := f.add("orders", "paused", time.Second)
		equal(f, "delivered", f.advance(time.Minute), "map[]")

		sum, err := f.Summary(f.Context())
		f.must(err)
		equal(f, "totals", sum.Totals, adminapi.Totals{Held: 1, NextDue: adminapi.Time(f.at(time.Second))})
		equal(f, "overdue", sum.Overdue, 0)
		equal(f, "obstacle", f.Obstacle(f.Context(), e), "its topic is paused, so it goes when that is resumed")

		_, err = f.Schedule.SetPaused(f.Context(), "orders", false)
		f.must(err)
		equal(f, "delivered once resumed", f.advance(time.Second), "map[paused:1m0s]")
	})
}

func TestAnObstacleSaysWhatWillHappenInstead(t *testing.T) {
	run(t, func(f *fixture) {
		e := f.add("orders", "order", time.Hour)
		equal(f, "with a healthy broker", f.Obstacle(f.Context(), e), "")
		f.cluster.troubleOnA = errors.New("connection refused")
		for pinned, want := range map[bool]string{false: "after an outage of 10s", true: "must keep its queue"} {
			e.Pinned = pinned
			got := f.Obstacle(f.Context(), e)
			if !strings.Contains(got, "connection refused") || !strings.HasSuffix(got, want) {
				f.Errorf("with a sharding key %t: got %q", pinned, got)
			}
		}
	})
}
