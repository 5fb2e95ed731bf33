package proxy

import (
	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

// refuse deals with requests that cannot reach the upstream.
func (l *link) refuse(run []byte) {
	_, _ = filter(run, func(f codec.Frame, h codec.Head) codec.Frame { // their headers have been read before
		if h.IsReply() {
			l.p.lostReplies.Add(1)
			return nil
		}
		r := &request{note: l.waiting.remove(h.Opaque), frame: f}
		r.head, r.kind = h, l.role.kindOf(h.Code)
		// A delay that was left to the broker can still be held here. A one-way send has no note of its caller.
		if r.kind != wire.Send || !r.decode() || h.IsOneWay() && l.identify(r) != nil || !l.divertSend(r, true) {
			l.answerOutage(r.note)
		}
		return nil
	})
}

// answerOutage says only what is safe to say in a broker's place; see [wire.Kind.IsRetried].
// To all else the client gets silence, as it would from the broker.
func (l *link) answerOutage(n note) {
	l.p.outage.Add(1)
	switch h, k := n.head, n.kind; {
	case !l.role.isBroker():
		l.answer(h, codec.ServiceNotAvailable, "tminus cannot reach a name server; try again")
	case k.IsRetried():
		l.answer(h, codec.ServiceNotAvailable, "tminus cannot reach broker "+l.role.broker.Name+"; try again")
	case k == wire.Heartbeat:
		l.answer(h, codec.Success, "")
	}
}

func (l *link) logOutage(err error) {
	if l.p.draining.Load() {
		return
	}
	l.p.cfg.Logger.Warn("cannot reach the upstream for a client, which stays connected",
		"broker", l.role.broker.Name, "id", l.role.broker.ID, "addr", l.addr, "error", err)
}
