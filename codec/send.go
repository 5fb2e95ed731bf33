package codec

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// Bits of a message's system flag.
const (
	SysCompressed      = 0x1
	SysTransactionMask = 0xC
	SysPrepared        = 0x4
	sysBornHostV6      = 0x10
	sysStoreHostV6     = 0x20
)

// Send is a request that stores one message, or a batch of them.
type Send struct {
	Group             string
	Topic             string
	Template          string // the topic whose settings an auto-created one inherits
	TemplateQueues    int32
	Queue             int32 // negative leaves the choice to the broker
	SysFlag           int32
	BornTime          int64 // epoch milliseconds, by the producer's clock
	Flag              int32 // the application's own
	Properties        Pairs
	ReconsumeTimes    int32
	MaxReconsumeTimes *int32 // nil leaves it to the group's setting
	Batch             bool   // Body holds [BatchEntry] values; the request code does not decide this
	Broker            string // named by recent clients only
	Body              []byte
}

// The fields of a send, in the order of their letters.
const (
	groupField = iota
	topicField
	templateField
	templateQueuesField
	queueField
	sysFlagField
	bornTimeField
	flagField
	propertiesField
	reconsumeTimesField
	_ // unit mode
	maxReconsumeTimesField
	batchField
	brokerField
)

// sendNames spells them, which is done in two ways on the wire.
type sendNames [brokerField + 1]string

var (
	letterNames = sendNames{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n"}
	longNames   = sendNames{
		"producerGroup", "topic", "defaultTopic", "defaultTopicQueueNums", "queueId", "sysFlag", "bornTimestamp",
		"flag",
		"properties", "reconsumeTimes", "unitMode", "maxReconsumeTimes", "batch", "bname",
	}
)

func (n *sendNames) index(name string) int {
	if n == &letterNames && len(name) == 1 && int(name[0]-'a') < len(n) {
		return int(name[0] - 'a')
	}
	return slices.Index(n[:], name)
}

func namesFor(code Code) *sendNames {
	if code == SendMessage || code == SendReply {
		return &longNames
	}
	return &letterNames
}

// ParseSend reads a request with code 10, 310, 320, 324 or 325. When a number
// is missing or malformed it returns the error together with all the rest.
func ParseSend(c *Command) (Send, error) {
	var text [len(sendNames{})]string
	n := namesFor(c.Code)
	for _, f := range c.Fields { // one pass, as every relayed send comes through here
		if i := n.index(f.Name); i >= 0 {
			text[i] = f.Value
		}
	}
	var errs []error
	number := func(field, bits int) int64 {
		v, err := parseInteger(Pair{n[field], text[field]}, bits)
		if err != nil {
			errs = append(errs, err)
		}
		return v
	}
	s := Send{
		Group: text[groupField], Topic: text[topicField], Template: text[templateField], Broker: text[brokerField],
		Queue: int32(number(queueField, 32)), SysFlag: int32(number(sysFlagField, 32)),
		BornTime: number(bornTimeField, 64), Flag: int32(number(flagField, 32)),
		Properties: ParseProperties(text[propertiesField]), Batch: strings.EqualFold(text[batchField], "true"),
		Body: c.Body,
	}
	if text[templateQueuesField] != "" {
		s.TemplateQueues = int32(number(templateQueuesField, 32))
	}
	if text[reconsumeTimesField] != "" {
		s.ReconsumeTimes = int32(number(reconsumeTimesField, 32))
	}
	if text[maxReconsumeTimesField] != "" {
		s.MaxReconsumeTimes = new(int32(number(maxReconsumeTimesField, 32)))
	}
	return s, errors.Join(errs...)
}

// Command returns the send as a request with code 310, or 320 for a batch.
func (s *Send) Command() *Command { return s.command(SendMessageV2) }

// LongCommand is [Send.Command] with code 10 and its long field names, as
// rocketmq-client-go sends. A batch has only the one form.
func (s *Send) LongCommand() *Command { return s.command(SendMessage) }

func (s *Send) command(code Code) *Command {
	if s.Batch {
		code = SendBatch
	}
	n := namesFor(code)
	c := NewRequest(code)
	c.Fields = append(make(Pairs, 0, 14), // with room for what is added here and by callers
		Pair{n[groupField], s.Group}, Pair{n[topicField], s.Topic}, Pair{n[templateField], s.Template},
		Int(n[templateQueuesField], s.TemplateQueues), Int(n[queueField], s.Queue), Int(n[sysFlagField], s.SysFlag),
		Int(n[bornTimeField], s.BornTime), Int(n[flagField], s.Flag),
		Pair{n[propertiesField], FormatProperties(s.Properties)},
		Int(n[reconsumeTimesField], s.ReconsumeTimes), Pair{n[batchField], strconv.FormatBool(s.Batch)})
	if s.MaxReconsumeTimes != nil {
		c.Fields = append(c.Fields, Int(n[maxReconsumeTimesField], *s.MaxReconsumeTimes))
	}
	if s.Broker != "" {
		c.Fields = append(c.Fields, Pair{n[brokerField], s.Broker})
	}
	c.Body = s.Body
	return c
}

// SetSendProperties replaces the properties of a send, and nothing else.
func SetSendProperties(c *Command, p Pairs) {
	c.Fields.Set(namesFor(c.Code)[propertiesField], FormatProperties(p))
}

// IsHalf reports whether the send is the first half of a transaction. Brokers go
// by the property, and clients by the flag.
func (s *Send) IsHalf() bool {
	return s.SysFlag&SysTransactionMask == SysPrepared ||
		strings.EqualFold(s.Properties.Get(PropertyTransaction), "true")
}

// SendFieldNames returns how a send with this code spells three of its fields.
func SendFieldNames(code Code) (group, topic, properties string) {
	n := namesFor(code)
	return n[groupField], n[topicField], n[propertiesField]
}
