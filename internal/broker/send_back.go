package broker

import (
	"errors"
	"math/rand/v2"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker/storage"
)

// firstRetryLevel is 10 s on the default table. Each further retry takes the next level.
const firstRetryLevel = 3

// sendBack serves CONSUMER_SEND_MSG_BACK (36): a consumer has failed a message,
// and wants it again later. Success means that the copy is synced.
func (b *Broker) sendBack(r *request) error {
	groupName := r.text("group")
	logOffset := r.int64("offset")
	level := int(r.int32("delayLevel"))
	if r.err != nil {
		return r.err
	}
	group, err := b.group(groupName)
	if err != nil {
		return err
	}
	limit := r.int32Or("maxReconsumeTimes", group.MaxRetries)
	if r.err != nil {
		return r.err
	}
	if group.RetryQueues == 0 {
		return r.ok() // the operator has turned retries off
	}
	topic, err := b.retryTopic(group)
	if err != nil {
		return err
	}
	switch {
	case topic.Perm&codec.PermWrite == 0 || topic.WriteQueues == 0:
		return refuse(codec.NoPermission, "topic %q is not writable; change it with mqadmin updateTopic", topic.Name)
	case len(topic.Name) > maxTopicName:
		return refuse(codec.SystemError,
			"retry topic %q is longer than the %d bytes that clients can read; shorten the group's name", topic.Name,
			maxTopicName)
	}
	record, err := b.store.Record(logOffset)
	if errors.Is(err, storage.ErrNotFound) {
		return noSuchMessage(logOffset)
	} else if err != nil {
		return err
	}

	for _, origin := range []codec.Pair{
		pair("RETRY_TOPIC", record.Topic), pair("ORIGIN_MESSAGE_ID", offsetID(logOffset)),
	} {
		if record.Properties.Get(origin.Name) == "" {
			record.Properties.Set(origin.Name, origin.Value)
		}
	}
	b.traffic.count(flow{sentBack, record.Properties.Get("RETRY_TOPIC"), group.Name}, tallyOf(record))
	failures := record.ReconsumeTimes
	record.ReconsumeTimes = failures + 1
	record.PreparedOffset = 0
	if failures >= limit || level < 0 {
		return b.bury(r, group, record)
	}
	if level == 0 {
		level = firstRetryLevel + int(max(failures, 0))
	}
	record.Topic = topic.Name
	record.Queue = rand.Int32N(topic.WriteQueues)
	return b.hold(r, topic, &record, level, func(string) []codec.Pair { return nil })
}

// bury makes a message a dead letter of the group.
func (b *Broker) bury(r *request, group storage.GroupConfig, record codec.Record) error {
	topic, err := b.deadLetterTopic(group)
	if err != nil {
		return err
	}
	record.Topic = topic.Name
	record.Properties.Set(codec.PropertyDelayLevel, "0")
	commit, err := b.append(topic, 0, []codec.Record{record}, arriving)
	if err != nil {
		return err
	}
	return r.okAfter(commit)
}
