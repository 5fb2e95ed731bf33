package server_test

import (
	"slices"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/remoting"
)

func (f *fixture) killBroker() {
	f.broker.stop()
	f.names.register()
}

func TestAnswersDuringAnOutage(t *testing.T) {
	f := start(t)
	f.dialBroker().expect(codec.Success, order("before", "DELAY", "2").Command())
	f.killBroker()

	conn := f.dialRaw(f.brokerAddr()) // by the remembered route
	var requests []byte
	for n, req := range []*codec.Command{
		codec.NewRequest(codec.QueryConsumerOffset), codec.NewRequest(codec.SendMessageBack),
		codec.NewRequest(codec.GetConsumerList),
		order("plain").Command(), codec.NewRequest(codec.PullMessage), codec.NewRequest(codec.Heartbeat),
		order("during", "DELAY", "2").Command(),
	} {
		req.Opaque = int32(n)
		requests = req.Append(requests)
	}
	_, err := conn.Write(requests)
	must(t, err)
	got := map[int32]codec.Code{}
	for range 4 { // an answer to any of the first three would come before the fourth's
		frame, err := remoting.ReadFrame(conn)
		must(t, err)
		h, _ := frame.Head()
		got[h.Opaque] = h.Code
	}
	equal(t, "the answers", got, map[int32]codec.Code{3: 14, 4: 14, 5: 0, 6: 0})

	f.broker.start()
	eventually(t, "the heartbeat is replayed", func() bool { return len(f.broker.got(codec.Heartbeat)) == 1 })
	f.advance(time.Minute)
	equal(t, "what was released", f.broker.bodies(), []string{"before", "during"})
}

func TestRequestsInFlightAreAnsweredWhenTheBrokerDies(t *testing.T) {
	f := start(t)
	f.broker.on(codec.PullMessage, func(*codec.Command) *codec.Command { return nil })
	c := f.dialBroker()
	go func() {
		for len(f.broker.got(codec.PullMessage)) == 0 && t.Context().Err() == nil {
			<-time.After(time.Millisecond)
		}
		f.broker.stop()
	}()
	c.expect(codec.ServiceNotAvailable, codec.NewRequest(codec.PullMessage))
}

func TestAClientThatSaidGoodbyeIsNotRevived(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	c.expect(codec.Success, codec.NewRequest(codec.Heartbeat))
	c.expect(codec.Success, codec.NewRequest(codec.UnregisterClient))
	f.broker.stop()
	f.broker.start()
	eventually(t, "sends work again", func() bool { return c.call(order("x").Command()).Code == codec.Success })
	equal(t, "heartbeats", len(f.broker.got(codec.Heartbeat)), 1)
}

func TestClientsFollowABrokerToItsNewAddress(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	c.expect(codec.Success, codec.NewRequest(codec.Heartbeat))
	promoted := newFakeBroker(t, "a")
	f.names.register(promoted)
	equal(t, "its port", f.brokerAddr(), c.addr)
	eventually(t, "the new master has the heartbeat", func() bool { return len(promoted.got(codec.Heartbeat)) == 1 })
	c.expect(codec.Success, order("x").Command())
	equal(t, "the new master's messages", promoted.bodies(), []string{"x"})
}

func TestARestartDuringAnOutageStillAcceptsDelays(t *testing.T) {
	f := start(t)
	f.dialBroker().expect(codec.Success, order("before", "DELAY", "2").Command())
	f.broker.stop()
	f.names.stop()
	f.start().dialBroker().expect(codec.Success, order("during", "DELAY", "2").Command())
	f.dial(f.Addr()).expect(codec.ServiceNotAvailable, routeRequest("never-seen"))
	equal(t, "held", len(f.held()), 2)
}

func TestADeletedTopicIsForgotten(t *testing.T) {
	f := start(t)
	f.brokerAddr()
	f.names.on(codec.GetRoute, func(req *codec.Command) *codec.Command { return req.Reply(codec.TopicNotExist, "") })
	f.dial(f.Addr()).expect(codec.TopicNotExist, routeRequest("orders"))
	f.killBroker()
	f.dial(f.Addr()).expect(codec.TopicNotExist, routeRequest("orders"))
}

func TestAFrozenNameServerIsPassedOver(t *testing.T) {
	f := prepare(t)
	frozen := newFake(t)
	for _, code := range []codec.Code{codec.GetRoute, codec.GetClusterInfo} {
		frozen.on(code, func(*codec.Command) *codec.Command { return nil })
	}
	f.cfg.Upstream = slices.Insert(f.cfg.Upstream, 0, frozen.addr)
	f.start().dialBroker().expect(codec.Success, order("x").Command())
	contains(t, f.log.String(), "failed over")
}

func TestADetourThatIsRefusedPartWayRepeatsNothing(t *testing.T) {
	f := prepare(t)
	other := newFakeBroker(t, "b")
	other.setRefuse(func(s codec.Send) codec.Code {
		return map[string]codec.Code{"big": codec.MessageIllegal}[string(s.Body)]
	})
	f.names.register(f.broker, other)
	f.cfg.RerouteAfter = time.Millisecond
	c := f.start().dialBroker()
	for _, body := range []string{"first", "big", "last"} {
		c.expect(codec.Success, order(body, "DELAY", "2").Command())
	}
	f.broker.stop()
	advanced := make(chan error, 1)
	go func() {
		_, err := f.Advance(t.Context(), 2*time.Minute)
		advanced <- err
	}()
	eventually(t, "the detour has begun", func() bool { return len(other.sends()) > 0 })
	f.broker.start()
	<-advanced
	f.advance(time.Minute)
	all := slices.Concat(other.bodies(), f.broker.bodies())
	equal(t, "on both brokers", all, []string{"first", "big", "last"})
}

func TestWhatWasLeftToADeadBrokerIsHeld(t *testing.T) {
	f := prepare(t)
	f.cfg.Mode, f.cfg.TestClock = policy.ModeLevel, false
	c := f.start().dialBroker()
	c.expect(codec.Success, order("passed", "DELAY", "3").Command())
	f.killBroker()
	for range 2 { // the first may only find the connection gone; the second finds that it cannot be made again
		c.expect(codec.ServiceNotAvailable, order("plain").Command())
	}
	c.expect(codec.Success, order("held", startAt, in(time.Minute/2)).Command())
	held := f.held()
	equal(t, "held", len(held), 1)
	if wait := time.Until(time.UnixMilli(held[0].Due)); wait > time.Minute/2 {
		t.Errorf("due in %s: it should keep its exact time, and not its level's", wait)
	}
}
