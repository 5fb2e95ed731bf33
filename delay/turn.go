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

	// The state when it began.
	began       time.Duration // uptime
	head        int64         // the lane's
	storedTurns uint64        // the broker's

	messages, bytes int // what it holds of the budgets
}

// fromHead reports whether the turn reads its lane from the start.
func (t *turn) fromHead() bool { return t.window.After == Position{} }

func (q *runQueue) begin(task *task, now instant) *turn {
	l := task.lane
	b := l.lines.broker
	q.remove(task)
	l.running = true
	l.added = never
	q.turns++

	t := &turn{
		lane: l, task: task, began: now.up, head: l.head, storedTurns: b.storedTurns,
		window: Window{Until: now.wall.UnixMilli(), Messages: QueueFlight - q.inFlight[l.queue()], Bytes: turnBytes},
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

	retrying := t.probe || task.retry.wait > 0
	if retrying {
		t.window.Messages = 1 // enough to learn whether the trouble is over
	}
	if now.up < b.congestedUntil {
		t.window.Bytes = shortTurnBytes
	}
	mayReadAhead := !retrying && !task.elsewhere && b.direct.bytes <= aheadBytes
	if mayReadAhead && q.cfg.ReadAhead != nil && q.cfg.ReadAhead(l.Lane) {
		t.ahead = true
		t.window.Until += readAhead.Milliseconds()
	}
	q.charge(t, t.window.Messages, turnBytes)
	return t
}

// charge sets what a turn holds of the budgets.
func (q *runQueue) charge(t *turn, messages, bytes int) {
	queue := t.lane.queue()
	q.inFlight[queue] += messages - t.messages
	if q.inFlight[queue] == 0 {
		delete(q.inFlight, queue)
	}
	q.cfg.Group.charge(t.task.line().budget, bytes-t.bytes)
	t.messages = messages
	t.bytes = bytes
}

// finish ends a turn.
func (q *runQueue) finish(t *turn, r *report, now instant) {
	l := t.lane
	if !t.task.elsewhere {
		l.lines.update(t, r, now)
	}
	l.update(t, r, now)
	q.charge(t, 0, 0)
	q.turns--
	l.running = false
	q.schedule(l, now)
}
