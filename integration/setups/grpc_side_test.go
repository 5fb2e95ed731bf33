//go:build integration

package setups_test

import (
	"context"
	"crypto/md5"
	"fmt"
	"hash/crc32"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/grpcclient"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// shortestWait is the least that Apache's proxy makes an empty receive wait.
const shortestWait = 5 * time.Second

// grpcServer is one of the two, and what it has been seen to do.
type grpcServer struct {
	name, addr string

	mu    sync.Mutex
	facts map[string]map[string]bool // a set, under the name of each observation
}

// grpcSide plays one script to one server, on a topic and a group of its own.
type grpcSide struct {
	*grpcclient.Client
	t            *testing.T
	server       *grpcServer
	cluster      *rig.Cluster
	topic, group *v2pb.Resource
	born         time.Time
	due          time.Time // of the script's delayed message
}

func newGRPCSide(t *testing.T, server *grpcServer, cluster *rig.Cluster) *grpcSide {
	c, err := grpcclient.Dial(grpcclient.Config{Addr: server.addr})
	must(t, err)
	t.Cleanup(c.Close)
	s := &grpcSide{
		Client: c, t: t, server: server, cluster: cluster, born: time.Now().Add(-time.Minute).Truncate(time.Second),
		topic: named(rig.Unique("topic") + "-x"), group: named(rig.Unique("group") + "-x"),
	}
	cluster.Endpoint().CreateTopic(t, s.topic.GetName(), 1)
	cluster.Endpoint().LimitRetries(t, s.group.GetName(), 16)
	return s
}

func named(name string) *v2pb.Resource { return &v2pb.Resource{Name: name} }

// note adds facts to an observation, with this side's own names and addresses replaced.
func (s *grpcSide) note(what string, facts ...string) {
	_, port, _ := net.SplitHostPort(s.server.addr)
	general := strings.NewReplacer(s.topic.GetName(), "TOPIC", s.group.GetName(), "GROUP",
		s.server.addr, "SERVER", s.cluster.Brokers[0].Addr, "BROKER", "port="+port, "port=SERVER")
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	if s.server.facts[what] == nil {
		s.server.facts[what] = map[string]bool{}
	}
	for _, fact := range facts {
		s.server.facts[what][general.Replace(fact)] = true
	}
}

// opaque are the fields whose values mean nothing to a client.
var opaque = []protoreflect.Name{"receipt_handle", "transaction_id", "recall_handle"}

// factsOf returns NAME=VALUE for each field that is set, at any depth. A status is only its code.
// A field is named as in the protocol, after the field that holds it.
func (s *grpcSide) factsOf(holder string, m protoreflect.Message) (facts []string) {
	prefix := holder + "."
	if holder == "" || holder == "system_properties" {
		prefix = ""
	}
	for field, value := range m.Range {
		name := string(field.Name())
		switch {
		case slices.Contains(opaque, field.Name()):
			facts = append(facts, prefix+name)
		case field.IsMap():
			for key, v := range value.Map().Range {
				facts = append(facts, s.propertyFact(key.String(), v.String()))
			}
		case field.IsList():
			var items []string
			for i := range value.List().Len() {
				text, inner := s.describe(field, value.List().Get(i))
				facts = append(facts, inner...)
				if text != "" {
					items = append(items, text)
				}
			}
			if len(items) == 0 {
				items = []string{strconv.Itoa(value.List().Len())}
			}
			facts = append(facts, prefix+name+"="+strings.Join(items, ","))
		default:
			text, inner := s.describe(field, value)
			facts = append(facts, inner...)
			if len(inner) == 0 {
				facts = append(facts, prefix+name+"="+text)
			}
		}
	}
	for rest := m.GetUnknown(); len(rest) > 0; {
		number, _, size := protowire.ConsumeField(rest)
		facts = append(facts, fmt.Sprintf("%sfield-%d", prefix, number))
		rest = rest[size:]
	}
	return facts
}

// describe returns a value's text, or else the facts of its fields.
func (s *grpcSide) describe(field protoreflect.FieldDescriptor, value protoreflect.Value) (string, []string) {
	switch {
	case field.Enum() != nil && field.Enum().Values().ByNumber(value.Enum()) != nil:
		return string(field.Enum().Values().ByNumber(value.Enum()).Name()), nil
	case field.Kind() == protoreflect.BytesKind:
		return describeBody(value.Bytes()), nil
	case field.Message() == nil:
		return value.String(), nil
	}
	switch m := value.Message().Interface().(type) {
	case *v2pb.Status:
		return codeOf(m), nil
	case *durationpb.Duration:
		return m.AsDuration().String(), nil
	case *timestamppb.Timestamp:
		return s.describeTime(m.AsTime()), nil
	}
	return "", s.factsOf(string(field.Name()), value.Message())
}

func codeOf(answer *v2pb.Status) string { return strconv.Itoa(int(answer.GetCode())) }

func (s *grpcSide) describeTime(at time.Time) string {
	switch {
	case at.Equal(s.born):
		return "BORN"
	case at.Equal(s.due):
		return "DUE"
	case time.Since(at).Abs() < 10*time.Minute:
		return "NOW"
	}
	return at.UTC().Format(time.RFC3339)
}

func describeBody(body []byte) string {
	switch text := string(body); {
	case text == longText:
		return "TEXT"
	case text == string(zlibOf(longText)):
		return "ZLIB"
	case text == string(gzipOf(longText)):
		return "GZIP"
	default:
		return fmt.Sprintf("%.20s", text)
	}
}

// varying are the properties whose values change from run to run.
var varying = []string{
	"TMINUS_ID", "TMINUS_LEVEL", "ORIGIN_MESSAGE_ID", "__transactionId__", "TRAN_PREPARED_QUEUE_OFFSET",
	"TRANSACTION_CHECK_TIMES", "POP_CK", "TIMER_OUT_MS",
}

func (s *grpcSide) propertyFact(name, value string) string {
	if slices.Contains(varying, name) {
		return name
	}
	if millis, err := strconv.ParseInt(value, 10, 64); err == nil && len(value) == len(rig.Now().String()) {
		value = s.describeTime(time.UnixMilli(millis))
	}
	return name + "=" + value
}

type grpcReply interface {
	proto.Message
	GetStatus() *v2pb.Status
}

// call returns the code of the reply's status, or else gRPC's own.
func (s *grpcSide) call(method string, req proto.Message, reply grpcReply) string {
	ctx, cancel := context.WithTimeout(s.t.Context(), rig.Patience)
	defer cancel()
	if err := s.Call(ctx, method, req, reply); err != nil {
		return status.Code(err).String()
	}
	return codeOf(reply.GetStatus())
}

const codeOK = "20000"

// see makes a call, and notes the whole reply if it is a success, and else its code.
func (s *grpcSide) see(what, method string, req proto.Message, reply grpcReply) {
	s.t.Helper()
	if code := s.call(method, req, reply); code != codeOK {
		s.t.Logf("%s: %s: %.300s", what, code, reply.GetStatus().GetMessage())
		s.note(what, "status="+code)
		return
	}
	s.note(what, s.factsOf("", reply.ProtoReflect())...)
}

// seeCode is [grpcSide.see] for the code alone.
func (s *grpcSide) seeCode(what, method string, req proto.Message) {
	s.t.Helper()
	var reply v2pb.HeartbeatResponse // every reply starts with its status
	code := s.call(method, req, &reply)
	s.t.Logf("%s: %s: %.300s", what, code, reply.GetStatus().GetMessage())
	s.note(what, code)
}

func (s *grpcSide) endpoints() *v2pb.Endpoints {
	addr, err := net.ResolveTCPAddr("tcp", s.server.addr)
	must(s.t, err)
	return &v2pb.Endpoints{
		Scheme: v2pb.AddressScheme_IPv4, Addresses: []*v2pb.Address{{Host: addr.IP.String(), Port: int32(addr.Port)}},
	}
}

// greet sends settings on a stream that stays open, and returns the answer and a reader of what follows.
func (s *grpcSide) greet(settings *v2pb.Settings) (*v2pb.TelemetryCommand, func() *v2pb.TelemetryCommand) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*rig.Patience)
	s.t.Cleanup(cancel)
	stream, err := s.Stream(ctx, "Telemetry")
	must(s.t, err)
	must(s.t, stream.SendMsg(&v2pb.TelemetryCommand{Command: &v2pb.TelemetryCommand_Settings{Settings: settings}}))
	next := func() *v2pb.TelemetryCommand {
		var command v2pb.TelemetryCommand
		must(s.t, stream.RecvMsg(&command))
		return &command
	}
	return next(), next
}

func (s *grpcSide) producerSettings() *v2pb.Settings {
	return &v2pb.Settings{
		ClientType: new(v2pb.ClientType_PRODUCER),
		PubSub:     &v2pb.Settings_Publishing{Publishing: &v2pb.Publishing{Topics: []*v2pb.Resource{s.topic}}},
	}
}

func (s *grpcSide) greetAsConsumer(kind v2pb.ClientType) *v2pb.TelemetryCommand {
	s.t.Helper()
	answer, _ := s.greet(&v2pb.Settings{
		ClientType: &kind,
		PubSub: &v2pb.Settings_Subscription{Subscription: &v2pb.Subscription{
			Group: s.group, Subscriptions: []*v2pb.SubscriptionEntry{{Topic: s.topic, Expression: tagFilter("*")}},
		}},
	})
	return answer
}

func tagFilter(tags string) *v2pb.FilterExpression {
	return &v2pb.FilterExpression{Type: v2pb.FilterType_TAG, Expression: tags}
}

func sqlFilter(expression string) *v2pb.FilterExpression {
	return &v2pb.FilterExpression{Type: v2pb.FilterType_SQL, Expression: expression}
}

// message has its id for a body.
func (s *grpcSide) message(id string) *v2pb.Message {
	return &v2pb.Message{
		Topic: s.topic, Body: []byte(id), UserProperties: map[string]string{},
		SystemProperties: &v2pb.SystemProperties{
			MessageId: id, MessageType: v2pb.MessageType_NORMAL, BodyEncoding: v2pb.Encoding_IDENTITY,
			BornTimestamp: timestamppb.New(s.born), BornHost: "shop-1",
		},
	}
}

func sendOf(messages ...*v2pb.Message) *v2pb.SendMessageRequest {
	return &v2pb.SendMessageRequest{Messages: messages}
}

// send must succeed. It notes the reply, unless what is empty.
func (s *grpcSide) send(what string, m *v2pb.Message) *v2pb.SendResultEntry {
	s.t.Helper()
	var reply v2pb.SendMessageResponse
	if code := s.call("SendMessage", sendOf(m), &reply); code != codeOK {
		s.t.Fatalf("a send got %s: %v", code, &reply)
	}
	if what != "" {
		s.note(what, s.factsOf("", reply.ProtoReflect())...)
	}
	return reply.GetEntries()[0]
}

func (s *grpcSide) receiveRequest() *v2pb.ReceiveMessageRequest {
	return &v2pb.ReceiveMessageRequest{
		Group: s.group, FilterExpression: tagFilter("*"), BatchSize: 16,
		MessageQueue:      &v2pb.MessageQueue{Topic: s.topic, Id: -1, Broker: &v2pb.Broker{Name: "broker-a"}},
		InvisibleDuration: durationpb.New(10 * time.Minute), LongPollingTimeout: durationpb.New(shortestWait),
	}
}

func (s *grpcSide) tryReceive(req *v2pb.ReceiveMessageRequest, deadline time.Duration) ([]*v2pb.Message, string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), deadline)
	defer cancel()
	messages, answer, err := s.Receive(ctx, req)
	if err != nil {
		return nil, status.Code(err).String()
	}
	if answer.GetCode() != v2pb.Code_OK && answer.GetCode() != v2pb.Code_MESSAGE_NOT_FOUND {
		s.t.Logf("a receive got %.300v", answer)
	}
	return messages, codeOf(answer)
}

// receiveUntil returns all that comes, up to the batch that has the message with this id.
func (s *grpcSide) receiveUntil(req *v2pb.ReceiveMessageRequest, id string) (all []*v2pb.Message) {
	s.t.Helper()
	rig.Eventually(s.t, func() error {
		messages, code := s.tryReceive(req, rig.Patience)
		all = append(all, messages...)
		if !slices.Contains(idsOf(all), id) {
			return fmt.Errorf("%s has not come after %q; the last answer was %s", id, idsOf(all), code)
		}
		return nil
	})
	return all
}

func (s *grpcSide) receive(id string) *v2pb.Message {
	s.t.Helper()
	all := s.receiveUntil(s.oneAtATime(), id)
	return all[len(all)-1]
}

func idsOf(messages []*v2pb.Message) (ids []string) {
	for _, m := range messages {
		ids = append(ids, m.GetSystemProperties().GetMessageId())
	}
	return ids
}

// seeMessage notes the fields that every message has alike under one name, so that one row lists them.
func (s *grpcSide) seeMessage(what string, received *v2pb.Message) {
	m := proto.CloneOf(received)
	system := m.GetSystemProperties()
	digests := map[string]string{
		fmt.Sprintf("%X", md5.Sum(m.GetBody())): "MD5", fmt.Sprintf("%X", crc32.ChecksumIEEE(m.GetBody())): "CRC32",
	}
	digest := digests[strings.TrimLeft(system.GetBodyDigest().GetChecksum(), "0")]
	if len(system.GetBodyDigest().GetChecksum()) == 2*md5.Size {
		digest = digests[system.GetBodyDigest().GetChecksum()]
	}
	s.note("Every received message", "body_digest="+digest, "store_host="+system.GetStoreHost())
	if system.GetInvisibleDuration() != nil {
		s.note("Every received message", "invisible_duration")
	}
	system.BodyDigest, system.StoreHost, system.InvisibleDuration = nil, "", nil
	s.note(what, s.factsOf("", m.ProtoReflect())...)
}

const sysCommit = 8

// everyRecord are the properties that do not depend on the kind of message.
var everyRecord = []string{"PGROUP", "RECONSUME_TIME", "BORN_TIMESTAMP", "WAIT", "MSG_REGION", "TRACE_ON", "CLUSTER"}

// seeStored notes what a remoting consumer finds, once the topic has the message with this id.
func (s *grpcSide) seeStored(what, topic, id string) {
	s.t.Helper()
	r := s.awaitStored(topic, id)
	s.note(what, "body="+describeBody(r.Body), fmt.Sprint("sysFlag=", r.SysFlag), fmt.Sprint("flag=", r.Flag),
		"bornTime="+s.describeTime(time.UnixMilli(r.BornTime)), fmt.Sprint("reconsumeTimes=", r.ReconsumeTimes))
	for _, p := range r.Properties {
		// A transaction needs its producer group.
		if slices.Contains(everyRecord, p.Name) && (p.Name != codec.PropertyProducerGroup || r.SysFlag&sysCommit == 0) {
			s.note("Every stored message", s.propertyFact(p.Name, p.Value))
		} else {
			s.note(what, s.propertyFact(p.Name, p.Value))
		}
	}
}

func (s *grpcSide) stored(topic string) map[string]codec.Record {
	records := map[string]codec.Record{}
	for _, r := range s.cluster.Endpoint().Read(s.t, topic) {
		records[r.Properties.Get(codec.PropertyUniqueKey)] = r.Record
	}
	return records
}

func (s *grpcSide) awaitStored(topic, id string) (r codec.Record) {
	s.t.Helper()
	rig.Eventually(s.t, func() error {
		records := s.stored(topic)
		found := false
		if r, found = records[id]; !found {
			return fmt.Errorf("topic %s has %q, and not %s", topic, slices.Collect(maps.Keys(records)), id)
		}
		return nil
	})
	return r
}

// seeIDsStored notes which messages the topic has, once it has this one.
func (s *grpcSide) seeIDsStored(what, last string) {
	s.t.Helper()
	s.awaitStored(s.topic.GetName(), last)
	s.note(what, slices.Collect(maps.Keys(s.stored(s.topic.GetName())))...)
}
