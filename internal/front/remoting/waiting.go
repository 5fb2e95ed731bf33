package remoting

import (
	"fmt"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// forgetAfter is far beyond any client's time-out, and the longest long poll.
	forgetAfter = 2 * time.Minute
	waitingCost = 256
)

// note is what must be remembered of a request to treat its reply, which does not
// say what it answers. Beyond 128 bytes, a map would allocate for each.
type note struct {
	gateway.Admission

	head codec.Head
	kind wire.Kind
	// answered says that the client has been answered in the broker's place, so the broker's reply is dropped.
	answered bool

	transactionID string // to be added
	sent          uint32 // epoch seconds
	repeats       int32  // earlier requests in flight under the same opaque, which no real client has
}

// repeatable reports whether asking again brings the same messages. A pop's are hidden
// for a while, and come back as retries.
func (n note) repeatable() bool { return n.kind == wire.Pull && n.head.Code != codec.PopMessage }

// waiting is the requests that are upstream and whose replies matter. With ACL, all do.
type waiting struct {
	*session
	requests map[int32]note
	pulls    map[int32]codec.Frame // see [session.keepPull]
	sends    int                   // how many of the requests are sends
	swept    time.Time
}

func (w *waiting) add(n note) {
	matters := n.kind.IsRetried() || n.kind == wire.Query || n.kind == wire.Heartbeat ||
		n.head.Code == codec.GetConsumerList ||
		n.Renaming != compat.Renaming{} && compat.ReplyHasNames(n.head.Code)
	if w.isOneWaySend(n.head) {
		w.link.oneWays.seen = true
	}
	guarded := w.gateway.IsGuarded()
	if !matters && !guarded || n.head.IsOneWay() || w.gone {
		return
	}
	earlier, twice := w.requests[n.head.Opaque]
	if twice && guarded { // one's reply could pass for the other's, unchecked
		w.client.Close(fmt.Errorf("%w request: opaque %d is in use by an earlier one",
			codec.ErrMalformed, n.head.Opaque))
		return
	}
	if w.requests == nil {
		w.requests = map[int32]note{}
	}
	if twice {
		w.forget(n.head.Opaque)
		n.repeats = earlier.repeats + 1
	}
	n.sent = uint32(w.now.Unix())
	w.requests[n.head.Opaque] = n
	w.count(n.kind, 1)
}

// remove takes one request off, and returns its note, or a zero one.
func (w *waiting) remove(id int32) note {
	if n := w.requests[id]; n.repeats > 0 {
		n.repeats--
		w.requests[id] = n
		return n
	}
	return w.forget(id)
}

func (w *waiting) forget(id int32) note {
	n, ok := w.requests[id]
	if ok {
		delete(w.requests, id)
		w.takePull(id)
		w.count(n.kind, -1)
	}
	return n
}

func (w *waiting) count(k wire.Kind, n int) {
	w.client.Charge(n * waitingCost)
	if k == wire.Send {
		w.sends += n
	}
}

func (w *waiting) drain(visit func(note)) {
	for id := range w.requests {
		visit(w.forget(id))
	}
	w.requests = nil
}

// endPolls answers the pulls that wait, for a stop. After "nothing new", their clients would ask again at once,
// on the connection that is closing.
func (w *waiting) endPolls() {
	for id, n := range w.requests {
		if n.kind != wire.Pull {
			continue
		}
		w.answerError(n.head, w.gateway.RefuseForStop())
		n.kind = wire.Other
		n.answered = true
		w.requests[id] = n
	}
}

func (w *waiting) expire() {
	if w.now.Sub(w.swept) < forgetAfter/4 {
		return
	}
	w.swept = w.now
	for id, r := range w.requests {
		if w.now.Sub(time.Unix(int64(r.sent), 0)) > forgetAfter {
			w.forget(id)
		}
	}
}
