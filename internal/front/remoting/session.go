package remoting

import (
	"context"
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/remoting"
)

// workerCost is charged for a goroutine, on top of the frame that it works on.
const workerCost = 4 << 10

// session is one client connection, and the upstream connection that is its alone:
// a broker ties group membership and check-backs to the connection. Both are on one
// event loop, which owns everything here but the atomic counts.
type session struct {
	p       *Proxy
	gateway *gateway.Gateway
	role    role
	client  *remoting.Conn
	gone    bool // the client has closed

	oldONS  bool                       // it needs to be given transaction ids
	renamed map[string]compat.Renaming // by the broker's name for each topic and group that it has named

	info    clientInfo
	link    link
	waiting waiting
	now     time.Time    // of the last tick
	working atomic.Int64 // workers that may yet have something to forward

	farewell   farewell
	unanswered atomic.Int64 // requests that tminus itself is to answer
}

func newSession(p *Proxy, r role, client *remoting.Conn) *session {
	s := &session{p: p, gateway: p.cfg.Gateway, role: r, client: client, now: time.Now()}
	s.link.session = s
	s.waiting.session = s
	s.info.listed = s.gateway.Connect(client.RemoteAddr(), history.Remoting, r.broker.Name)
	p.sessions.Store(s, nil)
	return s
}

// OnFrames takes what the client sent.
func (s *session) OnFrames(_ *remoting.Conn, run []byte) {
	if s.role.port != nil {
		s.role.port.use()
	}
	kept, err := filter(run, func(f codec.Frame, h codec.Head) codec.Frame {
		switch {
		case !h.IsReply() && s.gateway.Interceptor() != nil && s.intercept(f, h):
			return nil
		case !h.IsReply():
			return s.take(f, h)
		case s.link.state != up: // it answers a request of the broker's, which a new connection would not know
			s.dropReply(h, "the broker's connection has gone")
			return nil
		case len(f)-len(f.Body()) > maxHeader:
			s.dropReply(h, "its header is too large")
			return nil
		case s.gateway.IsGuarded(): // so that the broker too reads it as a reply; see admit
			return edit(f, func(*codec.Command) {})
		}
		return f
	})
	s.link.forward(kept)
	if err != nil {
		s.client.Close(err)
	}
}

// answer replies in the upstream's place. Any goroutine may call it.
func (s *session) answer(h codec.Head, code codec.Code, remark string, fields ...codec.Pair) {
	if !h.IsOneWay() {
		s.client.Send(h.Reply(code, remark, fields...))
	} else if !code.IsStored() && s.isOneWaySend(h) {
		s.loseOneWay(1, remark)
	}
}

func (s *session) dropReply(h codec.Head, reason string) {
	s.gateway.Counters.LostReplies.Add(1)
	s.p.cfg.Logger.Warn("dropped a reply",
		"client", s.client.RemoteAddr().String(), "code", int(h.Code), "reason", reason)
}

// reserve counts an answer that is to come, and the bytes kept for it.
func (s *session) reserve(size int) {
	s.client.Charge(size)
	s.unanswered.Add(1)
	s.p.unanswered.Add(1)
}

// unreserve is for when that answer has been given.
func (s *session) unreserve(size int) {
	s.client.Charge(-size)
	s.unanswered.Add(-1)
	s.p.unanswered.Add(-1)
}

// work runs what a request has to wait for off the loop, on the connection's budget.
// If job returns a frame, that goes upstream in the request's place.
func (s *session) work(r *request, size int, job func(context.Context) codec.Frame) {
	size += workerCost
	s.reserve(size)
	s.working.Add(1)
	done := func() {
		s.working.Add(-1)
		s.unreserve(size)
	}
	s.p.workers.Go(func() {
		f := s.runJob(job)
		if f == nil {
			done()
			return
		}
		s.client.Post(func() {
			defer done()
			s.waiting.add(r.note)
			s.link.forward(f)
		})
	})
}

// runJob returns nil after a panic, which closes the client's connection.
func (s *session) runJob(job func(context.Context) codec.Frame) codec.Frame {
	defer s.client.Recover()
	return job(s.p.life)
}

// storeHost returns the address to put in this broker's records and ids. A slave's
// are its master's, as the log is.
func (s *session) storeHost() netip.AddrPort {
	for _, id := range []int64{codec.MasterID, s.role.broker.ID} {
		if bound := s.p.ports.binding(brokerID{Name: s.role.broker.Name, ID: id}); bound != nil {
			return s.p.storeHost(s.client.LocalAddr(), bound.port)
		}
	}
	return s.p.storeHost(s.client.LocalAddr(), 0)
}

func (s *session) OnTick(_ *remoting.Conn, now time.Time) {
	s.now = now
	if s.role.port != nil && s.role.port.closed.Load() {
		s.client.Close(nil)
		return
	}
	if s.isLeaving() {
		s.dismiss()
	}
	s.waiting.expire()
	s.link.maintain()
}

func (s *session) OnClose(_ *remoting.Conn, err error) {
	s.gone = true
	s.p.sessions.Delete(s)
	s.client.Charge(-len(s.farewell.kept))
	s.gateway.Disconnect(s.info.listed)
	if errors.Is(err, codec.ErrMalformed) || errors.Is(err, remoting.ErrOverBudget) ||
		errors.Is(err, remoting.ErrFrameTimeout) {
		s.gateway.Counters.Dropped.Add(1)
		s.p.cfg.Logger.Warn("closed a client's connection", "client", s.client.RemoteAddr().String(), "reason", err)
	}
	s.waiting.drain(func(note) {})
	s.link.keepHeartbeat(nil)
	s.link.closeIfDone()
}
