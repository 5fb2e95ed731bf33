package client

import (
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/remoting"
)

func TestARunIsAskedForAgainOnlyAfterAFailure(t *testing.T) {
	for remark, want := range map[string]struct {
		code  codec.Code
		asked int
		tells bool
	}{
		"java.util.NoSuchElementException": {codec.SystemError, 4, true},
		"too many requests":                {codec.SystemBusy, 4, true},
		"AclException: no accessKey":       {codec.SystemError, 1, false},
		"request type 28 not supported":    {codec.NotSupported, 1, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := &cluster{start: time.Now()}
			c.answer = func(_ string, req *codec.Command) *codec.Command {
				if time.Since(c.start) < time.Second {
					return req.Reply(want.code, remark)
				}
				reply := req.Reply(codec.Success, "")
				reply.Body = []byte(`{"table":{"bootTimestamp":"17"}}`)
				return reply
			}
			near, far := net.Pipe()
			go c.serve("a", far)
			conn := newConn("a", remoting.NewClient(near, nil))
			defer conn.client.Close()

			for range 20 {
				conn.ReadRun(t.Context(), []compat.Credentials{{}})
				<-time.After(100 * time.Millisecond)
			}
			if _, known := conn.Run(); !known || conn.TellsStart() != want.tells || len(c.asked) != want.asked {
				t.Errorf("after %q: known %t, tells %t, asked %v", remark, known, conn.TellsStart(), c.asked)
			}
		})
	}
}
