package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/policy"
)

// systemProperties are left out of a printed line. JSON has them all.
var systemProperties = []string{
	codec.PropertyTags, codec.PropertyKeys, codec.PropertyUniqueKey, codec.PropertyWait,
	codec.PropertyRealTopic, codec.PropertyRealQueue, codec.PropertyCluster, codec.PropertyRegion,
	codec.PropertyTraceOn, codec.PropertyDelayLevel,
	compat.PropertyStartDeliverTime, compat.PropertyDeliverAt, compat.PropertyDelaySeconds, compat.PropertyDelayMillis,
	compat.PropertyID, compat.PropertyLevel, compat.PropertyDue,
	"MIN_OFFSET", "MAX_OFFSET", "CONSUME_START_TIME", "TIMER_OUT_MS",
}

// arrival is a consumed message, as it is printed.
type arrival struct {
	ID         string            `json:"id"`
	Topic      string            `json:"topic"`
	Queue      int               `json:"queue"`
	Offset     int64             `json:"offset"`
	Arrived    time.Time         `json:"arrived"`
	Born       time.Time         `json:"born"`
	Due        *time.Time        `json:"due,omitempty"`
	LateMs     *int64            `json:"late_ms,omitempty"` // negative is early
	Tag        string            `json:"tag,omitempty"`
	Keys       []string          `json:"keys,omitempty"`
	Properties map[string]string `json:"properties"`
	Body       string            `json:"body,omitempty"`
	Binary     []byte            `json:"body_base64,omitempty"` // in place of a body that is not UTF-8
}

func newArrival(m *primitive.MessageExt, now time.Time) arrival {
	p := m.GetProperties()
	a := arrival{
		ID: m.MsgId, Topic: m.Topic, Queue: m.Queue.QueueId, Offset: m.QueueOffset,
		Arrived: now.Truncate(time.Millisecond),
		Born:    time.UnixMilli(m.BornTimestamp), Tag: m.GetTags(), Keys: policy.SplitKeys(m.GetKeys()), Properties: p,
	}
	due, err := strconv.ParseInt(cmp.Or(p[compat.PropertyDue], p[compat.PropertyDeliverAt],
		p[compat.PropertyStartDeliverTime]), 10, 64)
	if err == nil && due > 0 && time.UnixMilli(due).Year() < 2200 {
		a.Due = new(time.UnixMilli(due))
		a.LateMs = new(now.UnixMilli() - due)
	}
	if utf8.Valid(m.Body) {
		a.Body = string(m.Body)
	} else {
		a.Binary = m.Body
	}
	return a
}

func (a arrival) describe() string {
	timing := "no due time"
	if a.LateMs != nil {
		late, word := time.Duration(*a.LateMs)*time.Millisecond, "late"
		if late < 0 {
			word = "EARLY"
		}
		timing = delay.FormatDuration(late.Abs()) + " " + word
	}
	var details []string
	if a.Tag != "" {
		details = append(details, "tag="+printable(a.Tag))
	}
	for _, key := range a.Keys {
		details = append(details, "key="+printable(key))
	}
	for _, name := range slices.Sorted(maps.Keys(a.Properties)) {
		if !slices.Contains(systemProperties, name) && a.Properties[name] != "" {
			details = append(details, printable(name)+"="+printable(a.Properties[name]))
		}
	}
	line := fmt.Sprintf("%s  %-11s  %s  ", a.Arrived.Format("15:04:05.000"), timing, printable(a.ID))
	if details != nil {
		line += "[" + strings.Join(details, " ") + "]  "
	}
	return line + printable(a.Body+string(a.Binary))
}
