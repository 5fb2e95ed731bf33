//go:build integration

package setups_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// grpcScripts make the observations that docs/grpc-differences.md names.
var grpcScripts = map[string]func(*grpcSide){
	"routes":          (*grpcSide).playRoutes,
	"settings":        (*grpcSide).playSettings,
	"kinds":           (*grpcSide).playKinds,
	"bad sends":       (*grpcSide).playBadSends,
	"several":         (*grpcSide).playSeveral,
	"delay":           (*grpcSide).playDelay,
	"recall":          (*grpcSide).playRecall,
	"FIFO queues":     (*grpcSide).playFIFOQueues,
	"ordered group":   (*grpcSide).playOrderedGroup,
	"transactions":    (*grpcSide).playTransactions,
	"check-back":      (*grpcSide).playCheckBack,
	"bad receives":    (*grpcSide).playBadReceives,
	"filters":         (*grpcSide).playFilters,
	"acknowledgement": (*grpcSide).playAcks,
	"change":          (*grpcSide).playChange,
	"forward":         (*grpcSide).playForward,
	"last attempt":    (*grpcSide).playLastAttempt,
}

var longText = strings.Repeat("a long text ", 500)

func compress(text string, open func(io.Writer) io.WriteCloser) []byte {
	var packed bytes.Buffer
	w := open(&packed)
	_, _ = io.WriteString(w, text) // a buffer takes everything
	_ = w.Close()
	return packed.Bytes()
}

func zlibOf(text string) []byte {
	return compress(text, func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) })
}

func gzipOf(text string) []byte {
	return compress(text, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
}

func (s *grpcSide) seeRoute(what string, topic *v2pb.Resource, dialled *v2pb.Endpoints) {
	var reply v2pb.QueryRouteResponse
	s.note(what, s.call("QueryRoute", &v2pb.QueryRouteRequest{Topic: topic, Endpoints: dialled}, &reply))
	s.seeQueues(what, reply.GetMessageQueues())
}

// seeQueues notes the types under one name, so that one row lists them.
func (s *grpcSide) seeQueues(what string, queues []*v2pb.MessageQueue) {
	var list []string
	for _, q := range queues {
		list = append(list, fmt.Sprintf("%s/%d/%s", q.GetBroker().GetName(), q.GetId(), q.GetPermission()))
		for _, kind := range q.GetAcceptMessageTypes() {
			s.note("Types that a queue accepts", kind.String())
		}
		rest := &v2pb.MessageQueue{Topic: q.GetTopic(), Broker: q.GetBroker()}
		rest.Broker.Name = ""
		s.note(what, s.factsOf("", rest.ProtoReflect())...)
	}
	if len(list) > 0 {
		slices.Sort(list)
		s.note(what, strings.Join(list, ","))
	}
}

func (s *grpcSide) seeAssignment(what string) {
	var reply v2pb.QueryAssignmentResponse
	req := &v2pb.QueryAssignmentRequest{Topic: s.topic, Group: s.group, Endpoints: s.endpoints()}
	s.note(what, s.call("QueryAssignment", req, &reply))
	var queues []*v2pb.MessageQueue
	for _, a := range reply.GetAssignments() {
		queues = append(queues, a.GetMessageQueue())
	}
	s.seeQueues(what, queues)
}

func (s *grpcSide) setQueues(read, write int) {
	s.cluster.UpdateTopic(s.t, s.cluster.Brokers[0], s.topic.GetName(), rig.TopicConfig{Read: read, Write: write})
}

func (s *grpcSide) playRoutes() {
	s.seeRoute("Route", s.topic, s.endpoints())
	inShop := &v2pb.Resource{ResourceNamespace: "shop", Name: s.topic.GetName()}
	s.seeRoute("Route with a namespace", inShop, s.endpoints())
	mapped := s.endpoints()
	mapped.Addresses[0].Port = 1 // it is only named, and never dialled
	s.seeRoute("Route through a mapped port", s.topic, mapped)
	s.seeAssignment("Assignment")
	for what, topic := range map[string]string{
		"Route of an unknown topic": s.topic.GetName() + "-new", "Route of a bad name": "a b", "Route of no name": "",
		"Route of a system topic": "SCHEDULE_TOPIC_XXXX",
	} {
		s.seeCode(what, "QueryRoute", &v2pb.QueryRouteRequest{Topic: named(topic), Endpoints: s.endpoints()})
	}
	s.seeCode("Route with no endpoints", "QueryRoute", &v2pb.QueryRouteRequest{Topic: s.topic})
	s.seeCode("Assignment of a bad group", "QueryAssignment",
		&v2pb.QueryAssignmentRequest{Topic: s.topic, Group: named("a b"), Endpoints: s.endpoints()})

	s.topic = named(rig.Unique("uneven") + "-x")
	s.setQueues(3, 2)
	s.seeRoute("Route with more queues to read than to write", s.topic, s.endpoints())
}

func (s *grpcSide) playSettings() {
	heartbeat := &v2pb.HeartbeatRequest{ClientType: v2pb.ClientType_PRODUCER}
	s.seeCode("Heartbeat before any settings", "Heartbeat", heartbeat)
	answer, _ := s.greet(s.producerSettings())
	s.note("A producer's settings", s.factsOf("", answer.ProtoReflect())...)
	s.seeCode("Heartbeat", "Heartbeat", heartbeat)
	s.seeCode("Termination", "NotifyClientTermination", &v2pb.NotifyClientTerminationRequest{})
	for _, kind := range []v2pb.ClientType{v2pb.ClientType_SIMPLE_CONSUMER, v2pb.ClientType_PUSH_CONSUMER} {
		s.note("A consumer's settings", s.factsOf("", s.greetAsConsumer(kind).ProtoReflect())...)
		s.seeCode("Heartbeat", "Heartbeat", &v2pb.HeartbeatRequest{ClientType: kind, Group: s.group})
	}
	s.seeCode("GetOffset", "GetOffset", &v2pb.HeartbeatRequest{})
	s.ID = ""
	s.seeCode("A call with no client id", "Heartbeat", heartbeat)
}

// follow sends a message, and notes its receipt, its record and its delivery.
func (s *grpcSide) follow(kind string, m *v2pb.Message) {
	id := m.GetSystemProperties().GetMessageId()
	s.send("Receipt of "+kind, m)
	s.seeStored("Record of "+kind, s.topic.GetName(), id)
	s.seeMessage("Delivery of "+kind, s.receive(id))
}

func (s *grpcSide) playKinds() {
	s.greetAsConsumer(v2pb.ClientType_SIMPLE_CONSUMER)
	s.follow("a bare message", s.message("bare"))

	m := s.message("full")
	m.UserProperties = map[string]string{"colour": "红", "size": "a b"}
	m.SystemProperties.Tag = new("paid")
	m.SystemProperties.Keys = []string{"k1", "k2"}
	m.SystemProperties.TraceContext = new("00-ab-cd-01")
	s.follow("a message with every field", m)

	m = s.message("FIFO")
	m.SystemProperties.MessageType = v2pb.MessageType_FIFO
	m.SystemProperties.MessageGroup = new("order-17")
	s.follow("a FIFO message", m)

	m = s.message("hostless")
	m.SystemProperties.BornHost = ""
	s.send("", m)
	host := s.receive("hostless").GetSystemProperties().GetBornHost()
	if ip, _, hasPort := strings.Cut(host, ":"); hasPort {
		host = ip + ":PORT"
	}
	s.note("Born host, if the producer names none", host)

	for name, body := range map[string][]byte{"gzip": gzipOf(longText), "zlib": zlibOf(longText)} {
		m = s.message(name)
		m.Body = body
		m.SystemProperties.BodyEncoding = v2pb.Encoding_GZIP
		s.send("", m)
		s.seeStored("Record of a "+name+" body", s.topic.GetName(), name)
		received := s.receive(name)
		s.note("Delivery of a "+name+" body", "body="+describeBody(received.GetBody()),
			"body_encoding="+received.GetSystemProperties().GetBodyEncoding().String())
	}

	send := rig.NewSend(s.topic.GetName(), 0, "remoting", rig.Pair("TAGS", "paid"), rig.Pair("colour", "red"))
	must(s.t, errorOfReply(rig.Dial(s.t, s.cluster.Brokers[0].Addr).Call(s.t, send.Command())))
	s.seeMessage("Delivery of a remoting producer's message", s.receive("remoting"))
}

func (s *grpcSide) playBadSends() {
	type system = v2pb.SystemProperties
	seventeenKiB := strings.Repeat("b", 17<<10)
	in := func(d time.Duration) *timestamppb.Timestamp { return timestamppb.New(time.Now().Add(d)) }
	for what, edit := range map[string]func(*v2pb.Message, *system){
		"a bad topic":        func(m *v2pb.Message, _ *system) { m.Topic = named("a b") },
		"no topic":           func(m *v2pb.Message, _ *system) { m.Topic = nil },
		"a system topic":     func(m *v2pb.Message, _ *system) { m.Topic = named("SCHEDULE_TOPIC_XXXX") },
		"an unknown topic":   func(m *v2pb.Message, _ *system) { m.Topic = named(s.topic.GetName() + "-new") },
		"no id":              func(_ *v2pb.Message, p *system) { p.MessageId = "" },
		"a very long id":     func(_ *v2pb.Message, p *system) { p.MessageId = strings.Repeat("i", 1000) },
		"an empty body":      func(m *v2pb.Message, _ *system) { m.Body = nil },
		"a body over 4 MiB":  func(m *v2pb.Message, _ *system) { m.Body = make([]byte, 4<<20+1) },
		"a false GZIP label": func(_ *v2pb.Message, p *system) { p.BodyEncoding = v2pb.Encoding_GZIP },

		"a bar in its tag":               func(_ *v2pb.Message, p *system) { p.Tag = new("a|b") },
		"a blank tag":                    func(_ *v2pb.Message, p *system) { p.Tag = new(" ") },
		"a control character in its tag": func(_ *v2pb.Message, p *system) { p.Tag = new("a\x01") },
		"a blank key":                    func(_ *v2pb.Message, p *system) { p.Keys = []string{" "} },
		"a control character in a key":   func(_ *v2pb.Message, p *system) { p.Keys = []string{"a\x01"} },
		"a message group of 63 bytes":    func(_ *v2pb.Message, p *system) { p.MessageGroup = new(longText[:63]) },
		"a message group of 64 bytes":    func(_ *v2pb.Message, p *system) { p.MessageGroup = new(longText[:64]) },
		"a blank message group":          func(_ *v2pb.Message, p *system) { p.MessageGroup = new(" ") },
		"a control character in a group": func(_ *v2pb.Message, p *system) { p.MessageGroup = new("a\x01") },

		"a system property":         func(m *v2pb.Message, _ *system) { m.UserProperties["KEYS"] = "k" },
		"a separator in a property": func(m *v2pb.Message, _ *system) { m.UserProperties["a"] = "b\x02" },
		"a newline in a property":   func(m *v2pb.Message, _ *system) { m.UserProperties["a"] = "b\nc" },
		"a property with no name":   func(m *v2pb.Message, _ *system) { m.UserProperties[""] = "b" },
		"17 KiB of properties":      func(m *v2pb.Message, _ *system) { m.UserProperties["a"] = seventeenKiB },
		"129 properties": func(m *v2pb.Message, _ *system) {
			for i := range 129 {
				m.UserProperties[fmt.Sprint("p", i)] = "v"
			}
		},

		"a time in the past":    func(_ *v2pb.Message, p *system) { p.DeliveryTimestamp = in(-time.Hour) },
		"a delay of 25 hours":   func(_ *v2pb.Message, p *system) { p.DeliveryTimestamp = in(25 * time.Hour) },
		"a delay of 1,000 days": func(_ *v2pb.Message, p *system) { p.DeliveryTimestamp = in(24_000 * time.Hour) },
		"a delay in a transaction": func(_ *v2pb.Message, p *system) {
			p.MessageType = v2pb.MessageType_TRANSACTION
			p.DeliveryTimestamp = in(time.Hour)
		},
		"no type":           func(_ *v2pb.Message, p *system) { p.MessageType = 0 },
		"the type LITE":     func(_ *v2pb.Message, p *system) { p.MessageType = v2pb.MessageType_LITE },
		"the type PRIORITY": func(_ *v2pb.Message, p *system) { p.MessageType = v2pb.MessageType_PRIORITY },
	} {
		m := s.message(rig.Unique("bad"))
		edit(m, m.GetSystemProperties())
		s.seeCode("Send with "+what, "SendMessage", sendOf(m))
	}
	s.seeCode("Send of no message", "SendMessage", sendOf())

	var reply v2pb.SendMessageResponse
	s.call("SendMessage", sendOf(s.message("")), &reply)
	s.note("Reply to a refused send", fmt.Sprint("entries=", len(reply.GetEntries())))
}

func (s *grpcSide) playSeveral() {
	s.see("Send of two messages", "SendMessage", sendOf(s.message("a"), s.message("b")), &v2pb.SendMessageResponse{})
	s.seeIDsStored("Records of two messages", "b")

	const what = "Send of a good and a bad message"
	s.seeCode(what, "SendMessage", sendOf(s.message("good"), s.message("")))
	s.send("", s.message("last"))
	s.seeIDsStored(what, "last")
}

// delayed is due on a whole second, and then some.
func (s *grpcSide) delayed(id string, wait time.Duration) *v2pb.Message {
	s.due = time.Now().Add(wait).Truncate(time.Second).Add(123 * time.Millisecond)
	m := s.message(id)
	m.SystemProperties.MessageType = v2pb.MessageType_DELAY
	m.SystemProperties.DeliveryTimestamp = timestamppb.New(s.due)
	return m
}

func (s *grpcSide) playDelay() {
	const kind = "a delayed message"
	s.greetAsConsumer(v2pb.ClientType_SIMPLE_CONSUMER)
	entry := s.send("", s.delayed("delayed", 8*time.Second))
	entry.Offset = min(entry.GetOffset(), 0) // Apache's is in a queue that all timers share
	s.note("Receipt of "+kind, s.factsOf("", entry.ProtoReflect())...)
	s.seeStored("Record of "+kind, s.topic.GetName(), "delayed")
	s.seeMessage("Delivery of "+kind, s.receive("delayed"))

	m := s.message("ONS")
	m.UserProperties[compat.PropertyStartDeliverTime] = rig.Now().Add(time.Hour).String()
	s.send("", m)
	s.send("", s.message("last"))
	s.seeIDsStored("Stored at once, after a send with __STARTDELIVERTIME", "last")
}

func (s *grpcSide) playRecall() {
	recall := func(topic *v2pb.Resource, handle string) *v2pb.RecallMessageRequest {
		return &v2pb.RecallMessageRequest{Topic: topic, RecallHandle: handle}
	}
	const method = "RecallMessage"
	handle := s.send("", s.delayed("recalled", 15*time.Second)).GetRecallHandle()
	other := s.cluster.Endpoint().NewTopic(s.t, "other")
	s.seeCode("Recall under another topic", method, recall(named(other.Name), handle))
	s.see("Recall", method, recall(s.topic, handle), &v2pb.RecallMessageResponse{})
	s.seeCode("A second recall", method, recall(s.topic, handle))
	s.seeCode("Recall with a bad handle", method, recall(s.topic, "nonsense"))

	handle = s.send("", s.delayed("kept", 17*time.Second)).GetRecallHandle()
	s.seeIDsStored("Stored after a recall", "kept")
	time.Sleep(time.Until(s.due)) // Apache's timer can be early
	s.seeCode("Recall after delivery", method, recall(s.topic, handle))
}

func (s *grpcSide) sendInGroup(id, messageGroup string) {
	m := s.message(id)
	m.SystemProperties.MessageType = v2pb.MessageType_FIFO
	m.SystemProperties.MessageGroup = &messageGroup
	s.send("", m)
}

func (s *grpcSide) playFIFOQueues() {
	s.setQueues(7, 7)
	keys := []string{"a", "订单", "😀", "polygenelubricants"} // the last has Java's lowest hash
	for i := range 20 {
		keys = append(keys, fmt.Sprint("order-", i))
	}
	for _, key := range keys {
		s.sendInGroup(key, key)
	}
	for _, key := range keys {
		s.note("Queue of a message group", fmt.Sprint(key, "=", s.awaitStored(s.topic.GetName(), key).Queue))
	}
}

func (s *grpcSide) playOrderedGroup() {
	s.group = named(rig.Unique("ordered") + "-x")
	req := codec.NewRequest(codec.UpdateGroup)
	req.Body = fmt.Appendf(nil, `{"groupName":%q,"consumeMessageOrderly":true}`, s.group.GetName())
	must(s.t, errorOfReply(rig.Dial(s.t, s.cluster.Brokers[0].Addr).Call(s.t, req)))
	s.setQueues(2, 2)
	settings := s.greetAsConsumer(v2pb.ClientType_SIMPLE_CONSUMER).GetSettings()
	s.note("An ordered group's settings", fmt.Sprint("fifo=", settings.GetSubscription().GetFifo()))
	s.seeAssignment("Assignment of an ordered group")

	s.sendInGroup("first", "k")
	s.sendInGroup("second", "k")
	first := s.receive("first")
	messages, code := s.tryReceive(s.receiveRequest(), rig.Patience)
	s.note("Receive behind an unacknowledged FIFO message", append(idsOf(messages), code)...)
	s.change("Change in an ordered group", handleIn(first))
	messages = s.receiveUntil(s.oneAtATime(), "first")
	s.note("Retry in an ordered group", strings.Join(idsOf(messages), ","),
		fmt.Sprint("delivery_attempt=", messages[0].GetSystemProperties().GetDeliveryAttempt()))
	s.seeCode("Acknowledgement in an ordered group", "AckMessage", s.ackOf(handleIn(messages[0])))
	s.receive("second")
}

func (s *grpcSide) oneAtATime() *v2pb.ReceiveMessageRequest {
	req := s.receiveRequest()
	req.BatchSize = 1
	return req
}

// half is not asked about until its immunity has passed.
func (s *grpcSide) half(id string, immunity time.Duration) *v2pb.SendResultEntry {
	m := s.message(id)
	m.SystemProperties.MessageType = v2pb.MessageType_TRANSACTION
	m.SystemProperties.OrphanedTransactionRecoveryDuration = durationpb.New(immunity)
	return s.send("", m)
}

func (s *grpcSide) end(id, transaction string, resolution v2pb.TransactionResolution) *v2pb.EndTransactionRequest {
	return &v2pb.EndTransactionRequest{
		Topic: s.topic, MessageId: id, TransactionId: transaction, Resolution: resolution,
		Source: v2pb.TransactionSource_SOURCE_CLIENT,
	}
}

func (s *grpcSide) playTransactions() {
	const (
		method           = "EndTransaction"
		commit, rollBack = v2pb.TransactionResolution_COMMIT, v2pb.TransactionResolution_ROLLBACK
	)
	s.greetAsConsumer(v2pb.ClientType_SIMPLE_CONSUMER)
	s.seeCode("Rollback", method, s.end("undone", s.half("undone", time.Hour).GetTransactionId(), rollBack))
	s.seeCode("End with no resolution", method, s.end("open", s.half("open", time.Hour).GetTransactionId(), 0))
	s.seeCode("Commit with no transaction id", method, s.end("x", "", commit))
	s.seeCode("Commit with a bad transaction id", method, s.end("x", "nonsense", commit))

	entry := s.half("done", time.Hour)
	entry.Offset = 0 // it is in a queue that all halves share
	s.note("Receipt of a half", s.factsOf("", entry.ProtoReflect())...)
	s.seeCode("Commit", method, s.end("done", entry.GetTransactionId(), commit))
	s.seeIDsStored("Stored after transactions", "done")
	s.seeStored("Record of a transaction", s.topic.GetName(), "done")
	s.seeMessage("Delivery of a transaction", s.receive("done"))
	s.seeCode("A second commit", method, s.end("done", entry.GetTransactionId(), commit))
	// The duration counts from the born time, so it has passed.
	late := s.half("late", time.Second)
	s.seeCode("Commit after the recovery duration", method, s.end("late", late.GetTransactionId(), commit))
}

func (s *grpcSide) playCheckBack() {
	// Apache's proxy passes on check-backs only for a topic of this type.
	s.topic = named(rig.Unique("typed") + "-x")
	s.cluster.UpdateTopic(s.t, s.cluster.Brokers[0], s.topic.GetName(),
		rig.TopicConfig{Read: 1, Write: 1, Attributes: "+message.type=TRANSACTION"})
	_, next := s.greet(s.producerSettings())
	s.seeCode("Heartbeat", "Heartbeat", &v2pb.HeartbeatRequest{ClientType: v2pb.ClientType_PRODUCER})
	s.half("orphan", time.Second)
	check := next().GetRecoverOrphanedTransactionCommand()
	check.Message.SystemProperties.QueueOffset = nil // it is in a queue that all halves share
	s.seeMessage("Check-back", check.GetMessage())
	req := s.end("orphan", check.GetTransactionId(), v2pb.TransactionResolution_COMMIT)
	req.Source = v2pb.TransactionSource_SOURCE_SERVER_CHECK
	s.seeCode("Commit after a check-back", "EndTransaction", req)
	s.seeIDsStored("Stored after a check-back", "orphan")
}

func (s *grpcSide) playBadReceives() {
	type request = v2pb.ReceiveMessageRequest
	_, code := s.tryReceive(s.receiveRequest(), rig.Patience)
	s.note("Receive before any settings", code)
	s.greetAsConsumer(v2pb.ClientType_SIMPLE_CONSUMER)
	_, code = s.tryReceive(s.receiveRequest(), shortestWait-time.Second)
	s.note("Receive with a deadline of 4 s", code)

	for what, edit := range map[string]func(*request){
		"nothing to give":           func(*request) {},
		"a bad group":               func(r *request) { r.Group = named("a b") },
		"a system group":            func(r *request) { r.Group = named("CID_RMQ_SYS_TRANS") },
		"a bad topic":               func(r *request) { r.MessageQueue.Topic = named("a b") },
		"an unknown topic":          func(r *request) { r.MessageQueue.Topic = named(s.topic.GetName() + "-new") },
		"an unknown broker":         func(r *request) { r.MessageQueue.Broker.Name = "broker-z" },
		"a batch size of 33":        func(r *request) { r.BatchSize = 33 },
		"no invisible time":         func(r *request) { r.InvisibleDuration = nil },
		"an invisible time of 9 s":  func(r *request) { r.InvisibleDuration = durationpb.New(9 * time.Second) },
		"an invisible time of 13 h": func(r *request) { r.InvisibleDuration = durationpb.New(13 * time.Hour) },
		"a filter of no tag":        func(r *request) { r.FilterExpression = tagFilter("||") },
		"empty SQL":                 func(r *request) { r.FilterExpression = sqlFilter("") },
	} {
		req := s.receiveRequest()
		edit(req)
		_, code := s.tryReceive(req, rig.Patience)
		s.note("Receive with "+what, code)
	}
}

func (s *grpcSide) joinNewGroup() {
	s.group = named(rig.Unique("group") + "-x")
	s.cluster.Endpoint().LimitRetries(s.t, s.group.GetName(), 16)
	s.greetAsConsumer(v2pb.ClientType_SIMPLE_CONSUMER)
}

func (s *grpcSide) playFilters() {
	for i, tag := range []string{"Aa", "BB", "", "paid", "last"} { // the first two have the same hash
		m := s.message("tag:" + tag)
		m.SystemProperties.Tag = &tag
		m.UserProperties["n"] = fmt.Sprint(i)
		s.send("", m)
	}
	for what, filter := range map[string]*v2pb.FilterExpression{
		"Filter of all": tagFilter("*"), "Empty filter": tagFilter(""), "Filter of tags": tagFilter("Aa || last"),
		"SQL filter": sqlFilter("n > 2 OR TAGS = 'BB'"),
	} {
		s.joinNewGroup()
		req := s.receiveRequest()
		req.FilterExpression = filter
		s.note(what, strings.Join(idsOf(s.receiveUntil(req, "tag:last")), ","))
	}

	s.joinNewGroup()
	req := s.receiveRequest()
	req.FilterExpression = sqlFilter("n =")
	messages, code := s.tryReceive(req, rig.Patience)
	s.note("Receive with bad SQL", append(idsOf(messages), code)...)
}

func handleIn(m *v2pb.Message) string { return m.GetSystemProperties().GetReceiptHandle() }

func (s *grpcSide) ackOf(handles ...string) *v2pb.AckMessageRequest {
	req := &v2pb.AckMessageRequest{Group: s.group, Topic: s.topic}
	for _, handle := range handles {
		req.Entries = append(req.Entries, &v2pb.AckMessageEntry{MessageId: "id", ReceiptHandle: handle})
	}
	return req
}

// take sends a message and receives it, and returns its handle.
func (s *grpcSide) take(id string) string {
	s.send("", s.message(id))
	return handleIn(s.receive(id))
}

func (s *grpcSide) changeOf(handle string, to time.Duration) *v2pb.ChangeInvisibleDurationRequest {
	return &v2pb.ChangeInvisibleDurationRequest{
		Group: s.group, Topic: s.topic, MessageId: "id", ReceiptHandle: handle, InvisibleDuration: durationpb.New(to),
	}
}

// change hides a message for a second. It returns the handle that counts from now on.
func (s *grpcSide) change(what, handle string) string {
	var reply v2pb.ChangeInvisibleDurationResponse
	s.see(what, "ChangeInvisibleDuration", s.changeOf(handle, time.Second), &reply)
	return reply.GetReceiptHandle()
}

func (s *grpcSide) playAcks() {
	const method = "AckMessage"
	s.greetAsConsumer(v2pb.ClientType_SIMPLE_CONSUMER)
	handle := s.take("a")
	s.see("Acknowledgement", method, s.ackOf(handle), &v2pb.AckMessageResponse{})
	s.seeCode("A second acknowledgement", method, s.ackOf(handle))
	s.seeCode("Change after an acknowledgement", "ChangeInvisibleDuration", s.changeOf(handle, time.Hour))
	s.see("Acknowledgement of two", method, s.ackOf(s.take("b"), s.take("c")), &v2pb.AckMessageResponse{})
	s.seeCode("Acknowledgement of a bad handle", method, s.ackOf("nonsense"))
	s.seeCode("Acknowledgement of a good and a bad handle", method, s.ackOf(s.take("d"), "nonsense"))
	s.seeCode("Acknowledgement of no handle", method, s.ackOf())

	req := s.ackOf(s.take("e"))
	req.Group = named(s.group.GetName() + "-other")
	s.seeCode("Acknowledgement under another group", method, req)

	handle = s.change("Change", s.take("f"))
	time.Sleep(2 * time.Second)
	s.seeCode("A late acknowledgement, before the next delivery", method, s.ackOf(handle))
}

func (s *grpcSide) playChange() {
	const method = "ChangeInvisibleDuration"
	s.greetAsConsumer(v2pb.ClientType_SIMPLE_CONSUMER)
	first := s.take("retried")
	s.seeCode("Change to 13 h", method, s.changeOf(first, 13*time.Hour))
	s.seeCode("Change to less than nothing", method, s.changeOf(first, -time.Second))
	s.seeCode("Change with a bad handle", method, s.changeOf("nonsense", time.Minute))
	second := s.change("Change", first)
	s.note("Handle after a change", map[bool]string{true: "same", false: "new"}[first == second])
	s.seeMessage("Delivery of a retry", s.receive("retried"))
	s.seeCode("Acknowledgement after the next delivery", "AckMessage", s.ackOf(second))
	s.seeCode("Change after the next delivery", method, s.changeOf(second, time.Minute))
	s.seeCode("Forward after the next delivery", "ForwardMessageToDeadLetterQueue", s.forwardOf(second))
}

func (s *grpcSide) forwardOf(handle string) *v2pb.ForwardMessageToDeadLetterQueueRequest {
	return &v2pb.ForwardMessageToDeadLetterQueueRequest{
		Group: s.group, Topic: s.topic, MessageId: "id", ReceiptHandle: handle,
		DeliveryAttempt: 1, MaxDeliveryAttempts: 1,
	}
}

func (s *grpcSide) playForward() {
	const method = "ForwardMessageToDeadLetterQueue"
	s.greetAsConsumer(v2pb.ClientType_PUSH_CONSUMER)
	s.send("", s.message("dead"))
	req := s.receiveRequest()
	req.AutoRenew = true
	req.InvisibleDuration = nil
	pushed := s.receiveUntil(req, "dead")[0]
	s.seeMessage("Delivery to a push consumer", pushed)
	s.seeCode("Forward with a bad handle", method, s.forwardOf("nonsense"))
	s.seeCode("Forward", method, s.forwardOf(handleIn(pushed)))
	letters := compat.DeadLetterPrefix + s.group.GetName()
	s.seeStored("Record of a dead letter", letters, "dead")

	req = s.receiveRequest()
	req.MessageQueue.Topic = named(letters)
	s.seeMessage("Delivery of a dead letter", s.receiveUntil(req, "dead")[0])
}

func (s *grpcSide) playLastAttempt() {
	s.cluster.Endpoint().LimitRetries(s.t, s.group.GetName(), 1)
	letters := s.cluster.Endpoint().CreateTopic(s.t, compat.DeadLetterPrefix+s.group.GetName(), 1)
	s.greetAsConsumer(v2pb.ClientType_SIMPLE_CONSUMER)
	s.send("", s.message("failing"))
	// Apache's proxy makes a dead letter only when somebody receives.
	rig.Eventually(s.t, func() error {
		messages, _ := s.tryReceive(s.receiveRequest(), rig.Patience)
		for _, m := range messages {
			s.note("Attempts with one retry", fmt.Sprint(m.GetSystemProperties().GetDeliveryAttempt()))
			s.change("Change", handleIn(m))
		}
		if len(s.stored(letters.Name)) == 0 {
			return fmt.Errorf("%s is empty", letters.Name)
		}
		return nil
	})
	s.seeStored("Record of a dead letter after its last attempt", letters.Name, "failing")
}
