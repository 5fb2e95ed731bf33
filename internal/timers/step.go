package timers

import (
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
)

// Step is a send that sets a timer or cancels one. A half without a name is a step too.
type Step struct {
	// Message has the timer's name. It is not stored if the step cancels.
	Message delay.Message
	Cancel  bool
	// Twin is the same for a send and its retries, and 0 for a send that cannot be recognised.
	Twin int64
	// Absolute says that the send names a time, and not a delay.
	Absolute bool
	// By is an encoded [history.Actor].
	By string
}

func (s *Step) key() Key { return NameKey(s.Message.Lane.Topic, s.Message.Timer) }

// Result is what came of a step.
type Result uint8

// The results.
const (
	// Set means that the message is held, or was overtaken by a later step.
	Set Result = iota + 1
	// Repeated means that an earlier send of the same message has been delivered, or is in flight.
	Repeated
	// Cancelled means that the timer's last life will not be delivered.
	Cancelled
	// NoTimer answers a cancel when no life of the name is remembered.
	NoTimer
	// WasDelivered, WasHandedOver and MayArrive answer a cancel that is too late.
	WasDelivered
	WasHandedOver
	MayArrive
	// Refused means that the send looks like a retry of one that a later step has undone.
	Refused
)

// Answer is a result, with what the sender is told about it.
type Answer struct {
	Result Result
	ID     delay.ID // of the message that stands for the send
	At     int64    // when the life ended, for a cancel that is too late
	// Stored and Removed say what the step did to the schedule.
	Stored, Removed bool
}

// IsTooLate reports whether a cancel has not kept the timer from its broker.
func (a Answer) IsTooLate() bool {
	return a.Result == WasDelivered || a.Result == WasHandedOver || a.Result == MayArrive
}

// decision works out one step on one name. It does no I/O.
type decision struct {
	name    *openedRecord
	held    *delay.Entry // the timer's message, or nil
	step    *Step
	now     int64
	process int64 // that the step has just arrived at; 0 for a commit
	write   *Write
}

// isTwinOfHeld reports whether the step is a retry of the send that set the timer.
func (d *decision) isTwinOfHeld() bool {
	return d.held != nil && d.step.Twin != 0 && d.step.Twin == d.name.life.twin
}

// earlier returns what is remembered of the step's twin.
func (d *decision) earlier() pastSend {
	if d.isTwinOfHeld() {
		return pastSend{}
	}
	return d.name.recall(d.step.Twin)
}

// nextNumber gives the step its place among those of its name. Sends wait for the upstream and the store
// in goroutines, so one that reached this process later may have been stored first. This one then gets 0.
func (d *decision) nextNumber() int64 {
	last := d.name.last
	if last.process == d.process && last.sequence > int64(d.step.Message.ID.Sequence()) {
		return 0
	}
	d.name.steps++
	return d.name.steps
}

// arrive decides a send that is not in a transaction.
func (d *decision) arrive() Answer {
	// A retry keeps the place of its first attempt, so it cannot undo a half that came in between.
	if d.isTwinOfHeld() || d.earlier().fate == standing {
		return d.apply(d.name.last.number)
	}
	return d.apply(d.nextNumber())
}

// prepare decides a half. It returns its number, for [decision.apply] at the commit.
func (d *decision) prepare() (number int64, ok bool) {
	switch earlier := d.earlier(); {
	case earlier.fate == undone:
		return 0, false
	case d.isTwinOfHeld():
		number = d.name.last.number
	case earlier.fate == prepared:
		number = earlier.ref
	case earlier.fate == delivered, earlier.fate == standing:
		number = d.nextNumber()
	default:
		number = d.nextNumber()
		d.name.remember(pastSend{twin: d.step.Twin, fate: prepared, until: d.now + endMemory, ref: number})
		d.undoEarlier(0)
	}
	d.name.halves++
	return number, true
}

// apply lets the step take effect, unless one with a higher number has.
func (d *decision) apply(number int64) Answer {
	earlier := d.earlier()
	switch {
	case earlier.fate == delivered:
		return Answer{Result: Repeated, ID: delay.ID(earlier.ref)}
	case d.isTwinOfHeld() && d.step.Absolute && d.held.State == delay.InFlight:
		return Answer{Result: Repeated, ID: d.held.ID}
	case earlier.fate == undone && d.process != 0:
		return Answer{Result: Refused}
	case number < d.name.last.number:
		return d.overtaken()
	case number == d.name.last.number && d.process == 0 && (!d.isTwinOfHeld() || d.held.State == delay.InFlight):
		return Answer{Result: Repeated} // a half whose twin has taken effect
	}
	d.takeEffect(number)
	if d.step.Cancel {
		return d.cancel()
	}
	return d.set()
}

// overtaken answers as if the step had come in its turn, and the later one had undone it.
func (d *decision) overtaken() Answer {
	d.name.remember(pastSend{twin: d.step.Twin, fate: undone, until: d.now + undoMemory})
	m := d.step.Message.Entry
	if d.step.Cancel {
		return Answer{Result: NoTimer, ID: m.ID}
	}
	last := d.name.last
	kind := history.Replaced
	if last.cancel {
		kind = history.Cancelled
	}
	d.write.Events = append(d.write.Events, history.Removal(kind, m, last.at, last.by))
	return Answer{Result: Set, ID: m.ID}
}

// takeEffect makes the step the last one. A retry leaves the place in the order of arrival as it is.
func (d *decision) takeEffect(number int64) {
	last := &d.name.last
	if number != last.number {
		*last = lastStep{number: number, process: d.process, sequence: int64(d.step.Message.ID.Sequence())}
	}
	last.cancel = d.step.Cancel
	last.at = d.now
	last.by = d.step.By
	d.undoEarlier(number)
}

// undoEarlier notes that the step undoes the halves before a number, and, if it is a set, the cancels.
func (d *decision) undoEarlier(number int64) {
	for i, p := range d.name.past {
		if p.fate == standing && !d.step.Cancel || p.fate == prepared && p.ref < number {
			d.name.past[i] = pastSend{twin: p.twin, fate: undone, until: d.now + undoMemory}
		}
	}
}

func (d *decision) removeHeld(kind history.Kind) {
	if d.held != nil {
		at := d.now
		if d.process != 0 { // so that the history has it before the acceptance of the next
			at = d.step.Message.Accepted
		}
		d.write.Remove = d.held
		d.write.Events = append(d.write.Events, history.Removal(kind, *d.held, at, d.step.By))
		d.name.endMessage(d.held, removalOf(d.held), d.now)
	}
}

func (d *decision) set() Answer {
	m := d.step.Message
	if d.isTwinOfHeld() && d.step.Absolute { // to its sender it is the same message
		m.MaybeSent = d.held.MaybeSent
	}
	d.removeHeld(history.Replaced)
	d.name.forgetSend(d.step.Twin)
	d.name.life = life{id: m.ID, twin: d.step.Twin, absolute: d.step.Absolute}
	d.write.Add = append(d.write.Add, m)
	return Answer{Result: Set, ID: m.ID, Stored: true, Removed: d.held != nil}
}

func (d *decision) cancel() Answer {
	d.removeHeld(history.Cancelled)
	d.name.remember(pastSend{twin: d.step.Twin, fate: standing, until: d.now + endMemory})
	answer := Answer{ID: d.step.Message.ID, At: d.name.life.endedAt, Removed: d.held != nil}
	switch d.name.life.ending {
	case notEnded:
		answer.Result = NoTimer
	case wasDelivered:
		answer.Result = WasDelivered
	case handedOver:
		answer.Result = WasHandedOver
	case wasRemoved:
		answer.Result = Cancelled
	case mayBeSent:
		answer.Result = MayArrive
	}
	return answer
}
