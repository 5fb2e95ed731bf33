package codec

import (
	"errors"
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

// sendNames spells the fields of a send, which has two forms on the wire.
type sendNames struct {
	group, topic, template, templateQueues, queue, sysFlag, bornTime, flag string
	properties, reconsumeTimes, maxReconsumeTimes, batch, broker           string
}

var (
	letterNames = sendNames{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "l", "m", "n"}
	longNames   = sendNames{
		"producerGroup", "topic", "defaultTopic", "defaultTopicQueueNums", "queueId", "sysFlag", "bornTimestamp", "flag",
		"properties", "reconsumeTimes", "maxReconsumeTimes", "batch", "bname",
	}
)

func namesFor(code Code) *sendNames {
	if code == SendMessage || code == SendReply {
		return &longNames
	}
	return &letterNames
}

// ParseSend reads a request with code 10, 310, 320, 324 or 325. When a number
// is missing or malformed it returns the error together with all the rest.
func ParseSend(c *Command) (Send, error) {
	n, f := namesFor(c.Code), c.Fields
	var errs [7]error
	s := Send{
		Group:      f.Get(n.group),
		Topic:      f.Get(n.topic),
		Template:   f.Get(n.template),
		Properties: ParseProperties(f.Get(n.properties)),
		Batch:      strings.EqualFold(f.Get(n.batch), "true"),
		Broker:     f.Get(n.broker),
		Body:       c.Body,
	}
	s.Queue, errs[0] = f.Int32(n.queue)
	s.SysFlag, errs[1] = f.Int32(n.sysFlag)
	s.BornTime, errs[2] = f.Int64(n.bornTime)
	s.Flag, errs[3] = f.Int32(n.flag)
	if f.Get(n.templateQueues) != "" {
		s.TemplateQueues, errs[4] = f.Int32(n.templateQueues)
	}
	if f.Get(n.reconsumeTimes) != "" {
		s.ReconsumeTimes, errs[5] = f.Int32(n.reconsumeTimes)
	}
	if f.Get(n.maxReconsumeTimes) != "" {
		s.MaxReconsumeTimes = new(int32)
		*s.MaxReconsumeTimes, errs[6] = f.Int32(n.maxReconsumeTimes)
	}
	return s, errors.Join(errs[:]...)
}

// Command returns the send as a request with code 310, or 320 for a batch.
func (s *Send) Command() *Command {
	n := &letterNames
	c := NewRequest(SendMessageV2,
		Pair{n.group, s.Group}, Pair{n.topic, s.Topic}, Pair{n.template, s.Template},
		Int(n.templateQueues, s.TemplateQueues), Int(n.queue, s.Queue), Int(n.sysFlag, s.SysFlag),
		Int(n.bornTime, s.BornTime), Int(n.flag, s.Flag), Pair{n.properties, FormatProperties(s.Properties)},
		Int(n.reconsumeTimes, s.ReconsumeTimes), Pair{n.batch, strconv.FormatBool(s.Batch)})
	if s.Batch {
		c.Code = SendBatch
	}
	if s.MaxReconsumeTimes != nil {
		c.Fields = append(c.Fields, Int(n.maxReconsumeTimes, *s.MaxReconsumeTimes))
	}
	if s.Broker != "" {
		c.Fields = append(c.Fields, Pair{n.broker, s.Broker})
	}
	c.Body = s.Body
	return c
}

// SetSendProperties replaces the properties of a send, and nothing else.
func SetSendProperties(c *Command, p Pairs) {
	c.Fields.Set(namesFor(c.Code).properties, FormatProperties(p))
}

// IsHalf reports whether the send is the first half of a transaction. Brokers go
// by the property, and clients by the flag.
func (s *Send) IsHalf() bool {
	return s.SysFlag&SysTransactionMask == SysPrepared || strings.EqualFold(s.Properties.Get(PropertyTransaction), "true")
}

// SendFieldNames returns how a send with this code spells three of its fields.
func SendFieldNames(code Code) (group, topic, properties string) {
	n := namesFor(code)
	return n.group, n.topic, n.properties
}
