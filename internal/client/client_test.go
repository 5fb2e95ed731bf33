package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/remoting"
)

var orders = wire.Queue{Topic: "orders", Broker: "a"}

// cluster is a name server and the nodes of one broker, on a fake clock.
type cluster struct {
	mu     sync.Mutex
	master string
	answer func(addr string, req *codec.Command) *codec.Command
	asked  []string // when each node got a request
	start  time.Time
}

func (c *cluster) connect(t *testing.T, retry Retry) *Client {
	c.start = time.Now()
	dial := func(_ context.Context, addr string) (net.Conn, error) {
		near, far := net.Pipe()
		go c.serve(addr, far)
		return near, nil
	}
	client := New(Endpoint{NameServers: []string{"names"}, Dial: dial}, Options{Retry: retry})
	t.Cleanup(client.Close)
	return client
}

func (c *cluster) serve(addr string, conn net.Conn) {
	for {
		frame, err := remoting.ReadFrame(conn)
		if err != nil {
			return
		}
		req, _ := codec.Decode(frame)
		_, _ = conn.Write(c.reply(addr, req).Encode())
	}
}

func (c *cluster) reply(addr string, req *codec.Command) *codec.Command {
	c.mu.Lock()
	defer c.mu.Unlock()
	if addr != "names" {
		c.asked = append(c.asked, fmt.Sprint(addr, " at ", time.Since(c.start)))
		return c.answer(addr, req)
	}
	reply := req.Reply(codec.Success, "")
	reply.Body = (&codec.Route{Brokers: []codec.Broker{{Name: "a", Addrs: map[int64]string{0: c.master}}}}).Encode()
	return reply
}

func TestABusyBrokerIsAskedAgainUnlessItMayHaveTheSend(t *testing.T) {
	four := []string{"a1 at 0s", "a1 at 1s", "a1 at 3s", "a1 at 5s"}
	for name, c := range map[string]struct {
		code    codec.Code
		remark  string
		anySend bool
		want    []string
	}{
		"busy":                 {codec.SystemBusy, "too many requests", false, four},
		"in doubt":             {codec.SystemError, "[PC_SYNCHRONIZED]broker busy", false, four[:1]},
		"in doubt, for a load": {codec.SystemError, "[PC_SYNCHRONIZED]broker busy", true, four},
		"refused":              {codec.MessageIllegal, "too large", true, four[:1]},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cl := &cluster{master: "a1", answer: func(_ string, req *codec.Command) *codec.Command {
					return req.Reply(c.code, c.remark)
				}}
				client := cl.connect(t,
					Retry{Times: 3, MinPause: time.Second, MaxPause: 2 * time.Second, AnySend: c.anySend})
				_, err := client.Send(t.Context(), orders, &codec.Send{Topic: orders.Topic})
				refusal, ok := errors.AsType[*Refusal](err)
				if !ok || refusal.Reply.Code != c.code || !slices.Equal(cl.asked, c.want) {
					t.Errorf("asked %q and got %v, want %q and code %d", cl.asked, err, c.want, c.code)
				}
			})
		})
	}
}

func TestTheRouteIsReadAgainAfterAMasterFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cl := &cluster{master: "a1"}
		cl.answer = func(addr string, req *codec.Command) *codec.Command {
			cl.master = "a2"
			if addr == "a1" {
				return req.Reply(codec.ServiceNotAvailable, "service not available")
			}
			return req.Reply(codec.Success, "", codec.Int("offset", 7))
		}
		client := cl.connect(t, Retry{})
		if _, err := client.MaxOffset(t.Context(), orders); err == nil {
			t.Error("the old master's refusal was not reported")
		}
		if offset, err := client.MaxOffset(t.Context(), orders); err != nil || offset != 7 {
			t.Errorf("got %d and %v after asking %q, want the new master's 7", offset, err, cl.asked)
		}
	})
}
