package server_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/internal/wire/v1pb"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

func (a *app) delayed(body string, by time.Duration) *v2pb.Message {
	m := a.message(body)
	m.SystemProperties.DeliveryTimestamp = timestamppb.New(time.Now().Add(by).Truncate(time.Millisecond))
	return m
}

func TestGRPCDelaysAreHeldAndCanBeRecalled(t *testing.T) {
	const day = 24 * time.Hour
	f := prepareEmbedded(t).start()
	a := f.newApp()
	kept := a.delayed("kept", 399*day)
	keptHandle := a.send(kept).GetRecallHandle()
	recalled := a.send(a.delayed("recalled", day))
	contains(t, a.refused(v2pb.Code_ILLEGAL_DELIVERY_TIME, a.delayed("far", 401*day)), "--max-delay")
	for _, body := range []string{"replaced", "named"} {
		m := a.delayed(body, 2*day)
		m.UserProperties["TMINUS_TIMER"] = "order-17"
		a.send(m)
	}

	var reply v2pb.RecallMessageResponse
	a.expect(v2pb.Code_OK, "RecallMessage",
		&v2pb.RecallMessageRequest{Topic: a.topic, RecallHandle: recalled.GetRecallHandle()}, &reply)
	equal(t, "the recalled id", reply.GetMessageId(), recalled.GetMessageId())
	a.receiveNothing()
	f.advance(398 * day)
	named := a.receive(1)
	equal(t, "the named one", bodiesIn(named), []string{"named"})
	a.ack(v2pb.Code_OK, named...)
	a.receiveNothing()

	f.advance(day)
	got := a.receive(1)[0].GetSystemProperties()
	equal(t, "the type", got.GetMessageType(), v2pb.MessageType_DELAY)
	equal(t, "the time", got.GetDeliveryTimestamp().AsTime(),
		kept.GetSystemProperties().GetDeliveryTimestamp().AsTime())
	a.expect(v2pb.Code_BAD_REQUEST, "RecallMessage",
		&v2pb.RecallMessageRequest{Topic: a.topic, RecallHandle: keptHandle}, &reply)
}

func compressed[W io.WriteCloser](newWriter func(io.Writer) W, body string) []byte {
	var b bytes.Buffer
	w := newWriter(&b)
	_, _ = io.WriteString(w, body)
	_ = w.Close()
	return b.Bytes()
}

func TestCompressedBodiesReachEveryProtocol(t *testing.T) {
	f := prepareEmbedded(t).start()
	a := f.newApp()
	zipped := func(body []byte) *v2pb.Message {
		m := a.message(string(body))
		m.SystemProperties.BodyEncoding = v2pb.Encoding_GZIP
		m.SystemProperties.MessageGroup = new("a")
		return m
	}
	a.send(zipped(compressed(gzip.NewWriter, "gzip")))
	a.send(zipped(compressed(zlib.NewWriter, "zlib")))
	a.refused(v2pb.Code_MESSAGE_CORRUPTED, zipped([]byte("neither")))
	a.refused(v2pb.Code_MESSAGE_BODY_TOO_LARGE, zipped(compressed(gzip.NewWriter, strings.Repeat("x", 4<<20+1))))
	broken := order("not zlib")
	broken.SysFlag = codec.SysCompressed
	f.direct().expect(codec.Success, broken.Command())

	got := a.receive(3)
	equal(t, "the bodies", bodiesIn(got), []string{"gzip", "zlib", "not zlib"})
	equal(t, "the mark", got[2].GetUserProperties()["TMINUS_BODY_FAULT"], "still compressed")
	pull := wire.PullRequest{Group: "other", Queue: queueOf(got[0])}
	stored, err := codec.ParseRecords(f.direct().expect(codec.Success, pull.Command()).Body)
	must(t, err)
	equal(t, "the flags", []int32{stored[0].SysFlag, stored[1].SysFlag}, []int32{0, codec.SysCompressed})
}

func TestEachMessageOfACallGetsItsOwnStatus(t *testing.T) {
	a := prepareEmbedded(t).start().newApp()
	req := &v2pb.SendMessageRequest{Messages: []*v2pb.Message{a.message(""), a.message("after"), a.message("apart")}}
	req.Messages[0].SystemProperties.MessageGroup = new("key")
	req.Messages[1].SystemProperties.MessageGroup = new("key")
	var reply v2pb.SendMessageResponse
	a.expect(v2pb.Code_MULTIPLE_RESULTS, "SendMessage", req, &reply)
	contains(t, reply.GetEntries()[1].GetStatus().GetMessage(), "not sent")
	equal(t, "what was stored", bodiesIn(a.receive(1)), []string{"apart"})
	a.receiveNothing()
}

func (a *app) endTransaction(code v2pb.Code, id string, resolution v2pb.TransactionResolution) {
	a.t.Helper()
	a.expect(code, "EndTransaction",
		&v2pb.EndTransactionRequest{Topic: a.topic, TransactionId: id, Resolution: resolution},
		&v2pb.EndTransactionResponse{})
}

func TestGRPCTransactionsAreCheckedAndEndedAfterARestart(t *testing.T) {
	f := prepareEmbedded(t)
	f.cfg.Broker.TransactionCheckInterval = 50 * time.Millisecond
	f.cfg.Namespace, _ = compat.ParseNamespace("add=MQ_INST_1")
	a := f.start().newApp()
	half := func(m *v2pb.Message) string {
		m.SystemProperties.MessageType = v2pb.MessageType_TRANSACTION
		return a.send(m).GetTransactionId()
	}
	committed, rolledBack := half(a.message("committed")), half(a.message("rolled back"))
	half(a.delayed("checked", time.Hour))
	a.receiveNothing()

	a = f.start().newApp()
	a.endTransaction(v2pb.Code_INVALID_TRANSACTION_ID, "", v2pb.TransactionResolution_COMMIT)
	a.endTransaction(v2pb.Code_OK, rolledBack, v2pb.TransactionResolution_ROLLBACK)
	a.endTransaction(v2pb.Code_INVALID_TRANSACTION_ID, rolledBack, v2pb.TransactionResolution_COMMIT)
	a.endTransaction(v2pb.Code_OK, committed, v2pb.TransactionResolution_COMMIT)
	_, next := a.settings(a.producerSettings())
	check := next().GetRecoverOrphanedTransactionCommand()
	equal(t, "the checked body", string(check.GetMessage().GetBody()), "checked")
	equal(t, "its topic", check.GetMessage().GetTopic().GetName(), "orders")
	equal(t, "its namespace", check.GetMessage().GetTopic().GetResourceNamespace(), "")
	a.endTransaction(v2pb.Code_OK, check.GetTransactionId(), v2pb.TransactionResolution_COMMIT)

	got := a.receive(1)
	equal(t, "at once", bodiesIn(got), []string{"committed"})
	a.ack(v2pb.Code_OK, got...)
	f.advance(59 * time.Minute)
	a.receiveNothing()
	f.advance(time.Minute)
	equal(t, "after its delay", bodiesIn(a.receive(1)), []string{"checked"})
}

func TestONS2RetriesByLevelsInItsInstance(t *testing.T) {
	f := prepareEmbedded(t).start()
	a := f.newApp()
	topic := &v1pb.Resource{ResourceNamespace: "MQ_INST_1", Name: "orders"}
	group := &v1pb.Resource{ResourceNamespace: "MQ_INST_1", Name: "shop"}
	var sent v1pb.SendMessageResponse
	must(t, a.CallV1(t.Context(), "SendMessage", &v1pb.SendMessageRequest{Message: &v1pb.Message{
		Topic: topic, Body: []byte("pay"), SystemAttribute: &v1pb.SystemAttribute{MessageId: "1", Keys: []string{""}},
	}}, &sent))
	equal(t, "the send's status", sent.GetCommon().GetStatus().GetMessage(), "OK")

	receive := func(wait time.Duration) []*v1pb.Message {
		var reply v1pb.ReceiveMessageResponse
		must(t, a.CallV1(t.Context(), "ReceiveMessage", &v1pb.ReceiveMessageRequest{
			Group: group, Partition: &v1pb.Partition{Topic: topic}, BatchSize: 32,
			InvisibleDuration: durationpb.New(time.Hour), AwaitTime: durationpb.New(wait),
		}, &reply))
		equal(t, "the receive's status", reply.GetCommon().GetStatus().GetMessage(), "OK")
		return reply.GetMessages()
	}
	for i, wait := range []time.Duration{10 * time.Second, 30 * time.Second, 0} {
		got := receive(patience)[0].GetSystemAttribute()
		equal(t, "the attempt", got.GetDeliveryAttempt(), int32(i+1))
		var outcome v1pb.Outcome
		must(t, a.CallV1(t.Context(), "NackMessage", &v1pb.FailureRequest{
			Group: group, Topic: topic, ReceiptHandle: got.GetReceiptHandle(),
			DeliveryAttempt: got.GetDeliveryAttempt(), MaxDeliveryAttempts: 3,
		}, &outcome))
		equal(t, "the nack's status", outcome.GetCommon().GetStatus().GetMessage(), "OK")
		f.advance(wait / 4)
		equal(t, "messages before the wait is over", len(receive(time.Millisecond)), 0)
		f.advance(wait * 3 / 4)
	}
	equal(t, "the dead letter", bodiesIn(a.reading("%DLQ%MQ_INST_1%shop").receive(1)), []string{"pay"})
}
