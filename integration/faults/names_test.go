package faults

import (
	"fmt"
	"maps"
	"slices"
	"testing"
)

func TestEachRuleForNamesCanBeBroken(t *testing.T) {
	set := &step{key: "a", due: 100}
	held := outcome{held: map[string]bool{"a": true}}
	delivered := outcome{delivered: map[string]int64{"a": 100}}
	for i, c := range []struct {
		steps   []*step
		outcome outcome
		want    []rule
	}{
		{[]*step{set}, delivered, nil},
		{[]*step{{key: "a", distant: true}}, held, nil},
		{[]*step{set, {cancel: true, tooLate: true, answered: 101}}, delivered, nil},
		{[]*step{set}, held, []rule{lost}},
		{[]*step{set, {cancel: true, rollback: true}}, outcome{}, []rule{lost}},
		{[]*step{{key: "a", due: 101}}, delivered, []rule{early}},
		{[]*step{{key: "a", rollback: true}}, held, []rule{rolledBack}},
		{[]*step{{key: "a", cancel: true}}, delivered, []rule{altered}},
		{[]*step{set, {cancel: true, answered: 101}}, delivered, []rule{cancelled}},
		{[]*step{set, {cancel: true, tooLate: true, answered: 99}}, delivered, []rule{notReplaced}},
		{[]*step{set, {cancel: true, half: true}}, held, []rule{notReplaced}},
		{[]*step{{wrong: "code 1"}}, outcome{}, []rule{wrongAnswers}},
	} {
		v := verdict{}
		(&story{steps: c.steps}).check(c.outcome, v)
		if got := slices.Collect(maps.Keys(v)); fmt.Sprint(got) != fmt.Sprint(c.want) {
			t.Errorf("case %d: got %v, want %v", i, v, c.want)
		}
	}
}
