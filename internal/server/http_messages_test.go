package server_test

import (
	"bytes"
	"compress/zlib"
	"context"
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

func TestHTTPCarriesAMessageWhole(t *testing.T) {
	f, a := startHTTP(t)
	const body = " <Message>]]> &amp; 张三\r\n\t\"😀' "
	began := time.Now().UnixMilli()
	sent := a.expect(a.call(http.MethodPost, "", httpDocument(body, "<unpaid>", "KEYS:order-17", "who:李 <四>")), "201")
	equal(t, "the digest", sent.MD5, fmt.Sprintf("%X", md5.Sum([]byte(body))))
	equal(t, "the handle of a plain message", sent.Handle, "")

	got := a.receive("", body)[0]
	equal(t, "the message", got, httpMessage{
		ID: sent.ID, MD5: sent.MD5, Body: body, Tag: "<unpaid>", Handle: got.Handle, ConsumedTimes: 1,
		Properties:  "KEYS:order-17|who:李 <四>|__BORNHOST:127.0.0.1|",
		PublishTime: got.PublishTime, FirstConsumeTime: got.FirstConsumeTime, NextConsumeTime: got.NextConsumeTime,
	})
	hidden := time.Duration(got.NextConsumeTime-got.FirstConsumeTime) * time.Millisecond
	if got.PublishTime < began || got.FirstConsumeTime < got.PublishTime || hidden.Round(time.Minute) != 5*time.Minute {
		t.Errorf("sent after %d, and the times are %+v", began, got)
	}
	a.ack(got)
	a.ack(got) // a client may repeat a request
	f.advance(time.Hour)
	a.receiveNothing("")
	a.reading("orders", "audit").receive("", body)
}

// Each of these breaks some SDK if it is otherwise.
func TestHTTPRepliesAreWrittenAsTheSDKsNeed(t *testing.T) {
	f, a := startHTTP(t)
	req, err := a.newRequest(t.Context(), http.MethodGet, "&consumer=shop", "")
	must(t, err)
	req.Close = true
	conn := f.dialRaw(f.Addr())
	must(t, req.Write(conn))
	reply, err := io.ReadAll(conn)
	must(t, err)
	contains(t, string(reply), " 404 ", "\r\nx-mq-request-id: ", "\r\nContent-Type: text/xml",
		`<Error xmlns="http://mq.aliyuncs.com/doc/v1"><Code>MessageNotExist</Code><Message>`, "<RequestId>", "<HostId>")
}

func TestHTTPTagsFilter(t *testing.T) {
	_, a := startHTTP(t)
	for _, tag := range []string{"a", "b", "c", ""} {
		a.expect(a.call(http.MethodPost, "", httpDocument("is "+tag, tag)), "201")
	}
	a.receive("&tag=a+%7C%7C%20c", "is a", "is c")
	a.receiveNothing("&tag=a%7C%7Cc")
	a.reading("orders", "all").receive("&tag=*", "is a", "is b", "is c", "is ")
}

func TestHTTPDelaysReachAWaitingPoll(t *testing.T) {
	f, a := startHTTP(t)
	due := httpDelay(time.Hour)
	sent := a.publish("later", due)
	a.publish("past", httpDelay(-time.Minute))
	a.ack(a.receive("", "past")...)
	f.advance(50 * time.Minute)
	a.receiveNothing("")

	poll := a.pollAside(t.Context(), "")
	f.advance(10 * time.Minute)
	got := a.expect(<-poll, "200", "<MessageBody>later<", due+"|").Messages[0]
	equal(t, "the id", got.ID, sent.ID)

	a.expect(a.post("x", startAt+":soon"), "400 InvalidArgument", "soon")
	a.expect(a.post("x", httpDelay(20*365*24*time.Hour)), "400 InvalidArgument", "--max-delay")
	equal(t, "held", len(f.held()), 0)
}

func TestHTTPSetsExtendsAndCancelsTimers(t *testing.T) {
	f, a := startHTTP(t)
	a.publish("first", "TMINUS_TIMER:extended", httpDelay(time.Hour))
	a.publish("second", "TMINUS_TIMER:extended", httpDelay(2*time.Hour))
	a.publish("never", "TMINUS_TIMER:paid", httpDelay(time.Hour))
	a.publish("cancel", "TMINUS_TIMER:paid", "TMINUS_CANCEL:true")
	f.advance(90 * time.Minute)
	a.receiveNothing("")
	f.advance(time.Hour)
	contains(t, a.receive("", "second")[0].Properties, "TMINUS_WAS_TIMER:extended|")
	a.expect(a.post("cancel", "TMINUS_TIMER:extended", "TMINUS_CANCEL:true"), "400 InvalidArgument", "too late")
	equal(t, "stored", a.stored("orders"), []string{"second"})

	_, history := f.get("/api/v1/history?id=paid")
	contains(t, history, `"cancelled"`, `"http"`)
}

func TestHTTPRedeliversWhatIsNotAcknowledged(t *testing.T) {
	f, a := startHTTP(t)
	a.publish("done")
	a.publish("dropped")
	first := a.receive("", "done", "dropped")
	a.ack(first[0])
	a.publish("other")
	f.start() // leases outlast a restart
	a.ack(a.receive("", "other")...)
	f.advance(4 * time.Minute)
	a.receiveNothing("")

	f.advance(time.Minute + time.Second)
	again := a.receive("", "dropped")[0]
	equal(t, "the second delivery", []any{again.ID, again.ConsumedTimes, again.FirstConsumeTime},
		[]any{first[1].ID, 2, first[1].FirstConsumeTime})
	a.expect(a.answer("", first[1]), "404 MessageNotExist", "expired")
	a.ack(again)
	f.advance(time.Hour)
	a.receiveNothing("")
}

func TestHTTPAcknowledgesTheGoodHandlesAmongBadOnes(t *testing.T) {
	f, a := startHTTP(t)
	a.publish("a")
	a.publish("b")
	got := a.receive("", "a", "b")
	foreign := a.reading("orders", "audit").receive("", "a", "b")[1]

	reply := a.answer("", httpMessage{Handle: "<nonsense>"}, got[0], httpMessage{}, foreign)
	a.expect(reply, "404 ReceiptHandleError ReceiptHandleError ReceiptHandleError")
	equal(t, "the handles", []string{reply.Errors[0].Handle, reply.Errors[1].Handle, reply.Errors[2].Handle},
		[]string{"<nonsense>", "(empty)", foreign.Handle})
	f.advance(6 * time.Minute)
	a.receive("", "b")
	a.receiveNothing("")
}

func TestHTTPMakesDeadLettersByTheGroupsLimit(t *testing.T) {
	f, a := startHTTP(t)
	sent := a.publish("poison", "KEYS:k")
	limit := codec.NewRequest(codec.UpdateGroup)
	limit.Body = []byte(`{"groupName":"shop","retryMaxTimes":2}`)
	f.dialBroker().expect(codec.Success, limit)
	for attempt := 1; attempt <= 3; attempt++ {
		equal(t, "the attempt", a.receive("", "poison")[0].ConsumedTimes, attempt)
		f.advance(6 * time.Minute)
	}
	a.receiveNothing("")
	dead := a.reading("%DLQ%shop", "operator").receive("", "poison")[0]
	equal(t, "the id", dead.ID, sent.ID)
	contains(t, dead.Properties, "KEYS:k|")
}

func TestHTTPRetriesForADayByDefault(t *testing.T) {
	f, a := startHTTP(t)
	a.publish("poison")
	for range 1 + 288 {
		a.receive("", "poison")
		f.advance(6 * time.Minute)
	}
	a.receiveNothing("")
	equal(t, "the dead letters", a.stored("%DLQ%shop"), []string{"poison"})
}

func TestHTTPKeepsTheOrderOfAKey(t *testing.T) {
	f, a := startHTTP(t)
	const ordered = "&trans=order"
	for _, body := range []string{"1", "2", "3"} {
		a.publish(body, "__SHARDINGKEY:a")
	}
	take := func() []httpMessage {
		return a.expect(a.poll(ordered+"&numOfMessages=2&waitseconds=20"), "200").Messages
	}
	equal(t, "the first batch", httpBodies(take()), []string{"1", "2"})
	a.receiveNothing(ordered)
	a.publish("of another queue", "__SHARDINGKEY:b")
	other := a.receive(ordered, "of another queue")[0]
	contains(t, other.Properties, "__SHARDINGKEY:b|")
	a.ack(other)

	f.advance(time.Minute + time.Second)
	again := take()
	equal(t, "the repeated batch", httpBodies(again), []string{"1", "2"})
	a.ack(again[0])
	a.receiveNothing(ordered)
	poll := a.pollAside(t.Context(), ordered)
	a.ack(again[1])
	equal(t, "the next batch", httpBodies((<-poll).Messages), []string{"3"})
}

func compressedOrder(t *testing.T, body string) *codec.Command {
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, err := io.WriteString(w, body)
	must(t, err)
	must(t, w.Close())
	send := order(packed.String())
	send.SysFlag = codec.SysCompressed
	return send.Command()
}

func TestHTTPDeliversABatchWithBodiesThatAreNoText(t *testing.T) {
	f, a := startHTTP(t)
	c := f.dialBroker()
	c.expect(codec.Success, order("before", "TAGS", "\x03", "url", "http://shop", "odd", "\xff").Command())
	c.expect(codec.Success, order("a\x00\xffb").Command())
	c.expect(codec.Success, compressedOrder(t, "inflated"))

	got := a.expect(a.poll("&numOfMessages=16&waitseconds=20"), "200").Messages
	equal(t, "the bodies", httpBodies(got), []string{"before", "a\uFFFD\uFFFDb", "inflated"})
	equal(t, "the properties", []string{got[0].Properties, got[1].Properties, got[2].Properties},
		[]string{"odd:\uFFFD|", "TMINUS_BODY_FAULT:not text|", ""})
	contains(t, f.log.String(), "XML cannot carry a body", got[1].ID)
	a.ack(got...)
}

func TestHTTPSharesTopicsWithGRPC(t *testing.T) {
	f, a := startHTTP(t)
	other := f.newApp()
	other.group = &v2pb.Resource{Name: "audit"}
	m := other.message("over gRPC")
	m.SystemProperties.MessageGroup = new("k")
	m.SystemProperties.Keys = []string{"order-17"}
	other.send(m)
	got := a.receive("", "over gRPC")[0]
	equal(t, "the id", got.ID, m.GetSystemProperties().GetMessageId())
	contains(t, got.Properties, "__SHARDINGKEY:k|", "KEYS:order-17|")
	other.receive(1)

	sent := a.publish("over HTTP", "__SHARDINGKEY:k", httpDelay(time.Minute))
	f.advance(time.Minute)
	system := other.receive(1)[0].GetSystemProperties()
	equal(t, "the id and the key", []string{system.GetMessageId(), system.GetMessageGroup()}, []string{sent.ID, "k"})
}

func TestHTTPLeasesNothingToAPollThatHasGone(t *testing.T) {
	f, a := startHTTP(t)
	ctx, hangUp := context.WithCancel(t.Context())
	poll := a.pollAside(ctx, "")
	hangUp()
	<-poll
	eventually(t, "the poll ends", func() bool { return f.frontEnd().Consumers.Waiting.Load() == 0 })
	a.publish("a")
	equal(t, "the attempt", a.receive("", "a")[0].ConsumedTimes, 1)
}

func TestHTTPPollsAreAnsweredAtAStop(t *testing.T) {
	f, a := startHTTP(t)
	polls := []<-chan httpReply{a.pollAside(t.Context(), ""), a.pollAside(t.Context(), "&trans=pop")}
	began := time.Now()
	f.stop()
	for _, poll := range polls {
		a.expect(<-poll, "404 MessageNotExist")
	}
	if took := time.Since(began); took > patience {
		t.Errorf("the polls were answered after %s", took)
	}
}

func TestHTTPClientsAreListed(t *testing.T) {
	f, a := startHTTP(t)
	a.edit = func(req *http.Request) { req.Header.Set("User-Agent", "mq-sdk/111") }
	a.receiveNothing("")
	_, clients := f.get("/api/v1/clients")
	contains(t, clients, `"http"`, `"mq-sdk/111"`, `"shop"`)
}
