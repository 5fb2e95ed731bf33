package broker

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/broker/storage"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// A message on its way into the schedule is charged at least minDelayingBytes,
	// which bounds their goroutines too.
	maxDelayingBytes = 32 << 20
	minDelayingBytes = 16 << 10

	// A waiting message has no place in the log, so its offset id holds its
	// [delay.ID], with the top bit moved down by one: bit 62 marks the messages that
	// the proxy holds.
	heldBit    = 1 << 62
	waitingBit = 1 << 61
)

// hold schedules a record for its topic and queue at a DELAY level. Once that is
// durable it answers r, with the fields that go with the message's offset id.
func (b *Broker) hold(
	r *request, topic storage.Topic, record *codec.Record, level int, fields func(id string) []codec.Pair,
) error {
	level = min(level, len(b.opts.Levels))
	record.Properties.Set(codec.PropertyDelayLevel, strconv.Itoa(level))
	setDestination(record)
	if err := b.stamp(record, b.now(), arriving); err != nil {
		return err
	}
	sequence, err := b.ids.Next()
	if err != nil {
		return err
	}
	now := b.opts.Clock.Now()
	m := delay.Message{Entry: delay.Entry{
		Lane: delay.Lane{Broker: Name, Topic: topic.Name, Queue: record.Queue, Level: level},
		Due:  delay.DueAt(now.Add(b.opts.Levels.Duration(level))), Accepted: now.UnixMilli(), Pinned: true,
	}}
	m.ID = delay.MakeID(sequence, m.Lane)
	record.LogOffset = int64(m.ID&^heldBit | waitingBit)
	record.QueueOffset = -1
	m.Payload = record.Append(binary.BigEndian.AppendUint32(nil, uint32(topic.ID)))

	ctx, weight := context.Background(), int64(max(len(m.Payload), minDelayingBytes))
	if err := b.delaying.Acquire(ctx, weight); err != nil {
		return err
	}
	later, reply := r.detach(), fields(offsetID(record.LogOffset))
	amount := tallyOf(*record)
	r.conn.spawn(func() {
		defer b.delaying.Release(weight)
		if err := b.scheduler.Add(ctx, m); err != nil {
			later.fail(err)
			return
		}
		b.traffic.count(flow{direction: stored, topic: scheduleTopic}, amount)
		_ = later.ok(reply...)
	})
	return nil
}

// setDestination adds what Apache's brokers note before they put a message aside.
// Consumers see it.
func setDestination(r *codec.Record) {
	r.Properties.Set(codec.PropertyRealTopic, r.Topic)
	r.Properties.Set(codec.PropertyRealQueue, strconv.Itoa(int(r.Queue)))
}

func parsePayload(payload []byte) (storage.TopicID, codec.Record, error) {
	if len(payload) < 4 {
		return 0, codec.Record{}, fmt.Errorf("%w waiting message: it has only %d bytes",
			codec.ErrMalformed, len(payload))
	}
	raw, _, err := codec.NextRecord(payload[4:])
	if err != nil {
		return 0, codec.Record{}, err
	}
	return storage.TopicID(binary.BigEndian.Uint32(payload)), raw.Decode(), nil
}

// waiting returns the message that [Broker.hold] gave this offset, until it is due.
func (b *Broker) waiting(logOffset int64) (codec.Record, error) {
	m, err := b.delays.Get(context.Background(), delay.ID(logOffset&^waitingBit|heldBit))
	if errors.Is(err, delay.ErrNotFound) {
		return codec.Record{}, storage.ErrNotFound
	} else if err != nil {
		return codec.Record{}, err
	}
	_, record, err := parsePayload(m.Payload)
	return record, err
}

// delayOffsets serves GET_ALL_DELAY_OFFSET (45). There are no queues of levels here, and so no offsets.
// A field of our own says how many messages wait.
func (b *Broker) delayOffsets(r *request) error {
	lanes, err := b.delays.Lanes(context.Background())
	if err != nil {
		return err
	}
	var waiting int64
	for _, l := range lanes {
		waiting += l.Held
	}
	return r.okBody([]byte(`{"offsetTable":{}}`), codec.Int(wire.FieldUnlisted, waiting))
}

// releaser is the scheduler's sink: it appends what is due to its queue.
type releaser struct{ b *Broker }

func (s releaser) Deliver(_ context.Context, batch delay.Batch) (results []delay.Result) {
	if !s.b.survive("deliver retries", func() { results = s.deliver(batch) }) {
		return []delay.Result{{Status: delay.Unavailable, Remark: "the embedded broker panicked"}}
	}
	return results
}

func (s releaser) deliver(batch delay.Batch) []delay.Result {
	topic, _ := s.b.store.Topic(batch.Lane.Topic)
	results := make([]delay.Result, len(batch.Messages))
	var records []codec.Record
	for i := range batch.Messages {
		results[i].Status = delay.Delivered
		switch id, record, err := parsePayload(batch.Messages[i].Payload); {
		case err != nil:
			results[i] = delay.Result{Status: delay.Rejected, Remark: err.Error()}
		case id == topic.ID:
			records = append(records, record)
		default:
			s.b.opts.Logger.Warn("dropped a delayed message, as its topic has been deleted", "topic", batch.Lane.Topic)
		}
	}
	if len(records) == 0 {
		return results
	}
	commit, err := s.b.append(topic, batch.Lane.Queue, records, moving)
	if err == nil {
		err = commit.Wait()
	}
	if err != nil {
		return []delay.Result{{Status: delay.Unavailable, Remark: err.Error()}}
	}
	return results
}
