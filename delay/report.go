package delay

import "time"

// report is how a turn went.
type report struct {
	outcomes []Outcome // one for each claimed message, in order

	head   int64    // the due time of the first message that still waits, from the window on
	resume int64    // the same, without the messages that a detour has skipped
	passed Position // where the detour goes on from, if not from the head
	full   bool     // more was due than the turn could claim

	failed        bool    // the store failed, or the lease ran out
	moved         bool    // the results are not from the lane's own broker
	stopped       *Result // what ended the turn early
	stoppedAt     ID
	refusalPassed bool // the message that was being refused has been stored

	stored, parked int64
	notKept        int64         // unconfirmed, with no copy
	parkedFor      string        // the last remark
	late           time.Duration // of the latest delivery
	roundTrip      time.Duration // how long the sink last took
}

func (r *report) refused() bool     { return r.stopped != nil && r.stopped.Status != Unavailable }
func (r *report) unavailable() bool { return r.stopped != nil && r.stopped.Status == Unavailable }

// noteWaiting records a message that is left in the lane for a later turn.
func (r *report) noteWaiting(due int64) {
	r.head = min(r.head, due)
	r.resume = min(r.resume, due)
}

// decider chooses the fates of a turn's messages from the sink's results. It does no I/O, and
// needs the group's lock.
type decider struct {
	cfg         *Config
	keepsCopies bool
	turn        *turn
	report      *report
	now         instant
}

// decide gives outcomes to the first of the messages, and returns how many it has dealt with. The
// rest are neither sent nor skipped. results are those of the messages that were sent, in order.
func (j decider) decide(messages []Message, results []Result) int {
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
			r.noteWaiting(m.Due)
		case outcome.Fate == Return: // a detour skips it
			r.head = min(r.head, m.Due)
			r.passed = m.Position()
		case r.stopped == nil && !j.turn.fromHead():
			r.passed = m.Position() // or the store would search again from the last skipped message
		}
	}
	return len(messages)
}

func (j decider) decideOne(m *Message, result Result) Outcome {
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

func (j decider) stored(m *Message, result Result) Outcome {
	r := j.report
	r.stored++
	r.late = max(r.late, j.now.since(m.Due))
	if m.ID == j.turn.task.refusals.message {
		r.refusalPassed = true
	}
	if result.Sender != "" {
		delete(j.cfg.Group.refusedAccounts, j.account(result))
	}
	outcome := Outcome{ID: m.ID, Fate: Remove, Delivery: result.Delivery}
	outcome.Delivery.At = j.now.wall.UnixMilli()
	switch {
	case result.Status == Delivered:
	case j.keepsCopies:
		outcome.Fate = Keep
		outcome.Remark = stampRemark(result.Remark, j.now.wall)
	default:
		r.notKept++
	}
	return outcome
}

// givesUp reports whether a refused message has been tried for long enough: refusals have blocked
// its lane for ParkAfter, and it has been due for as long. So a backlog is given up together, and
// not one message in each period. From then on, the same account's messages are given up at once.
func (j decider) givesUp(m *Message, result Result) bool {
	period := j.cfg.ParkAfter
	blocked := j.turn.task.refusals.read(j.now) >= period && !j.report.refusalPassed
	expired := blocked && j.now.since(m.Due) >= period
	if result.Sender == "" {
		return expired
	}
	sender := j.account(result)
	if !expired && !j.cfg.Group.isRefused(sender, j.now) {
		return false
	}
	j.cfg.Group.noteRefused(sender, j.now)
	return true
}

// account names no broker for a detour, since the sink picks that.
func (j decider) account(result Result) account {
	a := account{topic: j.turn.lane.Topic, sender: result.Sender}
	if !j.turn.task.elsewhere {
		a.broker = j.turn.lane.Broker
	}
	return a
}
