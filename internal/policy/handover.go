package policy

import (
	"errors"
	"fmt"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
)

// TimerTick is the longest tick that a broker's timer can have, and so how late it may be.
const TimerTick = time.Second

// MarkHandedOver makes a broker keep a release for at least wait, and for at most maxLate longer. maxLate is
// at least [TimerTick]. It returns where the broker keeps it. The error goes after the broker's name.
//
// The timer is given a length of time, so that a broker whose clock is ahead does not fire early.
func MarkHandedOver(send *codec.Send, wait, maxLate time.Duration, broker compat.Settings) (string, error) {
	property, where, err := delayOfHandover(wait, maxLate, broker)
	if err == nil {
		// An import may have brought these. Each would outrank the new delay, or turn the timer off.
		send.Properties.Delete(delayNames...)
		send.Properties.Delete(propertyTombstone)
		send.Properties = append(send.Properties, property)
	}
	return where, err
}

func delayOfHandover(wait, maxLate time.Duration, broker compat.Settings) (codec.Pair, string, error) {
	if wait <= broker.TimerLimit {
		return codec.Int(compat.PropertyDelayMillis, wait.Milliseconds()), "the timer", nil
	}
	if broker.Levels == nil || broker.LevelsInDoubt {
		return codec.Pair{}, "", errors.New(
			"does not tell its settings, or they were changed while it ran; in that case, restart it")
	}
	timer := "has no timer that can be used"
	if broker.TimerLimit > 0 {
		timer = "has a timer for up to " + delay.FormatDuration(broker.TimerLimit)
	}
	level, ok := broker.Levels.Covering(wait)
	shown := delay.FormatDuration(wait.Round(time.Second))
	if !ok || !keepsAtLevel(broker, level, wait) {
		return codec.Pair{}, "", fmt.Errorf("%s, and no level that keeps a message for %s", timer, shown)
	}
	kept := broker.Levels.Duration(level)
	if kept-wait > maxLate {
		return codec.Pair{}, "", fmt.Errorf("%s, and its next level above %s is %s",
			timer, shown, delay.FormatDuration(kept))
	}
	where := fmt.Sprintf("level %d (%s)", level, delay.FormatDuration(kept))
	return codec.Int(codec.PropertyDelayLevel, level), where, nil
}
