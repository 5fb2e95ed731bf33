package broker

import (
	"errors"
	"math"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker/storage"
)

// namedQueue reads a request's topic and queue. As on Apache, one that does not
// exist passes for empty.
func (b *Broker) namedQueue(r *request) storage.Queue {
	topic, _ := b.store.Topic(r.text("topic"))
	return topic.Queue(r.int32("queueId"))
}

// maxOffset serves GET_MAX_OFFSET (30): the next offset to be written.
func (b *Broker) maxOffset(r *request) error {
	return r.ok(codec.Int("offset", b.store.Bounds(b.namedQueue(r)).Max))
}

// minOffset serves GET_MIN_OFFSET (31).
func (b *Broker) minOffset(r *request) error {
	return r.ok(codec.Int("offset", b.store.Bounds(b.namedQueue(r)).Min))
}

// earliestTime serves GET_EARLIEST_MSG_STORETIME (32), which is -1 for an empty queue.
func (b *Broker) earliestTime(r *request) error {
	queue := b.namedQueue(r)
	stored, err := b.storeTime(queue, b.store.Bounds(queue).Min, -1)
	if err != nil {
		return err
	}
	return r.ok(codec.Int("timestamp", stored))
}

func (b *Broker) storeTime(queue storage.Queue, offset, absent int64) (int64, error) {
	stored, err := b.store.StoreTime(queue, offset)
	if errors.Is(err, storage.ErrNotFound) {
		return absent, nil
	}
	return stored, err
}

// searchOffset serves SEARCH_OFFSET_BY_TIMESTAMP (29): the first message stored at
// or after a time or, for 5.x clients that ask, the last one at or before it.
func (b *Broker) searchOffset(r *request) error {
	queue, at := b.namedQueue(r), r.int64("timestamp")
	upper := strings.EqualFold(r.Fields.Get("boundaryType"), "upper")
	if upper && at < math.MaxInt64 {
		at++
	}
	offset, err := b.store.Search(queue, at)
	if err != nil {
		return err
	}
	if upper {
		offset = max(offset-1, b.store.Bounds(queue).Min)
	}
	return r.ok(codec.Int("offset", offset))
}
