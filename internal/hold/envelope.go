package hold

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/policy"
)

// A message of another envelopeVersion is parked, so the stores' versions must rise with this one.
const envelopeVersion = 1

var errDamaged = errors.New("the message is damaged: its header runs past its end")

// Envelope is the payload of a held message. It is stored as a version byte; the
// [Envelope.numbers] and the length of each of the [Envelope.texts], as varints; those
// texts; and the body.
type Envelope struct {
	Send codec.Send // never a batch; its broker is the lane's, and is not stored
	ID   string     // the msgId that the producer was given
	Due  int64      // as first accepted
	// AccessKey is the account that it was accepted from, if there was ACL. The secret is never stored.
	AccessKey string
}

const numberCount, textCount = 9, 6

func (e *Envelope) numbers() [numberCount]int64 {
	s := &e.Send
	limited := int64(0)
	limit := int32(0)
	if s.MaxReconsumeTimes != nil {
		limited = 1
		limit = *s.MaxReconsumeTimes
	}
	return [...]int64{
		e.Due, s.BornTime, int64(s.TemplateQueues), int64(s.Queue), int64(s.SysFlag), int64(s.Flag),
		int64(s.ReconsumeTimes), limited, int64(limit),
	}
}

func (e *Envelope) texts() [textCount]string {
	return [...]string{
		e.ID, e.AccessKey, e.Send.Group, e.Send.Topic, e.Send.Template, codec.FormatProperties(e.Send.Properties),
	}
}

func (e *Envelope) seal() []byte {
	head := append(make([]byte, 0, 64), envelopeVersion)
	texts := e.texts()
	size := len(e.Send.Body)
	for _, n := range e.numbers() {
		head = binary.AppendVarint(head, n)
	}
	for _, text := range texts {
		head = binary.AppendVarint(head, int64(len(text)))
		size += len(text)
	}
	b := append(make([]byte, 0, len(head)+size), head...)
	for _, text := range texts {
		b = append(b, text...)
	}
	return append(b, e.Send.Body...)
}

// message completes an entry that has its id, lane, time of acceptance and timer. by is an encoded actor.
func (e *Envelope) message(entry delay.Entry, by string) delay.Message {
	entry.Due = e.Due
	entry.Pinned = policy.ShardingKey(e.Send.Properties) != ""
	entry.Keys = policy.Keys(e.Send.Properties)
	if entry.Timer != "" && !slices.Contains(entry.Keys, entry.Timer) {
		entry.Keys = append(entry.Keys, entry.Timer)
	}
	entry.Origin = newOrigin(e, entry.Keys, by)
	return delay.Message{Entry: entry, Payload: e.seal()}
}

// openEnvelope reads a payload. The send's body aliases it.
func openEnvelope(payload []byte) (Envelope, error) {
	if len(payload) == 0 || payload[0] != envelopeVersion {
		return Envelope{}, fmt.Errorf("the message was %w, or is damaged: it starts [% x], and this version reads %d",
			delay.ErrNewerFormat, payload[:min(len(payload), 1)], envelopeVersion)
	}
	var n [numberCount + textCount]int64
	rest, total := payload[1:], int64(0)
	for i := range n {
		var size int
		n[i], size = binary.Varint(rest)
		if size <= 0 {
			return Envelope{}, errDamaged
		}
		rest = rest[size:]
		if i >= numberCount {
			if n[i] < 0 || n[i] > int64(len(rest)) {
				return Envelope{}, errDamaged
			}
			total += n[i]
		}
	}
	if total > int64(len(rest)) {
		return Envelope{}, errDamaged
	}
	var texts [textCount]string
	joined := string(rest[:total]) // one allocation serves them all
	for i, length := range n[numberCount:] {
		texts[i] = joined[:length]
		joined = joined[length:]
	}
	e := Envelope{ID: texts[0], AccessKey: texts[1], Due: n[0], Send: codec.Send{
		Group: texts[2], Topic: texts[3], Template: texts[4], Properties: codec.ParseProperties(texts[5]),
		Body:     rest[total:],
		BornTime: n[1], TemplateQueues: int32(n[2]), Queue: int32(n[3]), SysFlag: int32(n[4]), Flag: int32(n[5]),
		ReconsumeTimes: int32(n[6]),
	}}
	if n[7] != 0 {
		e.Send.MaxReconsumeTimes = new(int32(n[8]))
	}
	return e, nil
}

// follow tells consumers of a reschedule, if the message is no longer due when it first was.
func (e *Envelope) follow(due, offset int64) {
	if due != e.Due {
		policy.MarkRescheduled(&e.Send.Properties, due-offset)
	}
}

// UniqueKey returns the id that consumers will see.
func (e *Envelope) UniqueKey() string {
	return cmp.Or(e.Send.Properties.Get(codec.PropertyUniqueKey), e.ID)
}
