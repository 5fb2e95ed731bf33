package broker

import (
	"errors"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker/storage"
)

const (
	maxQueryMessages = 64
	maxQueryBytes    = 8 << 20
	// A look-up by UNIQ_KEY gets this many, whatever it asks for.
	uniqueQueryMessages = 32
)

// queryMessages serves QUERY_MESSAGE (12), the look-up by key or by UNIQ_KEY.
func (b *Broker) queryMessages(r *request) error {
	name := r.text("topic")
	q := storage.Query{
		Key: r.text("key"), From: r.int64("beginTimestamp"), Until: r.int64("endTimestamp"),
		Messages: min(int(r.int32("maxNum")), maxQueryMessages), Bytes: maxQueryBytes,
	}
	if r.is("_UNIQUE_KEY_QUERY") {
		q.Messages = uniqueQueryMessages
	}
	q.Topic, _ = b.store.Topic(name)
	found, err := b.store.Find(q)
	if err != nil {
		return err
	}
	if len(found) == 0 || q.Messages <= 0 {
		return refuse(codec.QueryNotFound, "topic %.300q has no message with key %.300q in that time", name, q.Key)
	}
	var body []byte
	for i := range found {
		body = found[i].Append(body)
	}
	// The index is written with the messages, so it is never behind.
	return r.okBody(body, codec.Int("indexLastUpdateTimestamp", b.now()),
		codec.Int("indexLastUpdatePhyoffset", b.store.Extent().Max))
}

// viewMessage serves VIEW_MESSAGE_BY_ID (33).
func (b *Broker) viewMessage(r *request) error {
	record, err := b.message(r.int64("offset"))
	if err != nil {
		return err
	}
	return r.okBody(record.Append(nil))
}

// message finds what an offset id names: a stored message, an undecided
// transaction, or a message that waits at a DELAY level.
func (b *Broker) message(logOffset int64) (record codec.Record, err error) {
	if logOffset&waitingBit != 0 {
		record, err = b.waiting(logOffset)
	} else if record, err = b.store.Record(logOffset); errors.Is(err, storage.ErrNotFound) {
		_, record, err = b.store.Half(logOffset)
	}
	if errors.Is(err, storage.ErrNotFound) {
		err = noSuchMessage(logOffset)
	}
	return record, err
}

func noSuchMessage(logOffset int64) error {
	return refuse(codec.SystemError, "no message is stored at offset %d; retention may have dropped it", logOffset)
}
