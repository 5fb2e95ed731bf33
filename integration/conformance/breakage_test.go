package conformance

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// A breakage is a fault in what a scenario is about, and what the scenario must then say.
type breakage struct {
	scenario string // in every dialect, unless it ends in one
	fault    fault
	seen     string
	patience time.Duration
}

// brief is the patience where the fault is that nothing happens.
const brief = 2 * time.Second

func breakages(t *testing.T) []breakage {
	t.Helper()
	deadSlave := serve(t, hangUp)
	var (
		noProperty = onSends(func(s *codec.Send) { s.Properties.Delete(userProperty) })
		noFlag     = onSends(func(s *codec.Send) { s.SysFlag &^= codec.SysCompressed })
		noFormat   = onSends(func(s *codec.Send) { s.SysFlag &^= 0x700 })
		deciding   = func(decision string) fault {
			return onRequests(func(req *codec.Command) {
				if req.Code == codec.EndTransaction {
					req.Fields.Set("commitOrRollback", decision)
				}
			})
		}
		refusingRoutesIn = func(e codec.Encoding) fault {
			return answering(codec.SystemError, func(req *codec.Command) bool {
				return req.Code == codec.GetRoute && req.Encoding == e
			})
		}
		refusingFramesWith = func(text string) fault {
			return fault{request: func(req *codec.Command, frame codec.Frame) *codec.Command {
				if bytes.Contains(frame, []byte(text)) {
					return req.Reply(codec.SystemError, "broken")
				}
				return nil
			}}
		}
		noRouteForAliONS = answering(codec.TopicNotExist, func(req *codec.Command) bool {
			return req.Code == codec.GetRoute && req.Fields.Get("topic") != compat.TemplateTopic &&
				compat.NeedsTopicsCreated(req.Head)
		})
		longerLevels = onReplies(is(codec.GetBrokerConfig), replacing("3s 4s", "10s"))
		// The least that can be early, on a clock that counts milliseconds.
		oneMillisecondEarly = onRecords(func(r *codec.Record) {
			if due, err := r.Properties.Int64(compat.PropertyDue); err == nil {
				r.StoreTime = due - 1
			}
		})
		twice = onReplies(is(codec.PullMessage), func(reply *codec.Command) {
			reply.Body = slices.Concat(reply.Body,
				codec.EditRecords(slices.Clone(reply.Body), func(r *codec.Record) { r.QueueOffset++ }))
		})
		losingRollbacks = losing(func(req *codec.Command) bool { return req.Fields.Get("commitOrRollback") == "12" })
		crashing        = answering(codec.SystemError, isSend)
		startTime       = compat.PropertyStartDeliverTime
	)
	return []breakage{
		{"route/topic", onReplies(is(codec.GetRoute), replacing(`"perm":6`, `"perm":4`)), "no master with a queue", 0},
		{
			"route/topic/go", onReplies(is(codec.GetRoute), replacing(`"brokerAddrs":{`, `"brokerAddrs":{ `)),
			"white space", 0,
		},
		{
			"route/addresses",
			onReplies(is(codec.GetRoute), replacing(`"brokerAddrs":{`, `"brokerAddrs":{"1":"`+deadSlave+`",`)),
			"id 1, does not answer at " + deadSlave, 0,
		},
		{"header/json", refusingRoutesIn(codec.JSON), "look-up got code 1", 0},
		{"header/json/ali-ons", refusingFramesWith(`"m":false`), "send got code 1", 0},
		{
			"header/json/ali-ons", onReplies(isSend, func(reply *codec.Command) { reply.Encoding = codec.Binary }),
			"binary header", 0,
		},
		{"header/json/go", answering(codec.NotSupported, is(codec.SendMessage)), "send got code 3", 0},
		{"header/binary", refusingRoutesIn(codec.Binary), "look-up got code 1", 0},

		{"send/sync", noProperty, "property `customer` changed", 0},
		{"send/async", onReplies(isSend, setting("queueOffset", "0")), "the reply names offset 0", 0},
		{"send/one-way", losing(func(req *codec.Command) bool {
			return isSend(req) && (req.IsOneWay() || req.Language == "GO")
		}), "none of 3", brief},
		{"send/batch", onSends(func(s *codec.Send) {
			if first, rest, err := codec.NextBatchEntry(s.Body); s.Batch && err == nil {
				s.Body = first.Append(slices.Clone(rest))
			}
		}), "ahead of the one before it", 0},
		{
			"send/ordered", onSends(func(s *codec.Send) { s.Queue = (s.Queue + 1) % queuesPerBroker }),
			"arrived in queue", 0,
		},
		{
			"send/large", onSends(func(s *codec.Send) { s.Body = s.Body[:min(len(s.Body), 64<<10)] }),
			"the body changed", 0,
		},
		{"send/new-topic", answering(codec.TopicNotExist, isSend), "send got code 17", 0},
		{"compression/zlib", noFlag, "compression bits changed", 0},
		{"compression/lz4", noFormat, "from 0x101 to 0x1", 0},
		{"compression/zstd", noFormat, "from 0x201 to 0x1", 0},

		{
			"pull/message",
			onReplies(is(codec.PullMessage),
				func(reply *codec.Command) { reply.Fields.Delete("suggestWhichBrokerId") }), "suggestWhichBrokerId", 0,
		},
		{"pull/long-poll", onRequests(setting("suspendTimeoutMillis", "0")), "came back empty", 0},
		{"filter/tag", onRequests(replacing("paid || shipped", "*")), "let through", 0},
		{"filter/tag", onRequests(replacing("paid || shipped", "paid")), "held back", 0},
		{"filter/sql", onRequests(replacing(" 10 AND", " 1 AND")), "let through", 0},
		{"offset/commit", losing(is(codec.UpdateConsumerOffset)), "was committed, but the group is told 0", brief},
		{
			"offset/bounds", onReplies(is(codec.GetMaxOffset), setting("offset", "0")),
			"said to run from 0 to before 0", 0,
		},
		{"offset/by-time", onReplies(is(searchOffset), setting("offset", "0")), "found offset 0", 0},
		{"group/members", answering(codec.SystemError, is(codec.GetConsumerList)), "two consumers joined", brief},
		{
			"group/members/java", answering(codec.Success, is(codec.UnregisterClient)),
			"after one of two consumers left", brief,
		},
		{"group/rebalance", fault{push: func(*codec.Command) bool { return false }}, "no notice came", brief},
		{"group/locks", onRequests(func(req *codec.Command) { // each client gets a group to itself
			if _, rest, ok := bytes.Cut(req.Body, []byte(`"clientId":"127.0.0.1@`)); ok {
				id, _, _ := bytes.Cut(rest, []byte(`"`))
				replacing(`"consumerGroup":"`, `"consumerGroup":"`+string(id))(req)
			}
		}), "two consumers were granted", 0},
		{"group/locks/java", answering(codec.Success, is(codec.UnlockQueues)), "stayed locked", 0},
		{"retry/redelivery", onRecords(func(r *codec.Record) { r.ReconsumeTimes = 0 }), "the message counts 0", 0},
		{"retry/redelivery/java", longerLevels, "ms early", 0},
		{"retry/dead-letter", answering(codec.Success, is(codec.SendMessageBack)), "was not in %DLQ%", brief},

		{"transaction/commit", onSends(func(s *codec.Send) {
			s.SysFlag &^= codec.SysPrepared
			s.Properties.Delete(codec.PropertyTransaction)
		}), "not yet committed", 0},
		{"transaction/commit/java", losing(is(codec.EndTransaction)), "was not delivered", brief},
		{"transaction/rollback", deciding("8"), "though it was rolled back", 0},
		{"transaction/rollback/java", losing(is(codec.EndTransaction)), "was not delivered", brief},
		{"transaction/rollback/java", losingRollbacks, "that it had rolled back", brief},
		{"(send/sync|transaction/(commit|check-back)|delay/(level|timer-deliver-ms))/java", twice, "more than once", 0},
		{"transaction/check-back", deciding("12"), "was not delivered", brief},
		{
			"transaction/check-back/java", onCheckBacks(func(r *codec.Record) { r.Properties.Delete("PGROUP") }),
			"finds no producer", 0,
		},

		{"delay/start-deliver-time", ignoring(startTime), "`__STARTDELIVERTIME` ignored: delivered", 0},
		{"delay/start-deliver-time/ons", oneMillisecondEarly, "`__STARTDELIVERTIME` not kept: delivered 1 ms early", 0},
		{"delay/start-deliver-time/ons", onSends(func(s *codec.Send) {
			if due, err := s.Properties.Int64(startTime); err == nil {
				s.Properties = append(s.Properties, codec.Int(startTime, due+time.Hour.Milliseconds()))
			}
		}), "acknowledged, but not delivered", brief},
		{"delay/level", ignoring(codec.PropertyDelayLevel), "`DELAY` ignored", 0},
		{"delay/level/java", longerLevels, "`DELAY` not kept", 0},
		{"delay/timer-deliver-ms", ignoring(compat.PropertyDeliverAt), "`TIMER_DELIVER_MS` ignored", 0},
		{"delay/timer-delay-ms", ignoring(compat.PropertyDelayMillis), "`TIMER_DELAY_MS` ignored", 0},
		{"delay/timer-delay-sec", ignoring(compat.PropertyDelaySeconds), "`TIMER_DELAY_SEC` ignored", 0},
		{"delay/past", answering(codec.MessageIllegal, isSend), "an hour ago got code 13", 0},
		{"delay/long/ons", ignoring(startTime), "30 days early", 0},
		{"delay/long/java", ignoring(compat.PropertyDeliverAt), "30 days early", 0},
		{"delay/overflow", ignoring(compat.PropertyDelaySeconds), "delivered at once", 0},
		{"delay/malformed", onRequests(replacing("\x01Mon ", "_\x01Mon ")), "GMT+0800` was accepted", 0},
		{"delay/malformed/java", ignoring(codec.PropertyDelayLevel), "`DELAY=5s` was accepted", 0},
		{"delay/in-batch", ignoring(compat.PropertyDeliverAt), "`TIMER_DELIVER_MS` ignored", 0},
		{"delay/in-transaction/ons", ignoring(startTime), "ms early", 0},
		{"delay/in-transaction/(java|go)", ignoring(compat.PropertyDeliverAt), "ms early", 0},
		{"delay/named", onSends(func(s *codec.Send) {
			if name := s.Properties.Get("TMINUS_TIMER"); name != "" {
				s.Properties.Set("TMINUS_TIMER", name+s.Properties.Get(codec.PropertyKeys))
			}
		}), "delivered all the same", 0},
		{"recall/in-time", answering(codec.Success, is(codec.RecallMessage)), "delivered all the same", 0},
		{"recall/too-late", answering(codec.Success, is(codec.RecallMessage)), "had been delivered succeeded", 0},

		{
			"delay/(start-deliver-time|timer-.*|long|overflow|malformed|in-.*)/java", crashing,
			"a fault and not a refusal", 0,
		},
		{"recall/.*", crashing, "a fault and not a refusal", 0},
		{"recall/too-late", answering(codec.SystemError, is(codec.RecallMessage)), "a fault and not a refusal", 0},
		{"filter/sql/java", answering(codec.SystemError, is(codec.CheckFilter)), "a fault and not a refusal", 0},
		{"(delay/level|transaction/.*)/java", answering(codec.MessageIllegal, isSend), "got code 13", 0},

		{"ons/instance", onRecords(func(r *codec.Record) {
			r.Topic = r.Topic[strings.Index(r.Topic, "%")+1:]
		}), "arrived under", 0},
		{"ons/newer-header", refusingFramesWith(`"namespaceId":""`), "send got code 1", 0},
		{"ons/pull-consumer", answering(codec.NotSupported, is(codec.LitePullMessage)), "request 361 got code 3", 0},
		{
			"ons/transaction-id",
			onReplies(isSend, func(reply *codec.Command) { reply.Fields.Delete("transactionId") }), "is missing", 0,
		},
		{
			"ons/check-back-id", onCheckBacks(func(r *codec.Record) { r.Properties.Delete("__transactionId__") }),
			"is missing", 0,
		},
		{"ons/check-immunity", ignoring("CheckImmunityTimeInSeconds"), "ignored", 0},
		{"ons/new-topic", noRouteForAliONS, "has no route", brief},
		{"ons/new-group", noRouteForAliONS, "has no route", brief},

		{"go-client/send", noProperty, "property `customer` changed", 0},
		{"go-client/consume", noFlag, "another body", 0},
		{"go-client/transaction", deciding("12"), "was not delivered", brief},
		{"go-client/transaction", onReplies(isSend, setting("msgId", "7F")), "panicked", 0},
		{"go-client/delay", ignoring(startTime), "`__STARTDELIVERTIME` ignored", 0},
	}
}

func (b breakage) pattern() string { return "^" + b.scenario + "$" }

func TestEveryScenarioHasABreakage(t *testing.T) {
	var broken []Scenario
	for _, b := range breakages(t) {
		some, err := Scenarios(b.pattern())
		if err != nil {
			t.Error(err)
		}
		broken = append(broken, some...)
	}
	all, _ := Scenarios("")
	for _, s := range all {
		if !slices.Contains(broken, s) {
			t.Errorf("nothing shows that %s can fail; add it to breakages", s)
		}
	}
}

func TestEveryScenarioFailsOnItsBreakage(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	// They mostly wait, so more run together than -parallel would allow. Those that wait longest go first.
	var running errgroup.Group
	running.SetLimit(32)
	list := breakages(t)
	slices.SortStableFunc(list, func(a, b breakage) int { return cmp.Compare(b.patience, a.patience) })
	for _, b := range list {
		running.Go(func() error {
			t.Run(b.scenario, func(t *testing.T) {
				if raceDetector && strings.HasPrefix(b.scenario, "go-client/") {
					t.Skip("rocketmq-client-go has data races of its own")
				}
				report := mustRun(t, Config{
					NameServers: []string{startRelay(t, server.Addr(), b.fault)}, Pattern: b.pattern(), Slow: true,
					Patience: cmp.Or(b.patience, ample),
				})
				for _, r := range report.Results {
					if r.Verdict != Fail || !strings.Contains(r.Seen, b.seen) || r.Remedy == "" {
						t.Errorf("%s: %s: %s; want it to fail with %q, and a remedy",
							r.Scenario, r.Verdict, r.Seen, b.seen)
					}
				}
			})
			return nil
		})
	}
	_ = running.Wait()
}
