package remoting

import (
	"slices"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// maxHeader bounds what an event loop decodes. The largest properties that a broker takes
// fit in it, even if JSON makes six bytes of each.
const maxHeader = 256 << 10

// request is a client's request on its way through the proxy.
type request struct {
	note
	frame codec.Frame
	cmd   *codec.Command // nil unless something has had to look inside

	edited  bool // cmd differs from the frame in what a signature covers
	recoded bool // cmd is to go in place of the frame in any case
}

func (r *request) decode() bool {
	var err error
	r.cmd, err = codec.Decode(r.frame)
	return err == nil
}

// detach returns a copy that does not depend on the connection's buffer.
func (r *request) detach() *request {
	kept := *r
	kept.frame = slices.Clone(r.frame)
	kept.cmd.Body = kept.frame.Body() // nothing edits the body of a send, or of a name server's request
	return &kept
}

// take deals with a request, and returns what is to go upstream for it now, or nil.
func (s *session) take(f codec.Frame, h codec.Head) codec.Frame {
	r := &request{note: note{head: h, kind: s.role.kindOf(h.Code)}, frame: f}
	if refusal := s.p.cfg.Refusal; refusal != nil {
		s.deny(h, refusal)
		return nil
	}
	if s.shed(r) {
		return nil
	}
	if size := len(f) - len(f.Body()); size > maxHeader {
		s.deny(h, policy.Illegal(policy.ReasonSize,
			"the request's header takes %d bytes, and the limit is %d; move data from the properties into the body",
			size, maxHeader))
		return nil
	}
	if s.p.looksInside(r) && !r.decode() {
		return nil // unreachable, as the head has been read
	}
	if err := s.admit(r); err != nil {
		s.deny(h, err)
		return nil
	}

	s.info.note(r, s.now)

	switch r.kind {
	case wire.Send:
		s.farewell.busy = s.now
		if r.cmd != nil && s.divertSend(r, s.link.state == down) {
			return nil
		}
	case wire.Recall:
		if s.divertRecall(r) {
			return nil
		}
	case wire.Query:
		if h.Code == codec.ViewMessage && s.divertView(r) {
			return nil
		}
	case wire.Route, wire.Cluster, wire.SystemTopics, wire.Broadcast:
		s.answerForNameServer(r.detach())
		return nil
	case wire.Unregister:
		s.link.keepHeartbeat(nil)
	case wire.Other:
		if h.Code == codec.GetConsumerList && s.divertMembers(r) {
			return nil
		}
	case wire.Reply, wire.Pull, wire.Heartbeat:
	}
	if compat.MayNeedMending(h) && compat.Mend(r.cmd, s.p.cfg.Cluster.KnownSettings(s.role.broker.Name)) {
		r.recoded = true
	}
	out := s.outbound(r)
	if r.kind == wire.Heartbeat {
		s.oldONS = compat.NeedsTransactionIDs(f, h)
		s.link.keepHeartbeat(out)
	}
	s.waiting.add(r.note)
	s.keepPull(h, out)
	return out
}

func (p *Proxy) looksInside(r *request) bool {
	return r.kind == wire.Send && !policy.IsPlain(r.frame) || r.kind == wire.Recall ||
		r.head.Code == codec.ViewMessage ||
		r.kind.IsForNameServers() || compat.MayNeedMending(r.head) || !p.cfg.Gateway.AdmitsAll()
}

// shed refuses new work that clients will bring again. A one-way send would be
// lost, so it is taken for as long as the hard limit allows.
func (s *session) shed(r *request) bool {
	switch {
	case r.head.IsOneWay() || !r.kind.IsRetried() && !r.kind.IsForNameServers():
		return false
	case s.isLeaving():
		s.turnAway(r)
	case s.client.Congested():
		s.gateway.Counters.Shed.Add(1)
		s.answer(r.head, codec.ServiceNotAvailable,
			"tminus has too many bytes in flight for this connection; slow down and try again")
	default:
		return false
	}
	return true
}

// outbound returns the request as the broker is to get it. Any goroutine may call it.
func (s *session) outbound(r *request) codec.Frame {
	if !r.edited && !r.recoded {
		return r.frame
	}
	s.gateway.Sign(r.cmd, r.Caller, s.role.broker.Name, r.edited)
	return r.cmd.Encode()
}
