package policy

import (
	"errors"
	"fmt"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

// maxHeldInBatch bounds the work that one request can ask of the store.
const maxHeldInBatch = 10_000

// Split returns the messages of a batch as single sends, as far as they can be read. Their bodies alias its.
func Split(batch *codec.Send) (sends []codec.Send, err error) {
	for body := batch.Body; len(body) > 0; {
		var entry codec.BatchEntry
		if entry, body, err = codec.NextBatchEntry(body); err != nil {
			return sends, err
		}
		send := *batch
		send.Batch = false
		send.Flag = entry.Flag
		send.Body = entry.Body
		send.Properties = entry.Properties
		sends = append(sends, send)
	}
	return sends, nil
}

// Join is the reverse of [Split], for some of the messages.
func Join(batch codec.Send, sends []codec.Send) codec.Send {
	batch.Body = nil
	for i := range sends {
		entry := codec.BatchEntry{Flag: sends[i].Flag, Body: sends[i].Body, Properties: sends[i].Properties}
		batch.Body = entry.Append(batch.Body)
	}
	return batch
}

// InBatch says which message of a batch an error is about. The first has the index 0.
func InBatch(index int, err error) error {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return Refuse(refusal.Code, refusal.Reason, "message %d of the batch: %s", index+1, refusal.Remark)
	}
	return fmt.Errorf("message %d of the batch: %w", index+1, err)
}

// readBatch is given what the batch's own header asks for. If none of its messages is to be held, the
// result is an ask only so that a suspicious one is noticed.
func (p Policy) readBatch(batch *codec.Send, own Ask, now time.Time) (Ask, error) {
	if own.mustBeHeld(now) {
		return Ask{}, Illegal(ReasonBatch, "%s is set on the batch itself; set it on each of its messages", own)
	}
	var all Ask
	notice := func(ask Ask) {
		if ask.Suspicious() {
			all = Ask{Property: ask.Property, Value: ask.Value, text: ask.text, Parts: all.Parts}
		}
	}
	notice(own)
	sends, damage := Split(batch)
	for i := range sends {
		ask, err := p.readSingle(&sends[i], now)
		switch {
		case err != nil:
			return Ask{}, InBatch(i, err)
		case !ask.mustBeHeld(now):
			notice(ask)
		case isBridgeCopy(&sends[i]): // the bridge then sends it again, in a form that goes at once
			return Ask{}, Illegal(ReasonBatch, "a bridge's copy in a batch cannot be delayed (%s)", ask)
		case batch.IsHalf():
			return Ask{}, Illegal(ReasonTransaction,
				"a batch cannot be in a transaction (%s); send each such message by itself", ask)
		case len(all.Parts) == maxHeldInBatch:
			return Ask{}, Illegal(ReasonBatch,
				"the batch has more than %d delayed messages, which is the limit; split it", maxHeldInBatch)
		default:
			all.Parts = append(all.Parts, Part{Index: i, Ask: ask})
		}
	}
	if damage != nil && len(all.Parts) > 0 { // otherwise the broker reports it
		return Ask{}, InBatch(len(sends), Illegal(ReasonMalformed, "%v", damage))
	}
	return all, nil
}
