package policy

import (
	"encoding/binary"
	"hash/crc32"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

const (
	// ownPrefix starts all of these names.
	ownPrefix = "TMINUS_"

	// PropertyTimer names the timer that a send sets or cancels.
	PropertyTimer = "TMINUS_TIMER"
	// PropertyCancel makes the send cancel it.
	PropertyCancel = "TMINUS_CANCEL"
	// PropertyWasTimer has the name in a delivered message, so that forwarding it touches no timer.
	PropertyWasTimer = "TMINUS_WAS_TIMER"
	// PropertyVia marks the copies of a bridge.
	PropertyVia = "TMINUS_VIA"

	maxTimerName = 255
)

// ReadTimerName returns a name without the white space around it, or a [*Refusal].
func ReadTimerName(text string) (string, error) {
	name := strings.TrimSpace(text)
	switch {
	case name == "":
		return "", Illegal(ReasonTimer, "%s is empty; give the timer a name, or leave the property out", PropertyTimer)
	case len(name) > maxTimerName:
		return "", Illegal(ReasonTimer, "%s=%.40q takes %d bytes, and the limit is %d; use a shorter name",
			PropertyTimer, name, len(name), maxTimerName)
	case !utf8.ValidString(name):
		return "", Illegal(ReasonTimer, "%s=%.40q is not UTF-8 text; use a name that is", PropertyTimer, name)
	}
	return name, nil
}

// readTimer returns the name in a send, or "", and whether the send cancels that timer.
func readTimer(send *codec.Send) (name string, cancel bool, err error) {
	text, named := send.Properties.Lookup(PropertyTimer)
	flag := strings.TrimSpace(send.Properties.Get(PropertyCancel))
	if !named && flag == "" || isBridgeCopy(send) {
		return "", false, nil
	}
	if flag != "" {
		if cancel, err = strconv.ParseBool(strings.ToLower(flag)); err != nil {
			return "", false, Illegal(ReasonTimer, "%s=%.40q is not true or false; set it to true, or leave it out",
				PropertyCancel, flag)
		}
	}
	if !named && cancel {
		return "", false, Illegal(ReasonTimer, "%s=true names no timer; add the property %s with its name",
			PropertyCancel, PropertyTimer)
	}
	if named {
		name, err = ReadTimerName(text)
	}
	return name, cancel, err
}

// Twin returns a number that is the same for a send and for a client's retries of it. It is 0 for a send
// that has no UNIQ_KEY or no name, as such sends are never taken for one another. It is stored.
func Twin(send *codec.Send, ask Ask) int64 {
	unique := send.Properties.Get(codec.PropertyUniqueKey)
	if unique == "" || ask.Timer == "" {
		return 0
	}
	parts := []string{unique, strconv.FormatBool(ask.Cancel)}
	for _, p := range askProperties {
		parts = append(parts, send.Properties.Get(p.name))
	}
	// No property has the byte 2.
	sum := xxhash.Sum64String(strings.Join(parts, "\x02")) ^ xxhash.Sum64(send.Body)
	return int64(sum | 1)
}

// ViaSeal ties [PropertyVia] to one copy. It leaves out namespaces, which a proxy may add or strip.
func ViaSeal(topic string, reconsumeTimes int32, born int64) uint32 {
	b := make([]byte, 0, 160)
	b = append(b, topic[strings.LastIndexByte(topic, '%')+1:]...)
	b = binary.BigEndian.AppendUint32(b, uint32(reconsumeTimes))
	return crc32.ChecksumIEEE(binary.BigEndian.AppendUint64(b, uint64(born)))
}

// isBridgeCopy is false for a copy that an application has consumed and sends on, which is born again.
// The third item of the property is the seal of the request that the copy is in.
func isBridgeCopy(send *codec.Send) bool {
	items := strings.SplitN(send.Properties.Get(PropertyVia), ";", 4)
	seal := ViaSeal(send.Topic, send.ReconsumeTimes, send.BornTime)
	return len(items) == 4 && items[2] == strconv.FormatUint(uint64(seal), 16)
}

// StagingTopic returns the topic that has the halves of transactions that are to be held once they commit.
// An embedded broker has one of its own, so that another tminus can stand in front of it.
func StagingTopic(embedded bool) string {
	if embedded {
		return "TMINUS_STAGING_EMBEDDED"
	}
	return "TMINUS_STAGING"
}

// RefuseStaging answers a client that sends to the staging topic, or reads it.
func RefuseStaging(topic string) error {
	return Refuse(codec.NoPermission, ReasonTopic,
		"topic %s belongs to tminus, and clients cannot write or read it; use another", topic)
}

// Staged returns the half that a broker gets in place of the producer's. It has only what the broker needs
// to check back.
func Staged(half *codec.Send, broker, topic string, body []byte) codec.Send {
	properties := codec.Pairs{
		{Name: codec.PropertyTransaction, Value: "true"}, {Name: codec.PropertyProducerGroup, Value: half.Group},
	}
	for _, name := range []string{codec.PropertyProducerGroup, codec.PropertyUniqueKey, codec.PropertyImmunity} {
		if value := half.Properties.Get(name); value != "" {
			properties.Set(name, value)
		}
	}
	return codec.Send{
		Group: half.Group, Topic: topic, Broker: broker, Template: compat.TemplateTopic, TemplateQueues: 1,
		SysFlag: codec.SysPrepared, BornTime: half.BornTime, Properties: properties, Body: body,
	}
}
