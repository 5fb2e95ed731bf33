package hold

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
)

const (
	envelopeVersion = 1
	idField         = "id"
	dueField        = "due"
)

// Envelope is the payload of a held message. It is stored as a version byte, and
// then a send (310) with a binary header and up to three more fields.
type Envelope struct {
	Send codec.Send
	ID   string // the msgId that the producer was given
	Due  int64  // as first accepted
	// AccessKey is the account that it was accepted from, if there was ACL. The secret is never stored.
	AccessKey string
}

func (e *Envelope) seal() []byte {
	c := e.Send.Command()
	c.Encoding = codec.Binary
	c.Fields = append(c.Fields, codec.Pair{Name: idField, Value: e.ID}, codec.Int(dueField, e.Due))
	if e.AccessKey != "" {
		c.Fields = append(c.Fields, codec.Pair{Name: compat.FieldAccessKey, Value: e.AccessKey})
	}
	return c.Append([]byte{envelopeVersion})
}

// openEnvelope reads a payload. The send's body aliases it.
func openEnvelope(payload []byte) (Envelope, error) {
	if len(payload) == 0 || payload[0] != envelopeVersion {
		return Envelope{}, fmt.Errorf("the message was %w, or is damaged: it starts [% x], and this version reads %d",
			delay.ErrNewerFormat, payload[:min(len(payload), 1)], envelopeVersion)
	}
	c, err := codec.Decode(payload[1:])
	if err != nil {
		return Envelope{}, err
	}
	e := Envelope{ID: c.Fields.Get(idField), AccessKey: c.Fields.Get(compat.FieldAccessKey)}
	if e.Send, err = codec.ParseSend(c); err == nil {
		e.Due, err = c.Fields.Int64(dueField)
	}
	return e, err
}

// follow tells consumers of a reschedule, if the message is no longer due when it first was.
func (e *Envelope) follow(due, offset int64) {
	if due != e.Due {
		e.Send.Properties.Set(compat.PropertyStartDeliverTime, strconv.FormatInt(due-offset, 10))
	}
}

// UniqueKey returns the id that consumers will see.
func (e *Envelope) UniqueKey() string {
	return cmp.Or(e.Send.Properties.Get(codec.PropertyUniqueKey), e.ID)
}
