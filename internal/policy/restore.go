package policy

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// A broker's consumers see the property that delayed a message. A release cannot carry that
// property, or the broker would delay it again. So it travels under keptPrefix, which
// [Restore] takes off on the way to the consumer.
const (
	keptPrefix    = ownPrefix
	keptLevel     = keptPrefix + codec.PropertyDelayLevel
	keptSeconds   = keptPrefix + compat.PropertyDelaySeconds
	keptMillis    = keptPrefix + compat.PropertyDelayMillis
	keptDeliverAt = keptPrefix + compat.PropertyDeliverAt
	keptTimerOut  = keptPrefix + propertyTimerOut
)

var keptNames = []string{keptLevel, keptSeconds, keptMillis, keptDeliverAt, keptTimerOut}

// IsKeptDelay reports whether [Restore] would turn a property into DELAY or a timer property.
func IsKeptDelay(name string) bool { return slices.Contains(keptNames, name) }

// spentSign is written before a TIMER_DELAY_SEC or TIMER_DELAY_MS that has been waited out.
// Every client reads the same number with it, and none writes it. So when a consumed message is
// sent again, its old delay, which a broker ignores, can be told from a new one of equal length.
const spentSign = "+"

// HeldProperties returns the properties that a send is held with: the plan's, and what it asked for.
func HeldProperties(plan Plan, ask Ask) codec.Pairs {
	if ask.Timer != "" {
		plan.Properties = append(plan.Properties, codec.Pair{Name: PropertyWasTimer, Value: ask.Timer})
	}
	kept := codec.Int(keptPrefix+ask.Property, ask.Value)
	switch {
	case plan.now, ask.Property == compat.PropertyStartDeliverTime: // that one stays under its own name
		return plan.Properties
	case ask.IsLevel(): // a broker too lowers a level that is past its table
		kept = codec.Int(keptLevel, plan.Level)
	case ask.IsRelative():
		kept.Value = spentSign + kept.Value
	}
	return append(plan.Properties, kept)
}

// MarkRescheduled writes a new due time into the properties of a held message.
func MarkRescheduled(properties *codec.Pairs, due int64) {
	text := strconv.FormatInt(due, 10)
	properties.Set(compat.PropertyStartDeliverTime, text)
	if properties.Get(keptDeliverAt) != "" {
		properties.Set(keptDeliverAt, text)
	}
}

func hasKeptTimer(properties codec.Pairs) bool {
	return slices.ContainsFunc(properties, func(p codec.Pair) bool {
		return p.Name == keptSeconds || p.Name == keptMillis || p.Name == keptDeliverAt
	})
}

// isSpent reports whether a property is the delay of a message that tminus has delivered already.
func isSpent(properties codec.Pairs, name string) bool {
	if name != compat.PropertyDelaySeconds && name != compat.PropertyDelayMillis {
		return false
	}
	return strings.HasPrefix(properties.Get(name), spentSign) && properties.Get(propertyTimerOut) != ""
}

// Restore makes a record look as it would if the broker had held it. The record may shrink.
// Nothing is allocated for one that tminus did not send.
func Restore(record *codec.RawRecord) {
	RestoreBorn(record)
	if record.Property(compat.PropertyID) != nil {
		restoreAsk(record)
	}
}

// Restored is [Restore] for a decoded record, which may still be held. It returns the record's bytes.
func Restored(record *codec.Record) []byte {
	b := record.Append(nil)
	raw, _, err := codec.NextRecord(b)
	if err != nil {
		return b // unreachable, as it has just been written
	}
	RestoreBorn(&raw)
	restoreAsk(&raw)
	return raw.Bytes()
}

// RestoreBorn gives a record the born time that it had before it went in a batch.
// The property comes off, so that a consumer cannot pass it on to another message.
func RestoreBorn(record *codec.RawRecord) {
	if text, ok := record.CutProperty(compat.PropertyBorn); ok {
		if born, err := strconv.ParseInt(text, 10, 64); err == nil {
			record.SetBornTime(born)
		}
	}
}

func restoreAsk(record *codec.RawRecord) {
	delayedAgain := hasOwnLevel(record)
	for _, kept := range keptNames {
		switch {
		case record.Property(kept) == nil:
		case delayedAgain:
			record.CutProperty(kept)
		default:
			record.CutProperty(kept[len(keptPrefix):])
			record.TrimPropertyName(kept, keptPrefix)
		}
	}
}

// hasOwnLevel reports whether a broker has given the record a DELAY since its release, as it does
// to a retry and to a dead letter. On any other record, DELAY=0 was put there for the release.
func hasOwnLevel(record *codec.RawRecord) bool {
	level := record.Property(codec.PropertyDelayLevel)
	return level != nil && (string(level) != "0" || bytes.HasPrefix(record.Topic(), []byte(compat.DeadLetterPrefix)))
}
