//go:build integration

package rig

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

// FanOut sends one message of 4 MB while so many consumers wait for it in long polls. Each must
// get it in the reply to that poll. slowly delays their reading, as a slower network would.
func (s *Tminus) FanOut(t testing.TB, consumers int, slowly time.Duration) {
	t.Helper()
	const limit = 2 * time.Minute
	topic := s.Endpoint.NewTopic(t, "large").Name
	route, err := s.Endpoint.Route(topic)
	must(t, err)
	addr := route.Brokers[0].Addrs[codec.MasterID]
	send := NewSend(topic, 0, "large")
	send.Body = make([]byte, 4_000_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(send.Body) // it cannot fail

	conns := make([]*Conn, consumers)
	for i := range conns {
		poll := pull(topic, 0, 0, limit)
		poll.Opaque = -1

		conns[i] = Dial(t, addr)
		if tcp, ok := conns[i].conn.(*net.TCPConn); ok {
			must(t, tcp.SetReadBuffer(256<<10)) // or the kernel would hold the replies in tminus's place
		}
		conns[i].Post(t, poll)
		conns[i].Call(t, QueueRequest(codec.GetMaxOffset, "GID_raw", topic, 0)) // so the poll has arrived
	}
	if reply := Dial(t, addr).Call(t, send.Command()); reply.Code != codec.Success {
		t.Fatalf("the send got code %d: %s", reply.Code, reply.Remark)
	}

	start := time.Now()
	time.Sleep(slowly)
	failures := make(chan error, consumers)
	var reading sync.WaitGroup
	for _, conn := range conns {
		reading.Go(func() {
			defer conn.HangUp()
			if err := conn.expectBody(send.Body, limit); err != nil {
				failures <- err
			}
		})
	}
	reading.Wait()
	t.Logf("%d consumers took %s", consumers, time.Since(start).Round(time.Millisecond))
	if len(failures) > 0 {
		t.Errorf("%d of %d consumers did not get the message; one: %v", len(failures), consumers, <-failures)
	}
}

func (c *Conn) expectBody(want []byte, limit time.Duration) error {
	if err := c.conn.SetDeadline(time.Now().Add(limit)); err != nil {
		return err
	}
	reply, err := c.read()
	if err != nil {
		return err
	}
	records, err := codec.ParseRecords(reply.Body)
	if err != nil || len(records) != 1 || !bytes.Equal(records[0].Body, want) {
		return fmt.Errorf("code %d (%s), with %d bytes", reply.Code, reply.Remark, len(reply.Body))
	}
	return nil
}
