package proxy

import "github.com/tminus-mq/tminus/codec"

// refuse deals with requests that cannot reach the upstream.
func (l *link) refuse(run []byte) {
	_, _ = filter(run, func(f codec.Frame, h codec.Head) codec.Frame { // their headers have been read before
		if h.IsReply() {
			return nil
		}
		l.waiting.take(h.Opaque)
		// A delay that was left to the broker can still be held here.
		if k := l.role.kindOf(h.Code); k != send || !l.divertSend(f, true) {
			l.answerOutage(h, k)
		}
		return nil
	})
}

// answerOutage says only what is safe to say in a broker's place; see [kind.retried].
// To all else the client gets silence, as it would from the broker.
func (l *link) answerOutage(h codec.Head, k kind) {
	l.p.outage.Add(1)
	switch {
	case !l.role.isBroker():
		l.answer(h, codec.ServiceNotAvailable, "tminus cannot reach a name server; try again")
	case k.retried():
		l.answer(h, codec.ServiceNotAvailable, "tminus cannot reach broker "+l.role.broker.Name+"; try again")
	case k == heartbeat:
		l.answer(h, codec.Success, "")
	}
}

func (l *link) logOutage(err error) {
	if l.p.draining.Load() {
		return
	}
	l.p.outageLog.Do(func() {
		l.p.cfg.Logger.Warn("cannot reach the upstream for a client, which stays connected",
			"broker", l.role.broker.Name, "id", l.role.broker.ID, "addr", l.addr, "error", err)
	})
}
