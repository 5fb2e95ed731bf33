package proxy

import (
	"context"
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/remoting"
)

// workerCost is charged for a goroutine, on top of the frame that it works on.
const workerCost = 4 << 10

// session is one client connection, and the upstream connection that is its alone:
// a broker ties group membership and check-backs to the connection. Both are on one
// event loop, which owns everything here but working.
type session struct {
	p      *Proxy
	role   role
	client *remoting.Conn
	gone   bool // the client has closed

	link    link
	waiting waiting
	now     time.Time    // of the last tick
	working atomic.Int64 // workers that may yet have something to forward
}

func newSession(p *Proxy, r role, client *remoting.Conn) *session {
	s := &session{p: p, role: r, client: client, now: time.Now()}
	s.link.session, s.waiting.session = s, s
	return s
}

// OnFrames takes what the client sent. The frames that go on are closed up in
// place, so that they leave in one write.
func (s *session) OnFrames(_ *remoting.Conn, run []byte) {
	kept, err := filter(run, func(f codec.Frame, h codec.Head) codec.Frame {
		switch {
		case h.IsReply(): // to a request of the broker's, which a new connection would not know
			if s.link.state != up {
				return nil
			}
		case s.p.cfg.Intercept != nil && s.intercept(f, h):
			return nil
		case s.divert(f, h):
			return nil
		}
		return f
	})
	s.link.forward(kept)
	if err != nil {
		s.client.Close(err)
	}
}

// filter keeps, at the start of run, what edit returns for each frame: the frame,
// a shorter one in its place, or nil. It stops at a header that cannot be read.
func filter(run []byte, edit func(codec.Frame, codec.Head) codec.Frame) ([]byte, error) {
	kept := run[:0]
	for rest := run; len(rest) > 0; {
		inPlace := len(kept)+len(rest) == len(run)
		var f codec.Frame
		f, rest = codec.NextFrame(rest)
		h, err := f.Head()
		if err != nil {
			return kept, err
		}
		if f = edit(f, h); inPlace {
			kept = kept[:len(kept)+len(f)]
		} else {
			kept = append(kept, f...)
		}
	}
	return kept, nil
}

// divert deals with a request that is not to go upstream as it is, and reports whether it was one.
func (s *session) divert(f codec.Frame, h codec.Head) bool {
	k := s.role.kindOf(h.Code)
	if s.shed(k, h) {
		return true
	}
	switch k {
	case send:
		if s.divertSend(f, s.link.state == down) {
			return true
		}
	case recall:
		if s.divertRecall(f) {
			return true
		}
	case heartbeat:
		s.link.keepHeartbeat(f)
	case goodbye:
		s.link.keepHeartbeat(nil)
	case route, cluster, systemTopics, broadcast:
		s.answerForNameServer(f, k)
		return true
	case opaque, reply, pull, query:
	}
	s.waiting.add(h, k)
	return false
}

// shed refuses new work that clients will bring again. A one-way send would be
// lost, so it is taken for as long as the hard limit allows.
func (s *session) shed(k kind, h codec.Head) bool {
	switch {
	case h.IsOneWay() || !k.retried() && k < route:
		return false
	case s.p.draining.Load():
		s.answer(h, codec.ServiceNotAvailable, "tminus is shutting down; try again")
	case s.client.Congested():
		s.p.shed.Add(1)
		s.answer(h, codec.ServiceNotAvailable, "tminus has too many bytes in flight for this connection; slow down and try again")
	default:
		return false
	}
	return true
}

// answer replies in the upstream's place. Any goroutine may call it.
func (s *session) answer(h codec.Head, code codec.Code, remark string, fields ...codec.Pair) {
	if !h.IsOneWay() {
		s.client.Send(h.Reply(code, remark, fields...))
	}
}

// work runs what has to wait off the loop, on the connection's budget. If it
// returns a frame, that goes upstream.
func (s *session) work(size int, job func(context.Context) codec.Frame) {
	size += workerCost
	s.client.Charge(size)
	s.working.Add(1)
	s.p.owed.Add(1)
	done := func() {
		s.client.Charge(-size)
		s.working.Add(-1)
		s.p.owed.Add(-1)
	}
	s.p.workers.Go(func() {
		f := job(s.p.life)
		if f == nil {
			done()
			return
		}
		s.client.Post(func() {
			defer done()
			if h, err := f.Head(); err == nil {
				s.waiting.add(h, s.role.kindOf(h.Code))
			}
			s.link.forward(f)
		})
	})
}

// storeHost returns the address to put in this broker's records and ids. A slave's
// are its master's, as the log is.
func (s *session) storeHost() netip.AddrPort {
	port, ok := s.p.ports.lookup(brokerID{Name: s.role.broker.Name, ID: codec.MasterID})
	if !ok {
		port, _ = s.p.ports.lookup(s.role.broker)
	}
	return s.p.storeHost(s.client.LocalAddr(), port)
}

func (s *session) OnTick(_ *remoting.Conn, now time.Time) {
	s.now = now
	s.waiting.expire()
	s.link.maintain()
}

func (s *session) OnClose(_ *remoting.Conn, err error) {
	if errors.Is(err, codec.ErrMalformed) || errors.Is(err, remoting.ErrOverBudget) || errors.Is(err, remoting.ErrFrameTimeout) {
		s.p.dropped.Add(1)
		s.p.dropLog.Do(func() {
			s.p.cfg.Logger.Warn("closed a client's connection", "client", s.client.RemoteAddr().String(), "reason", err)
		})
	}
	s.gone = true
	s.waiting.drain(func(codec.Head, kind) {})
	s.link.keepHeartbeat(nil)
	s.link.closeIfDone()
}
