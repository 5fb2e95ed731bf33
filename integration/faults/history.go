package faults

import (
	"fmt"
	"slices"
)

// clockDoubt is the most by which a replica can be unsure of Redis's clock, in
// milliseconds: more than the time-out of the call that reads it.
const clockDoubt = 3000

// history is what happened in a scenario. Times are in epoch milliseconds.
type history struct {
	sends   map[string]*send    // by key
	records []record            // each queue's in the broker's order
	flights map[string][]flight // by the last digits of the id, in the order of claiming
	outages []outage
	// troubles each last from a fault until all has recovered.
	troubles []span
	hangs    []hang
	// forgetful says that the store does not remember flights over a crash.
	forgetful bool
}

// send is a message, and what its producer was told.
type send struct {
	queue     int32
	pinned    bool   // it has a sharding key
	revocable bool   // its account is revoked for a time
	via       int    // the replica
	wait      int64  // the delay, if it was relative
	due       int64  // at the earliest: a relative delay counts from when it was sent
	sent      int64  // when
	acked     int64  // when, or 0
	id        string // if it was acknowledged as held
	cancelled int64  // when a cancel was confirmed, or 0
	warned    bool   // the confirmation said that a broker may have it already
	failed    span   // a cancel that was neither confirmed nor too late
	wrong     string // an answer that it should never have got
}

// record is a message as the broker stored it.
type record struct {
	key    string
	queue  int32
	level  string // empty, like id and due, if it was due on arrival and so never held
	id     string
	due    int64 // as tminus states it
	stored int64
	intact bool
	// rerouted says that the second broker has it, and not the one that it was sent to.
	rerouted bool
}

type rule string

const (
	lost       rule = "lost"
	early      rule = "early"
	postponed  rule = "given too late a due time"
	cancelled  rule = "delivered though cancelled"
	repeated   rule = "repeated"
	outOfOrder rule = "out of order"
	altered    rule = "altered"
	refused    rule = "wrongly refused"
	heldUp     rule = "not rerouted in time"
)

// verdict has, for each rule that was broken, a line about every instance.
type verdict map[rule][]string

func (v verdict) add(r rule, format string, args ...any) {
	v[r] = append(v[r], fmt.Sprintf(format, args...))
}

func (h *history) check() verdict {
	type lane struct {
		queue    int32
		level    string
		rerouted bool
	}
	v := verdict{}
	lanes := map[lane][]record{}
	firsts := map[string]record{}
	repeats := newExcuses(h)
	for _, r := range h.records {
		s := h.sends[r.key]
		first, seen := firsts[r.key]
		if !seen {
			firsts[r.key] = r
		}
		if s == nil || !r.intact || r.queue != s.queue || s.id != "" && r.id != s.id || seen && first.id != r.id {
			v.add(altered, "%+v was sent as %+v", r, s)
			continue
		}
		if r.rerouted && s.pinned {
			v.add(altered, "%s has a sharding key, and was rerouted", r.key)
		}
		if !s.revocable && h.wasSentAgain(r, parked) {
			v.add(refused, "%s was parked, though its account was never revoked", r.key)
		}
		if h.followsSettlement(r) && !h.outlastedHang(r) || seen && !repeats.spendOn(r) {
			v.add(repeated, "%s on queue %d, stored at %d and %d, with flights %+v", r.key, r.queue, first.stored,
				r.stored, h.flightsOf(r))
		} else if !seen && r.id != "" {
			l := lane{r.queue, r.level, r.rerouted}
			lanes[l] = append(lanes[l], r)
		}
		h.checkTimes(s, r, v)
		if s.cancelled != 0 && !h.mayOutliveCancel(s, r) {
			v.add(cancelled, "%s, cancelled at %d (with a note: %t) and stored at %d, with flights %+v",
				r.key, s.cancelled, s.warned, r.stored, h.flightsOf(r))
		}
	}
	for key, s := range h.sends {
		if _, seen := firsts[key]; !seen && h.owes(s) {
			v.add(lost, "%s: %+v", key, *s)
		}
		if s.wrong != "" {
			v.add(refused, "%s: %s", key, s.wrong)
		}
	}
	for id, flights := range h.flights {
		if i := slices.IndexFunc(flights, flight.isSettled); i >= 0 && i < len(flights)-1 {
			v.add(repeated, "%s was claimed once it was settled, with flights %+v", id, flights)
		}
	}
	for _, records := range lanes {
		h.checkOrder(records, v)
	}
	for key, waited := range h.rerouteTimes() {
		if waited > rerouteBound {
			v.add(heldUp, "%s waited %d ms: %+v", key, waited, *h.sends[key])
		}
	}
	return v
}

// mayOutliveCancel reports whether a cancelled message may be at the broker all the same. The
// answer must have said so, and the send must have begun before it and lost its answer in a fault.
func (h *history) mayOutliveCancel(s *send, r record) bool {
	claimedSince := slices.ContainsFunc(h.flightsOf(r), func(f flight) bool { return f.claimed > s.cancelled })
	sentBefore := r.stored <= s.cancelled || h.outlastedHang(r) && !claimedSince
	return s.warned && sentBefore && h.mayHaveForgotten(r)
}

// owes reports whether the message must arrive. A cancel that failed may have taken
// effect all the same, but only if it met a fault or stalled.
func (h *history) owes(s *send) bool {
	doubtful := s.failed.to-s.failed.from >= stallTime ||
		slices.ContainsFunc(h.troubles, func(t span) bool { return t.from <= s.failed.to && s.failed.from <= t.to })
	return s.acked != 0 && s.cancelled == 0 && !doubtful
}

// checkTimes also holds the stated due time to what the producer asked for. That
// shows a wrong clock even where a slow release hides it.
func (h *history) checkTimes(s *send, r record, v verdict) {
	switch {
	case r.stored < max(s.due, r.due):
		v.add(early, "%s by %d ms", r.key, max(s.due, r.due)-r.stored)
	case r.id == "":
	case r.due < s.due:
		v.add(early, "%s was made due %d ms too soon by replica %d", r.key, s.due-r.due, s.via)
	case h.wasSentAgain(r, parked): // a retry makes it due at that moment
	case s.wait == 0 && r.due > s.due, s.wait != 0 && s.acked != 0 && r.due > s.acked+s.wait+clockDoubt:
		v.add(postponed, "%s (%+v) was made due at %d", r.key, *s, r.due)
	}
}

// checkOrder finds first deliveries that were overtaken by one that fell due when they were already held.
func (h *history) checkOrder(lane []record, v verdict) {
	for i, r := range lane {
		s := h.sends[r.key]
		if !h.owes(s) { // an unconfirmed cancel can hide one, until a crash undoes it
			continue
		}
		if h.wasSentAgain(r, parked) || h.wasSentAgain(r, kept) { // its lane went on without it
			continue
		}
		for j := i - 1; j >= 0 && lane[j].stored >= s.due; j-- {
			ahead, other := lane[j], h.sends[lane[j].key]
			// Order of arrival is promised for one replica, and known once a send has been answered.
			arrivedFirst := s.via == other.via && s.acked < other.sent
			sameWait := s.wait != 0 && s.wait == other.wait
			if s.acked < ahead.due && (r.due < ahead.due || arrivedFirst && (r.due == ahead.due || sameWait)) {
				v.add(outOfOrder, "%+v (%+v) came after %+v (%+v)", r, *s, ahead, *other)
				break
			}
		}
	}
}
