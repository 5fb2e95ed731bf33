package remoting

import (
	"slices"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/remoting"
)

// oneWays follows the one-way sends that a link's socket has not yet taken. Their producer hears
// of no failure, so tminus counts every one that it loses.
type oneWays struct {
	seen bool    // the client makes such sends
	ends []int64 // where each ends among the bytes written to the link, in order
}

func (s *session) isOneWaySend(h codec.Head) bool {
	if !h.IsOneWay() || h.IsReply() {
		return false
	}
	k := s.role.kindOf(h.Code)
	return k == wire.Send || k == wire.Reply
}

// loseOneWay counts sends that are gone. Any goroutine may call it.
func (s *session) loseOneWay(count int, reason string) {
	total := s.gateway.Counters.LostOneWay.Add(int64(count))
	s.p.cfg.Logger.Warn("lost a one-way send, and its producer cannot be told",
		"client", s.client.RemoteAddr().String(), "broker", s.role.broker.Name, "reason", reason, "so_far", total)
}

// write sends whole frames on the link's connection.
func (l *link) write(run []byte) {
	conn := l.conn
	if !l.oneWays.seen {
		conn.Write(run)
		return
	}
	end := conn.Sent() + int64(conn.Unsent())
	conn.Write(run)
	sent := conn.Sent()
	l.oneWays.forget(sent)
	if sent == end+int64(len(run)) {
		return
	}
	for len(run) > 0 {
		var f codec.Frame
		f, run = codec.NextFrame(run)
		end += int64(len(f))
		h, _ := f.Head() // it has been read before
		if end > sent && l.isOneWaySend(h) {
			l.oneWays.ends = append(l.oneWays.ends, end)
		}
	}
}

// forget drops the sends that lie within the first sent bytes.
func (o *oneWays) forget(sent int64) {
	n, _ := slices.BinarySearch(o.ends, sent+1)
	o.ends = o.ends[n:]
}

// loseUnsent is for a link's connection that has closed.
func (l *link) loseUnsent(conn *remoting.Conn) {
	l.oneWays.forget(conn.Sent())
	if len(l.oneWays.ends) > 0 {
		l.loseOneWay(len(l.oneWays.ends), "the broker's connection closed before the broker had read it")
	}
	l.oneWays.ends = nil
}
