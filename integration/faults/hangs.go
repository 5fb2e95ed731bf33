package faults

import (
	"math"
	"slices"
)

// rerouteBound is how long a message without a sharding key may wait for a hung broker, in
// milliseconds. It is 10 s without an answer, 2 s of --reroute-after, and the rest for a busy machine.
const rerouteBound = 30_000

// hang is a time in which the first of two brokers was frozen.
type hang struct {
	span
	// paused is when an operator paused the topic, which also stops rerouting.
	paused int64
}

// covers reports whether a message that began to wait at that time had all of rerouteBound in which to be rerouted.
func (g hang) covers(since int64) bool { return g.from <= since && since+rerouteBound <= g.paused }

// rerouteTimes returns, by key, how long each message waited that a hang obliged tminus to reroute.
// One that never arrived is left to the rule for what is lost.
func (h *history) rerouteTimes() map[string]int64 {
	times := map[string]int64{}
	for _, r := range h.records {
		s := h.sends[r.key]
		if s == nil || s.id == "" || s.pinned || !h.owes(s) {
			continue
		}
		since := max(r.due, s.acked)
		if !slices.ContainsFunc(h.hangs, func(g hang) bool { return g.covers(since) }) {
			continue
		}
		if _, seen := times[r.key]; !seen {
			times[r.key] = math.MaxInt64
		}
		times[r.key] = min(times[r.key], r.stored-since)
	}
	return times
}

// outlastedHang reports whether a record can be a send that tminus gave up on while the broker
// was frozen. Such a send waits in the broker's socket, and is stored when the broker wakes.
func (h *history) outlastedHang(r record) bool {
	for _, g := range h.hangs {
		unanswered := func(f flight) bool { return f.end == returned && f.claimed <= g.to && g.from <= f.ended }
		if !r.rerouted && r.stored >= g.to && slices.ContainsFunc(h.flightsOf(r), unanswered) {
			return true
		}
	}
	return false
}
