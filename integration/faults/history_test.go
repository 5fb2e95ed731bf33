package faults

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/tminus-mq/tminus/delay"
)

// deliver adds a record of a message and its flight on replica 0, and the send too if it is new.
func (h *history) deliver(key string, due, stored int64) *send {
	if h.sends[key] == nil {
		h.sends[key] = &send{due: due, sent: 1, acked: 2, id: key}
	}
	h.records = append(h.records, record{key: key, level: "1", id: key, due: due, stored: stored, intact: true})
	h.flights[key] = append(h.flights[key], flight{claimed: stored - 1, ended: stored + 10, end: settled})
	return h.sends[key]
}

func TestTheCheckerJudgesHistories(t *testing.T) {
	type edit = func(*history)
	crash, brokerDown := outage{205, 260, 0, unsettled}, outage{205, 260, everyReplica, returned}
	// again has the flight of "b", from 200 to 211, end in some way, and delivers it again.
	again := func(end ending, times int, outages ...outage) edit {
		return func(h *history) {
			h.flights["b"][0].end, h.outages = end, outages
			for i := range int64(times) {
				h.deliver("b", 200, 300+20*i)
			}
		}
	}
	cancel := func(at int64, forgetful bool, before edit) edit {
		return func(h *history) {
			before(h)
			h.sends["b"].cancelled = at
			h.sends["b"].warned = true
			h.forgetful = forgetful
		}
	}
	withoutNote := func(before edit) edit {
		return func(h *history) {
			cancel(250, false, before)(h)
			h.sends["b"].warned = false
		}
	}
	wholeFlight := func(n int) edit {
		return func(h *history) {
			h.outages = []outage{{305, 360, 0, unsettled}}
			for _, stored := range []int64{301, 400} {
				for i := range n {
					key := fmt.Sprint("c", i)
					h.deliver(key, 300, stored)
					h.flights[key][0].end = unsettled
				}
			}
		}
	}
	// storedLate has the first of two flights end at some time, and a record follow the second.
	storedLate := func(ended int64) edit {
		return func(h *history) {
			again(unsettled, 1, crash)(h)
			h.flights["b"][0].ended, h.records[1].stored, h.records[2].stored = ended, 300, 400
		}
	}
	stalled := func(stalls ...span) edit {
		return func(h *history) { again(unsettled, 1)(h); h.noteStalls(0, stalls) }
	}
	// missing loses "a", whose cancel failed, and has a fault from 40 to 60.
	missing := func(failed span) edit {
		return func(h *history) { h.records, h.sends["a"].failed, h.troubles = h.records[1:], failed, []span{{40, 60}} }
	}
	// behind delivers "c" after "b", which was sent at 50.
	behind := func(due int64, change func(b, c *send)) edit {
		return func(h *history) {
			h.sends["b"].sent, h.sends["b"].acked = 50, 60
			change(h.sends["b"], h.deliver("c", due, 210))
		}
	}
	// relative has "c" sent at 1 and acknowledged at 2 with a delay of 300, and made due at some time.
	relative := func(due int64) edit {
		return func(h *history) { s := h.deliver("c", due, 40_000); s.wait, s.due = 300, 301 }
	}
	for name, c := range map[string]struct {
		edit edit
		want rule
	}{
		"sound":   {func(*history) {}, ""},
		"missing": {func(h *history) { h.records = h.records[1:] }, lost},
		"missing, unacknowledged": {func(h *history) {
			h.records, h.sends["a"].acked = h.records[1:], 0
		}, ""},
		"missing, cancelled": {func(h *history) {
			h.records, h.sends["a"].cancelled = h.records[1:], 50
		}, ""},
		"missing, a cancel failed in a fault": {missing(span{55, 65}), ""},
		"missing, a cancel stalled":           {missing(span{70, 1070}), ""},
		"missing, a cancel failed in calm":    {missing(span{70, 80}), lost},
		"under another id":                    {func(h *history) { h.records[0].id = "other" }, altered},
		"with another body":                   {func(h *history) { h.records[0].intact = false }, altered},
		"refused for good":                    {func(h *history) { h.sends["a"].wrong = "code 13" }, refused},

		"a millisecond early":            {func(h *history) { h.records[0].stored = 99 }, early},
		"a time that was moved":          {func(h *history) { h.records[1].due++ }, postponed},
		"a delay by a true clock":        {relative(302), ""},
		"a delay by a clock that lags":   {relative(300), early},
		"a delay by a clock that is off": {relative(30_301), postponed},

		"cancelled":                          {cancel(250, true, again(settled, 0, crash)), cancelled},
		"cancelled once sent, unanswered":    {cancel(250, false, again(returned, 0, brokerDown)), ""},
		"cancelled once sent, and forgotten": {cancel(250, true, again(unsettled, 0, crash)), ""},
		"cancelled in a remembered flight":   {cancel(250, false, again(unsettled, 0, crash)), cancelled},
		"cancelled once sent, with no note":  {withoutNote(again(returned, 0, brokerDown)), cancelled},
		"sent once cancelled":                {cancel(250, true, again(unsettled, 1, crash)), cancelled},

		"overtaken":                      {behind(150, func(_, _ *send) {}), outOfOrder},
		"overtaken before its ack":       {behind(150, func(_, c *send) { c.acked = 205 }), ""},
		"overtaken in a tie":             {behind(200, func(_, _ *send) {}), outOfOrder},
		"a tie of sends that overlapped": {behind(200, func(_, c *send) { c.acked = 55 }), ""},
		"a tie across replicas":          {behind(200, func(_, c *send) { c.via = 1 }), ""},
		"overtaken with the same delay": {
			behind(205, func(b, c *send) { b.wait, c.wait, c.due = 150, 150, 151 }), outOfOrder,
		},
		"overtaken with a shorter delay": {behind(205, func(b, c *send) { b.wait, c.wait, c.due = 150, 200, 201 }), ""},

		"twice without a fault":                 {again(unsettled, 1), repeated},
		"twice around a crash":                  {again(unsettled, 1, crash), ""},
		"three times around a crash":            {again(unsettled, 2, crash), repeated},
		"twice, though settled":                 {again(settled, 1, crash, brokerDown), repeated},
		"twice around another replica's crash":  {again(unsettled, 1, outage{205, 260, 1, unsettled}), repeated},
		"twice just after a crash":              {again(unsettled, 1, outage{150, 199, 0, unsettled}), repeated},
		"twice just before a crash":             {again(unsettled, 1, outage{212, 260, 0, unsettled}), repeated},
		"twice, unanswered by a dead broker":    {again(returned, 1, brokerDown), ""},
		"twice, unanswered by a sound broker":   {again(returned, 1, crash), repeated},
		"twice, unsettled for want of a broker": {again(unsettled, 1, brokerDown), repeated},
		"twice from one claim": {func(h *history) {
			again(unsettled, 0, crash)(h)
			h.records = append(h.records, h.records[1])
		}, repeated},
		"twice, and a crash after both": {func(h *history) {
			again(unsettled, 1, outage{350, 360, 0, unsettled})(h)
			h.flights["b"][0].ended = 0
		}, repeated},
		"again once settled, after a crash that sent nothing": {func(h *history) {
			again(unsettled, 2, crash)(h)
			h.records = slices.Delete(h.records, 1, 2)
		}, repeated},
		"claimed once settled, and not sent": {func(h *history) {
			again(settled, 1)(h)
			h.records = h.records[:2]
		}, repeated},
		"stored once settled, with no flight open":   {storedLate(0), repeated},
		"stored once settled, by a leader that woke": {storedLate(405), ""},
		"twice around a short stall":                 {stalled(span{205, 2204}), repeated},
		"twice around a call's time-out":             {stalled(span{205, 2205}), ""},
		"twice around a lease of short stalls":       {stalled(span{2700, 4205}, span{205, 1800}), ""},
		"twice around short stalls far apart":        {stalled(span{205, 1800}, span{3000, 4500}), repeated},
		"a whole flight twice":                       {wholeFlight(delay.QueueFlight), ""},
		"more than a flight twice":                   {wholeFlight(delay.QueueFlight + 1), repeated},
	} {
		expectVerdict(t, name, c.edit, c.want)
	}
}

// expectVerdict edits a sound history of "a" and "b", and wants it to break that rule alone, or none.
func expectVerdict(t *testing.T, name string, edit func(*history), broken rule) {
	t.Helper()
	h := &history{sends: map[string]*send{}, flights: map[string][]flight{}}
	h.deliver("a", 100, 100)
	h.deliver("b", 200, 201)
	edit(h)
	want := slices.DeleteFunc([]rule{broken}, func(r rule) bool { return r == "" })
	if got := h.check(); !slices.Equal(slices.Collect(maps.Keys(got)), want) {
		t.Errorf("%s: got %v, want %q", name, got, want)
	}
}

func TestTheCheckerJudgesAHungBroker(t *testing.T) {
	const thaw = 50_000
	// hung has the flight of "b" end unanswered, and the broker store it when it wakes.
	hung := func(h *history) *send {
		h.hangs = []hang{{span: span{150, thaw}, paused: 45_000}}
		h.outages = []outage{{150, thaw, everyReplica, returned}}
		h.flights["b"][0] = flight{claimed: 200, ended: 10_200, end: returned}
		h.records[1].stored = thaw + 1
		return h.sends["b"]
	}
	reroute := func(h *history, at int64) *send {
		hung(h)
		s := h.deliver("b", 200, at)
		h.records[2].rerouted = true
		return s
	}
	cancel := func(h *history, warned bool) {
		s := hung(h)
		s.cancelled = 46_000
		s.warned = warned
	}
	for name, c := range map[string]struct {
		edit func(*history)
		want rule
	}{
		"rerouted in time":             {func(h *history) { reroute(h, 200+rerouteBound) }, ""},
		"rerouted late":                {func(h *history) { reroute(h, 201+rerouteBound) }, heldUp},
		"never rerouted":               {func(h *history) { hung(h) }, heldUp},
		"waiting, with a sharding key": {func(h *history) { hung(h).pinned = true }, ""},
		"rerouted with a sharding key": {func(h *history) { reroute(h, 15_000).pinned = true }, altered},
		"rerouted, and stored later by a broker that was not waking": {func(h *history) {
			reroute(h, 15_000)
			h.records[1].stored = thaw - 1
		}, repeated},
		"cancelled with a note": {func(h *history) { cancel(h, true) }, ""},
		"cancelled with none":   {func(h *history) { cancel(h, false) }, cancelled},
		"claimed after a cancel with a note": {func(h *history) {
			cancel(h, true)
			h.flights["b"] = append(h.flights["b"], flight{claimed: 47_000, ended: 57_000, end: returned})
		}, cancelled},
	} {
		expectVerdict(t, name, c.edit, c.want)
	}
}

func TestTheCheckerJudgesWhatIsSentAgain(t *testing.T) {
	// late has a first flight of "a" end in some way with nothing stored, and delivers it after "b".
	late := func(h *history, end ending, due int64) *send {
		h.flights["a"][0].end = end
		h.records = h.records[1:]
		return h.deliver("a", due, 500)
	}
	// twice has the slave get "b" without confirming it, and the old master die at some time.
	twice := func(h *history, died int64) {
		h.flights["b"][0].end = kept
		h.outages = []outage{{0, died, everyReplica, kept}}
		h.deliver("b", 200, 500)
	}
	for name, c := range map[string]struct {
		edit func(*history)
		want rule
	}{
		"a copy, behind later messages":   {func(h *history) { late(h, kept, 100) }, ""},
		"no copy, behind later messages":  {func(h *history) { late(h, returned, 100) }, outOfOrder},
		"a copy with a new due time":      {func(h *history) { late(h, kept, 450) }, postponed},
		"a copy that the old master took": {func(h *history) { twice(h, 300) }, ""},
		"a copy that the new master took": {func(h *history) { twice(h, 150) }, repeated},
		"parked and retried":              {func(h *history) { late(h, parked, 450).revocable = true }, ""},
		"parked, of a good account":       {func(h *history) { late(h, parked, 450) }, refused},
	} {
		expectVerdict(t, name, c.edit, c.want)
	}
}
