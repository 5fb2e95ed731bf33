package faults

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/tminus-mq/tminus/delay"
)

// deliver adds a record of a message, and the send too if it is new.
func (h *history) deliver(key string, due, stored int64) {
	if h.sends[key] == nil {
		h.sends[key] = &send{due: due, acked: 1, id: "id-" + key}
	}
	h.records = append(h.records, record{key: key, level: "1", id: "id-" + key, stored: stored, intact: true})
}

func TestTheCheckerJudgesHistories(t *testing.T) {
	flight := func(n int) func(*history) {
		return func(h *history) {
			h.faults = []span{{350, 360}}
			for _, stored := range []int64{301, 400} {
				for i := range n {
					h.deliver(fmt.Sprintf("c%03d", i), 300, stored)
				}
			}
		}
	}
	for name, c := range map[string]struct {
		edit func(*history)
		want rule
	}{
		"sound":                    {func(*history) {}, ""},
		"missing":                  {func(h *history) { h.records = h.records[1:] }, lost},
		"missing, unacknowledged":  {func(h *history) { h.records, h.sends["a"].acked = h.records[1:], 0 }, ""},
		"missing, cancelled":       {func(h *history) { h.records, h.sends["a"].cancelled = h.records[1:], 50 }, ""},
		"a millisecond early":      {func(h *history) { h.records[0].stored = 99 }, early},
		"cancelled":                {func(h *history) { h.sends["a"].cancelled = 150 }, cancelled},
		"cancelled once sent":      {func(h *history) { h.sends["a"].cancelled, h.forgetful = 150, true }, ""},
		"sent once cancelled":      {func(h *history) { h.sends["a"].cancelled, h.forgetful = 50, true }, cancelled},
		"overtaken":                {func(h *history) { h.deliver("c", 150, 210) }, outOfOrder},
		"overtaken by a higher id": {func(h *history) { h.deliver("a2", 200, 210) }, outOfOrder},
		"overtaken before its ack": {func(h *history) { h.deliver("c", 150, 210); h.sends["c"].acked = 205 }, ""},
		"under another id":         {func(h *history) { h.records[0].id = "other" }, altered},
		"with another body":        {func(h *history) { h.records[0].intact, h.sends["a"].acked = false, 0 }, altered},
		"refused for good":         {func(h *history) { h.sends["a"].wrong = "code 13" }, refused},
		"twice without a fault":    {func(h *history) { h.deliver("b", 200, 300) }, repeated},
		"twice around a fault":     {func(h *history) { h.deliver("b", 200, 300); h.faults = []span{{250, 260}} }, ""},
		"twice before a fault":     {func(h *history) { h.deliver("b", 200, 300); h.faults = []span{{350, 360}} }, repeated},
		"twice, though settled":    {func(h *history) { h.deliver("a", 100, 300); h.faults = []span{{250, 260}} }, repeated},
		"a whole flight twice":     {flight(delay.QueueFlight), ""},
		"more than a flight twice": {flight(delay.QueueFlight + 1), repeated},
	} {
		h := &history{sends: map[string]*send{}}
		h.deliver("a", 100, 100)
		h.deliver("b", 200, 201)
		c.edit(h)
		want := slices.DeleteFunc([]rule{c.want}, func(r rule) bool { return r == "" })
		if got := h.check(); !slices.Equal(slices.Collect(maps.Keys(got)), want) {
			t.Errorf("%s: got %v, want %q", name, got, want)
		}
	}
}
