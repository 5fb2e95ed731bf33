package consume_test

import (
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/wire"
)

// slowConn keeps back the requests that ask a broker when it started. Each write must have whole frames.
type slowConn struct {
	net.Conn
	kept chan<- func() // gets what sends such a request. If it has no room, the request is lost
}

func (c slowConn) Write(b []byte) (int, error) {
	for rest := b; len(rest) > 0; {
		size, err := codec.FrameSize(rest, codec.MaxFrameSize)
		if err != nil {
			return 0, err
		}
		frame := codec.Frame(rest[:size])
		rest = rest[size:]
		if head, _ := frame.Head(); head.Code == wire.GetRuntimeInfo {
			request := slices.Clone(frame)
			select {
			case c.kept <- func() { _, _ = c.Conn.Write(request) }:
			default:
			}
			continue
		}
		if _, err := c.Conn.Write(frame); err != nil {
			return 0, err
		}
	}
	return len(b), nil
}

var firstQueue = wire.Queue{Broker: broker.Name, Topic: shop.Topic}

func (f *fixture) offsetAtBroker() (int64, error) {
	req := wire.QueryOffset(shop.Group, firstQueue)
	reply, err := f.cluster.Call(f.Context(), broker.Name, req)
	if err != nil {
		return 0, err
	}
	offset, _, err := client.ReadOffset(firstQueue, req, reply)
	return offset, err
}

func TestACrashIsNoResetEvenIfTheBrokerWasSlowToTellItsStart(t *testing.T) {
	var conns sync.Map
	f := newFixtureWith(t, func(conn net.Conn) net.Conn {
		conns.Store(conn, nil)
		return slowConn{Conn: conn}
	})
	commit := func(when string) {
		f.must(f.replicas[1].Flush(t.Context()))
		offset, err := f.offsetAtBroker()
		if f.must(err); offset != 1 {
			t.Fatalf("%s, the broker has offset %d, want 1", when, offset)
		}
	}
	f.sendOne()
	messages, err := f.receive(client.ReplyTimeout)
	f.must(err)
	_, err = f.replicas[0].Ack(t.Context(), shop, []string{messages[0].Handle})
	f.must(err)
	commit("before the crash")

	// The broker comes back without the offset that it had not saved.
	f.replicas[0].Close(t.Context())
	f.call(wire.UpdateOffset(shop.Group, firstQueue, 0))
	for conn := range conns.Range {
		_ = conn.(net.Conn).Close()
	}
	_, _ = f.offsetAtBroker() // it may be the call that finds the connection closed
	commit("after the crash")
}

func TestAResetIsNoCrashEvenIfTheBrokerWasSlowToTellItsStart(t *testing.T) {
	kept := make(chan func(), 1)
	f := newFixtureWith(t, func(conn net.Conn) net.Conn { return slowConn{Conn: conn, kept: kept} })
	f.sendOne()
	messages, err := f.receive(client.ReplyTimeout)
	f.must(err)
	_, err = f.replicas[0].Ack(t.Context(), shop, []string{messages[0].Handle})
	f.must(err)
	f.replicas[0].Close(t.Context())
	f.must(f.replicas[1].Flush(t.Context()))

	// The broker tells its start at last, on the same connection. Then an operator resets the offset.
	(<-kept)()
	_, conn, err := f.cluster.CallForGroup(t.Context(), "", broker.Name, wire.QueryOffset(shop.Group, firstQueue))
	f.must(err)
	if <-conn.RunAsked(); !conn.TellsStart() {
		t.Fatal("the broker has not told its start")
	}
	f.call(wire.UpdateOffset(shop.Group, firstQueue, 0))

	f.must(f.replicas[1].Flush(t.Context()))
	offset, err := f.offsetAtBroker()
	if f.must(err); offset != 0 {
		t.Errorf("after a reset to 0, the broker has offset %d", offset)
	}
}
