package bridge

import (
	"bytes"
	"fmt"
	"io"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/server"
	"github.com/tminus-mq/tminus/internal/wire"
)

func TestCopiesInOrderFromTheSlowestGroup(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 6)
	source.fill(700, 0)
	source.fill(10, 1, 5)
	cfg.Groups = append(cfg.Groups, Rename{From: "GID_audit"})
	source.commit(billing, 0, 650)
	source.commit("GID_audit", 0, 100)
	dead := newOrder("%DLQ%"+billing, 0)
	source.send(dead)

	plans, err := Plan(t.Context(), cfg)
	must(t, err)
	if p := plans[0]; !p.Created || p.SourceQueues != 6 || p.TargetQueues != 6 || p.Lag != 620 ||
		p.Groups[0].Unconsumed != 70 || p.Groups[1].Unconsumed != 620 || plans[1].Groups[0].DeadLetters != 1 {
		t.Errorf("the plans are %+v", plans)
	}
	if state, err := load(cfg.Dir); state != nil || err != nil || len(target.records(orders, 0)) > 0 {
		t.Errorf("a plan left a checkpoint or a copy: %v, %v", state, err)
	}

	if status := catchUp(t, cfg); status.Copied != 620 || status.Lag != 0 {
		t.Errorf("the status is %+v", status)
	}
	same(t, "queue 0", target.bodies(orders, 0), source.bodies(orders, 0)[100:])
	same(t, "queue 5", target.bodies(orders, 5), source.bodies(orders, 5))
	expectFinding(t, cfg, Finding{Intact: 620})
}

func TestRetriesKeepTheirCountsUnderNewNames(t *testing.T) {
	t.Parallel()
	source, target := startCluster(t), startCluster(t)
	source.create("MQ_INST_1_old%orders", 1)
	for topic, count := range map[string]int32{"orders": 40, "refunds": 2} { // 40 is past the target's own limit
		retry := newOrder("%RETRY%MQ_INST_1_old%"+billing, 0, pair(propertyRetryTopic, "MQ_INST_1_old%"+topic),
			pair("of", topic))
		retry.ReconsumeTimes, retry.MaxReconsumeTimes = count, new(int32(99))
		source.send(retry)
	}
	cfg := between(source, target)
	cfg.From.Namespace, cfg.To.Namespace = "MQ_INST_1_old", "new"
	cfg.Topics, cfg.Groups = []Rename{{"MQ_INST_1_old%orders", "purchases"}}, []Rename{{billing, "GID_payments"}}
	catchUp(t, cfg)

	var got []string
	for _, r := range target.records("%RETRY%new%GID_payments", 0) {
		got = append(got,
			fmt.Sprintf("%s %s %d", r.Properties.Get("of"), r.Properties.Get(propertyRetryTopic), r.ReconsumeTimes))
	}
	slices.Sort(got)
	same(t, "the retries", got, []string{"orders new%purchases 40", "refunds new%refunds 2"})
	expectFinding(t, Config{Dir: cfg.Dir, OwnGroup: cfg.OwnGroup}, Finding{Intact: 2})
}

func TestARestartFindsWhatItHadSentSinceItsCheckpoint(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 2)
	cfg.Queues = 1
	source.fill(50, 0, 1)
	catchUp(t, cfg)
	crash := snapshot(t, cfg)
	source.fill(300, 0, 1)
	catchUp(t, cfg)
	target.send(newOrder(orders, 0))
	crash()
	source.fill(5, 0, 1)
	catchUp(t, cfg)
	if got := len(target.records(orders, 0)); got != 711 {
		t.Errorf("the target has %d messages, want 710 copies and 1 of its own", got)
	}
	expectFinding(t, cfg, Finding{Intact: 710})
}

func TestCopiesAgainWhatTheTargetHasLost(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 1)
	source.fill(30, 0)
	catchUp(t, cfg)
	source.fill(30, 0)
	catchUp(t, cfg)

	// A replica that had the first 40, and has since given the other offsets to a producer.
	replica := startCluster(t)
	for _, r := range target.records(orders, 0)[:40] {
		replica.send(resend(r))
	}
	replica.fill(25, 0)
	cfg.To, cfg.Adopt = replica.endpoint(), true
	expectFinding(t, cfg, Finding{Intact: 40, Missing: 20})
	catchUp(t, cfg)
	expectFinding(t, cfg, Finding{Intact: 60})
}

func TestALiveRunCopiesAgainWhatProducersHaveOverwritten(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		refill int
		pause  time.Duration
	}{"a jump": {refill: 6}, "a pause": {refill: 4, pause: idleGap}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source, target, cfg := pairOfClusters(t, 1)
			source.fill(8, 0)
			start(t, cfg, RunOptions{})
			target.await(orders, 0, 8)
			target.revert(4, c.refill)
			time.Sleep(c.pause)
			source.fill(1, 0)
			eventually(t, "the lost copies, and the next", func() bool {
				copies := target.bodies(orders, 0)
				return slices.Equal(copies[len(copies)-5:], source.bodies(orders, 0)[4:])
			})
		})
	}
}

func TestTheLagFollowsTheSourceWithinAPage(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 1)
	source.fill(wire.MaxPullMessages, 0)
	run := start(t, cfg, RunOptions{Rate: 1})
	target.await(orders, 0, 1)
	source.fill(100, 0)
	run.await("the lag to grow", func(s Status) bool { return s.Copied+s.Lag == wire.MaxPullMessages+100 })
	if s := run.status.Load(); s.Copied >= wire.MaxPullMessages {
		t.Errorf("it grew only with the next page: %+v", s)
	}
}

func TestAGroupWithoutAnOffsetNeedsAllOfAQueue(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 1)
	source.fill(10, 0)
	source.commit(billing, 0, 4)
	source.withoutOffset("GID_audit")
	cfg.Groups = append(cfg.Groups, Rename{From: "GID_audit"})
	plans, err := Plan(t.Context(), cfg)
	if must(t, err); plans[0].Groups[1].Unconsumed != 10 {
		t.Errorf("the plan is %+v", plans[0])
	}
	catchUp(t, cfg)
	same(t, "the target", target.bodies(orders, 0), source.bodies(orders, 0))
}

func TestASourceThatHasLostItsEndIsNotFollowed(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 1)
	source.fill(10, 0)
	catchUp(t, cfg)

	other := startCluster(t)
	other.create(orders, 1)
	other.fill(5, 0)
	cfg.From, cfg.Adopt, cfg.Wait = other.endpoint(), true, 0
	expectError(t, Run(t.Context(), cfg, RunOptions{Once: true}), "now ends at offset 5", "new --data-dir")
	other.fill(15, 0)
	expectError(t, Run(t.Context(), cfg, RunOptions{Once: true}), "another message at offset 9")
	same(t, "the target", target.bodies(orders, 0), source.bodies(orders, 0))
}

func TestEitherSideMayFailAndReturn(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 1)
	catchUp(t, cfg)
	source.fill(20, 0)
	down := func(req *codec.Command) *codec.Command { return req.Reply(codec.ServiceNotAvailable, "down") }
	source.intercept(down)
	target.intercept(down)

	registry, handler := NewMetrics()
	run := start(t, cfg, RunOptions{Metrics: registry})
	run.await("a stall", func(s Status) bool { return s.Stalled == 1 })
	source.relent()
	run.await("the lag to show", func(s Status) bool { return s.Lag == 20 && s.Stalled == 1 && s.SecondsLeft == nil })
	target.relent()
	run.await("the copies", func(s Status) bool { return s.Copied == 20 && s.Lag+s.Stalled == 0 })
	same(t, "the target", target.bodies(orders, 0), source.bodies(orders, 0))

	page := httptest.NewRecorder()
	handler.ServeHTTP(page, httptest.NewRequest("GET", "/metrics", nil))
	metrics, err := io.ReadAll(page.Body)
	must(t, err)
	for _, line := range []string{
		`tminus_bridge_copied_total{topic="orders"} 20`, `tminus_bridge_lag_messages{topic="orders"} 0`,
		`tminus_bridge_failures_total{side="source"}`,
	} {
		if !bytes.Contains(metrics, []byte(line)) || bytes.Contains(metrics, []byte(`side="source"} 0`)) {
			t.Errorf("no %s in\n%s", line, metrics)
		}
	}
}

func TestExpiredMessagesAreReported(t *testing.T) {
	t.Parallel()
	source, target := startCluster(t, keepingLittle), startCluster(t)
	source.create(orders, 1)
	cfg := between(source, target)
	catchUp(t, cfg)
	source.fill(10, 0)
	overflow(source)
	lost := source.records(orders, 0)[0].QueueOffset

	plans, err := Plan(t.Context(), cfg)
	if must(t, err); plans[0].Expired != lost {
		t.Errorf("the plan has %d expired, want %d", plans[0].Expired, lost)
	}
	expectError(t, Run(t.Context(), cfg, RunOptions{Once: true}), fmt.Sprint(lost, " message(s) had expired"))
	same(t, "the rest", target.bodies(orders, 0), source.bodies(orders, 0))
	expectFinding(t, cfg, Finding{Intact: int64(len(source.records(orders, 0))), Expired: lost}, "offsets 0 to")
}

// overflow makes a cluster that keeps 1 MiB drop all that queue 0 holds, and leaves it two small messages.
func overflow(c *cluster) {
	c.t.Helper()
	big := newOrder("ballast", 0)
	big.Body = make([]byte, 700<<10)
	c.send(big, big, big)
	eventually(c.t, "messages to expire", func() bool { return len(c.records(orders, 0)) == 0 })
	c.fill(2, 0)
}

func TestARefusedMessageStallsItsQueueUnlessGivenUp(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 1)
	poison := newOrder(orders, 0)
	poison.Body = []byte("poison")
	source.send(newOrder(orders, 0), poison, newOrder(orders, 0))
	target.intercept(func(req *codec.Command) *codec.Command {
		if bytes.Contains(req.Body, poison.Body) {
			return req.Reply(codec.MessageIllegal, "too large")
		}
		return nil
	})
	cfg.Wait = 0
	expectError(t, Run(t.Context(), cfg, RunOptions{Once: true}), "at offset 1", "too large", "--skip-refused")
	same(t, "before it", target.bodies(orders, 0), source.bodies(orders, 0)[:1])

	expectError(t, Run(t.Context(), cfg, RunOptions{Once: true, SkipRefused: true}), "1 were refused")
	expectFinding(t, cfg, Finding{Intact: 2, Missing: 1, Refused: 1}, "offset 1, id")
}

func TestTheRateIsLimited(t *testing.T) {
	t.Parallel()
	source, _, cfg := pairOfClusters(t, 2)
	source.fill(110, 0, 1)
	began := time.Now()
	must(t, Run(t.Context(), cfg, RunOptions{Once: true, Rate: 200}))
	if took := time.Since(began); took < time.Second {
		t.Errorf("220 messages at 200 a second, 20 of them at once, took %s", took)
	}
	expectFinding(t, cfg, Finding{Intact: 220})
}

func TestANewQueueIsCopiedFromItsStart(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 1)
	catchUp(t, cfg)
	source.create(orders, 2)
	source.fill(5, 1)
	source.commit(billing, 1, 3)
	expectFinding(t, cfg, Finding{Missing: 5}, "the queue is new")
	catchUp(t, cfg)
	same(t, "the target", target.bodies(orders, 0), source.bodies(orders, 1))
}

func TestADirectoryServesOneRunAndOnePairOfEnds(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 1)
	run := start(t, cfg, RunOptions{})
	expectError(t, Run(t.Context(), cfg, RunOptions{Once: true}), "another tminus bridge run is using")
	run.stop()

	for want, change := range map[string]func(*Config){
		"belongs to a bridge from":   func(c *Config) { c.From, c.To = c.To, c.From },
		"belongs to a bridge to":     func(c *Config) { c.To.NameServers = []string{"127.0.0.1:1"} },
		"--from-namespace is":        func(c *Config) { c.From.Namespace = "MQ_INST_1_a" },
		"cannot also go to":          func(c *Config) { c.Topics = []Rename{{orders, "purchases"}} },
		"would both become":          func(c *Config) { c.Topics = []Rename{{"refunds", orders}} },
		"the source has no topic":    func(c *Config) { c.Topics = []Rename{{From: "ordres"}} },
		"rename it with --topic OLD": func(c *Config) { c.Topics = []Rename{{From: "a.b"}} },
	} {
		wrong := cfg
		change(&wrong)
		expectError(t, Run(t.Context(), wrong, RunOptions{Once: true}), want)
	}
	source.fill(1, 0)
	catchUp(t, Config{Dir: cfg.Dir, OwnGroup: cfg.OwnGroup})
	same(t, "the target", target.bodies(orders, 0), source.bodies(orders, 0))
}

func TestIdenticalEndsAreRefused(t *testing.T) {
	t.Parallel()
	source := startCluster(t)
	source.create(orders, 1)
	front := startCluster(t, func(c *server.Config) {
		c.Upstream = []string{source.Addr()}
		c.BrokerPorts.First, c.BrokerPorts.Last = 0, 0
	})
	_, err := Plan(t.Context(), between(source, source))
	expectError(t, err, "identical")
	alias := between(source, source)
	alias.To.NameServers = []string{strings.Replace(source.Addr(), "127.0.0.1", "localhost", 1)}
	_, err = Plan(t.Context(), alias)
	expectError(t, err, "identical")

	// While the topic is empty, nothing shows that a proxy is the same cluster. The first copy does.
	early := between(source, front)
	catchUp(t, early)
	source.fill(1, 0)
	_, err = Plan(t.Context(), between(source, front))
	expectError(t, err, "identical", "needs no bridge")
	expectError(t, Run(t.Context(), early, RunOptions{}), "identical")
	if got := len(source.records(orders, 0)); got != 2 {
		t.Errorf("the topic has %d messages, want the original and one copy", got)
	}

	renamed := between(source, source)
	renamed.Topics, renamed.Groups = []Rename{{orders, "purchases"}}, nil
	catchUp(t, renamed)
	same(t, "a topic renamed within a cluster", source.bodies("purchases", 0), source.bodies(orders, 0))
}
