//go:build integration

package integration_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/redisstore"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/timers"
)

// The sample is the commands that rebuild a schedule in format 1. Every later version must open it.
func TestARedisScheduleInFormat1Opens(t *testing.T) {
	t.Parallel()
	sample, err := os.ReadFile("testdata/redis-1.aof")
	must(t, err)
	redis, upstream := rig.StartRedis(t), rig.StartEmbedded(t)
	redis.Replay(t, sample)
	s := rig.StartTminus(t, "--redis", redis.URL(), "--upstream", string(upstream.Endpoint), "--adopt")
	if s.Held != 1 || s.Parked != 1 {
		t.Fatalf("%d are held and %d parked, want one of each", s.Held, s.Parked)
	}
	for args, want := range map[string]string{
		"topics": "paused", "show refused": "code 13", "show 订单-17": "2099-", "list --json": `"level":18`,
	} {
		if out := s.Pending(t, "", strings.Fields(args)...); !strings.Contains(out, want) {
			t.Errorf("%s lacks %q: %s", args, want, out)
		}
	}
	s.Pending(t, "", "cancel", "refused")
	s.Pending(t, "", "release", "订单-17")
	got := upstream.Endpoint.AwaitStored(t, "orders", 1)[0]
	if string(got.Body) != "cancel if unpaid" || got.Properties.Get("customer") != "张三" {
		t.Errorf("released %+v", got)
	}
	if out := s.Pending(t, "", "import", "../cmd/tminus/testdata/export-1.jsonl"); !strings.HasPrefix(out,
		"imported 0 messages") {
		t.Errorf("its receipts were not read: %s", out)
	}
}

// The sample is the commands that rebuild a schedule in format 2. Every later version must open it.
func TestARedisScheduleInFormat2Opens(t *testing.T) {
	t.Parallel()
	sample, err := os.ReadFile("testdata/redis-2.aof")
	must(t, err)
	redis, upstream := rig.StartRedis(t), rig.StartEmbedded(t)
	redis.Replay(t, sample)

	// A server would end these by Redis's clock, which a test cannot set back.
	want := []string{
		`copy in copies: broker "a" at "127.0.0.1:1" answered code 12`,
		`lease of "" on orders: attempt 0, until 1798698932744, half true`,
		`lease of "billing" on events: attempt 1, until 1798698930629, half false`,
		`lease of "billing" on events: attempt 1, until 1798698932717, half false`,
		"record until 1798699227945, stored true", // of a cancelled timer
		"record until 1798702232741, stored true", // of the half
	}
	if got := describeWhatExpires(t, openRedis(t, redis.URL(), redisstore.Options{})); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	s := rig.StartTminus(t, "--redis", redis.URL(), "--upstream", string(upstream.Endpoint), "--adopt",
		"--history", "36500d")
	if s.Held != 2 || s.Parked != 1 {
		t.Fatalf("%d are held and %d parked, want 2 and 1", s.Held, s.Parked)
	}
	for args, want := range map[string]string{
		"topics": "paused", "show refused": "code 13", "show order-18": "long body long body",
		"history order-18": "replaced", "history order-19": "cancelled", "history fired": "delivered",
		"import ../cmd/tminus/testdata/export-2.jsonl": "imported 0 messages; passed over 1 message already held",
	} {
		if out := s.Pending(t, "", strings.Fields(args)...); !strings.Contains(out, want) {
			t.Errorf("%s lacks %q: %s", args, want, out)
		}
	}
	s.Pending(t, "", "release", "order-18")
	got := upstream.Endpoint.AwaitStored(t, "orders", 1)[0]
	if string(got.Body) != strings.Repeat("long body ", 60) || got.Properties.Get("customer") != "张三" {
		t.Errorf("released %+v", got)
	}
	s.Pending(t, "", "cancel", "refused")
	if out := s.Pending(t, "", "import", "../cmd/tminus/testdata/export-1.jsonl"); !strings.HasPrefix(out,
		"imported 0 messages") {
		t.Errorf("its receipts were not read: %s", out)
	}
}

// describeWhatExpires returns a sorted line for each unconfirmed copy, expiring record and lease.
func describeWhatExpires(t *testing.T, db *redisstore.DB) (lines []string) {
	ctx := t.Context()
	for _, shard := range db.Shards() {
		copies, err := shard.Scan(ctx, delay.Filter{State: delay.UnconfirmedCopy}, delay.Position{}, 10)
		must(t, err)
		for _, e := range copies {
			lines = append(lines, fmt.Sprintf("copy in %s: %.44s", e.Lane.Topic, e.Remark))
		}
		records := shard.(interface{ Timers() timers.Store }).Timers()
		expiring, err := records.Expired(ctx, 1<<50, 10)
		must(t, err)
		for _, e := range expiring {
			stored, err := records.Read(ctx, []timers.Key{e.Key})
			must(t, err)
			lines = append(lines, fmt.Sprintf("record until %d, stored %t", e.At, len(stored[0]) > 0))
		}
	}
	names, err := db.Leases().Subscriptions(ctx)
	must(t, err)
	for _, name := range names {
		positions, err := db.Leases().Positions(ctx, name)
		must(t, err)
		for _, p := range positions {
			found, err := db.Leases().From(ctx, name, p.Queue, 0, 10)
			must(t, err)
			for _, l := range found {
				lines = append(lines, fmt.Sprintf("lease of %q on %s: attempt %d, until %d, half %t",
					name.Group, name.Topic, l.Attempt, l.Deadline, l.Half != 0))
			}
		}
	}
	slices.Sort(lines)
	return lines
}
