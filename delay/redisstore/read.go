package redisstore

import (
	"cmp"
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
)

// maxFields is how many tallies are read at a time. Redis serves nobody else during a command.
const maxFields = 2048

// texts returns the values of an HMGET, with "" for the absent.
func texts(cmd *redis.SliceCmd) []string {
	values := make([]string, len(cmd.Val()))
	for i, value := range cmd.Val() {
		values[i], _ = value.(string)
	}
	return values
}

// fields reads some fields of one of the shard's hashes.
func (s *shard) fields(ctx context.Context, part string, names ...string) ([]string, error) {
	var values *redis.SliceCmd
	if err := s.pipeline(ctx, func(pipe redis.Pipeliner) {
		values = pipe.HMGet(ctx, s.key(part), names...)
	}); err != nil {
		return nil, err
	}
	return texts(values), nil
}

// read returns a record for each id, with its mark and the name of its lane.
func (s *shard) read(ctx context.Context, ids []delay.ID) ([]record, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	if err := s.upgradeIDs(ctx, ids); err != nil {
		return nil, err
	}
	records, err := s.readRecords(ctx, ids, true)
	if err != nil {
		return nil, err
	}
	for i := range records {
		if err := s.nameLane(ctx, &records[i]); err != nil {
			return nil, err
		}
	}
	return records, nil
}

func (s *shard) readRecords(ctx context.Context, ids []delay.ID, withMarks bool) ([]record, error) {
	q := recordsQuery{ids: ids, withMarks: withMarks}
	if err := s.pipeline(ctx, func(pipe redis.Pipeliner) { q.queue(ctx, s, pipe) }); err != nil {
		return nil, err
	}
	return q.records(s)
}

// recordsQuery is the commands that read some records, and their replies.
type recordsQuery struct {
	ids       []delay.ID
	withMarks bool

	hashes        map[hashID]*redis.SliceCmd
	marks, format *redis.SliceCmd
}

// queue reads each hash once. It asks about the shard last, so that a record is absent only if
// the shard was there, and in this format.
func (q *recordsQuery) queue(ctx context.Context, s *shard, pipe redis.Pipeliner) {
	fields := map[hashID][]string{}
	var flights []string
	for _, id := range q.ids {
		fields[recordsOf(id)] = append(fields[recordsOf(id)], fieldOf(id))
		if q.withMarks {
			flights = append(flights, idText(id))
		}
	}
	if q.withMarks {
		q.marks = pipe.HMGet(ctx, s.key("flying"), flights...)
	}
	q.hashes = make(map[hashID]*redis.SliceCmd, len(fields))
	for hash, names := range fields {
		q.hashes[hash] = pipe.HMGet(ctx, s.key(hash.part()), names...)
	}
	q.format = pipe.HMGet(ctx, s.key("state"), formatKey)
}

// records is for when the commands have run.
func (q *recordsQuery) records(s *shard) ([]record, error) {
	if err := checkShardFormat(texts(q.format)[0]); err != nil {
		return nil, s.explain(err)
	}
	records := make([]record, len(q.ids))
	taken := make(map[hashID]int, len(q.hashes))
	for i, id := range q.ids {
		hash := recordsOf(id)
		stored, _ := q.hashes[hash].Val()[taken[hash]].(string)
		taken[hash]++
		records[i] = parseRecord(id, stored)
		if q.withMarks {
			records[i].mark, _ = q.marks.Val()[i].(string)
		}
	}
	return records, nil
}

// readPayloads reads those that are not in their records.
func (s *shard) readPayloads(ctx context.Context, records []record) error {
	replies := map[*record]*redis.SliceCmd{}
	for i := range records {
		if r := &records[i]; r.isReadable() && !isInline(r.Size) {
			replies[r] = nil
		}
	}
	if len(replies) == 0 {
		return nil
	}
	if err := s.pipeline(ctx, func(pipe redis.Pipeliner) {
		for r := range replies {
			replies[r] = pipe.HMGet(ctx, s.key(payloadOf(r.ID).part()), fieldOf(r.ID))
		}
	}); err != nil {
		return err
	}
	for r, reply := range replies {
		r.Payload = []byte(texts(reply)[0])
	}
	return nil
}

func (s *shard) Get(ctx context.Context, id delay.ID) (delay.Message, error) {
	found, err := s.GetAll(ctx, []delay.ID{id})
	if err != nil {
		return delay.Message{}, err
	}
	if found[0].ID == 0 {
		return delay.Message{}, delay.ErrNotFound
	}
	return found[0], nil
}

// messagesOf returns a zero message for an absent record, and no payload in place of one that has the wrong size.
func (s *shard) messagesOf(ctx context.Context, records []record) ([]delay.Message, error) {
	if err := s.readPayloads(ctx, records); err != nil {
		return nil, err
	}
	messages := make([]delay.Message, len(records))
	for i := range records {
		r := &records[i]
		if r.isWhole() && len(r.Payload) != r.Size { // it may have gone between the two reads
			again, err := s.read(ctx, []delay.ID{r.ID})
			if err == nil {
				err = s.readPayloads(ctx, again)
			}
			if err != nil {
				return nil, err
			}
			r = &again[0]
		}
		switch {
		case r.isAbsent():
		case r.damaged:
			return nil, errDamagedRecord
		case len(r.Payload) != r.Size:
			messages[i].Entry = r.entry()
			messages[i].Remark = cmp.Or(r.Remark, payloadLost)
		default:
			messages[i] = delay.Message{Entry: r.entry(), Payload: r.Payload}
		}
	}
	return messages, nil
}

func (s *shard) Receipt(ctx context.Context, name string) ([]byte, error) {
	return s.db.field(ctx, s.key("receipts"), name)
}

func (s *shard) Tally(ctx context.Context, periods []delay.Period) ([]int64, error) {
	if err := s.upgradeAll(ctx); err != nil {
		return nil, err
	}
	counts := make([]int64, 0, len(periods))
	for some := range slices.Chunk(periods, maxFields) {
		names := make([]string, len(some))
		for i, p := range some {
			names[i] = hourOf(p)
		}
		values, err := s.fields(ctx, "tallies", names...)
		if err != nil {
			return nil, err
		}
		for i, tally := range values {
			counts = append(counts, countIn(tally, some[i]))
		}
	}
	return counts, nil
}
