package faults

import (
	"fmt"
	"slices"

	"github.com/tminus-mq/tminus/delay"
)

// aftermath is how long after a fault has ended its repeats may still arrive, in
// milliseconds: a lease, and then a back-off.
const aftermath = 10_000

// history is what happened in a scenario. Times are in epoch milliseconds.
type history struct {
	sends   map[string]*send // by key
	records []record         // each queue's in the broker's order
	faults  []span           // those that may cause repeats
	// forgetful says that tminus could lose track of a send that the broker had
	// stored. A cancel then promises only that there will be no further one.
	forgetful bool
}

// send is a message, and what its producer was told.
type send struct {
	queue     int32
	due       int64
	acked     int64  // when, or 0
	id        string // if it was acknowledged as held
	cancelled int64  // when a cancel was confirmed, or 0
	doubtful  bool   // a cancel may have taken effect unconfirmed
	wrong     string // an answer that it should never have got
}

// record is a message as the broker stored it.
type record struct {
	key    string
	queue  int32
	level  string // empty, like id, if it was due on arrival and so never held
	id     string
	stored int64
	intact bool
}

type span struct{ start, end int64 }

type rule string

const (
	lost       rule = "lost"
	early      rule = "early"
	cancelled  rule = "delivered though cancelled"
	repeated   rule = "repeated"
	outOfOrder rule = "out of order"
	altered    rule = "altered"
	refused    rule = "wrongly refused"
)

// verdict has, for each rule that was broken, a line about every instance.
type verdict map[rule][]string

func (v verdict) add(r rule, format string, args ...any) {
	v[r] = append(v[r], fmt.Sprintf(format, args...))
}

func (h *history) check() verdict {
	type lane struct {
		queue int32
		level string
	}
	v, lanes, ids := verdict{}, map[lane][]record{}, map[string]string{}
	for _, r := range h.records {
		s := h.sends[r.key]
		id, seen := ids[r.key]
		if ids[r.key] = r.id; s == nil || !r.intact || r.queue != s.queue || s.id != "" && r.id != s.id || seen && id != r.id {
			v.add(altered, "%+v was sent as %+v", r, s)
			continue
		}
		if r.id == "" && seen {
			v.add(repeated, "%s, which was never held", r.key)
		} else if r.id != "" {
			lanes[lane{r.queue, r.level}] = append(lanes[lane{r.queue, r.level}], r)
		}
		if r.stored < s.due {
			v.add(early, "%s by %d ms", r.key, s.due-r.stored)
		}
		if s.cancelled != 0 && (!h.forgetful || r.stored > s.cancelled) {
			v.add(cancelled, "%s, cancelled at %d and stored at %d", r.key, s.cancelled, r.stored)
		}
	}
	for key, s := range h.sends {
		if _, seen := ids[key]; !seen && s.owed() {
			v.add(lost, "%s: %+v", key, *s)
		}
		if s.wrong != "" {
			v.add(refused, "%s: %s", key, s.wrong)
		}
	}
	spent := map[allowance]int{}
	for _, records := range lanes {
		h.checkOrder(records, v)
		h.checkRepeats(records, spent, v)
	}
	return v
}

// owed reports whether the message must arrive.
func (s *send) owed() bool { return s.acked != 0 && s.cancelled == 0 && !s.doubtful }

// checkOrder finds messages that were overtaken by one that fell due when they were already held.
func (h *history) checkOrder(lane []record, v verdict) {
	seen := map[string]bool{}
	var furthest record
	for _, r := range lane {
		if seen[r.key] {
			continue
		}
		seen[r.key] = true
		s, ahead := h.sends[r.key], h.sends[furthest.key]
		// The last 16 digits of an id order the messages of one millisecond.
		if ahead == nil || s.due > ahead.due || s.due == ahead.due && tail(r.id) > tail(furthest.id) {
			furthest = r
		} else if s.owed() && s.acked < ahead.due { // an unconfirmed cancel can hide one, until a crash undoes it
			v.add(outOfOrder, "%s (%+v) came after %s (%+v)", r.key, *s, furthest.key, *ahead)
		}
	}
}

func tail(id string) string { return id[max(len(id)-16, 0):] }

// allowance is one fault's repeats on one queue.
type allowance struct {
	fault int
	queue int32
}

// checkRepeats wants for every repeat a fault that struck while the message was in flight.
func (h *history) checkRepeats(lane []record, spent map[allowance]int, v verdict) {
	latest := map[string]int{}
	for i, r := range lane {
		before, isRepeat := latest[r.key]
		if latest[r.key] = i; !isRepeat {
			continue
		}
		// A lane records one batch's outcome before it sends the next, and what
		// fell due after this message was stored cannot have been in its batch.
		stored, settled := lane[before].stored, r.stored
		if j := slices.IndexFunc(lane[before:i], func(later record) bool { return h.sends[later.key].due > stored }); j >= 0 {
			settled = lane[before+j].stored
		}
		excused := false
		for n, f := range h.faults {
			a := allowance{n, r.queue}
			if excused = f.start <= settled && stored <= f.end+aftermath && spent[a] < delay.QueueFlight; excused {
				spent[a]++
				break
			}
		}
		if !excused {
			v.add(repeated, "%s on queue %d, stored at %d and %d", r.key, r.queue, stored, r.stored)
		}
	}
}
