package policy

import (
	"bytes"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

const (
	// clockSlack is how many milliseconds a broker's clock may be behind tminus's without a false alarm.
	clockSlack = 1000
	// longPast is more than a producer's retries and pauses explain.
	longPast = time.Minute
)

// wasDelayed reports whether tminus or a broker has held a message with these properties.
func wasDelayed(properties codec.Pairs) bool {
	return properties.Get(compat.PropertyID) != "" || properties.Get(propertyTimerOut) != "" ||
		properties.Get(codec.PropertyRealTopic) != ""
}

// MayBeEarly reports, from a glance at a record's properties, whether it is worth decoding for [StoredEarly].
func MayBeEarly(properties []byte) bool {
	// Every property that asks for a delay has these letters in its name.
	return bytes.Contains(properties, []byte("DEL")) && !bytes.Contains(properties, []byte(codec.PropertyRealTopic)) &&
		!bytes.Contains(properties, []byte(propertyTimerOut))
}

// StoredEarly reports a record that asked for a delay, and that was put in its topic without one.
func StoredEarly(record *codec.Record) (Ask, bool) {
	ask, err := ReadAsk(record.Properties)
	if err != nil || ask.IsLevel() || wasDelayed(record.Properties) { // every broker keeps a level itself
		return ask, false
	}
	if ask.IsRelative() {
		return ask, ask.Value > 0
	}
	return ask, ask.Value > record.StoreTime+clockSlack
}

// LongPast reports a send whose delivery time looks real, but is so long past that the producer's time
// zone or clock is probably wrong. A time that cannot be real is [Ask.Suspicious] instead.
func LongPast(send *codec.Send, now time.Time) (Ask, bool) {
	ask, err := ReadAsk(send.Properties)
	if err != nil || !ask.IsAbsolute() || ask.Value < plausibleMillis || ask.Value >= now.Add(-longPast).UnixMilli() {
		return ask, false
	}
	// A consumer that sends on a message leaves in it the time of its first delivery.
	sentOn := wasDelayed(send.Properties) ||
		strings.Contains(send.Topic, "%RETRY%") || strings.Contains(send.Topic, "%DLQ%")
	return ask, !sentOn
}
