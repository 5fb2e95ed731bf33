package faults

import "slices"

// The rules that only named timers can break.
const (
	twoTimers    rule = "names with two timers"
	rolledBack   rule = "taken though rolled back"
	notReplaced  rule = "kept though replaced"
	wrongAnswers rule = "wrong answers to a step"
)

// step is a send on a name. Its client has sent it again until it got an answer.
type step struct {
	key      string
	cancel   bool
	due      int64
	distant  bool // it does not fall due during the scenario
	half     bool
	rollback bool

	answered int64 // when
	tooLate  bool
	wrong    string
}

// story is what one client did with one name, step after step, and what came of it.
type story struct {
	name  string
	steps []*step
	// mostWaiting is the most timers that a listing of the name has shown.
	mostWaiting int
}

// outcome is where the messages of all stories are at the end, by key.
type outcome struct {
	held      map[string]bool
	delivered map[string]int64 // when, at the earliest
}

func (s *story) check(o outcome, v verdict) {
	if s.mostWaiting > 1 {
		v.add(twoTimers, "%s had %d", s.name, s.mostWaiting)
	}
	for i, st := range s.steps {
		at, delivered := o.delivered[st.key]
		held := o.held[st.key]
		next := s.nextStep(i)
		switch {
		case st.wrong != "":
			v.add(wrongAnswers, "%s got %s", st.key, st.wrong)
		case st.rollback && (held || delivered):
			v.add(rolledBack, "%s", st.key)
		case st.cancel && (held || delivered):
			v.add(altered, "%s is a cancel, and became a message", st.key)
		case st.rollback || st.cancel:
		case delivered && at < st.due:
			v.add(early, "%s by %d ms", st.key, st.due-at)
		case next == nil && !delivered && (!held || !st.distant):
			v.add(lost, "%s, in a transaction: %t", st.key, st.half)
		case next == nil:
		case delivered && next.cancel && !next.half && !next.tooLate:
			v.add(cancelled, "%s by %s", st.key, next.key)
		case held, delivered && !next.half && next.answered < st.due:
			v.add(notReplaced, "%s by %s", st.key, next.key)
		}
	}
}

// nextStep returns the first step after the i-th that took effect, or nil.
func (s *story) nextStep(i int) *step {
	later := s.steps[i+1:]
	if n := slices.IndexFunc(later, func(st *step) bool { return !st.rollback }); n >= 0 {
		return later[n]
	}
	return nil
}
