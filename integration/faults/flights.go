package faults

import (
	"cmp"
	"math"
	"slices"

	"github.com/tminus-mq/tminus/delay"
)

// flight is one claim of one message, as the replica's store saw it.
type flight struct {
	replica int
	claimed int64
	ended   int64 // or 0, if the store never said
	end     ending
}

type ending string

const (
	// settled is a delivery that the store confirmed. No fault excuses another after it.
	settled ending = "settled"
	// unsettled is a flight that lost its process or its lease.
	unsettled ending = "unsettled"
	// returned is a flight that the broker did not confirm.
	returned ending = "returned"
	// kept is a flight that a master stored and its slave did not confirm, so that tminus kept a copy.
	kept ending = "kept"
	// parked is a flight that the broker refused for good.
	parked ending = "parked"
)

type span struct{ from, to int64 }

const everyReplica = -1

// outage is a time in which some flights may end in one way.
type outage struct {
	start, end int64
	replica    int
	leaves     ending
}

// flightsOf goes by the last 16 digits of an id, which are the store's own.
func (h *history) flightsOf(r record) []flight { return h.flights[r.id[max(len(r.id)-16, 0):]] }

// cut reports whether the outage explains how the i-th of a message's flights ended.
func (o outage) cut(flights []flight, i int) bool {
	f, over := flights[i], int64(math.MaxInt64)
	if f.ended != 0 {
		over = f.ended
	}
	if i+1 < len(flights) {
		over = min(over, flights[i+1].claimed)
	}
	return f.end == o.leaves && (o.replica == everyReplica || o.replica == f.replica) && o.start <= over &&
		f.claimed <= o.end
}

// mayHaveForgotten reports whether the broker could have the message while tminus took
// it to be waiting.
func (h *history) mayHaveForgotten(r record) bool {
	flights := h.flightsOf(r)
	for i, f := range flights {
		waitsAgain := f.end == returned || f.end == kept || h.forgetful
		if waitsAgain && slices.ContainsFunc(h.outages, func(o outage) bool { return o.cut(flights, i) }) {
			return true
		}
	}
	return false
}

// wasSentAgain reports whether a flight of the message ended in that way, and another followed.
func (h *history) wasSentAgain(r record, after ending) bool {
	flights := h.flightsOf(r)
	i := slices.IndexFunc(flights, func(f flight) bool { return f.end == after })
	return i >= 0 && i+1 < len(flights)
}

// excuses allows a message one repeat for each flight that an outage cut and another
// followed, and a queue [delay.QueueFlight] for each outage.
type excuses struct {
	*history
	next  map[string]int // by key: the first flight that has not been spent
	spent map[allowance]int
}

type allowance struct {
	outage int
	queue  int32
}

func newExcuses(h *history) excuses {
	return excuses{history: h, next: map[string]int{}, spent: map[allowance]int{}}
}

func (e excuses) spendOn(repeat record) bool {
	flights := e.flightsOf(repeat)
	for i := e.next[repeat.key]; i < len(flights)-1; i++ {
		for n, o := range e.outages {
			if a := (allowance{n, repeat.queue}); o.cut(flights, i) && e.spent[a] < delay.QueueFlight {
				e.spent[a]++
				e.next[repeat.key] = i + 1
				return true
			}
		}
	}
	return false
}

// followsSettlement reports whether a record was stored after the store had confirmed
// its delivery. Only a flight that was still open, as a frozen leader's is, may do that.
func (h *history) followsSettlement(r record) bool {
	flights := h.flightsOf(r)
	i := slices.IndexFunc(flights, flight.isSettled)
	return i >= 0 && !slices.ContainsFunc(flights[:i+1], func(f flight) bool { return r.stored <= f.ended })
}

func (f flight) isSettled() bool { return f.end == settled }

// noteOutage joins it to one that it overlaps, so that one event gives one allowance of repeats.
func (h *history) noteOutage(o outage) {
	for i := range h.outages {
		known := &h.outages[i]
		if known.leaves == o.leaves && (known.replica == o.replica || known.replica == everyReplica) &&
			known.start <= o.end && o.start <= known.end {
			known.start = min(known.start, o.start)
			known.end = max(known.end, o.end)
			return
		}
	}
	h.outages = append(h.outages, o)
}

// These are in milliseconds, and restate the product's.
const (
	// stallTime is the least delay that counts as a stall, and the pause between two renewals of a lease.
	stallTime   = 1000
	callTimeout = 2000
	// usableLease is a lease, less the margin in which its leader sends nothing.
	usableLease = 4000
)

// noteStalls makes outages of those of a replica's stalls that can time a call out,
// or that follow one another for long enough to lose a lease.
func (h *history) noteStalls(replica int, stalls []span) {
	slices.SortFunc(stalls, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var run span
	for i, s := range stalls {
		if i == 0 || s.from > run.to+stallTime {
			run = s
		}
		run.to = max(run.to, s.to)
		if s.to-s.from >= callTimeout || run.to-run.from >= usableLease {
			h.noteOutage(outage{run.from, run.to, replica, unsettled})
		}
	}
}
