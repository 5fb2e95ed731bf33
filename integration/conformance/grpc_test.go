package conformance

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

func noGRPCFault(proto.Message) proto.Message { return nil }

func TestASoundEndpointPassesOverGRPCAndIsLeftAsItWas(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	report := mustRun(t, Config{NameServers: []string{server.Addr()}, GRPC: true, Slow: true, Patience: ample})
	expectVerdicts(t, report, nil)
	server.Advance(2 * longDelay) // a message that is still held would bring its topic back
	if after := inventory(t, server.Addr()); strings.Contains(after, namePrefix) || len(report.Left) > 0 {
		t.Errorf("it says that it left %q, and the server has %s", report.Left, after)
	}
}

// This is also the control of the breakages: the same relay, with no fault.
func TestOverGRPCItKeepsToTheNamesThatItIsGiven(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	report := mustRun(t, Config{
		NameServers: []string{startGRPCRelay(t, server.Addr(), noGRPCFault)}, GRPC: true, Namespace: "MQ_INST_1_a",
		Topic: "given", Group: "GID_given", Patience: ample,
	})
	expectVerdicts(t, report, map[string]Verdict{
		"send/new-topic": Skipped, "receive/ordered": Skipped, "transaction/check-back": Skipped,
	})
	after := inventory(t, server.Addr())
	if strings.Contains(after, namePrefix) || !strings.Contains(after, "MQ_INST_1_a%given") || len(report.Left) > 0 {
		t.Errorf("it says that it left %q, and the server has %s", report.Left, after)
	}
}

func TestOverGRPCItListsWhatItCannotRemove(t *testing.T) {
	t.Parallel()
	relay := startGRPCRelay(t, startServer(t).Addr(), noGRPCFault)
	report := mustRun(t, Config{NameServers: []string{relay}, GRPC: true, Pattern: "route", Patience: ample})
	if left := report.Left; len(left) != 2 || !strings.HasPrefix(left[0], "topic "+namePrefix) ||
		!strings.HasPrefix(left[1], "group GID_"+namePrefix) {
		t.Errorf("it says that it left %q, want its topic and its group", left)
	}
}

func TestOverGRPCItRefusesATopicThatIsInUse(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	call(t, server.Addr(), routeRequest("orders", true))
	call(t, server.Addr(), (&codec.Send{Group: "shop", Topic: "orders", Body: []byte("an order")}).Command())
	cfg := Config{NameServers: []string{server.Addr()}, GRPC: true, Topic: "orders", Patience: ample}
	_, err := Run(t.Context(), cfg)
	if err == nil || !strings.Contains(err.Error(), "a message that no check wrote") {
		t.Errorf("got %v", err)
	}
}

func TestOverGRPCItSendsOnlyTheTopicsType(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	for kind, passes := range map[v2pb.MessageType]string{
		v2pb.MessageType_FIFO: "send/ordered", v2pb.MessageType_DELAY: "delay/past",
		v2pb.MessageType_TRANSACTION: "transaction/rollback",
	} {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			typed := func(m proto.Message) proto.Message {
				switch m := m.(type) {
				case *v2pb.QueryRouteResponse:
					for _, q := range m.GetMessageQueues() {
						q.AcceptMessageTypes = []v2pb.MessageType{kind}
					}
				case *v2pb.TelemetryCommand:
					if told := m.GetSettings().GetPublishing(); told != nil {
						told.ValidateMessageType = true
					}
				case *v2pb.SendMessageRequest:
					if sent := m.GetMessages()[0].GetSystemProperties().GetMessageType(); sent != kind {
						t.Errorf("it sent a message of type %s", sent)
					}
				}
				return nil
			}
			others := map[string]Verdict{
				"send/batch": Skipped, "send/ordered": Skipped, "delay/past": Skipped, "transaction/rollback": Skipped,
			}
			delete(others, passes)
			expectVerdicts(t, mustRun(t, Config{
				NameServers: []string{startGRPCRelay(t, server.Addr(), typed)}, GRPC: true, Patience: ample,
				Pattern: "send/sync,send/batch,send/ordered,delay/past,rollback",
			}), others)
		})
	}
}

type grpcBreakage struct {
	scenario string
	fault    grpcFault
	seen     string
	patience time.Duration
}

func onLetters(edit func(*v2pb.Message, *v2pb.SystemProperties)) grpcFault {
	return editing(func(req *v2pb.SendMessageRequest) {
		for _, m := range req.GetMessages() {
			edit(m, m.GetSystemProperties())
		}
	})
}

func onQueues(edit func(*v2pb.MessageQueue)) grpcFault {
	return editing(func(reply *v2pb.QueryRouteResponse) {
		for _, q := range reply.GetMessageQueues() {
			edit(q)
		}
	})
}

func onSettings(edit func(*v2pb.Settings)) grpcFault {
	return editing(func(c *v2pb.TelemetryCommand) {
		if c.GetSettings() != nil {
			edit(c.GetSettings())
		}
	})
}

func grpcBreakages(t *testing.T) []grpcBreakage {
	t.Helper()
	type (
		message = v2pb.Message
		system  = v2pb.SystemProperties
	)
	_, deadPort, _ := strings.Cut(serve(t, hangUp), ":")
	var (
		noDelay  = onLetters(func(_ *message, s *system) { s.DeliveryTimestamp = nil })
		noFilter = editing(func(req *v2pb.ReceiveMessageRequest) { req.FilterExpression = nil })
		noRecall = replying[*v2pb.RecallMessageRequest](v2pb.Code_OK)
	)
	return []grpcBreakage{
		{"route/topic", onQueues(func(q *v2pb.MessageQueue) { q.AcceptMessageTypes[0] = 0 }), "is unspecified", 0},
		{"route/addresses", onQueues(func(q *v2pb.MessageQueue) {
			port, _ := strconv.Atoi(deadPort)
			q.Broker.Endpoints.Addresses[0].Port = int32(port)
		}), deadPort + `", which does not answer`, 0},
		{"settings/producer", onSettings(func(s *v2pb.Settings) { s.BackoffPolicy = nil }), "no exponential", 0},
		{"settings/consumer", onSettings(func(s *v2pb.Settings) { s.BackoffPolicy = nil }), "no backoff policy", 0},

		{"send/sync", onLetters(func(m *message, _ *system) { m.UserProperties = nil }), "`customer` changed", 0},
		{"send/sync", editing(func(reply *v2pb.ReceiveMessageResponse) {
			if digest := reply.GetMessage().GetSystemProperties().GetBodyDigest(); digest != nil {
				digest.Checksum = strings.ToLower(digest.GetChecksum())
			}
		}), "as corrupt", 0},
		{"send/async", editing(func(r *v2pb.SendMessageResponse) { r.Entries[0].MessageId = "x" }), `names "x"`, 0},
		{"send/batch", editing(func(req *v2pb.SendMessageRequest) {
			req.Messages = append(req.Messages, req.GetMessages()[1:]...)
		}), "delivered 2 times", 0},
		{"send/ordered", onLetters(func(_ *message, s *system) { s.MessageGroup = nil }), "group", 0},
		{"send/large", onLetters(func(m *message, _ *system) {
			m.Body = m.Body[:min(len(m.Body), 999)]
		}), "body changed", 0},
		{"send/malformed", onLetters(func(m *message, _ *system) { m.Body = append(m.Body, 0) }), "accepted", 0},
		{"send/new-topic", func(m proto.Message) proto.Message {
			if req, ok := m.(*v2pb.QueryRouteRequest); ok && strings.Count(req.GetTopic().GetName(), "-") > 2 {
				return replying[*v2pb.QueryRouteRequest](v2pb.Code_INTERNAL_SERVER_ERROR)(m)
			}
			return nil
		}, "a fault and not a refusal", 0},
		{"compression/gzip", onLetters(func(_ *message, s *system) { s.BodyEncoding = 0 }), "not what was sent", 0},

		{"transaction/commit", onLetters(func(_ *message, s *system) { s.MessageType = 0 }), "status 40008", 0},
		{"transaction/rollback", editing(func(req *v2pb.EndTransactionRequest) {
			req.Resolution = v2pb.TransactionResolution_COMMIT
		}), "though it was rolled back", 0},
		{"transaction/check-back", editing(func(c *v2pb.TelemetryCommand) {
			if asked := c.GetRecoverOrphanedTransactionCommand(); asked != nil {
				asked.Message.Body = nil
			}
		}), "body changed", 0},

		{"delay/timestamp", noDelay, " early", 0},
		{"delay/past", onLetters(func(_ *message, s *system) {
			if s.GetDeliveryTimestamp() != nil {
				s.DeliveryTimestamp = timestamppb.New(time.Now().AddDate(9, 0, 0))
			}
		}), "status 40012", 0},
		{"delay/long", noDelay, "30 days early", 0},
		{"delay/in-transaction", noDelay, " early", 0},
		{"delay/named", onLetters(func(m *message, _ *system) {
			if !strings.HasSuffix(m.GetUserProperties()["TMINUS_TIMER"], "-paid") {
				delete(m.GetUserProperties(), "TMINUS_TIMER")
			}
		}), "replaced was delivered", 0},
		{"recall/in-time", noRecall, "delivered all the same", 0},
		{"recall/too-late", noRecall, "had been delivered succeeded", 0},

		{
			"retry/dead-letter", replying[*v2pb.ForwardMessageToDeadLetterQueueRequest](v2pb.Code_OK),
			"dead-letter topic", brief,
		},
		{"receive/ack", replying[*v2pb.AckMessageRequest](v2pb.Code_OK), "after its acknowledgement", 0},
		{"receive/change", editing(func(reply *v2pb.ChangeInvisibleDurationResponse) {
			reply.ReceiptHandle = ""
		}), "no handle", 0},
		{"receive/long-poll", editing(func(req *v2pb.ReceiveMessageRequest) {
			req.LongPollingTimeout = durationpb.New(0)
		}), "returned nothing in", 0},
		{"receive/push", editing(func(r *v2pb.QueryAssignmentResponse) { r.Assignments = nil }), "no queue", 0},
		{"receive/ordered", onSettings(func(s *v2pb.Settings) {
			if told := s.GetSubscription(); told != nil {
				told.Fifo = new(true)
			}
		}), "before the one ahead of it", 0},
		{"receive/redelivery", editing(func(reply *v2pb.ReceiveMessageResponse) {
			if m := reply.GetMessage(); m != nil {
				m.SystemProperties.DeliveryAttempt = new(int32(1))
			}
		}), "as attempt 1", 0},
		{"filter/tag", noFilter, "does not match", 0},
		{"filter/sql", noFilter, "does not match", 0},
	}
}

func TestEveryGRPCScenarioIsDocumentedAndHasABreakage(t *testing.T) {
	page, err := os.ReadFile("../../docs/check.md")
	if err != nil {
		t.Fatal(err)
	}
	list := grpcBreakages(t)
	for _, s := range grpcScripts() {
		if !strings.Contains(string(page), "`"+s.name+"`") {
			t.Errorf("docs/check.md lacks %s", s.name)
		}
		if !slices.ContainsFunc(list, func(b grpcBreakage) bool { return b.scenario == s.name }) {
			t.Errorf("nothing shows that %s can fail; add it to grpcBreakages", s.name)
		}
	}
}

func TestEveryGRPCScenarioFailsOnItsBreakage(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	var running errgroup.Group // they mostly wait, so more run together than -parallel would allow
	running.SetLimit(16)
	for _, b := range slices.Backward(grpcBreakages(t)) { // those that wait longest go first
		running.Go(func() error {
			t.Run(b.scenario, func(t *testing.T) {
				r := mustRun(t, Config{
					NameServers: []string{startGRPCRelay(t, server.Addr(), b.fault)}, GRPC: true,
					Pattern: "^" + b.scenario + "$", Slow: true, Patience: cmp.Or(b.patience, ample),
				}).Results[0]
				if r.Verdict != Fail || !strings.Contains(r.Seen, b.seen) || r.Remedy == "" {
					t.Errorf("%s: %s; want it to fail with %q, and a remedy", r.Verdict, r.Seen, b.seen)
				}
			})
			return nil
		})
	}
	_ = running.Wait()
}
