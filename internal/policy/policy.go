package policy

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
)

// DefaultMaxDelay is ten times what ONS allows.
const DefaultMaxDelay = 400 * 24 * time.Hour

// Mode says who holds delayed messages.
type Mode string

// The modes. In the last two, whatever the broker cannot be trusted with is held as in the first.
const (
	ModeExact Mode = "exact" // tminus, to the millisecond
	ModeLevel Mode = "level" // the broker, at the DELAY level that covers the delay
	ModeTimer Mode = "timer" // a 5.x broker, in its timer
)

// ParseMode reads a mode's name.
func ParseMode(s string) (Mode, error) {
	switch m := Mode(strings.ToLower(strings.TrimSpace(s))); m {
	case ModeExact, ModeLevel, ModeTimer:
		return m, nil
	}
	return "", fmt.Errorf("%.40q is not a delay mode; use exact, level or timer", s)
}

// Policy is how delays are treated.
type Policy struct {
	Mode     Mode
	Levels   delay.Levels // nil takes the broker's table, or else RocketMQ's default
	MaxDelay time.Duration
	Staging  string // from [StagingTopic]
}

// Read returns the delay that a send asks for, or a [*Refusal] if it can never be
// honoured. It needs to know nothing of the broker.
func (p Policy) Read(send *codec.Send, now time.Time) (Ask, error) {
	if send.Topic == p.Staging && p.Staging != "" {
		return Ask{}, RefuseStaging(p.Staging)
	}
	// A resend carries the stale times of its first life, and the broker owns retries.
	if prefix, _ := compat.SplitName(send.Topic); prefix != "" {
		return Ask{}, nil
	}
	ask, err := p.readSingle(send, now)
	if err == nil && send.Batch {
		return p.readBatch(send, ask, now)
	}
	return ask, err
}

func (p Policy) readSingle(send *codec.Send, now time.Time) (Ask, error) {
	ask, err := ReadAsk(send.Properties)
	if err != nil {
		return Ask{}, err
	}
	if renewed, ok := renewal(send.Properties, now); ok {
		ask = renewed
	}
	ask.Timer, ask.Cancel, err = readTimer(send)
	switch {
	case err != nil:
		return Ask{}, err
	case ask.Cancel:
		return Ask{Timer: ask.Timer, Cancel: true}, nil
	case !ask.isFuture(now), ask.IsLevel():
		return ask, nil
	}
	return ask, p.checkDistance(ask, ask.due(now, nil), now)
}

func (p Policy) checkDistance(ask Ask, due int64, now time.Time) error {
	wait := due - delay.DueAt(now)
	if wait <= p.MaxDelay.Milliseconds() {
		return nil
	}
	distance, hint := "centuries", ""
	switch {
	case wait < math.MaxInt64/int64(time.Millisecond)-1000:
		distance = delay.FormatDuration(time.Duration((wait+999)/1000) * time.Second)
	case ask.IsAbsolute():
		hint = "check that the value is in milliseconds, "
	default:
		hint = "check that the value is a duration and not a time, "
	}
	return Illegal(ReasonTooFar, "%s is %s away, and the limit is %s; %ssend it later, or raise --max-delay",
		ask, distance, delay.FormatDuration(p.MaxDelay), hint)
}

// Action is what becomes of a send.
type Action uint8

// The actions.
const (
	Pass Action = iota // it goes to the broker untouched
	Edit               // it goes to the broker with Plan.Properties
	Hold               // tminus keeps it, with Plan.Properties, until Plan.Due
)

// Plan is the decision on one send.
type Plan struct {
	Action     Action
	Properties codec.Pairs
	Due        int64 // epoch milliseconds
	Level      int
	// Delegated says that the broker is trusted to hold the message.
	Delegated bool

	now bool // it is held only because it has a name, or is kept
}

// Plan decides who holds a send for which [Policy.Read] returned ask. A broker that
// is down can hold nothing, and none can hold a named timer or a half. The error is a [*Refusal].
func (p Policy) Plan(send *codec.Send, ask Ask, arrived time.Time, broker compat.Settings, down bool) (Plan, error) {
	asItIs := Plan{Action: Pass}
	if ask.needsCleaning && !broker.ACL { // an edit would break the signature
		asItIs = Plan{Action: Edit, Properties: cleaned(send.Properties)}
	}
	if ask.mustBeHeld(arrived) && !ask.isFuture(arrived) {
		shortest, _ := p.Table(broker).Covering(time.Millisecond)
		return Plan{
			Action: Hold, Properties: withoutDelay(send.Properties), Due: arrived.UnixMilli(), Level: shortest,
			now: true,
		}, nil
	}
	if !ask.isFuture(arrived) {
		return asItIs, nil
	}

	levels := p.tableFor(ask, broker)
	due := ask.due(arrived, levels)
	if err := p.checkDistance(ask, due, arrived); err != nil {
		return Plan{}, err
	}
	wait := time.Duration(due-arrived.UnixMilli()) * time.Millisecond
	if !ask.IsAbsolute() {
		wait = time.Duration(due-delay.DueAt(arrived)) * time.Millisecond
	}

	if p.Mode != ModeExact && !down && ask.Timer == "" && !send.IsHalf() {
		if holdsNatively(broker, send, ask, wait) {
			asItIs.Delegated = true
			return asItIs, nil
		}
		if property, ok := p.translate(due, wait, broker); ok && send.Properties.Get(propertyTombstone) == "" {
			return Plan{Action: Edit, Properties: append(withoutDelay(send.Properties), property), Delegated: true}, nil
		}
	}
	if send.Properties.Get(propertyTombstone) != "" {
		return Plan{}, Illegal(ReasonTombstone,
			"%s only cancels what is in a RocketMQ 5 timer, and tminus holds these messages; "+
				"recall the message by its handle, or use --delay-mode timer",
			propertyTombstone)
	}
	plan := Plan{Action: Hold, Properties: withoutDelay(send.Properties), Due: due, Level: ask.level(levels)}
	if !ask.IsLevel() {
		plan.Level, _ = levels.Covering(wait)
	}
	return plan, nil
}

// Table returns the levels of the lanes in front of a broker.
func (p Policy) Table(broker compat.Settings) delay.Levels {
	switch {
	case p.Levels != nil:
		return p.Levels
	case broker.Levels != nil:
		return broker.Levels
	}
	return delay.DefaultLevels()
}

// tableFor returns the table that an ask is read by. In the modes that leave levels to the
// broker, they mean what they do there. The exception is a level that only --levels has.
func (p Policy) tableFor(ask Ask, broker compat.Settings) delay.Levels {
	if p.Mode == ModeExact || broker.Levels == nil || !ask.IsLevel() {
		return p.Table(broker)
	}
	if ask.Value > int64(len(broker.Levels)) && len(p.Levels) > len(broker.Levels) {
		return p.Levels
	}
	return broker.Levels
}

// translate returns the property that makes the broker hold a message for long enough.
func (p Policy) translate(due int64, wait time.Duration, broker compat.Settings) (codec.Pair, bool) {
	if p.Mode == ModeTimer {
		return codec.Int(compat.PropertyDeliverAt, due), broker.TimerLimit > 0 && wait <= broker.TimerLimit
	}
	level, ok := broker.Levels.Covering(wait)
	return codec.Int(codec.PropertyDelayLevel, level), ok && keepsAtLevel(broker, level, wait)
}

// keepsAtLevel reports whether a broker is known to keep a message at a level for at least
// as long as wait, and then to have it still.
func keepsAtLevel(s compat.Settings, level int, wait time.Duration) bool {
	if s.Levels == nil || s.LevelsInDoubt {
		return false
	}
	kept := s.Levels.Duration(level)
	return kept >= wait && (s.Retention == 0 || kept < s.Retention)
}

func holdsNatively(s compat.Settings, send *codec.Send, ask Ask, wait time.Duration) bool {
	if ask.IsLevel() {
		return keepsAtLevel(s, ask.level(s.Levels), wait)
	}
	// A message that was consumed and sent again still has TIMER_OUT_MS, which turns the timer off.
	return !ask.renewed && ask.Property != compat.PropertyStartDeliverTime && wait <= s.TimerLimit &&
		send.Properties.Get(propertyTimerOut) == ""
}
