package server_test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

func (a httpApp) withHeader(name, value string) httpApp {
	a.edit = func(req *http.Request) { req.Header.Set(name, value) }
	return a
}

func TestHTTPRefusesBadRequests(t *testing.T) {
	_, a := startHTTP(t)
	const bad, malformed = "400 InvalidArgument", "400 MalformedXML"
	a.expect(a.post(""), bad, "empty")
	a.expect(a.post(strings.Repeat("x", 4<<20+1)), bad, "4194305", "4194304")
	a.expect(a.post("x", "no colon"), bad, "no colon")
	a.expect(a.post("x", "__TransCheckT:301"), bad, "301", "300")
	a.expect(a.call(http.MethodPost, "", "<Message><MessageBody>&#1;</MessageBody></Message>"), malformed, "Base64")
	a.expect(a.call(http.MethodPost, "", "<Message>"+strings.Repeat("<a>", 50_000)), malformed, "escape it")
	a.expect(a.call(http.MethodDelete, "&consumer=shop", "<ReceiptHandles/>"), bad, "from 1 to 1024")
	a.expect(a.answer("abort", httpMessage{}), bad, "abort")
	a.expect(a.call(http.MethodPut, "", ""), "405 InvalidRequestURL")

	a.expect(a.poll("&numOfMessages=17"), bad, "17", "16")
	a.expect(a.poll("&waitseconds=31"), bad, "31", "30")
	a.expect(a.poll("&trans=commit"), bad, "order or pop")
	a.expect(a.poll("&tag=%7C%7C"), bad, "names no tag")
	a.expect(a.poll("&tag=%"), "400 InvalidQueryString")
	a.expect(a.reading("orders", "").poll(""), bad, "not a group name")
	a.expect(a.reading("a.b", "shop").post("x"), bad, "a.b")
	a.expect(a.reading("SCHEDULE_TOPIC_XXXX", "shop").post("x"), bad, "belongs to the broker")

	a.expect(a.withHeader("Date", "").post("x"), "400 MissingDateHeader")
	a.expect(a.withHeader("Date", "today").post("x"), "400 InvalidDateHeader")
	a.expect(a.withHeader("Content-MD5", "eA==").post("x"), "400 InvalidDigest")
	browser := a
	browser.edit = func(req *http.Request) { req.URL.Path = "/" }
	a.expect(browser.poll(""), "400 InvalidRequestURL", "--admin")
	a.receiveNothing("")
}

func TestHTTPTellsOfAMissingTopic(t *testing.T) {
	f := prepareEmbedded(t)
	f.cfg.Broker.AutoCreate = false
	a := f.start().newHTTPApp()
	for _, reply := range []httpReply{a.post("x"), a.post("x", httpHalf), a.poll(""), a.poll(httpChecks)} {
		a.expect(reply, "404 TopicNotExist", "orders")
	}
}

func TestHTTPIsGuardedByAccounts(t *testing.T) {
	f := prepareEmbedded(t)
	f.writeACL("accounts:\n" + shopAccount + rootAccount +
		"- {accessKey: reader, secretKey: readerSecret, defaultTopicPerm: SUB, defaultGroupPerm: SUB, " +
		"groupPerms: [shop=DENY]}\n")
	nobody := f.start().newHTTPApp()
	a := nobody.as("shop")
	f.advance(time.Hour) // dates go by the real clock
	a.publish("a")
	half := a.publish("half", httpHalf)
	got := a.receive("", "a")

	mistaken := a
	mistaken.secret = "wrong"
	old := time.Now().Add(-16 * time.Minute).UTC().Format(http.TimeFormat)
	for outcome, stranger := range map[string]httpApp{
		"400 MissingAuthorizationHeader": nobody,
		"400 InvalidAuthorizationHeader": nobody.withHeader("Authorization", "Basic shop"),
		"403 InvalidAccessKeyId":         nobody.as("unknown"),
		"403 SignatureDoesNotMatch":      mistaken,
		"408 TimeExpired":                a.withHeader("Date", old),
		"403 AccessDenied":               nobody.as("reader"),
	} {
		a.expect(stranger.post("x"), outcome)
		a.expect(stranger.post("x", httpHalf), outcome)
		a.expect(stranger.poll(""), outcome)
		a.expect(stranger.poll(httpChecks), outcome)
		a.expect(stranger.answer("", got...), outcome)
		a.expect(stranger.answer("commit", half), outcome)
		a.expect(stranger.answer("rollback", half), outcome)
	}
	equal(t, "the count of refusals", f.frontEnd().Denied.Load(), 6*7)
	a.expect(a.reading("private", "shop").post("x"), "403 AccessDenied", "private")

	a.expect(a.answer("commit", half), "204")
	nobody.as("reader").reading("orders", "audit").receive("", "a", "half")
	if strings.Contains(f.log.String(), "Secret") {
		t.Error("the log has a secret")
	}
}

func TestHTTPInstanceIDsFollowTheNamespace(t *testing.T) {
	const instance = "MQ_INST_1_a"
	for _, c := range []struct{ mode, sent, stored string }{
		{"keep", instance, instance + "%orders"},
		{"strip", instance, "orders"},
		{"add=" + instance, "", instance + "%orders"},
		{"add=" + instance, instance, instance + "%orders"},
	} {
		t.Run(c.mode+"/"+c.sent, func(t *testing.T) {
			f := prepareEmbedded(t)
			var err error
			f.cfg.Namespace, err = compat.ParseNamespace(c.mode)
			must(t, err)
			a := f.start().newHTTPApp()
			a.instance = c.sent
			a.publish("plain")
			a.publish("delayed", httpDelay(time.Minute))
			a.expect(a.answer("commit", a.publish("committed", httpHalf)), "204")
			a.publish("checked", httpHalf)
			f.advance(6 * time.Minute)
			a.expect(a.answer("commit", a.receive(httpChecks, "checked")...), "204")

			all := []string{"checked", "committed", "delayed", "plain"}
			a.ack(a.receive("", all...)...)
			equal(t, "stored", a.stored(c.stored), all)
		})
	}
}

func TestHTTPOverTLS(t *testing.T) {
	f := prepareEmbedded(t)
	own := newIdentity(t)
	f.cfg.TLSCert = own.path
	f.cfg.TLSKey = own.path
	plain := f.start().newHTTPApp()
	secure := f.newHTTPApp()
	secure.scheme = "https"
	// It offers HTTP/2 as well, as curl does.
	secure.web.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: own.trust}, ForceAttemptHTTP2: true}
	plain.publish("a")
	secure.ack(secure.receive("", "a")...)

	f.cfg.TLSMode = "enforcing"
	f.start()
	if reply, err := plain.try(t.Context(), http.MethodPost, "", httpDocument("plain", "")); err == nil {
		t.Errorf("a request in the clear got %s", reply.text)
	}
	secure.publish("b")
	equal(t, "stored", secure.stored("orders"), []string{"a", "b"})
}

func TestHTTPNamesTheFlagWhenItIsOff(t *testing.T) {
	f := prepareEmbedded(t)
	f.cfg.Protocols = []string{"remoting", "grpc"}
	a := f.start().newHTTPApp()
	a.expect(a.post("x"), "403 AccessDenied", "--protocols remoting,grpc,http")
	a.expect(a.poll(""), "403 AccessDenied")
}

// startPost sends a publish up to the end of start, of size bytes in all.
func (a httpApp) startPost(size int, start string) net.Conn {
	conn := a.f.dialRaw(a.f.Addr())
	_, err := fmt.Fprintf(conn, "POST /topics/orders/messages HTTP/1.1\r\nHost: tminus\r\nDate: %s\r\n"+
		"Content-Length: %d\r\n\r\n%s", time.Now().UTC().Format(http.TimeFormat), size, start)
	must(a.t, err)
	return conn
}

func TestHTTPBoundsARequestsSize(t *testing.T) {
	f := prepareEmbedded(t)
	f.cfg.MaxFrame = 64 << 10
	a := f.start().newHTTPApp()
	large := strings.Repeat("x", 64<<10)
	a.expect(a.post(large), "413 InvalidArgument", "65536")
	chunked := a
	chunked.edit = func(req *http.Request) { req.ContentLength = -1 }
	a.expect(chunked.post(large), "413 InvalidArgument", "65536")
	chunked.publish("small")

	reply, _ := io.ReadAll(a.startPost(1<<30, "")) // it is refused before its body comes
	contains(t, string(reply), " 413 ")
}

func TestHTTPEndsARequestThatStaysHalfSent(t *testing.T) {
	f := prepareEmbedded(t)
	f.cfg.Limits.FrameTimeout = 200 * time.Millisecond
	a := f.start().newHTTPApp()
	whole := httpDocument("x", "")
	_, err := io.ReadAll(a.startPost(len(whole)+1, whole))
	must(t, err)
	a.expect(a.poll("&waitseconds=1"), "404 MessageNotExist") // a poll may take longer
}

func TestHTTPRequestsShareTheBudget(t *testing.T) {
	f := prepareEmbedded(t)
	f.cfg.MaxFrame = 1 << 20
	f.cfg.Limits.TotalBytes = 1 << 20
	a := f.start().newHTTPApp()
	start := "<Message><MessageBody>" + strings.Repeat("x", 900<<10)
	first := a.startPost(1<<20, start)
	eventually(t, "the body is charged", func() bool { return f.frontEnd().HeldBytes >= int64(len(start)) })
	a.publish("small")
	if reply, err := a.try(t.Context(), http.MethodPost, "", httpDocument(start, "")); err == nil {
		t.Errorf("a second large request got %.300s", reply.text)
	}
	equal(t, "closed connections", f.frontEnd().Dropped.Load(), 1)

	must(t, first.Close())
	eventually(t, "the bytes are given back", func() bool { return f.frontEnd().HeldBytes == 0 })
	a.publish(start)
}

func TestHTTPGoesOnAfterAMessageThatIsOverTheBudget(t *testing.T) {
	f := prepareEmbedded(t)
	f.cfg.MaxFrame = 1 << 20
	f.cfg.Limits.ConnBytes = 1 << 20
	a := f.start().newHTTPApp()
	c := f.dialBroker()
	c.expect(codec.Success, compressedOrder(t, strings.Repeat("<", 300<<10)))
	c.expect(codec.Success, order("next").Command())
	if reply, err := a.try(t.Context(), http.MethodGet, "&consumer=shop&waitseconds=20", ""); err == nil {
		t.Fatalf("the first poll got %.300s", reply.text)
	}
	a.receive("", "next")
	a.receiveNothing("")
}

func TestHTTPBoundsThePollsThatWait(t *testing.T) {
	f := prepareEmbedded(t)
	f.cfg.ConsumerLimits.Waiting = 1
	a := f.start().newHTTPApp()
	poll := a.pollAside(t.Context(), "")
	a.expect(a.poll(""), "429 TooManyRequests", "limit")
	a.publish("a")
	a.expect(<-poll, "200")
}

func TestAConnectionGoesOnAfterALongPoll(t *testing.T) {
	f := prepareEmbedded(t).start()
	a := f.newHTTPApp()
	a.publish("first")
	conn := f.dialRaw(f.Addr())
	replies := bufio.NewReader(conn)
	poll := func(wait, more string) string {
		return "GET /topics/orders/messages?consumer=shop&waitseconds=" + wait + " HTTP/1.1\r\nHost: x\r\nDate: " +
			time.Now().UTC().Format(http.TimeFormat) + "\r\n" + more + "\r\n"
	}
	exchange := func(requests string, statuses ...int) {
		_, err := io.WriteString(conn, requests)
		must(t, err)
		for _, want := range statuses {
			reply, err := http.ReadResponse(replies, nil)
			must(t, err)
			_, err = io.Copy(io.Discard, reply.Body)
			must(t, errors.Join(err, reply.Body.Close()))
			equal(t, "the status", reply.StatusCode, want)
		}
	}
	exchange(poll("20", ""), http.StatusOK)
	exchange(poll("0", "")+poll("99", "")+poll("0", ""),
		http.StatusNotFound, http.StatusBadRequest, http.StatusNotFound)
	exchange(poll("0", "Connection: close\r\n"), http.StatusNotFound)
	_, err := replies.ReadByte()
	equal(t, "after the last", err, io.EOF)
}
