//go:build integration

package setups_test

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/conformance"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/bench"
)

type verdicts map[string]conformance.Verdict

// checkOverGRPC wants a pass of every scenario that others does not name.
func checkOverGRPC(t *testing.T, e rig.Endpoint, cfg conformance.Config, others verdicts) {
	t.Helper()
	cfg.NameServers = []string{string(e)}
	cfg.GRPC = true
	cfg.Patience = cmp.Or(cfg.Patience, rig.Patience)
	report, err := conformance.Run(t.Context(), cfg)
	must(t, err)
	for _, r := range report.Results {
		t.Logf("%s: %s in %s: %s", r.Name, r.Verdict, r.Took.Round(time.Second), r.Seen)
		if want := cmp.Or(others[r.Name], conformance.Pass); r.Verdict != want {
			t.Errorf("%s: %s, want %s", r.Name, r.Verdict, want)
		}
	}
	if len(report.Left) > 0 {
		t.Errorf("it left %q", report.Left)
	}
}

func TestCheckAndBenchOverGRPCBesideApachesProxy(t *testing.T) {
	cluster := rig.StartCluster(t, rig.V550, 1, rig.BrokerConfig{
		Name:     "broker-a",
		Settings: []string{"enableMixedMessageType=true", "recallMessageEnable=true", "enablePropertyFilter=true"},
	})
	for _, topic := range []string{"check", "bench", "plain"} {
		cluster.UpdateTopic(t, cluster.Brokers[0], topic,
			rig.TopicConfig{Read: 4, Write: 4, Attributes: "+message.type=MIXED"})
		cluster.Endpoint().LimitRetries(t, topic, 16)
	}
	cluster.UpdateTopic(t, cluster.Brokers[0], "ordered",
		rig.TopicConfig{Read: 4, Write: 4, Attributes: "+message.type=FIFO"})
	cluster.UpdateTopic(t, cluster.Brokers[0], "halves",
		rig.TopicConfig{Read: 4, Write: 4, Attributes: "+message.type=TRANSACTION"})
	cluster.Endpoint().LimitRetries(t, "halves", 16)
	update := codec.NewRequest(codec.UpdateGroup)
	update.Body = []byte(`{"groupName":"ordered","consumeMessageOrderly":true}`)
	must(t, errorOfReply(rig.Dial(t, cluster.Brokers[0].Addr).Call(t, update)))
	_, apache := cluster.StartTypedApacheGRPC(t)

	// This goes first, as a cold proxy is too slow for its own time-outs.
	t.Run("bench", func(t *testing.T) {
		cfg := bench.DefaultGRPCConfig()
		cfg.Endpoint.NameServers = []string{string(apache)}
		cfg.Topic = "bench"
		cfg.Group = "bench"
		cfg.InFlight = 8
		cfg.Rate = 50
		cfg.WarmUp = 0
		cfg.Duration = time.Second
		must(t, bench.Run(t.Context(), cfg, func(r bench.Result) error {
			if r.PerSecond <= 0 || r.Delivery != nil && r.Missing+r.Repeated > 0 {
				t.Errorf("got %+v, %+v", r, r.Delivery)
			}
			return nil
		}))
	})
	t.Run("Apache's proxy", func(t *testing.T) {
		t.Parallel()
		// A delayed transaction never arrives, so the patience is spent in full.
		cfg := conformance.Config{Topic: "check", Group: "check", Patience: 20 * time.Second}
		checkOverGRPC(t, apache, cfg, verdicts{
			"send/new-topic": conformance.Skipped, "receive/ordered": conformance.Skipped,
			"transaction/check-back": conformance.Skipped, "delay/long": conformance.Unsupported,
			"delay/named": conformance.Unsupported, "delay/in-transaction": conformance.Fail,
		})
	})
	t.Run("its FIFO topic", func(t *testing.T) {
		t.Parallel()
		cfg := conformance.Config{Topic: "ordered", Group: "ordered", Pattern: "ordered,/sync,push,past"}
		checkOverGRPC(t, apache, cfg, verdicts{"delay/past": conformance.Skipped})
	})
	t.Run("its TRANSACTION topic", func(t *testing.T) {
		t.Parallel()
		cfg := conformance.Config{Topic: "halves", Group: "halves", Pattern: "^transaction", Slow: true}
		checkOverGRPC(t, apache, cfg, nil)
	})
	t.Run("no group is given", func(t *testing.T) {
		t.Parallel()
		report, err := conformance.Run(t.Context(), conformance.Config{
			NameServers: []string{string(apache)}, GRPC: true, Topic: "plain", Pattern: "/sync", Patience: rig.Patience,
		})
		if err != nil || report.Failed() || len(report.Left) != 1 || !strings.HasPrefix(report.Left[0], "group ") {
			t.Errorf("got %+v and %v; want a pass, and its group left behind", report, err)
		}
	})
	t.Run("tminus", func(t *testing.T) {
		t.Parallel()
		checkOverGRPC(t, cluster.Proxy(t).Endpoint, conformance.Config{Slow: true}, nil)
	})
}
