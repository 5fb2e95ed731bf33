package faults

import (
	"maps"
	"slices"
	"testing"
)

// received is a batch of one, from a receive that took 10 ms and hid it for 100.
func received(key string, at int64) receipt {
	return receipt{key: key, batch: int(at), call: span{at, at + 10}, invisible: 100}
}

func answeredAt(at int64, confirmed bool) answer {
	return answer{began: at, last: span{at, at + 5}, confirmed: confirmed}
}

func (r receipt) acked(at int64) receipt {
	r.ack = answeredAt(at, true)
	return r
}

func (r receipt) changed(a answer, to int64) receipt {
	r.change = a
	r.changeTo = to
	return r
}

func (r receipt) second() receipt {
	r.place = 1
	return r
}

func TestEachRuleForConsumersCanBeBroken(t *testing.T) {
	one := []*posting{{key: "a", fifoKey: "k", accepted: true}}
	two := []*posting{one[0], {key: "b", fifoKey: "k", accepted: true}}
	failed := []*posting{{key: "a", fifoKey: "k"}}
	a := received("a", 1000)
	again := func(at int64) receipt { return received("a", at).acked(at + 20) }
	b := func(at int64) receipt { return received("b", at).acked(at + 30) }
	refusedAck, forwarded := a, a
	refusedAck.ack = answeredAt(1020, false)
	forwarded.forwarded = true
	unanswered := answer{began: 1020, last: span{1500, 1505}}

	for name, c := range map[string]struct {
		postings []*posting
		receipts []receipt
		deadAt   int64 // of a
		want     rule
	}{
		"acknowledged":              {one, []receipt{again(1000)}, 0, ""},
		"dead-lettered":             {one, []receipt{a}, 1100, ""},
		"never stored":              {failed, nil, 0, ""},
		"never received":            {one, nil, 0, unfinished},
		"abandoned for good":        {one, []receipt{a}, 0, unfinished},
		"its ack refused":           {one, []receipt{refusedAck}, 0, unfinished},
		"stored though it failed":   {failed, []receipt{a}, 0, unfinished},
		"never sent":                {nil, []receipt{again(1000)}, 0, altered},
		"again at its deadline":     {one, []receipt{a, again(1090)}, 0, ""},
		"again before its deadline": {one, []receipt{a, again(1089)}, 0, notHidden},
		"recorded in reverse":       {one, []receipt{again(1090), a}, 0, ""},
		"to two at once":            {one, []receipt{a, again(1000)}, 0, notHidden},
		"dead while hidden":         {one, []receipt{a}, 1099, notHidden},
		"forwarded while hidden":    {one, []receipt{forwarded}, 1050, ""},
		"again once acknowledged":   {one, []receipt{again(1000), again(2000)}, 0, cameBack},
		"acknowledged late":         {one, []receipt{a.acked(3000), again(2000)}, 0, ""},

		"after an extension":    {one, []receipt{a.changed(answeredAt(1020, true), 500), again(1510)}, 0, ""},
		"within an extension":   {one, []receipt{a.changed(answeredAt(1020, true), 500), again(1509)}, 0, notHidden},
		"extension refused":     {one, []receipt{a.changed(answeredAt(1200, false), 500), again(1150)}, 0, ""},
		"given back":            {one, []receipt{a.changed(answeredAt(1020, true), 10), again(1030)}, 0, ""},
		"perhaps given back":    {one, []receipt{a.changed(unanswered, 10), again(1030)}, 0, ""},
		"surely not given back": {one, []receipt{a.changed(answeredAt(1020, false), 10), again(1030)}, 0, notHidden},

		"in order":                 {two, []receipt{again(1000), b(1010)}, 0, ""},
		"in order in a batch":      {two, []receipt{again(1000), b(1000).second()}, 0, ""},
		"behind a dead letter":     {two, []receipt{a, b(1200)}, 1100, ""},
		"ahead of a failed send":   {append(failed, two[1]), []receipt{b(1000), again(2000)}, 0, ""},
		"ahead of another key":     {append(one, &posting{key: "b"}), []receipt{b(1000), again(2000)}, 0, ""},
		"reversed":                 {two, []receipt{b(1000), again(2000)}, 0, overtaken},
		"reversed in a batch":      {two, []receipt{b(1000), again(1000).second()}, 0, overtaken},
		"while the first is held":  {two, []receipt{a.acked(1090), b(1050)}, 0, overtaken},
		"ahead of a retry":         {two, []receipt{a, b(1200), again(2000)}, 0, overtaken},
		"ahead of its dead letter": {two, []receipt{a, b(1200)}, 1300, overtaken},
	} {
		for _, ordered := range []bool{true, false} {
			history := consumption{ordered: ordered, receipts: map[string][]*receipt{}}
			history.dead = map[string]int64{"a": c.deadAt}
			for _, r := range c.receipts {
				history.receipts[r.key] = append(history.receipts[r.key], &r)
			}
			var want []rule
			if c.want != "" && (ordered || c.want != overtaken) {
				want = []rule{c.want}
			}
			v := verdict{}
			history.check(c.postings, v)
			if !slices.Equal(slices.Collect(maps.Keys(v)), want) {
				t.Errorf("%s (ordered: %t): got %v, want %v", name, ordered, v, want)
			}
		}
	}
}
