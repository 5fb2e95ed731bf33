package broker

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/broker/storage"
)

// MaxMessageSize bounds the body of a message, and of a whole batch.
const MaxMessageSize = 4 << 20

// region is Apache's default, in which ONS clients trace nothing.
const region = "DefaultRegion"

// send serves SEND_MESSAGE (10), its V2 (310) and SEND_BATCH_MESSAGE (320).
// Success means that the message is synced.
func (b *Broker) send(r *request) error {
	s, topic, err := b.admit(r)
	if err != nil {
		return err
	}
	level, err := delayLevel(s.Properties)
	if err != nil {
		return err
	}
	if s.Batch {
		return b.sendBatch(r, &s, topic, level)
	}

	half, askedQueue := s.IsHalf(), s.Queue
	if group, ok := strings.CutPrefix(topic.Name, compat.RetryPrefix); ok {
		// Java before 4.6.1 leaves TRAN_MSG on a committed message that it resends.
		half = false
		if dead, err := b.divert(&s, group, &topic); err != nil {
			return err
		} else if dead {
			level = 0
		}
	}
	record := newRecord(&s, s.Flag, s.Properties, s.Body)
	switch {
	case half && level > 0:
		return refuse(codec.MessageIllegal,
			"a transactional message cannot have a DELAY level (%d); send it with one or the other", level)
	case half:
		return b.prepare(r, &s, topic, &record)
	case level > 0:
		return b.hold(r, topic, &record, level, func(id string) []codec.Pair { return receipt(id, askedQueue, -1) })
	}
	records := []codec.Record{record}
	commit, err := b.append(topic, s.Queue, records, originOf(&record))
	if err != nil {
		return err
	}
	return r.okAfter(commit, receipt(offsetID(records[0].LogOffset), askedQueue, records[0].QueueOffset)...)
}

// admit makes the checks that every kind of send gets, in Apache's order, and
// settles its topic and queue.
func (b *Broker) admit(r *request) (s codec.Send, topic storage.Topic, err error) {
	if s, err = codec.ParseSend(r.Command); err != nil {
		return s, topic, err
	}
	if err := checkTopicName(s.Topic); err != nil {
		return s, topic, err
	}
	if compat.IsReserved(s.Topic) {
		return s, topic, refuse(codec.NoPermission, "topic %q belongs to the broker, and takes no sends", s.Topic)
	}
	if topic, err = b.sentTopic(&s); err != nil {
		return s, topic, err
	}
	// The proxy asks whether a send would pass by looking for the start of this remark.
	if queues := max(topic.ReadQueues, topic.WriteQueues); s.Queue >= queues || s.Queue < 0 && topic.WriteQueues == 0 {
		return s, topic, refuse(codec.SystemError, "request queueId[%d] is illegal, topic %q has %d write queues",
			s.Queue, s.Topic, topic.WriteQueues)
	}
	if s.Queue < 0 {
		s.Queue = rand.Int32N(topic.WriteQueues)
	}
	if len(s.Body) > MaxMessageSize {
		return s, topic, refuse(codec.MessageIllegal, "the body has %d bytes, and the limit is %d; send less at a time",
			len(s.Body), MaxMessageSize)
	}
	return s, topic, nil
}

// sentTopic looks a topic up for a producer, and creates it from the template that it names.
func (b *Broker) sentTopic(s *codec.Send) (storage.Topic, error) {
	if t, ok := b.store.Topic(s.Topic); ok {
		return t, nil
	}
	template, _ := b.store.Topic(s.Template)
	if !b.opts.AutoCreate || template.Perm&permInherit == 0 || strings.HasPrefix(s.Topic, compat.RetryPrefix) {
		return b.consumedTopic(s.Topic)
	}
	config := withQueues(min(cmp.Or(max(s.TemplateQueues, 0), defaultQueues), template.WriteQueues))
	config.Perm = template.Perm &^ permInherit
	return b.ensureTopic(s.Topic, config)
}

// divert turns a consumer's own resend into a dead letter if its retries are used up.
func (b *Broker) divert(s *codec.Send, groupName string, topic *storage.Topic) (dead bool, err error) {
	group, err := b.group(groupName)
	if err != nil {
		return false, err
	}
	if s.ReconsumeTimes < *cmp.Or(s.MaxReconsumeTimes, &group.MaxRetries) {
		return false, nil
	}
	*topic, err = b.deadLetterTopic(group)
	s.Topic = topic.Name
	s.Queue = 0
	s.Properties.Set(codec.PropertyDelayLevel, "0")
	return true, err
}

func delayLevel(p codec.Pairs) (int, error) {
	text := p.Get(codec.PropertyDelayLevel)
	if text == "" {
		return 0, nil
	}
	level, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, refuse(codec.SystemError, "DELAY is %.40q; it must be the number of a level", text)
	}
	return int(level), nil
}

// newRecord takes properties over. It drops those that are empty, as Java does.
// 5.x consumers trace only the messages that name their region.
func newRecord(s *codec.Send, flag int32, properties codec.Pairs, body []byte) codec.Record {
	properties = slices.DeleteFunc(properties, func(p codec.Pair) bool {
		return p.Value == "" || p.Name == codec.PropertyWait || p.Name == codec.PropertyCluster ||
			p.Name == codec.PropertyRegion
	})
	return codec.Record{
		Topic: s.Topic, Queue: s.Queue, Flag: flag, SysFlag: s.SysFlag, BornTime: s.BornTime, BornHost: peerHost,
		StoreHost: storeHost, ReconsumeTimes: s.ReconsumeTimes, Body: body,
		Properties: append(properties, pair(codec.PropertyCluster, Cluster), pair(codec.PropertyRegion, region)),
	}
}

// stamp readies a record for the disk, if it fits in the format and the disk has room.
func (b *Broker) stamp(r *codec.Record, now int64, from origin) error {
	if size := codec.PropertiesSize(r.Properties); size > codec.MaxPropertiesSize {
		return refuse(codec.MessageIllegal,
			"the properties have %d bytes with the broker's own, and the limit is %d; move some into the body",
			size, codec.MaxPropertiesSize)
	}
	r.StoreTime = now
	return b.checkDisk(from)
}

// append stores records at the end of a queue, all or none.
func (b *Broker) append(
	topic storage.Topic, queue int32, records []codec.Record, from origin,
) (*storage.Commit, error) {
	now := b.now()
	for i := range records {
		if err := b.stamp(&records[i], now, from); err != nil {
			return nil, err
		}
	}
	commit, err := b.store.Append(topic.Queue(queue), records)
	if err == nil {
		b.countPut(commit, records...)
	}
	return commit, err
}

func offsetID(logOffset int64) string {
	return codec.OffsetID{Host: storeHost, Offset: logOffset}.String()
}

// receipt is the fields of a send's reply. Go's producer traces only if it has TRACE_ON.
func receipt(id string, queue int32, queueOffset int64) []codec.Pair {
	return []codec.Pair{
		pair("msgId", id), codec.Int("queueId", queue), codec.Int("queueOffset", queueOffset),
		pair(codec.PropertyRegion, region), pair(codec.PropertyTraceOn, "true"),
	}
}
