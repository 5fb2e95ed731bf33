package redisstore

import (
	"context"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
)

// A lane's lists are what a repair goes by. A message whose record or payload does not agree
// with its item is parked, and a summary that cannot be read is made anew. Whoever meets
// the damage first repairs it: a claim, a scan, or a listing of the lanes.

// The remarks on messages that are parked for damage.
const (
	payloadLost = "its payload in Redis is missing or damaged, so it can only be cancelled"
	recordLost  = "its record in Redis is missing or damaged, so it can only be cancelled"
	headLost    = "its record in Redis is damaged; its payload is there, so it can be retried"
)

// errDamagedRecord answers for one id. Only the message's lane knows its item, which a repair needs.
var errDamagedRecord = fmt.Errorf("%w: the message's record; list its topic, which parks it", errDamaged)

// mend repairs those of the suspects that are still listed, and reports whether any needed it.
// The messages have the given key, unless that is empty.
func (s *shard) mend(ctx context.Context, suspects []listing, key string) (bool, error) {
	suspects, err := s.stillListed(ctx, suspects)
	mended := 0
	for i := 0; i < len(suspects) && err == nil; i++ {
		var done bool
		if done, err = s.mendOne(ctx, suspects[i], key); done {
			mended++
		}
	}
	s.noteMended(mended)
	return mended > 0, err
}

func (s *shard) stillListed(ctx context.Context, listings []listing) ([]listing, error) {
	spans := make([]span, len(listings))
	for i, l := range listings {
		spans[i] = span{list: l.list, first: l.Position, last: l.Position}
	}
	return s.readSpans(ctx, spans, 1)
}

// mendOne looks at the lists after it has read the record, and its plan expects that record. So it does
// not take a message that has just moved for a damaged one.
func (s *shard) mendOne(ctx context.Context, suspect listing, key string) (bool, error) {
	found, err := s.read(ctx, []delay.ID{suspect.ID})
	if err == nil {
		err = s.readPayloads(ctx, found)
	}
	if err != nil {
		return false, err
	}
	r := &found[0]
	places := []listing{suspect}
	if r.isWhole() && !suspect.isOf(r) {
		places = append(places, listingOf(r))
	}
	listed, err := s.stillListed(ctx, places)
	if err != nil || len(listed) == 0 || listed[0].list != suspect.list || listed[0].item != suspect.item {
		return false, err
	}

	was := delay.Entry{ID: suspect.ID, Lane: suspect.lane, Due: suspect.Due, Size: suspect.size, State: suspect.state}
	p := s.newPlan()
	p.expect(r)
	p.list(&was, leaving)
	switch {
	case suspect.isOf(r) && len(r.Payload) == r.Size:
		return false, nil
	case len(listed) == 2 && listed[1].Position != suspect.Position: // its own item is there too
	default:
		repaired := rebuild(was, r, key)
		p.land(was.ID)
		p.putRecord(&repaired)
		p.list(&repaired.Entry, joining)
	}
	return s.write(ctx, p)
}

// rebuild returns a parked message from a listed one, and from what is left of its record. A copy stays
// a copy. What is not known is taken to be the worse: the message is pinned, and may have been sent.
func rebuild(listed delay.Entry, r *record, key string) delay.Message {
	m := delay.Message{Entry: listed}
	m.Pinned = true
	m.MaybeSent = true
	m.Size = 0
	m.Remark = recordLost
	if key != "" {
		m.Keys = []string{key}
	}
	if r.isReadable() {
		m = r.Message
		m.Lane = listed.Lane
		m.Due = listed.Due
		m.MaybeSent = m.MaybeSent || r.mark == orphaned
		m.Remark = headLost
		if len(m.Payload) != m.Size {
			m.Remark = payloadLost
		}
	}
	m.State = delay.Parked
	if listed.State == delay.UnconfirmedCopy {
		m.State = delay.UnconfirmedCopy
	}
	return m
}

// mendLanes is given fields of the summaries. It deletes those that are no lane's.
func (s *shard) mendLanes(ctx context.Context, fields []string) error {
	p := s.newPlan()
	var nameless []string
	for _, field := range fields {
		d := decoder{rest: field}
		id := laneID{queue: d.number(8), level: uint16(d.number(2))}
		lane, ok, err := s.findLane(ctx, id)
		if err != nil {
			return err
		}
		if ok && d.done() {
			p.lane(lane)
		} else {
			nameless = append(nameless, field)
		}
	}
	if _, err := s.write(ctx, p); err != nil {
		return err
	}
	s.noteMended(len(fields))
	return s.pipeline(ctx, func(pipe redis.Pipeliner) {
		for some := range slices.Chunk(nameless, maxFields) {
			pipe.HDel(ctx, s.key("summaries"), some...)
		}
	})
}

func (s *shard) noteMended(count int) {
	if count == 0 {
		return
	}
	total := s.db.mended.Add(int64(count))
	s.db.damageLog.Do(func() {
		s.db.opts.Logger.Error("values in Redis were missing or damaged; messages that cannot be sent are parked",
			"shard", s.number, "so_far", total, "see", "tminus pending list --state parked")
	})
}
