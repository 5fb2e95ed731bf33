package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/integration/tminustest"
	"github.com/tminus-mq/tminus/internal/bench"
)

func TestBenchMeasuresOverGRPC(t *testing.T) {
	t.Parallel()
	s := tminustest.Start(t)
	small := []string{
		"bench", s.Addr(), "--protocol", "grpc", "--json", "--warm-up", "0", "--duration", "200ms", "--in-flight", "8",
		"--rate", "100", "--delay", "100ms",
	}
	with := func(more ...string) []string { return slices.Concat(small, more) }
	out := tminus(t, "", small...).expect(t, 0).stdout
	lines := json.NewDecoder(strings.NewReader(out))
	var r bench.Result
	for _, name := range []string{bench.Send, bench.Receive, bench.Steady} {
		if err := lines.Decode(&r); err != nil || r.Name != name || r.PerSecond <= 0 || r.Messages == 0 {
			t.Fatalf("%s in %s: %v", name, out, err)
		}
	}
	if r.Messages != 20 || r.Early+r.Missing+r.Repeated != 0 || r.Min < 0 || r.P99 < r.P50 {
		t.Errorf("%s", out)
	}

	tminus(t, "", "send", "--namesrv", s.Addr(), "--topic", "orders", "an order").expect(t, 0)
	cfg := bench.DefaultGRPCConfig()
	cfg.Endpoint.NameServers = []string{s.Addr()}
	cfg.Topic = "orders"
	cfg.Run = []string{bench.Receive}
	err := bench.Run(t.Context(), cfg, func(r bench.Result) error { return fmt.Errorf("it measured %+v", r) })
	if err == nil || !strings.Contains(err.Error(), "a message that no bench wrote") {
		t.Errorf("on a topic that is in use, got %v", err)
	}

	tminus(t, "", with("--run", "burst")...).expect(t, 2, "use send, receive or steady")
	tminus(t, "", with("--property", "DELAY")...).expect(t, 2, "delivery_timestamp")
	tminus(t, "", with("--protocol", "http")...).expect(t, 2, "use remoting or grpc")
}
