package server_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	front "github.com/tminus-mq/tminus/internal/front/remoting"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/server"
	"github.com/tminus-mq/tminus/remoting"
)

func (f *fixture) frontEnd() gateway.Load {
	_, stats := f.Stats()
	return stats
}

func (f *fixture) expectFrontEndSeries(lines ...string) {
	f.t.Helper()
	_, exposed := f.get("/metrics")
	for _, line := range lines {
		contains(f.t, exposed, "\n"+line+"\n")
	}
}

func frontEndOneWay(send *codec.Send) *codec.Command {
	req := send.Command()
	req.Flag = codec.FlagOneWay
	return req
}

func TestABrokerWithoutAPortIsLeftOutOfRoutes(t *testing.T) {
	f := start(t)
	addr := f.brokerAddr()
	port := netip.MustParseAddrPort(addr).Port()
	f.cfg.BrokerPorts = front.PortRange{First: port, Last: port}
	second := newFakeBroker(t, "b")
	f.names.register(f.broker, second)
	names := f.start().dial(f.Addr())
	for _, req := range []*codec.Command{routeRequest("orders"), codec.NewRequest(codec.GetClusterInfo)} {
		body := names.expect(codec.Success, req).Body
		route, err := codec.ParseRoute(body)
		must(t, err)
		only := codec.Broker{Name: "a", Cluster: "c", Addrs: map[int64]string{0: addr}}
		equal(t, "the brokers", route.Brokers, []codec.Broker{only})
		equal(t, "b is named", bytes.Contains(body, []byte(`"b"`)), false)
	}
	f.expectFrontEndSeries("tminus_brokers_without_port 1")
	contains(t, f.log.String(), "left out of routes", "widen")
	status, _ := f.get("/readyz")
	equal(t, "readiness", status, http.StatusOK)

	f.names.register(second) // so that no broker of the route has a port
	reply := names.expect(codec.ServiceNotAvailable, routeRequest("orders"))
	contains(t, reply.Remark, "broker b", "--broker-ports", "widen")
	equal(t, "the body's length", len(reply.Body), 0)
}

func TestAPanicClosesOnlyItsOwnConnection(t *testing.T) {
	f := prepare(t)
	f.cfg.Intercept = func(req *codec.Command) gateway.Interception {
		switch string(req.Body) {
		case "on the loop":
			panic("a bug on the loop")
		case "in a worker":
			return func(context.Context) (*codec.Command, bool) { panic("a bug in a worker") }
		}
		return nil
	}
	good := f.start().dialBroker()
	good.expect(codec.Success, order("held", "DELAY", "2").Command())
	for _, where := range []string{"on the loop", "in a worker"} {
		bad := f.dialBroker()
		bad.expect(codec.Success, order("before").Command())
		must(t, bad.Send(t.Context(), order(where).Command()))
		eventually(t, "its connection is closed", func() bool { return bad.Err() != nil })
		contains(t, f.log.String(), "a bug "+where, "front_end_test.go")
	}
	good.expect(codec.Success, order("after").Command())
	f.advance(time.Minute)
	equal(t, "the messages", f.broker.bodies(), []string{"before", "before", "after", "held"})
	f.expectFrontEndSeries("tminus_panics_total 2")
}

func TestOneWaySendsThatAreLostAreCounted(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	c.expect(codec.Success, order("before", "DELAY", "2").Command())
	must(t, c.Send(t.Context(), frontEndOneWay(order("refused", "DELAY", "soon"))))
	f.killBroker()
	must(t, c.Send(t.Context(), frontEndOneWay(order("plain"))))
	must(t, c.Send(t.Context(), frontEndOneWay(order("held", "DELAY", "2"))))
	c.expect(codec.ServiceNotAvailable, order("answered").Command())
	eventually(t, "the delayed one is held", func() bool { return len(f.held()) == 2 })
	f.expectFrontEndSeries("tminus_oneway_sends_lost_total 2")
	contains(t, f.log.String(), "lost a one-way send", "cannot reach broker a")
}

func TestOneWaySendsThatAFrozenBrokerNeverTookAreCounted(t *testing.T) {
	f := start(t)
	thaw := make(chan struct{})
	f.broker.on(codec.Heartbeat, func(*codec.Command) *codec.Command {
		<-thaw
		return nil
	})
	c := f.dialBroker()
	c.expect(codec.Success, order("before", "DELAY", "2").Command())
	c.expect(codec.Success, order("plain").Command())
	must(t, c.Send(t.Context(), codec.NewRequest(codec.Heartbeat)))
	const sends = 20 // MiB, which is more than the kernel takes
	for range sends {
		must(t, c.Send(t.Context(), frontEndOneWay(order(strings.Repeat("x", 1<<20)))))
	}
	c.expect(codec.Success, order("after", "DELAY", "2").Command())
	f.names.register(newFakeBroker(t, "a")) // the move closes the old connection
	f.brokerAddr()
	eventually(t, "some are counted", func() bool { return f.frontEnd().LostOneWay.Load() > 0 })
	close(thaw)
	eventually(t, "each is stored or counted", func() bool {
		return len(f.broker.sends())-1+int(f.frontEnd().LostOneWay.Load()) >= sends
	})
	if lost := f.frontEnd().LostOneWay.Load(); lost > sends {
		t.Errorf("%d of %d are counted", lost, sends)
	}
}

func TestAPopsReplyIsNotShed(t *testing.T) {
	for code, mayShed := range map[codec.Code]bool{codec.PullMessage: true, codec.PopMessage: false} {
		f := newFixture(t, "a")
		// Congested from 8 MiB, and the replies are too small to be made to wait.
		f.cfg.Limits.ConnBytes = 16 << 20
		const requests = 270
		record := (&codec.Record{Topic: "orders", Body: make([]byte, 56<<10)}).Append(nil)
		gate := make(chan struct{})
		f.broker.on(code, func(req *codec.Command) *codec.Command {
			<-gate
			return withBody(req.Reply(codec.Success, ""), record)
		})
		conn := f.start().dialRaw(f.brokerAddr())
		var all []byte
		for n := range int32(requests) {
			req := codec.NewRequest(code)
			req.Opaque = n
			all = req.Append(all)
		}
		_, err := conn.Write(order("last", "DELAY", "2").Command().Append(all))
		must(t, err)
		_, err = remoting.ReadFrame(conn) // so all are upstream
		must(t, err)
		close(gate)
		eventually(t, "the connection is congested", func() bool {
			stats := f.frontEnd()
			return stats.Shed.Load() > 0 || stats.HeldBytes > 8<<20+int64(3*len(record))
		})
		shed := int64(0)
		for range requests {
			frame, err := remoting.ReadFrame(conn)
			must(t, err)
			if len(frame.Body()) == 0 {
				shed++
			}
		}
		equal(t, "replies were shed", shed > 0, mayShed)
		equal(t, "the count", f.frontEnd().Shed.Load(), shed)
	}
}

func TestATimeThatIsLongPastIsCounted(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	wrongZone := in(-450 * time.Minute)
	retry := order("sent back", startAt, wrongZone)
	retry.Topic = "%RETRY%shop"
	for _, send := range []*codec.Send{
		order("just past", startAt, in(-time.Second)), order("zero", startAt, "0"),
		order("seconds", startAt, "1800000000"),
		order("sent on", startAt, wrongZone, codec.PropertyRealTopic, "orders"), retry,
	} {
		c.expect(codec.Success, send.Command())
	}
	f.expectFrontEndSeries("tminus_past_times_total 0", "tminus_suspicious_times_total 1")

	c.expect(codec.Success, order("ONS", startAt, wrongZone).Command())
	c.expect(codec.Success, order("5.x", compat.PropertyDeliverAt, wrongZone).Command())
	f.expectFrontEndSeries("tminus_past_times_total 2", "tminus_suspicious_times_total 1")
	contains(t, f.log.String(), "time zone", "past_by=7h30m0s")
	equal(t, "messages at the broker", len(f.broker.sends()), 7)
}

func TestAProducerThatBypassesTminusIsNoticed(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	later := in(time.Hour)
	for _, step := range []struct {
		name       string
		properties []string
		counted    int64
	}{
		{"plain", []string{"TAGS", "DELETED"}, 0},
		{"due when it was stored", []string{startAt, in(0)}, 0},
		{"released early by an operator", []string{startAt, later, compat.PropertyID, "1"}, 0},
		{"held by the broker's timer", []string{compat.PropertyDelaySeconds, "5", "TIMER_OUT_MS", "1"}, 0},
		{"held by the broker's level", []string{"DELAY", "3", startAt, later}, 0},
		{"an ONS time", []string{startAt, later}, 1},
		{"a 5.x time on a 4.x broker", []string{compat.PropertyDeliverAt, later}, 1},
		{"a 5.x delay on a 4.x broker", []string{compat.PropertyDelaySeconds, "5"}, 1},
	} {
		plain := codec.Record{Topic: "orders"}
		record := codec.Record{
			Topic: "orders", StoreTime: time.Now().UnixMilli(), BornHost: netip.MustParseAddrPort("192.0.2.9:4000"),
			Properties: order("", step.properties...).Properties,
		}
		f.broker.answer(codec.PullMessage, string(record.Append(plain.Append(nil))))
		before := f.frontEnd().Bypassed.Load()
		c.expect(codec.Success, codec.NewRequest(codec.PullMessage))
		equal(t, step.name, f.frontEnd().Bypassed.Load()-before, step.counted)
	}
	f.expectFrontEndSeries("tminus_bypassed_total 3")
	contains(t, f.log.String(), "delivered before its time", "producer=192.0.2.9:4000")
}

func TestTheLogLimitSparesAuditLines(t *testing.T) {
	f := prepare(t)
	f.cfg.Logger = slog.New(server.LimitLog(f.cfg.Logger.Handler()))
	c := f.start().dialBroker()
	const times = 250
	for n := range times {
		handle := c.expect(codec.Success, order("x", "DELAY", "3").Command()).Fields.Get("recallHandle")
		c.expect(codec.Success, codec.NewRequest(codec.RecallMessage,
			codec.Pair{Name: "topic", Value: "orders"}, codec.Pair{Name: "recallHandle", Value: handle}))
		action := []string{"pause", "resume"}[n%2]
		status, body := f.request(http.MethodPost, "/api/v1/topics/orders/"+action, "", http.Header{})
		equal(t, body, status, http.StatusOK)
		must(t, c.Send(t.Context(), frontEndOneWay(order("x", "DELAY", "soon"))))
	}
	log := f.log.String()
	equal(t, "recalls", strings.Count(log, "recalled a message"), times)
	equal(t, "changes", strings.Count(log, "changed through the API"), times)
	if lines := strings.Count(log, "lost a one-way send"); lines < 10 || lines > times/2 {
		t.Errorf("%d lines about %d lost sends", lines, times)
	}
}
