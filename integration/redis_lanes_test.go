//go:build integration

package integration_test

import (
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/redisstore"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// wideShard has enough lanes for a log of changes. One process writes to it, and another reads it.
type wideShard struct {
	t              *testing.T
	server         *rig.Redis
	writer, reader delay.Store
	added          uint64
}

const wideLanes = 200

func newWideShard(t *testing.T) *wideShard {
	w := &wideShard{t: t, server: rig.StartRedis(t, "appendfsync no")}
	w.writer = openRedis(t, w.server.URL(), redisstore.Options{Shards: 1}).Shards()[0]
	w.reader = openRedis(t, w.server.URL(), redisstore.Options{Shards: 1}).Shards()[0]
	w.add(wideLanes)
	w.expectHeld(wideLanes)
	return w
}

// add takes the lanes in turn.
func (w *wideShard) add(count int) {
	messages := make([]delay.Message, count)
	for i := range messages {
		w.added++
		messages[i] = redisMessage(w.added, int64(w.added))
		messages[i].Lane.Queue = int32(w.added % wideLanes)
	}
	must(w.t, w.writer.Add(w.t.Context(), messages))
}

func (w *wideShard) expectHeld(want int64) {
	w.t.Helper()
	total, err := w.reader.(delay.LaneIndex).Total(w.t.Context(), "", 0)
	if must(w.t, err); total.Held != want {
		w.t.Fatalf("%d are held, want %d", total.Held, want)
	}
}

func (w *wideShard) keys() []string { return w.server.Client.Keys(w.t.Context(), "*:0}:*").Val() }

func TestRedisReadsOnlyTheLanesThatHaveChanged(t *testing.T) {
	t.Parallel()
	w := newWideShard(t)
	must(t, w.server.Client.ConfigResetStat(t.Context()).Err())
	for range 10 {
		w.add(50)
		w.expectHeld(int64(w.added))
		found, err := w.reader.Scan(t.Context(), delay.Filter{}, delay.Position{}, 5)
		if must(t, err); len(found) != 5 || found[4].Due != 5 {
			t.Fatalf("the first page is %+v", found)
		}
	}
	if listings := w.server.Info("Commandstats", "cmdstat_hgetall"); listings != "" {
		t.Errorf("every lane has been read: %s", listings)
	}
	if entries := w.server.Client.LLen(t.Context(), "tminus:{default:0}:changes").Val(); entries != wideLanes {
		t.Errorf("the log has %d entries, want %d", entries, wideLanes)
	}

	for messages, err := range w.reader.(delay.Bulk).Walk(t.Context(), delay.Filter{}, delay.Position{}) {
		must(t, err)
		seen := make([]delay.Entry, len(messages))
		for i := range messages {
			seen[i] = messages[i].Entry
		}
		_, err = w.writer.(delay.Bulk).CancelAll(t.Context(), seen, "")
		must(t, err)
	}
	w.expectHeld(0)
	if left := w.keys(); len(left) != 1 || !strings.HasSuffix(left[0], ":state") {
		t.Errorf("%q are left", left)
	}
}

func TestRedisReadsEveryLaneWhenTheLogDoesNotGoOnFromWhatItSaw(t *testing.T) {
	t.Parallel()
	w, ctx := newWideShard(t), t.Context()
	for range 3 { // more changes than the log keeps
		w.add(wideLanes / 2)
	}
	w.expectHeld(int64(w.added))

	// A fail-over loses the last writes, and others then take their numbers.
	saved := map[string]string{}
	for _, key := range w.keys() {
		saved[key] = w.server.Client.Dump(ctx, key).Val()
	}
	w.add(5)
	w.expectHeld(int64(w.added))
	for key, value := range saved {
		must(t, w.server.Client.RestoreReplace(ctx, key, 0, value).Err())
	}
	w.add(10)
	w.expectHeld(int64(w.added - 5))

	for _, damage := range []string{"x", strings.Repeat("\xff", 60)} {
		must(t, w.server.Client.RPush(ctx, "tminus:{default:0}:changes", damage).Err())
		w.expectHeld(int64(w.added - 5))
		for range 2 {
			w.add(1)
			w.expectHeld(int64(w.added - 5))
		}
	}
}
