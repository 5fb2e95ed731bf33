package remoting

import (
	"context"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

// Most clients do not notice that a connection has closed under a request. They wait for its time-out, which is
// 30 s for a pull. And they retry a refusal at once, on the same connection. So a stop ends each connection in steps:
//
//  1. Pulls get 14, the waiting ones too. Their clients pull again after 3 s at most.
//  2. New sends are kept without an answer, which stops the threads that made them.
//  3. When the earlier requests are answered and the connection is quiet, the kept sends are served.
//  4. As soon as those are answered, the connection closes. Sends that have come since get 14 in the same moment, so
//     their retries find a new connection. A client that fails its requests when it closes a connection itself is
//     asked to do that, which leaves no request in doubt.

const (
	// quietTime is how long a client may take to follow a reply with its next request. It allows for the
	// session's time, which is up to one tick old.
	quietTime = 400 * time.Millisecond
	// hangUpTime is how long a client that was asked to close its connection has to do so.
	hangUpTime = time.Second
	// stopPoll is how often a stop looks at the connections that are left.
	stopPoll = 10 * time.Millisecond
)

// farewell is a session's progress through those steps.
type farewell struct {
	busy    time.Time // when the client last got messages, or had a send served
	kept    []byte    // whole frames
	serving bool      // step 3 is running
	served  bool      // and has run
	saidAt  time.Time // when step 4 began
}

// StopNaming makes the clients of this name server go to another. Brokers' ports are served as before.
// With keepPort, the port stays open for the other protocols.
func (p *Proxy) StopNaming(keepPort bool) {
	if p.cfg.OnlyBroker != "" { // there is no other
		return
	}
	p.unnamed.Store(true)
	if !keepPort {
		_ = p.cfg.Listener.Close()
	}
}

// dismissAll returns when every client has gone and every request has its answer, or ctx ends.
func (p *Proxy) dismissAll(ctx context.Context) {
	poll := time.NewTicker(stopPoll)
	defer poll.Stop()
	for ctx.Err() == nil {
		done := true
		for key := range p.sessions.Range {
			s, _ := key.(*session)
			s.client.Post(s.dismiss)
			done = false
		}
		if done && p.unanswered.Load() == 0 {
			return
		}
		<-poll.C
	}
}

func (s *session) isLeaving() bool {
	return s.gateway.Draining() && !s.farewell.serving || !s.role.isBroker() && s.p.unnamed.Load()
}

// turnAway deals with a request that a client will bring again, on a connection that is about to close.
func (s *session) turnAway(r *request) {
	switch {
	case r.kind.IsForNameServers(): // after a refusal, clients would not try their next name server
		s.gateway.Counters.Stopping.Add(1)
	case r.kind == wire.Pull || !s.farewell.saidAt.IsZero() || s.client.Congested():
		s.answerError(r.head, s.gateway.RefuseForStop())
	default:
		s.client.Charge(len(r.frame))
		s.farewell.kept = append(s.farewell.kept, r.frame...)
	}
}

// takeKept passes each kept send to visit, and returns the frames that visit returns.
func (s *session) takeKept(visit func(codec.Frame, codec.Head) codec.Frame) []byte {
	kept := s.farewell.kept
	s.farewell.kept = nil
	s.client.Charge(-len(kept))
	run, _ := filter(kept, visit) // their headers have been read before
	return run
}

// dismiss takes the next step that is due. It is called until the connection has closed.
func (s *session) dismiss() {
	if s.gone {
		return
	}
	s.waiting.endPolls()
	f := &s.farewell
	switch {
	case !f.saidAt.IsZero():
		s.client.Post(s.closeOnceSent)
	case s.waiting.sends > 0 || s.unanswered.Load() > 0:
	case !f.served && time.Since(f.busy) < quietTime:
	case !f.served && len(f.kept) > 0:
		f.served = true
		f.serving = true
		s.link.forward(s.takeKept(s.take))
		f.serving = false
	default:
		s.hangUp()
	}
}

func (s *session) hangUp() {
	s.farewell.saidAt = time.Now()
	s.takeKept(func(_ codec.Frame, h codec.Head) codec.Frame {
		refusal := s.gateway.RefuseForStop()
		if !s.info.failsFast { // which would spend a second attempt on this connection
			s.answerError(h, refusal)
		}
		return nil
	})
	// Posts run after the answers that are queued have been written.
	if s.info.failsFast {
		s.client.Post(func() { s.client.Write(wire.HangUpFrame()) })
	} else {
		s.client.Post(s.closeOnceSent)
	}
}

func (s *session) closeOnceSent() {
	itsTurn := s.info.failsFast && time.Since(s.farewell.saidAt) < hangUpTime
	if s.client.Unsent() == 0 && !itsTurn {
		s.client.Close(nil)
	}
}
