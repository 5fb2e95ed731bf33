//go:build integration

package rig

import (
	"bufio"
	"context"
	"net"
	"sync"
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

// StartMock serves on loopback until the test ends, and returns its address.
// It replies to each request with what answer returns. If answer is nil, it
// accepts connections and never reads from them.
func StartMock(t testing.TB, answer func(req *codec.Command) *codec.Command) string {
	t.Helper()
	listener, err := net.Listen("tcp", loopback(0))
	must(t, err)

	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			accepted, err := listener.Accept()
			if err != nil {
				return
			}
			c := &Conn{conn: accepted, in: bufio.NewReader(accepted)}
			context.AfterFunc(t.Context(), c.HangUp)
			if answer != nil {
				serving.Go(func() { c.serve(answer) })
			}
		}
	})
	t.Cleanup(func() {
		must(t, listener.Close())
		serving.Wait()
	})
	return listener.Addr().String()
}

func (c *Conn) serve(answer func(*codec.Command) *codec.Command) {
	for {
		req, err := c.read()
		if err == nil {
			_, err = c.conn.Write(answer(req).Encode())
		}
		if err != nil {
			return
		}
	}
}
