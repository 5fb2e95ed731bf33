package server

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"time"
)

func TestAtTheCapTheQuietestAdminConnectionIsClosed(t *testing.T) {
	limit := &connectionCap{most: 3, logger: slog.New(slog.DiscardHandler)}
	var conns [4]net.Conn
	for i := range conns {
		conns[i], _ = net.Pipe()
		limit.observe(conns[i], http.StateNew)
		if i == 0 {
			limit.observe(conns[i], http.StateActive)
		}
	}
	for i, conn := range conns {
		if closed := errors.Is(conn.SetDeadline(time.Time{}), io.ErrClosedPipe); closed != (i == 1) {
			t.Errorf("connection %d: closed is %t", i, closed)
		}
	}
}
