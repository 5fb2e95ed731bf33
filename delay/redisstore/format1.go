package redisstore

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
)

// Format 1, as far as the upgrade reads it. The fence renames three of its keys, as shown in brackets.
// Its flying and receipts are those of format 2.
//
//	entries (old-entries)  hash        id → entry
//	payloads               hash        id → payload
//	remarks                hash        id → why it is parked
//	waiting, parked        sorted set  places
//	lanes (old-lanes)      hash        lane → head (8), held (8), parked (8)
//	index (old-index)      sorted set  key as text, position
//
//	text      length (4), bytes
//	position  due (8), id (8)
//	place     lane, position
//	entry     place as text, payload size (4), flags (1), accepted (8), each key as text

// oldMessage is a message of format 1, which is known by its place or only by its id.
type oldMessage struct {
	delay.Message
	field, place string

	listed   bool // its place is in a sorted set
	hasEntry bool
	readable bool // its entry is
}

func oldPosition(p delay.Position) string {
	return string(be.AppendUint64(nil, uint64(max(p.Due, 0)))) + idText(p.ID)
}

// oldIDOf reads the end of a place, or of a member of the index.
func oldIDOf(member string) string { return member[max(len(member)-8, 0):] }

func oldMessagesAt(places []string) (messages []oldMessage) {
	for _, place := range places {
		messages = append(messages, oldMessage{field: oldIDOf(place), place: place})
	}
	return messages
}

func oldMessagesOf(fields []string) (messages []oldMessage) {
	for _, field := range fields {
		messages = append(messages, oldMessage{field: field})
	}
	return messages
}

func (m *oldMessage) isLeft() bool { return m.hasEntry || m.listed }

func parseOldPlace(place string) (e delay.Entry, ok bool) {
	d := decoder{rest: place}
	e = delay.Entry{Lane: d.lane(), Due: int64(d.number(8)), ID: delay.ID(d.number(8))}
	return e, d.done() && checkDue(e.Due) == nil
}

func parseOldEntry(stored string) (e delay.Entry, place string, ok bool) {
	d := decoder{rest: stored}
	place = d.take(d.number(4))
	e, ok = parseOldPlace(place)
	e.Size = int(d.number(4))
	flags := d.number(1)
	e.Pinned = flags&pinnedFlag != 0
	e.MaybeSent = flags&maybeSentFlag != 0
	e.Accepted = int64(d.number(8))
	for d.rest != "" {
		e.Keys = append(e.Keys, d.take(d.number(4)))
	}
	return e, place, ok && !d.short
}

func parseOldSummary(name, summary string) (delay.LaneInfo, bool) {
	d := decoder{rest: summary + name}
	info := delay.LaneInfo{
		Head: int64(d.number(8)), Held: int64(d.number(8)), Parked: int64(d.number(8)), Lane: d.lane(),
	}
	return info, d.done()
}

// message returns what is to be stored in format 2, if enough is left to tell its lane.
func (m *oldMessage) message() (delay.Message, bool) {
	moved := m.Message
	if !m.readable {
		e, ok := parseOldPlace(m.place)
		if !ok {
			return delay.Message{}, false
		}
		moved.Entry = e
		moved.Pinned = true
		moved.MaybeSent = true
		moved.State = delay.Parked
		moved.Remark = headLost
	}
	if m.readable && len(m.Payload) != m.Size || !m.readable && len(m.Payload) == 0 {
		moved.Payload = nil
		moved.State = delay.Parked
		moved.Remark = payloadLost
	}
	return moved, true
}

// readOldEntries fills in all but the payloads.
func (s *shard) readOldEntries(ctx context.Context, messages []oldMessage) error {
	fields := make([]string, len(messages))
	places := make([]string, len(messages))
	for i := range messages {
		fields[i] = messages[i].field
		places[i] = messages[i].place
	}
	var entries, remarks *redis.SliceCmd
	var waiting, parked *redis.Cmd
	if err := s.pipeline(ctx, func(pipe redis.Pipeliner) {
		// ZMScore would give a member with the score 0 and an absent one the same value.
		waiting = pipe.Do(ctx, appendAll([]any{"ZMSCORE", s.key("waiting")}, places)...)
		parked = pipe.Do(ctx, appendAll([]any{"ZMSCORE", s.key("parked")}, places)...)
		remarks = pipe.HMGet(ctx, s.key("remarks"), fields...)
		entries = pipe.HMGet(ctx, s.key("old-entries"), fields...)
	}); err != nil {
		return err
	}
	inWaiting, _ := waiting.Slice() // the pipeline has returned any error
	inParked, _ := parked.Slice()
	for i, entry := range entries.Val() {
		m := &messages[i]
		var stored, place string
		stored, m.hasEntry = entry.(string)
		m.listed = inWaiting[i] != nil || inParked[i] != nil
		m.Entry, place, m.readable = parseOldEntry(stored)
		m.readable = m.readable && idText(m.ID) == m.field
		if m.place == "" {
			m.place = place
		}
		if remark, ok := remarks.Val()[i].(string); ok {
			m.State = delay.Parked
			m.Remark = remark
		}
	}
	return nil
}

func (s *shard) readOldPayloads(ctx context.Context, messages []oldMessage) error {
	fields := make([]string, len(messages))
	for i := range messages {
		fields[i] = messages[i].field
	}
	payloads, err := s.fields(ctx, "payloads", fields...)
	for i, payload := range payloads {
		messages[i].Payload = []byte(payload)
	}
	return err
}
