package server_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
	"github.com/tminus-mq/tminus/remoting"
)

// stopUnderSend begins a stop while the broker has a send of the connection. A second send comes before that
// is answered, and a third before the second is. It returns all that the connection gets after the second answer.
func (f *fixture) stopUnderSend(language string) (rest []byte) {
	t := f.t
	arrived, proceed := make(chan struct{}, 3), make(chan struct{})
	defer close(proceed)
	f.broker.on(codec.SendMessageV2, func(req *codec.Command) *codec.Command {
		arrived <- struct{}{}
		<-proceed
		return req.Reply(codec.Success, "")
	})
	conn := f.dialRaw(f.brokerAddr())
	write := func(opaque int32, req *codec.Command) {
		req.Opaque = opaque
		req.Language = language
		_, err := conn.Write(req.Encode())
		must(t, err)
	}
	expect := func(opaque int32, code codec.Code) {
		frame, err := remoting.ReadFrame(conn)
		must(t, err)
		h, err := frame.Head()
		must(t, err)
		equal(t, "the next reply", []int32{h.Opaque, int32(h.Code)}, []int32{opaque, int32(code)})
	}
	write(1, order("first").Command())
	<-arrived
	write(2, codec.NewRequest(codec.PullMessage))
	stopped := make(chan error, 1)
	go func() { stopped <- f.Close() }()
	expect(2, codec.ServiceNotAvailable)

	for earlier := int32(1); earlier <= 3; earlier += 2 {
		write(earlier+2, order("later").Command())
		write(earlier+3, codec.NewRequest(codec.PullMessage))
		expect(earlier+3, codec.ServiceNotAvailable) // so the send has been read
		proceed <- struct{}{}
		expect(earlier, codec.Success)
		if earlier == 1 {
			<-arrived
		}
	}
	rest, err := io.ReadAll(conn)
	must(t, errors.Join(err, <-stopped))
	return rest
}

func TestAStopRefusesALateSendOnlyAsItCloses(t *testing.T) {
	refusal, err := codec.Decode(start(t).stopUnderSend("GO"))
	must(t, err)
	equal(t, "the request", refusal.Opaque, 5)
	equal(t, "its answer", refusal.Code, codec.ServiceNotAvailable)
}

func TestAStopAsksApachesJavaClientToHangUp(t *testing.T) {
	equal(t, "the last bytes", start(t).stopUnderSend("JAVA"), wire.HangUpFrame())
}

func TestADrainEndsOnlyTheNameServer(t *testing.T) {
	for name, protocols := range map[string][]string{"alone": {"remoting"}, "on a shared port": {"remoting", "grpc"}} {
		t.Run(name, func(t *testing.T) {
			f := prepare(t)
			f.cfg.Protocols = protocols
			f.cfg.Drain = time.Nanosecond
			names := f.start().dial(f.Addr())
			names.expect(codec.Success, routeRequest("orders"))
			brokerAddr := f.brokerAddr()
			f.Drain()

			status, text := f.get("/readyz")
			equal(t, "readiness", status, http.StatusServiceUnavailable)
			contains(t, text, "draining")
			if reply, err := names.Call(t.Context(), routeRequest("orders")); err == nil {
				t.Errorf("a look-up got %+v, and not a closed connection", reply)
			}
			f.dial(brokerAddr).expect(codec.Success, order("held", startAt, in(time.Hour)).Command())
			if len(protocols) > 1 {
				f.newApp().route(v2pb.Code_OK)
			} else if conn, err := net.Dial("tcp", f.Addr()); err == nil {
				t.Error("the port is still open", conn.Close())
			}
		})
	}
}

func TestAConsumerOnANewConnectionNeedsNoHeartbeat(t *testing.T) {
	f := start(t)
	f.broker.on(codec.PullMessage, func(req *codec.Command) *codec.Command {
		if req.Fields.Get("sysFlag") != "7" {
			return req.Reply(wire.NoSubscription, "unknown")
		}
		return req.Reply(codec.PullNotFound, req.Fields.Get("expressionType")+" "+req.Fields.Get("subscription"))
	})
	c := f.dialBroker()
	topic := "orders"
	filterOf := func(kind, version string) string {
		return c.call(codec.NewRequest(codec.PullMessage,
			wire.Field("consumerGroup", "shop"), wire.Field("topic", topic), wire.Field("sysFlag", "3"),
			wire.Field("subVersion", version), wire.Field("expressionType", kind))).Remark
	}
	const javas, gos = "1700000000000", "0"
	equal(t, "Java's tags, after a crash", filterOf("TAG", javas), "TAG *")
	equal(t, "Java's SQL, after a crash", filterOf("SQL92", javas), "unknown")
	equal(t, "Go, after a crash", filterOf("TAG", gos), "unknown")

	c.expect(codec.Success, withBody(codec.NewRequest(codec.Heartbeat), []byte(`{"consumerDataSet":[{"groupName":"shop",
		"subscriptionDataSet":[{"topic":"orders","expressionType":"SQL92",
		"subString":"amount > 5","subVersion":`+javas+`},
		{"topic":"refunds","expressionType":"TAG","subString":"paid"}]}]}`)))
	equal(t, "after a heartbeat, when the broker has its reason", filterOf("TAG", javas), "unknown")
	c = f.start().dialBroker()
	equal(t, "Java's SQL, after a stop", filterOf("SQL92", javas), "SQL92 amount > 5")
	equal(t, "a newer filter", filterOf("SQL92", javas+"1"), "unknown")
	equal(t, "Go's SQL, which may be newer", filterOf("TAG", gos), "unknown")
	topic = "refunds"
	equal(t, "Go's tags", filterOf("TAG", gos), "TAG *")
}

func TestAConsumerOnTwoReplicasIsOneMember(t *testing.T) {
	f := start(t)
	for listed, want := range map[string]string{`"b","a","b"`: `"a","b"`, `"b", "a"`: `"b", "a"`} {
		const form = `{"consumerIdList":[IDS]}`
		f.broker.answer(codec.GetConsumerList, strings.Replace(form, "IDS", listed, 1))
		got := f.dialBroker().expect(codec.Success, codec.NewRequest(codec.GetConsumerList)).Body
		equal(t, "the members", string(got), strings.Replace(form, "IDS", want, 1))
	}
}

func TestTheBridgeIsToldOfConsumersOfOtherProtocols(t *testing.T) {
	f := prepareEmbedded(t).start()
	a := f.newApp()
	a.send(a.message("x"))
	c := f.dialBroker()
	asBridge := wire.ListMembers("shop", "")
	asBridge.Fields.Set(wire.FieldEveryProtocol, "true")
	c.expect(codec.SystemError, asBridge)
	a.receive(1)
	contains(t, string(c.expect(codec.Success, asBridge).Body), "gRPC or HTTP")
	c.expect(codec.SystemError, wire.ListMembers("shop", "")) // a remoting consumer would leave queues to it
	f.advance(10 * time.Second)
	c.expect(codec.SystemError, asBridge)
}
