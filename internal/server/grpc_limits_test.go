package server_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/grpcclient"
	"github.com/tminus-mq/tminus/internal/wire/v1pb"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

func (a *app) route(code v2pb.Code) string {
	a.t.Helper()
	return a.expect(code, "QueryRoute", &v2pb.QueryRouteRequest{Topic: a.topic}, &v2pb.QueryRouteResponse{})
}

func (a *app) receiveStatus() v2pb.Code {
	a.t.Helper()
	_, status := a.try(a.receiveRequest(1, 0))
	return status.GetCode()
}

func TestGRPCNeedsTheSameRightsAsRemoting(t *testing.T) {
	f := prepareEmbedded(t)
	f.writeACL("accounts:\n" + shopAccount + rootAccount +
		"- {accessKey: reader, secretKey: readerSecret, defaultTopicPerm: SUB, groupPerms: [shop=SUB]}\n")
	f.start()
	signedBy := func(key string) *app { return f.newAppWith(grpcclient.Config{Credentials: credentials(key)}) }
	wrong := compat.Credentials{AccessKey: "shop", Secret: compat.NewSecret("guess")}
	guesser := f.newAppWith(grpcclient.Config{Credentials: wrong})
	for _, stranger := range []*app{f.newApp(), signedBy("nobody"), guesser} {
		stranger.route(v2pb.Code_UNAUTHORIZED)
		stranger.refused(v2pb.Code_UNAUTHORIZED, stranger.message("x"))
		equal(t, "a receive", stranger.receiveStatus(), v2pb.Code_UNAUTHORIZED)
		answer, _ := stranger.settings(stranger.producerSettings())
		equal(t, "the settings", answer.GetStatus().GetCode(), v2pb.Code_UNAUTHORIZED)
		var older v1pb.Outcome
		must(t, stranger.CallV1(t.Context(), "Heartbeat", &v1pb.HeartbeatRequest{}, &older))
		equal(t, "a call of v1", codes.Code(older.GetCommon().GetStatus().GetCode()), codes.Unauthenticated)
	}

	shop, reader, root := signedBy("shop"), signedBy("reader"), signedBy("root")
	reader.route(v2pb.Code_TOPIC_NOT_FOUND) // it may not create the topic
	held := shop.send(shop.delayed("held", time.Hour))
	half := shop.message("half")
	half.SystemProperties.MessageType = v2pb.MessageType_TRANSACTION
	reader.endTransaction(v2pb.Code_FORBIDDEN, shop.send(half).GetTransactionId(), v2pb.TransactionResolution_COMMIT)
	reader.refused(v2pb.Code_FORBIDDEN, reader.message("x"))
	reader.expect(v2pb.Code_FORBIDDEN, "RecallMessage",
		&v2pb.RecallMessageRequest{Topic: reader.topic, RecallHandle: held.GetRecallHandle()},
		&v2pb.RecallMessageResponse{})
	equal(t, "a denied topic", shop.reading("private").receiveStatus(), v2pb.Code_FORBIDDEN)
	equal(t, "the staging topic", root.reading("TMINUS_STAGING_EMBEDDED").receiveStatus(), v2pb.Code_FORBIDDEN)
	equal(t, "a broker's topic", root.reading("SCHEDULE_TOPIC_XXXX").receiveStatus(), v2pb.Code_ILLEGAL_TOPIC)

	shop.send(shop.message("pay"))
	got := reader.receive(1)
	reader.group = &v2pb.Resource{Name: "audit"}
	equal(t, "a denied group", reader.receiveStatus(), v2pb.Code_FORBIDDEN)
	reader.ack(v2pb.Code_FORBIDDEN, got...)
	if strings.Contains(f.log.String(), "Secret") {
		t.Error("a secret is in the log")
	}
}

func TestGRPCFollowsTheTLSMode(t *testing.T) {
	f := prepareEmbedded(t)
	own, client := newIdentity(t), newIdentity(t)
	works := func(config *tls.Config) bool {
		a := f.newAppWith(grpcclient.Config{TLS: config})
		return a.Call(t.Context(), "Heartbeat", &v2pb.HeartbeatRequest{}, &v2pb.HeartbeatResponse{}) == nil
	}
	results := func() []bool {
		f.start()
		return []bool{
			works(nil), works(&tls.Config{InsecureSkipVerify: true}), works(&tls.Config{RootCAs: own.trust}),
			works(&tls.Config{RootCAs: own.trust, Certificates: []tls.Certificate{client.pair}}),
		}
	}
	equal(t, "with no certificate", results(), []bool{true, true, false, false})
	equal(t, "remoting with no certificate", f.works(x509.NewCertPool()), false)
	eventually(t, "the log says why", func() bool { return strings.Contains(f.log.String(), "--tls-cert") })
	f.cfg.TLSCert, f.cfg.TLSKey = own.path, own.path
	equal(t, "permissive", results(), []bool{true, true, true, true})
	f.cfg.TLSMode, f.cfg.TLSClientCA = "enforcing", client.path
	equal(t, "enforcing", results(), []bool{false, false, false, true})
}

func TestAProtocolThatIsOffNamesTheFlag(t *testing.T) {
	f := prepare(t)
	f.cfg.Listen = "0.0.0.0:0"
	_, port, _ := net.SplitHostPort(f.start().Addr())
	c, err := grpcclient.Dial(grpcclient.Config{Addr: "127.0.0.1:" + port})
	must(t, err)
	defer c.Close()
	contains(t, (&app{Client: c, t: t}).route(v2pb.Code_FORBIDDEN), "--protocols remoting,grpc")
	c.Close()

	f.cfg.Listen = "127.0.0.1:0"
	f.cfg.Protocols = []string{"grpc"}
	f.start().newApp().route(v2pb.Code_OK)
	contains(t, f.dial(f.Addr()).expect(codec.NoPermission, routeRequest("orders")).Remark, "--protocols grpc,remoting")
}

func TestBadCallsGetTheirStatus(t *testing.T) {
	f := prepareEmbedded(t)
	f.cfg.MaxFrame = 64 << 10
	a := f.start().newApp()
	garbage := wrapperspb.Bytes([]byte{0xff})
	contains(t, a.expect(v2pb.Code_BAD_REQUEST, "SendMessage", garbage, &v2pb.SendMessageResponse{}),
		"not a SendMessageRequest")
	large := &v2pb.SendMessageRequest{Messages: []*v2pb.Message{a.message(strings.Repeat("x", 64<<10))}}
	err := a.Call(t.Context(), "SendMessage", large, &v2pb.SendMessageResponse{})
	equal(t, "a large call", status.Code(err), codes.ResourceExhausted)
	contains(t, err.Error(), "65536")
	equal(t, "an unknown call", status.Code(a.Call(t.Context(), "GetOffset", large, large)), codes.Unimplemented)

	long := strings.Repeat("x", 17<<10)
	for code, spoil := range map[v2pb.Code]func(*v2pb.Message){
		v2pb.Code_ILLEGAL_TOPIC:                func(m *v2pb.Message) { m.Topic = nil },
		v2pb.Code_ILLEGAL_MESSAGE_ID:           func(m *v2pb.Message) { m.SystemProperties = nil },
		v2pb.Code_ILLEGAL_MESSAGE_TAG:          func(m *v2pb.Message) { m.SystemProperties.Tag = new("a|b") },
		v2pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY: func(m *v2pb.Message) { m.UserProperties["a"] = "\x02DELAY\x013" },
		v2pb.Code_ILLEGAL_DELIVERY_TIME:        func(m *v2pb.Message) { m.UserProperties[startAt] = "soon" },
		v2pb.Code_MESSAGE_PROPERTIES_TOO_LARGE: func(m *v2pb.Message) { m.UserProperties["a"] = long },
		v2pb.Code_UNSUPPORTED:                  func(m *v2pb.Message) { m.SystemProperties.MessageType = 5 },
	} {
		m := a.message("x")
		spoil(m)
		a.refused(code, m)
	}
	req := a.receiveRequest(1, 0)
	req.InvisibleDuration = nil
	_, refusal := a.try(req)
	equal(t, "no invisible time", refusal.GetCode(), v2pb.Code_ILLEGAL_INVISIBLE_TIME)
	a.ack(v2pb.Code_INVALID_RECEIPT_HANDLE, &v2pb.Message{})
	a.receiveNothing()
	a.group = &v2pb.Resource{Name: "no spaces"}
	equal(t, "a bad group", a.receiveStatus(), v2pb.Code_ILLEGAL_CONSUMER_GROUP)
}

func (f *fixture) heldBytes() int64 {
	_, load := f.Stats()
	return load.HeldBytes
}

func TestManyLargeSendsAtOnceAreServedOrShed(t *testing.T) {
	f := prepareEmbedded(t).start()
	a := f.newApp()
	body := strings.Repeat("x", 3<<20)
	var senders errgroup.Group
	for range 24 {
		senders.Go(func() error {
			req := &v2pb.SendMessageRequest{Messages: []*v2pb.Message{a.message(body)}}
			var reply v2pb.SendMessageResponse
			err := a.Call(t.Context(), "SendMessage", req, &reply)
			code := reply.GetStatus().GetCode()
			if err == nil && code != v2pb.Code_OK && code != v2pb.Code_TOO_MANY_REQUESTS {
				err = fmt.Errorf("got %v", reply.GetStatus())
			}
			return err
		})
	}
	must(t, senders.Wait())
	equal(t, "the body", len(a.receive(1)[0].GetBody()), len(body))
	eventually(t, "the budget is free again", func() bool { return f.heldBytes() < 64<<10 })
}

func TestGRPCConnectionsCountTowardsTheLimits(t *testing.T) {
	f := prepareEmbedded(t)
	f.cfg.Limits.MaxConns = 1
	f.cfg.Limits.ConnBytes = 1 << 20
	a := f.start().newApp()
	a.settings(a.consumerSettings())
	second := f.dialRaw(f.Addr())
	_, err := second.Read(make([]byte, 1))
	equal(t, "a second connection", err, io.EOF)

	large := &v2pb.SendMessageRequest{Messages: []*v2pb.Message{a.message(strings.Repeat("x", 2<<20))}}
	equal(t, "a call over the budget", status.Code(a.Call(t.Context(), "SendMessage", large, large)), codes.Unavailable)
	contains(t, f.log.String(), "too many bytes buffered")
}

func TestHooksAndTheListOfClientsCoverGRPC(t *testing.T) {
	f := prepareEmbedded(t)
	f.cfg.Intercept = func(req *codec.Command) gateway.Interception {
		if req.Code != codec.PullMessage {
			return nil
		}
		return func(context.Context) (*codec.Command, bool) { return req.Reply(codec.SystemBusy, "later"), false }
	}
	a := f.start().newApp()
	a.settings(a.consumerSettings())
	equal(t, "a hooked receive", a.receiveStatus(), v2pb.Code_TOO_MANY_REQUESTS)
	_, clients := f.get("/api/v1/clients")
	contains(t, clients, `"protocol":"grpc"`, a.ID, `"consumer_groups":["shop"]`)
}

func TestManyLargeRepliesAtOnceAreServedOrShed(t *testing.T) {
	f := prepareEmbedded(t)
	f.cfg.MaxFrame = 1 << 20
	f.cfg.Limits.ConnBytes = 4 << 20
	a := f.start().newApp()
	const count = 16
	a.receiveStatus() // the group starts here
	for range count {
		a.send(a.delayed(strings.Repeat("x", 900<<10), time.Hour))
	}
	var receivers errgroup.Group
	for range count {
		receivers.Go(func() error {
			for {
				_, status, err := a.Receive(t.Context(), a.receiveRequest(1, patience))
				if err != nil || status.GetCode() == v2pb.Code_OK {
					return err
				} else if status.GetCode() != v2pb.Code_TOO_MANY_REQUESTS {
					return fmt.Errorf("got %v", status)
				}
			}
		})
	}
	f.advance(time.Hour)
	must(t, receivers.Wait())
	equal(t, "closed connections", f.frontEnd().Dropped.Load(), 0)
	eventually(t, "the budget is free again", func() bool { return f.heldBytes() < 64<<10 })
}

func TestAStopDoesNotWaitForAnUnfinishedHandshake(t *testing.T) {
	f := prepareEmbedded(t).start()
	conn := f.dialRaw(f.Addr())
	_, err := io.WriteString(conn, "PRI * HTTP/2.0")
	must(t, err)
	_, err = conn.Read(make([]byte, 1)) // the server's settings
	must(t, err)
	must(t, conn.SetDeadline(time.Now().Add(patience))) // well before the handshake's own limit
	stopped := make(chan error, 1)
	go func() { stopped <- f.Close() }()
	_, err = io.Copy(io.Discard, conn)
	must(t, errors.Join(err, <-stopped))
}
