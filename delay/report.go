package delay

import "time"

// report is how a turn went.
type report struct {
	outcomes []Outcome // one for each claimed message, in order

	head   int64    // the due time of the first message that still waits, from the window on
	resume int64    // the same, but for the messages that a detour has passed over
	passed Position // where the detour goes on from, if not from the head
	full   bool     // more was due than the turn could claim

	failed        bool    // the store did, or the lease ran out
	moved         bool    // another broker than the lane's gave the results
	stopped       *Result // what ended the turn early
	stoppedAt     ID
	refusalPassed bool // the message that was being refused has been stored

	stored, parked int64
	notKept        int64         // unconfirmed, with no copy
	parkedFor      string        // the last remark
	late           time.Duration // the most that a delivery was
	trip           time.Duration // how long the sink last took
}

func (r *report) refused() bool     { return r.stopped != nil && r.stopped.Status != Unavailable }
func (r *report) unavailable() bool { return r.stopped != nil && r.stopped.Status == Unavailable }

// waits records a message that is left in the lane for a later turn.
func (r *report) waits(due int64) {
	r.head = min(r.head, due)
	r.resume = min(r.resume, due)
}

// judge decides the fates of a turn's messages from the sink's results. It does no I/O, and
// needs the group's lock.
type judge struct {
	cfg         *Config
	keepsCopies bool
	turn        *turn
	report      *report
	now         instant
}

// decide gives outcomes to the first of the messages, and returns how many it has dealt with. The
// rest are neither sent nor passed over. results are those of the messages that were sent, in order.
func (j judge) decide(messages []Message, results []Result) int {
	r := j.report
	for i := range messages {
		m := &messages[i]
		pinned := j.turn.task.elsewhere && m.Pinned
		if !pinned && len(results) == 0 {
			return i
		}
		outcome := Outcome{ID: m.ID, Fate: Return}
		if !pinned {
			outcome = j.decideOne(m, results[0])
			results = results[1:]
		}
		r.outcomes = append(r.outcomes, outcome)
		switch {
		case outcome.Fate == Return && r.stopped != nil:
			r.waits(m.Due)
		case outcome.Fate == Return: // a detour passes over it
			r.head = min(r.head, m.Due)
			r.passed = m.Position()
		case r.stopped == nil && !j.turn.fromHead():
			r.passed = m.Position() // or the store would search all that has gone since the last one passed over
		}
	}
	return len(messages)
}

func (j judge) decideOne(m *Message, result Result) Outcome {
	r := j.report
	outcome := Outcome{ID: m.ID, Fate: Return, MaybeSent: result.MaybeSent}
	r.moved = r.moved || result.Moved
	elsewhere := j.turn.task.elsewhere
	if elsewhere && result.Status == Rejected {
		result.Status = Refused // its own broker may take it, so it keeps its place for a while
	}
	switch {
	case result.Status == Delivered || result.Status == Unconfirmed:
		return j.stored(m, result)
	case r.stopped != nil: // it was in the same request as the message that stopped the turn
	case result.Status == Unavailable || result.Status == Refused && !j.givesUp(m, result):
		r.stopped = &result
		r.stoppedAt = m.ID
	case !elsewhere:
		outcome.Fate = Park
		outcome.Remark = result.Remark
		r.parked++
		r.parkedFor = result.Remark
	}
	return outcome
}

func (j judge) stored(m *Message, result Result) Outcome {
	r := j.report
	r.stored++
	r.late = max(r.late, j.now.since(m.Due))
	if m.ID == j.turn.task.refusals.message {
		r.refusalPassed = true
	}
	if result.Sender != "" {
		delete(j.cfg.Group.barred, j.account(result))
	}
	switch {
	case result.Status == Delivered:
	case j.keepsCopies:
		return Outcome{ID: m.ID, Fate: Keep, Remark: stampRemark(result.Remark, j.now.wall)}
	default:
		r.notKept++
	}
	return Outcome{ID: m.ID, Fate: Remove}
}

// givesUp reports whether a refused message has been tried for long enough. That is so when
// refusals have held its lane up for the whole period, and it has been due for as long. So a
// backlog is given up together, and not one message each period. From then on, the same account's
// messages are given up at once.
func (j judge) givesUp(m *Message, result Result) bool {
	period := j.cfg.ParkAfter
	heldUp := j.turn.task.refusals.read(j.now) >= period && !j.report.refusalPassed
	expired := heldUp && j.now.since(m.Due) >= period
	if result.Sender == "" {
		return expired
	}
	sender := j.account(result)
	if !expired && !j.cfg.Group.isBarred(sender, j.now) {
		return false
	}
	j.cfg.Group.bar(sender, j.now)
	return true
}

// account names no broker for a detour, since the sink picks that.
func (j judge) account(result Result) account {
	a := account{topic: j.turn.lane.Topic, sender: result.Sender}
	if !j.turn.task.elsewhere {
		a.broker = j.turn.lane.Broker
	}
	return a
}
