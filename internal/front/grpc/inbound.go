package grpc

import (
	"cmp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/inflate"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// The limits are those of Apache's proxy.
const (
	maxProperties     = 128
	maxPropertiesSize = 16 << 10
)

// zlibStart is the first byte of a zlib stream.
const zlibStart = 0x78

// inbound is a producer's message, in either protocol. Its names have their instance id.
type inbound struct {
	topic, group                          string
	id, tag, shardingKey, trace, bornHost string
	keys                                  []string
	properties                            map[string]string
	body                                  []byte
	compressed                            bool
	born                                  *timestamppb.Timestamp

	due         *timestamppb.Timestamp
	dueProperty string
	level       int32

	half     bool
	immunity *durationpb.Duration
}

// submit sends a message on. For a half, it also returns the transaction's id.
func (c *call) submit(in *inbound) (sent gateway.Sent, transaction string, err error) {
	send, err := in.toSend(c.gateway.MaxBody())
	if err := cmp.Or(c.gateway.CheckTopic(in.topic), err); err != nil {
		return sent, "", err
	}
	if in.half {
		sent, transaction, err = c.gateway.SendHalf(c.ctx, c.from, send)
	} else {
		sent, err = c.gateway.Send(c.ctx, c.from, send)
	}
	if err != nil {
		return sent, "", err
	}
	return sent, transaction, checkDurable(&sent)
}

func (in *inbound) toSend(maxBody int) (send codec.Send, err error) {
	if err := cmp.Or(in.checkFields(), in.checkProperties()); err != nil {
		return send, err
	}
	send = codec.Send{Group: in.group, Topic: in.topic, Body: in.body, BornTime: time.Now().UnixMilli()}
	if in.born.IsValid() {
		send.BornTime = in.born.AsTime().UnixMilli()
	}
	// Clients say GZIP for both. Remoting consumers read zlib, and not gzip.
	if in.compressed && len(in.body) > 0 && in.body[0] == zlibStart {
		send.SysFlag = codec.SysCompressed
	} else if in.compressed {
		if send.Body, err = inflate.Gzip(in.body); err != nil {
			return send, refuse(v2pb.Code_MESSAGE_CORRUPTED, "the body is marked GZIP, and cannot be read: %v", err)
		}
	}
	switch size := len(send.Body); {
	case size == 0:
		return send, refuse(v2pb.Code_MESSAGE_BODY_EMPTY, "the body is empty; send at least one byte")
	case size > maxBody:
		return send, refuse(v2pb.Code_MESSAGE_BODY_TOO_LARGE,
			"the body takes %d bytes, and the limit is %d; send less, or raise the broker's maxMessageSize",
			size, maxBody)
	}
	send.Properties = in.toProperties()
	return send, nil
}

func (in *inbound) toProperties() codec.Pairs {
	p := make(codec.Pairs, 0, len(in.properties)+6)
	for name, value := range in.properties {
		p = append(p, codec.Pair{Name: name, Value: value})
	}
	for _, field := range []codec.Pair{
		{Name: codec.PropertyUniqueKey, Value: in.id}, {Name: codec.PropertyTags, Value: in.tag},
		{Name: codec.PropertyKeys, Value: strings.Join(in.keys, " ")},
		{Name: wire.PropertyShardingKey, Value: in.shardingKey}, {Name: wire.PropertyTraceContext, Value: in.trace},
		{Name: wire.PropertyBornHost, Value: in.bornHost},
	} {
		if field.Value != "" {
			p.Set(field.Name, field.Value)
		}
	}
	if in.due.GetSeconds() > 0 {
		p.Set(in.dueProperty, strconv.FormatInt(delay.DueAt(in.due.AsTime()), 10))
	}
	if in.level > 0 {
		p = append(p, codec.Int(codec.PropertyDelayLevel, in.level))
	}
	if seconds := in.immunity.GetSeconds(); in.half && seconds > 0 {
		p.Set(codec.PropertyImmunity, strconv.FormatInt(seconds, 10))
	}
	return p
}

func hasControl(s string) bool { return strings.ContainsFunc(s, unicode.IsControl) }

// hasSeparator reports whether a value would break the stored list of properties.
func hasSeparator(s string) bool { return strings.ContainsAny(s, "\x01\x02") }

func (in *inbound) checkFields() error {
	switch {
	case strings.TrimSpace(in.id) == "" || len(in.id) > wire.MaxNameLength || hasControl(in.id):
		return refuse(v2pb.Code_ILLEGAL_MESSAGE_ID, "%.60q is not a message id; give 1 to %d bytes of text",
			in.id, wire.MaxNameLength)
	case strings.Contains(in.tag, "|") || hasControl(in.tag):
		return refuse(v2pb.Code_ILLEGAL_MESSAGE_TAG,
			"the tag %.60q has a | or a control character; leave it out", in.tag)
	case hasControl(in.shardingKey):
		return refuse(v2pb.Code_ILLEGAL_MESSAGE_GROUP, "the message group %.60q has a control character; leave it out",
			in.shardingKey)
	case hasSeparator(in.trace) || hasSeparator(in.bornHost):
		return refuse(v2pb.Code_BAD_REQUEST, "the trace context or the born host has the byte 1 or 2; leave it out")
	case in.due != nil && !in.due.IsValid():
		return refuse(v2pb.Code_ILLEGAL_DELIVERY_TIME,
			"the delivery time is %d s from 1970, which is no date; check its unit", in.due.GetSeconds())
	}
	for _, key := range in.keys {
		if strings.TrimSpace(key) == "" || hasControl(key) {
			return refuse(v2pb.Code_ILLEGAL_MESSAGE_KEY, "the key %.60q is blank, or has a control character", key)
		}
	}
	return nil
}

func (in *inbound) checkProperties() error {
	size := len(in.tag) + len(in.shardingKey)
	for _, key := range in.keys {
		size += len(key)
	}
	for name, value := range in.properties {
		size += len(name) + len(value)
		switch {
		case wire.IsSystemProperty(name):
			return refuse(v2pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY,
				"the property %.60q belongs to RocketMQ; use the message's own field, or another name", name)
		case name == "" || hasControl(name) || hasSeparator(value):
			return refuse(v2pb.Code_ILLEGAL_MESSAGE_PROPERTY_KEY,
				"the property %.60q has no name, or has a control character; leave that out", name)
		}
	}
	if len(in.properties) > maxProperties || size > maxPropertiesSize {
		return refuse(v2pb.Code_MESSAGE_PROPERTIES_TOO_LARGE, "there are %d properties, which take %d bytes with the "+
			"keys and the tag; the limits are %d and %d; move data into the body",
			len(in.properties), size, maxProperties, maxPropertiesSize)
	}
	return nil
}
