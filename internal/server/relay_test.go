package server_test

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	front "github.com/tminus-mq/tminus/internal/front/remoting"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/remoting"
)

func TestUntouchedFramesArriveByteForByte(t *testing.T) {
	f := start(t)
	const odd = `{ "opaque" : 9, "code":9999, "future":[1], "extFields":{"n":1} }`
	unknown := append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(4+len(odd))),
		uint32(len(odd))), odd...)
	want := []codec.Frame{unknown}
	for _, name := range []string{"java-4.9.7-binary-batch", "go-heartbeat", "go-batch"} {
		frame, err := os.ReadFile("../../codec/testdata/frames/" + name + ".bin")
		must(t, err)
		want = append(want, frame)
	}
	// A held send in the middle leaves a gap in the run.
	_, err := f.dialRaw(f.brokerAddr()).Write(slices.Concat(want[0], want[1],
		order("held", "DELAY", "3").Command().Encode(), want[2], want[3]))
	must(t, err)
	got := func() []codec.Frame { return f.broker.got(9999, codec.SendBatch, codec.Heartbeat, codec.SendMessageV2) }
	eventually(t, "all have arrived", func() bool { return len(got()) >= len(want) && len(f.held()) == 1 })
	equal(t, "the frames", got(), want)

	_, err = f.dialRaw(f.Addr()).Write(unknown)
	must(t, err)
	eventually(t, "the name server has it too", func() bool { return len(f.names.got(9999)) == 1 })
	equal(t, "the name server's frame", f.names.got(9999)[0], unknown)
}

func TestNoBrokerAddressReachesTheClient(t *testing.T) {
	f := start(t)
	upstream := netip.MustParseAddrPort(f.broker.addr)
	records := func(host netip.AddrPort, restored bool) (b []byte) {
		for n := range 3 {
			r := codec.Record{
				Topic: "orders", BornTime: 1, StoreHost: host, Body: []byte{byte(n)},
				Properties: codec.Pairs{{Name: "TAGS", Value: "a"}},
			}
			if n < 2 && restored {
				r.BornTime = 5
			} else if n < 2 {
				r.Properties.Set(compat.PropertyBorn, "5")
			}
			b = r.Append(b)
		}
		return b
	}
	c := f.dialBroker()
	proxied := netip.MustParseAddrPort(c.addr)
	for _, code := range []codec.Code{codec.PullMessage, codec.QueryMessage, codec.ViewMessage, codec.PopMessage} {
		f.broker.answer(code, string(records(upstream, false)))
		equal(t, "the records", c.expect(codec.Success, codec.NewRequest(code)).Body, records(proxied, true))
	}
	wantID := codec.OffsetID{Host: proxied, Offset: 7}.String()
	equal(t, "the id", c.expect(codec.Success, order("x").Command()).Fields.Get("msgId"), wantID)

	check := codec.NewRequest(codec.CheckTransaction,
		codec.Pair{Name: "offsetMsgId", Value: codec.OffsetID{Host: upstream, Offset: 7}.String()})
	f.broker.push(withBody(check, records(upstream, false)))
	got := <-c.requests
	equal(t, "the check-back's id", got.Fields.Get("offsetMsgId"), wantID)
	equal(t, "its records", got.Body, records(proxied, true))

	f.names.answer(codec.GetSystemTopics, `{"brokerAddr":"`+f.broker.addr+`","topicList":["c"]}`)
	equal(t, "the system topics",
		string(f.dial(f.Addr()).expect(codec.Success, codec.NewRequest(codec.GetSystemTopics)).Body),
		`{"topicList":["c"],"brokerAddr":"`+c.addr+`"}`)
}

func TestAdvertiseNamesAnotherHost(t *testing.T) {
	f := prepare(t)
	f.cfg.Advertise = front.Advertise{Host: "192.0.2.7"}
	addr := netip.MustParseAddrPort(f.start().brokerAddr())
	equal(t, "the route's host", addr.Addr().String(), "192.0.2.7")
	c := f.dial(netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), addr.Port()-2).String()) // the VIP port
	for _, send := range []*codec.Send{order("plain"), order("held", "DELAY", "3")} {
		id, err := codec.ParseOffsetID(c.expect(codec.Success, send.Command()).Fields.Get("msgId"))
		must(t, err)
		equal(t, "the id's host", id.Host, addr)
	}
}

func TestAOneWaySendOutlivesItsConnection(t *testing.T) {
	f := prepare(t)
	f.cfg.Mode, f.cfg.TestClock = policy.ModeLevel, false
	f.start()
	for n, send := range []*codec.Send{order("plain"), order("edited", startAt, in(time.Minute/2))} {
		conn, req := f.dialRaw(f.brokerAddr()), send.Command()
		req.Flag = codec.FlagOneWay
		_, err := conn.Write(req.Encode())
		must(t, err)
		must(t, conn.Close())
		eventually(t, "the broker has it", func() bool { return len(f.broker.sends()) == n+1 })
	}
	equal(t, "the level", f.broker.sends()[1].Properties.Get("DELAY"), "2")
}

func TestGarbageClosesOnlyItsOwnConnection(t *testing.T) {
	f := start(t)
	good, bad := f.dialBroker(), f.dialRaw(f.brokerAddr())
	_, err := bad.Write(append(binary.BigEndian.AppendUint64(nil, 7<<32|3), "{{{"...))
	must(t, err)
	if _, err := remoting.ReadFrame(bad); err == nil {
		t.Fatal("garbage got an answer")
	}
	good.expect(codec.Success, order("x").Command())
	eventually(t, "it is logged", func() bool {
		return bytes.Contains([]byte(f.log.String()), []byte("malformed JSON"))
	})
}

func TestAHugeHeaderIsRefusedUndecoded(t *testing.T) {
	c := start(t).dialBroker()
	contains(t,
		c.expect(codec.MessageIllegal, order("x", "DELAY", "1", "p", string(make([]byte, 50_000))).Command()).Remark,
		"header takes", "262144")
	c.expect(codec.Success, order("x", "p", string(make([]byte, 32_000))).Command())
}

func TestAChangeReachesEveryNameServer(t *testing.T) {
	f := prepare(t)
	second := newFake(t)
	f.cfg.Upstream = append(f.cfg.Upstream, second.addr)
	f.start().dial(f.Addr()).expect(codec.Success,
		codec.NewRequest(codec.DeleteTopicRoute, codec.Pair{Name: "topic", Value: "orders"}))
	equal(t, "requests", []int{len(f.names.got(codec.DeleteTopicRoute)), len(second.got(codec.DeleteTopicRoute))},
		[]int{1, 1})
}
