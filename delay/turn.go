package delay

import "time"

// turn is one claim, delivery and settlement on one lane.
type turn struct {
	lane   *lane
	task   *task
	term   Term
	window Window
	ahead  bool // its window reaches into the future
	probe  bool // its broker is down

	// How things stood when it began.
	began   time.Duration // uptime
	head    int64         // the lane's
	answers uint64        // the broker's

	messages, bytes int // what it is charged
}

// fromHead reports whether the turn reads its lane from the start.
func (t *turn) fromHead() bool { return t.window.After == Position{} }

func (q *runQueue) begin(task *task, now instant) *turn {
	l, b := task.lane, task.lane.lines.broker
	q.remove(task)
	l.running = true
	l.added = never
	q.turns++

	t := &turn{
		lane: l, task: task, began: now.up, head: l.head, answers: b.answers,
		window: Window{Until: now.wall.UnixMilli(), Messages: QueueFlight - q.flying[l.queue()], Bytes: turnBytes},
	}
	if task.elsewhere {
		t.window.After = l.detour.begin(now, q.cfg.ParkAfter)
	} else if b.down != nil {
		t.probe = true
		b.probing = true
	}
	if t.fromHead() {
		l.head = never
	}

	troubled := t.probe || task.retry.wait > 0
	if troubled {
		t.window.Messages = 1 // enough to learn whether the trouble is over
	}
	if now.up < b.crowdedUntil {
		t.window.Bytes = shortTurnBytes
	}
	calm := !troubled && !task.elsewhere && b.direct.bytes <= aheadBytes
	if calm && q.cfg.ReadAhead != nil && q.cfg.ReadAhead(l.Lane) {
		t.ahead = true
		t.window.Until += readAhead.Milliseconds()
	}
	q.charge(t, t.window.Messages, turnBytes)
	return t
}

// charge sets what a turn holds of the budgets.
func (q *runQueue) charge(t *turn, messages, bytes int) {
	queue := t.lane.queue()
	q.flying[queue] += messages - t.messages
	if q.flying[queue] == 0 {
		delete(q.flying, queue)
	}
	q.cfg.Group.charge(t.task.line().budget, bytes-t.bytes)
	t.messages = messages
	t.bytes = bytes
}

// finish ends a turn.
func (q *runQueue) finish(t *turn, r *report, now instant) {
	l := t.lane
	if !t.task.elsewhere {
		l.lines.learn(t, r, now)
	}
	l.learn(t, r, now)
	q.charge(t, 0, 0)
	q.turns--
	l.running = false
	q.schedule(l, now)
}
