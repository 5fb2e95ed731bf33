package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

const (
	propertyTimerOut  = "TIMER_OUT_MS"
	propertyTombstone = "TIMER_DEL_UNIQKEY"
)

// delayNames are the properties that a broker's levels and timer read or write.
var delayNames = []string{
	codec.PropertyDelayLevel, compat.PropertyDelaySeconds, compat.PropertyDelayMillis, compat.PropertyDeliverAt,
	propertyTimerOut, "TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS", "TIMER_ROLL_TIMES", "TIMER_DELAY_LEVEL",
}

// withoutDelay returns a cleaned copy of the properties, less those that would make a
// broker delay the message or keep it as a half, or are left over from an earlier delay.
// __STARTDELIVERTIME stays: brokers ignore it, and ONS consumers read it.
func withoutDelay(properties codec.Pairs) codec.Pairs {
	p := cleaned(properties)
	p.Delete(delayNames...)
	p.Delete(compat.PropertyID, compat.PropertyLevel, compat.PropertyDue, compat.PropertyBorn)
	p.Delete(keptNames...)
	p.Delete(PropertyTimer, PropertyCancel, PropertyWasTimer, codec.PropertyTransaction)
	return p
}

// MarkReleased gives a held send, whose queue is final, the properties that it is delivered with.
func MarkReleased(send *codec.Send, id string, level int, due int64) {
	// Without WAIT the broker flushes and replicates as it is set to, before tminus lets go.
	send.Properties.Delete(codec.PropertyWait, codec.PropertyRealTopic, codec.PropertyRealQueue)
	send.Properties = append(slices.Grow(send.Properties, 6),
		codec.Pair{Name: codec.PropertyRealTopic, Value: send.Topic}, codec.Int(codec.PropertyRealQueue, send.Queue),
		codec.Int(compat.PropertyLevel, level), codec.Int(compat.PropertyDue, due),
		codec.Pair{Name: compat.PropertyID, Value: id})
	// A broker's timer leaves this, and it keeps the timer from taking the message a second time.
	if hasKeptTimer(send.Properties) {
		send.Properties = append(send.Properties, codec.Int(keptTimerOut, due))
	}
	// Otherwise a 5.x broker would invent one, and another for a repeat.
	if send.Properties.Get(codec.PropertyUniqueKey) == "" {
		send.Properties.Set(codec.PropertyUniqueKey, id)
	}
}

// SplitKeys splits the value of KEYS as a broker does: at spaces, and at no other white space.
func SplitKeys(keys string) []string {
	return strings.FieldsFunc(keys, func(r rune) bool { return r == ' ' })
}

// Keys returns what a message can be looked up by: its UNIQ_KEY and its KEYS.
func Keys(properties codec.Pairs) []string {
	keys := SplitKeys(properties.Get(codec.PropertyKeys))
	if unique := properties.Get(codec.PropertyUniqueKey); unique != "" {
		keys = append(keys, unique)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// ShardingKey returns the key that orders a message, or "".
// ONS Java, ali-ons and Go each spell the property their own way.
func ShardingKey(properties codec.Pairs) string {
	return cmp.Or(properties.Get("__SHARDINGKEY"), properties.Get("__SHARDING_KEY"), properties.Get("SHARDING_KEY"))
}
