package proxy

import (
	"time"

	"github.com/tminus-mq/tminus/codec"
)

const (
	// forgetAfter is far beyond any client's time-out, and the longest long poll.
	forgetAfter = 2 * time.Minute
	waitingCost = 128
)

// waiting is the requests that are upstream and whose replies matter: a reply does
// not say what it answers.
type waiting struct {
	*session
	requests map[int32]request
	swept    time.Time
}

type request struct {
	head codec.Head
	kind kind
	sent time.Time
}

func (w *waiting) add(h codec.Head, k kind) {
	if h.IsOneWay() || w.gone || !k.retried() && k != query && k != heartbeat {
		return
	}
	if w.requests == nil {
		w.requests = map[int32]request{}
	}
	w.take(h.Opaque)
	w.requests[h.Opaque] = request{head: h, kind: k, sent: w.now}
	w.count(k, 1)
}

// take returns the kind of a request, and forgets it.
func (w *waiting) take(id int32) kind {
	r, ok := w.requests[id]
	if ok {
		delete(w.requests, id)
		w.count(r.kind, -1)
	}
	return r.kind
}

func (w *waiting) count(k kind, n int) {
	w.client.Charge(n * waitingCost)
	if k == send {
		w.p.owed.Add(int64(n))
	}
}

func (w *waiting) drain(visit func(codec.Head, kind)) {
	for id, r := range w.requests {
		visit(r.head, w.take(id))
	}
	w.requests = nil
}

func (w *waiting) expire() {
	if w.now.Sub(w.swept) < forgetAfter/4 {
		return
	}
	w.swept = w.now
	for id, r := range w.requests {
		if w.now.Sub(r.sent) > forgetAfter {
			w.take(id)
		}
	}
}
