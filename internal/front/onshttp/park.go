package onshttp

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/tminus-mq/tminus/internal/gateway"
)

// net/http keeps about 20 KB of buffers and stack for a request, and thousands of polls may wait. So a long poll
// takes its connection from the library, and gives it back when the client's next request begins.

// returns yields the connections that polls give back, until the server stops.
type returns struct{ *Server }

func (l returns) Accept() (net.Conn, error) {
	select {
	case c := <-l.returned:
		return c, nil
	case <-l.stopping.Done():
		return nil, net.ErrClosed
	}
}

func (l returns) Close() error {
	l.stop()
	return nil
}

func (l returns) Addr() net.Addr { return l.cfg.Listener.Addr() }

// park has a poll served outside the library, and reports whether it could. The exchange must not be used again.
func (e *exchange) park() bool {
	if e.r.ContentLength != 0 || !e.r.ProtoAtLeast(1, 1) || !e.handlers.TryRLock() {
		return false
	}
	_, buffers, err := http.NewResponseController(e.w).Hijack()
	if err != nil {
		e.handlers.RUnlock()
		return false
	}
	early, _ := buffers.Peek(buffers.Reader.Buffered()) // which cannot fail
	e.link.Unread(early)

	ctx, cancel := context.WithCancel(e.abandoning)
	parked := new(*e)
	parked.r = e.r.WithContext(ctx)
	parked.w = &parkedWriter{conn: e.link, header: http.Header{}, closing: e.r.Close}
	answered := make(chan struct{})
	s := e.Server
	c := e.link
	s.workers.Go(func() { s.resume(c, cancel, answered) })
	go parked.serveParked(answered)
	return true
}

func (e *exchange) serveParked(answered chan<- struct{}) {
	defer e.handlers.RUnlock()
	defer close(answered)
	e.run((*exchange).consume)
	if e.r.Close || e.stopping.Err() != nil {
		_ = e.link.Close()
	}
	_ = e.link.SetReadDeadline(time.Now().Add(e.cfg.IdleTimeout)) // on a closed socket the read fails too
}

// resume waits for the start of the next request, and gives the connection back once the poll is answered.
// If the client goes away first, it ends the poll.
func (s *Server) resume(c *gateway.Link, endPoll context.CancelFunc, answered <-chan struct{}) {
	defer endPoll()
	defer context.AfterFunc(s.abandoning, func() { _ = c.Close() })()
	first := make([]byte, 1)
	if _, err := c.Read(first); err != nil {
		_ = c.Close()
		return
	}
	c.Unread(first)
	<-answered
	select {
	case s.returned <- c:
	case <-s.stopping.Done():
		_ = c.Close()
	}
}

// parkedWriter writes one reply whose header has its length.
type parkedWriter struct {
	conn    *gateway.Link
	header  http.Header
	closing bool
	out     *bufio.Writer // nil until there is a reply. A failure sticks to it
}

func (w *parkedWriter) Header() http.Header { return w.header }

func (w *parkedWriter) WriteHeader(status int) {
	w.header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	if w.closing {
		w.header.Set("Connection", "close")
	}
	w.out = bufio.NewWriter(w.conn)
	_, _ = fmt.Fprintf(w.out, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	_ = w.header.Write(w.out)
	_, _ = w.out.WriteString("\r\n")
}

func (w *parkedWriter) Write(b []byte) (int, error) { return w.out.Write(b) }

// FlushError and SetWriteDeadline are for [http.ResponseController].
func (w *parkedWriter) FlushError() error { return w.out.Flush() }

func (w *parkedWriter) SetWriteDeadline(t time.Time) error { return w.conn.SetWriteDeadline(t) }
