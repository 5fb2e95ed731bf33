package conformance

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/integration/tminustest"
	"github.com/tminus-mq/tminus/remoting"
)

func mustRun(t *testing.T, cfg Config) Report {
	t.Helper()
	report, err := Run(t.Context(), cfg)
	if err != nil || len(report.Results) == 0 {
		t.Fatalf("got %d results, and %v", len(report.Results), err)
	}
	return report
}

// expectVerdicts wants a pass of every scenario that others does not name.
func expectVerdicts(t *testing.T, report Report, others map[string]Verdict) {
	t.Helper()
	for _, r := range report.Results {
		want, named := others[r.Name]
		if raceDetector && strings.HasPrefix(r.Name, "go-client/") {
			want = Skipped
		} else if !named {
			want = Pass
		}
		if r.Verdict != want || r.Seen == "" || (r.Remedy == "") != (want == Pass) {
			t.Errorf("%s: %s: %s (%s); want %s", r.Scenario, r.Verdict, r.Seen, r.Remedy, want)
		}
	}
}

func call(t *testing.T, addr string, req *codec.Command) *codec.Command {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	client := remoting.NewClient(conn, nil)
	t.Cleanup(client.Close)
	reply, err := client.Call(t.Context(), req)
	if err != nil || reply.Code != codec.Success {
		t.Fatalf("request %d: %+v, %v", req.Code, reply, err)
	}
	return reply
}

// inventory returns the server's lists of topics and groups.
func inventory(t *testing.T, addr string) string {
	t.Helper()
	const topics, groups = 206, 201
	return string(call(t, addr, codec.NewRequest(topics)).Body) + string(call(t, addr, codec.NewRequest(groups)).Body)
}

// noting returns a fault that changes nothing, and what returns the topics and groups that requests have named.
func noting() (fault, func() []string) {
	var mu sync.Mutex
	var names []string
	note := func(key, value string) string {
		if slices.Contains([]string{
			"topic", "b", "originTopic", "a", "producerGroup", "consumerGroup", "group", "groupName",
		}, key) && value != compat.TemplateTopic {
			names = append(names, value)
		}
		return value
	}
	f := onRequests(func(req *codec.Command) {
		mu.Lock()
		defer mu.Unlock()
		for _, field := range req.Fields {
			note(field.Name, field.Value)
		}
		if json.Valid(req.Body) {
			_, _ = codec.EditStrings(req.Body, note)
		}
	})
	f.fromStart = true
	return f, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Compact(slices.Sorted(slices.Values(names)))
	}
}

// This is also the control of the breakages: the same relay, with no fault.
func TestASoundEndpointPassesAndIsLeftAsItWas(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	f, named := noting()
	report := mustRun(t, Config{NameServers: []string{startRelay(t, server.Addr(), f)}, Slow: true, Patience: ample})
	expectVerdicts(t, report, nil)
	for _, name := range named() {
		if !strings.Contains(name, "tminus-check-") {
			t.Errorf("it touched %s", name)
		}
	}
	server.Advance(2 * longDelay) // a message that is still held would bring its topic back
	if after := inventory(t, server.Addr()); strings.Contains(after, "tminus-check-") || len(report.Left) > 0 {
		t.Errorf("it says that it left %q, and the server has %s", report.Left, after)
	}
}

func TestItKeepsToTheNamesThatItIsGiven(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	call(t, server.Addr(), routeRequest("MQ_INST_1_a%given", true))
	f, named := noting()
	report := mustRun(t, Config{
		NameServers: []string{startRelay(t, server.Addr(), f)}, Namespace: "MQ_INST_1_a", Topic: "given",
		Group: "GID_given", Patience: ample,
	})
	expectVerdicts(t, report, map[string]Verdict{
		"send/new-topic": Skipped, "ons/new-topic": Skipped, "ons/new-group": Skipped,
		"transaction/check-back": Skipped, "ons/check-back-id": Skipped, "ons/check-immunity": Skipped,
	})
	want := []string{
		"%DLQ%MQ_INST_1_a%GID_given", "%RETRY%MQ_INST_1_a%GID_given", "MQ_INST_1_a%GID_given", "MQ_INST_1_a%given",
	}
	if got := named(); !slices.Equal(got, want) {
		t.Errorf("it touched %q, want %q", got, want)
	}
	after := inventory(t, server.Addr())
	for _, name := range want {
		if !strings.Contains(after, `"`+name+`"`) {
			t.Errorf("%s is gone from %s", name, after)
		}
	}
	left := strings.Join(report.Left, "\n")
	for _, created := range []string{"topic " + want[0], "topic " + want[1], "group " + want[2]} {
		if !strings.Contains(left, created) {
			t.Errorf("%s is not among what it left:\n%s", created, left)
		}
	}
	// Its own messages do not stop the next run, which creates nothing.
	again := mustRun(t,
		Config{NameServers: []string{server.Addr()}, Topic: want[3], Group: want[2], Pattern: "lz4", Patience: ample})
	if len(again.Left) > 0 {
		t.Errorf("the next run left %q", again.Left)
	}
}

func TestDelaysAreJudgedByTheEndpointsClock(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	// ahead shifts the times that cross the relay, as a server whose clock is that far ahead would have them.
	ahead := func(offset time.Duration) fault {
		shift := func(p *codec.Pairs, by time.Duration) {
			if at, err := p.Int64(compat.PropertyStartDeliverTime); err == nil {
				p.Delete(compat.PropertyStartDeliverTime)
				*p = append(*p, codec.Int(compat.PropertyStartDeliverTime, at+by.Milliseconds()))
			}
		}
		return fault{
			request: onSends(func(s *codec.Send) { shift(&s.Properties, -offset) }).request,
			reply: onRecords(func(r *codec.Record) {
				r.StoreTime += offset.Milliseconds()
				shift(&r.Properties, offset)
			}).reply,
			fromStart: true,
		}
	}
	// Such an endpoint's store times say nothing of when a held message was delivered.
	keepsStoreTimes := onRecords(func(r *codec.Record) {
		if r.Properties.Get(compat.PropertyDue) != "" {
			r.StoreTime = r.BornTime
		}
	})
	var running sync.WaitGroup
	defer running.Wait()
	for offset, f := range map[time.Duration]fault{
		time.Hour: ahead(time.Hour), -time.Hour: ahead(-time.Hour), 0: keepsStoreTimes,
	} {
		running.Go(func() {
			t.Run(offset.String(), func(t *testing.T) {
				report := mustRun(t,
					Config{
						NameServers: []string{startRelay(t, server.Addr(), f)},
						Pattern:     "start-deliver-time/ons,timer-delay-ms/java", Patience: ample,
					})
				expectVerdicts(t, report, nil)
				if c := report.Clocks[0]; (c.Offset - offset).Abs() > c.Margin+time.Millisecond {
					t.Errorf("the clock is %+v, want an offset of %s", c, offset)
				}
				for _, r := range report.Results {
					if r.Late == nil || *r.Late < 0 || *r.Late > ample {
						t.Errorf("%s: %s, with lateness %v", r.Scenario, r.Seen, r.Late)
					}
				}
			})
		})
	}
}

func TestAnOpenRefusalIsUnsupportedAndStaysText(t *testing.T) {
	t.Parallel()
	f := fault{request: func(req *codec.Command, _ codec.Frame) *codec.Command {
		if req.Code.IsSend() || req.Code == codec.CheckFilter {
			return req.Reply(codec.SystemError, "not enabled\x1b[2J\n\u202e")
		}
		return nil
	}}
	report := mustRun(t,
		Config{
			NameServers: []string{startRelay(t, startServer(t).Addr(), f)}, Pattern: "sql,delay/long", Patience: ample,
		})
	expectVerdicts(t, report, map[string]Verdict{"filter/sql": Unsupported, "delay/long": Unsupported})
	if seen := report.Results[0].Seen; report.Failed() || !strings.Contains(seen, `"not enabled\x1b[2J\n\u202e"`) {
		t.Errorf("it saw %q", seen)
	}
}

func TestLevelsAreNotFailedOnAnAssumedTable(t *testing.T) {
	t.Parallel()
	server := tminustest.Start(t, tminustest.WithLevels("1s 1s")) // RocketMQ's level 2 is 5 s
	cfg := Config{
		NameServers: []string{startRelay(t, server.Addr(), answering(codec.NoPermission, is(codec.GetBrokerConfig)))},
		Pattern:     "delay/level/go", Patience: ample,
	}
	expectVerdicts(t, mustRun(t, cfg), map[string]Verdict{"delay/level": Skipped})
	cfg.Levels = []time.Duration{time.Second}
	expectVerdicts(t, mustRun(t, cfg), nil)
}

func TestWhatCannotBeRemovedIsReported(t *testing.T) {
	t.Parallel()
	f := answering(codec.NoPermission, func(req *codec.Command) bool {
		return req.Code == codec.DeleteTopic || req.Code == deleteGroup || req.Code == codec.RecallMessage
	})
	report := mustRun(t,
		Config{
			NameServers: []string{startRelay(t, startServer(t).Addr(), f)}, Pattern: "delay/long/ons", Patience: ample,
		})
	want := regexp.MustCompile(`^a delayed message with key \S+ on topic .*\ntopic tminus-check-\w+: ` +
		`.*code 16.*\ngroup GID_tminus-check-\w+: .*$`)
	if left := strings.Join(report.Left, "\n"); !want.MatchString(left) {
		t.Errorf("it left:\n%s", left)
	}
}

func TestAnInterruptedRunCleansUp(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// The plain send follows the one that is held for 30 days.
	f := onSends(func(s *codec.Send) {
		if s.Properties.Get(compat.PropertyStartDeliverTime) == "" {
			cancel()
		}
	})
	_, err := Run(ctx,
		Config{NameServers: []string{startRelay(t, server.Addr(), f)}, Pattern: "delay/long/ons", Patience: ample})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	server.Advance(2 * longDelay)
	if after := inventory(t, server.Addr()); strings.Contains(after, "tminus-check-") {
		t.Errorf("the server has %s", after)
	}
}

func TestAnEndpointThatCannotBeUsedIsExplained(t *testing.T) {
	t.Parallel()
	server, dead := startServer(t), serve(t, hangUp)
	member := codec.NewRequest(codec.Heartbeat)
	member.Body = []byte(`{"clientID":"shop@1","consumerDataSet":[{"groupName":"GID_live",` +
		`"subscriptionDataSet":[{"topic":"watched","subString":"*"}]}]}`)
	call(t, server.Addr(), routeRequest("watched", true))
	call(t, server.Addr(), member)
	call(t, server.Addr(), routeRequest("orders", true))
	call(t, server.Addr(), (&codec.Send{Group: "shop", Topic: "orders", Queue: 2, Body: []byte("order")}).Command())
	untrusted := httptest.NewTLSServer(nil)
	defer untrusted.Close()
	behind := func(f fault) []string {
		f.fromStart = true
		return []string{startRelay(t, server.Addr(), f)}
	}
	unreachable := onReplies(is(codec.GetRoute), func(reply *codec.Command) {
		if route, err := codec.ParseRoute(reply.Body); err == nil {
			reply.Body, _ = route.Rewrite(true, func(string, int64) (string, error) { return dead, nil })
		}
	})
	for want, cfg := range map[string]Config{
		"cannot reach a name server":   {NameServers: []string{dead}},
		"so it may be a broker":        {NameServers: behind(answering(codec.NotSupported, is(codec.GetRoute)))},
		"name it with --topic":         {NameServers: behind(answering(codec.TopicNotExist, is(codec.GetRoute)))},
		"name it with --group":         {NameServers: behind(answering(noSuchGroup, is(codec.PullMessage)))},
		"give --access-key":            {NameServers: behind(answering(codec.NoPermission, isSend))},
		"set brokerIP1":                {NameServers: behind(unreachable)},
		"topic ordres does not exist":  {NameServers: []string{dead, server.Addr()}, Topic: "ordres"},
		`GID_live is in use by "shop@`: {NameServers: []string{server.Addr()}, Group: "GID_live"},
		"at offset 0 of queue 2":       {NameServers: []string{server.Addr()}, Topic: "orders"},
		"group GID_offline would skip": {NameServers: []string{server.Addr()}, Topic: "orders", Group: "GID_offline"},
		`of group "GID_live"`:          {NameServers: []string{server.Addr()}, Topic: "watched"},
		"--tls-ca": {
			NameServers: []string{untrusted.Listener.Addr().String()}, TLS: new(tls.Config),
		},
		"no name server is named": {},
	} {
		if report, err := Run(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) ||
			len(report.Results) > 0 {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	end := call(t, server.Addr(), queue{topic: "orders"}.request(codec.GetMaxOffset)).Fields.Get("offset")
	if end != "0" {
		t.Errorf("it wrote %s messages to a topic that it refused", end)
	}
}

func TestOtherProjectsRunItFromTheirTests(t *testing.T) {
	t.Parallel()
	finished := 0
	Test(t,
		Config{
			NameServers: []string{startServer(t).Addr()}, Pattern: "header", Patience: ample,
			Progress: func(done, _ int) { finished = done },
		})
	if list, _ := Scenarios("header"); finished != len(list) {
		t.Errorf("%d of %d ran", finished, len(list))
	}
}

func TestARefusedDelayIsUnsupportedInTheLibraryToo(t *testing.T) {
	t.Parallel()
	f := answering(codec.MessageIllegal, func(req *codec.Command) bool {
		return strings.Contains(req.Fields.Get("properties"), compat.PropertyStartDeliverTime)
	})
	report := mustRun(t,
		Config{
			NameServers: []string{startRelay(t, startServer(t).Addr(), f)}, Pattern: "go-client/delay", Patience: ample,
		})
	expectVerdicts(t, report, map[string]Verdict{"go-client/delay": Unsupported})
}

func TestAnAccountNeedNotReadDeadLetters(t *testing.T) {
	t.Parallel()
	f := answering(codec.NoPermission, func(req *codec.Command) bool {
		return strings.HasPrefix(req.Fields.Get("topic"), compat.DeadLetterPrefix)
	})
	report := mustRun(t,
		Config{
			NameServers: []string{startRelay(t, startServer(t).Addr(), f)}, Group: "GID_chk", Pattern: "dead-letter/go",
			Patience: ample,
		})
	if r := report.Results[0]; r.Verdict != Skipped || !strings.Contains(r.Remedy, "%DLQ%GID_chk") {
		t.Errorf("got %+v", r)
	}
}

func TestARunEndsInTimeThoughScenariosQueue(t *testing.T) {
	t.Parallel()
	r := newRun(Config{
		NameServers: []string{startRelay(t, startServer(t).Addr(), losing(is(codec.Heartbeat)))}, Pattern: "group",
	})
	if longest := r.limits.withSetUp + r.limits.cleanUp + r.limits.tearDown; longest >= time.Minute {
		t.Errorf("a default run can take %s", longest)
	}
	r.limits.scenarios = time.Second
	report, err := r.perform(t.Context())
	if err != nil || !slices.ContainsFunc(report.Results, func(r Result) bool {
		return r.Seen == "the run's time was up after 1s"
	}) {
		t.Errorf("got %+v, %v", report.Results, err)
	}
	for _, r := range report.Results {
		if r.Verdict == Fail || r.Took >= DefaultPatience {
			t.Errorf("%s: %s after %s: %s", r.Scenario, r.Verdict, r.Took, r.Seen)
		}
	}
}

func TestAnOffsetThatOutlivesItsTopicIsReported(t *testing.T) {
	t.Parallel()
	keeps := answering(codec.Success, func(req *codec.Command) bool {
		return req.Code == codec.DeleteTopic || req.Code == codec.DeleteTopicRoute
	})
	report := mustRun(t,
		Config{
			NameServers: []string{startRelay(t, startServer(t).Addr(), keeps)}, Group: "GID_chk",
			Pattern: "offset/commit/go", Patience: ample,
		})
	if !strings.Contains(strings.Join(report.Left, "\n"), "an offset of group GID_chk in topic tminus-check-") {
		t.Errorf("it left %q", report.Left)
	}
}

func TestADeadNameServerLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	report := mustRun(t,
		Config{NameServers: []string{startServer(t).Addr(), serve(t, hangUp)}, Pattern: "lz4", Patience: ample})
	if len(report.Left) > 0 {
		t.Errorf("it left %q", report.Left)
	}
}
