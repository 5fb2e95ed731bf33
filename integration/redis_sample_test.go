//go:build integration

package integration_test

import (
	"os"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/integration/internal/rig"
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
