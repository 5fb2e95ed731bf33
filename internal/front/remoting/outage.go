package remoting

import (
	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

// refuse deals with requests that cannot reach the upstream.
func (l *link) refuse(run []byte) {
	_, _ = filter(run, func(f codec.Frame, h codec.Head) codec.Frame { // their headers have been read before
		if h.IsReply() {
			l.gateway.Counters.LostReplies.Add(1)
			return nil
		}
		r := &request{note: l.waiting.remove(h.Opaque), frame: f}
		r.head = h
		r.kind = l.role.kindOf(h.Code)
		if r.kind != wire.Send || !l.holdAfterAll(r) {
			l.answerOutage(r.note)
		}
		return nil
	})
}

// holdAfterAll takes over a delayed send that was left to the broker, and reports whether it did.
func (l *link) holdAfterAll(r *request) bool {
	if !r.decode() {
		return false
	}
	if r.head.IsOneWay() { // no note of its caller was kept
		caller, err := l.gateway.Identify(l.signatureOf(r.cmd))
		if err != nil {
			return false
		}
		r.Caller = caller
	}
	return l.divertSend(r, true)
}

// answerOutage says only what is safe to say in a broker's place; see [wire.Kind.IsRetried].
// To all else the client gets silence, as it would from the broker.
func (l *link) answerOutage(n note) {
	l.gateway.Counters.Outage.Add(1)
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
	if l.gateway.Draining() {
		return
	}
	l.p.cfg.Logger.Warn("cannot reach the upstream for a client, which stays connected",
		"broker", l.role.broker.Name, "id", l.role.broker.ID, "addr", l.addr, "error", err)
}
