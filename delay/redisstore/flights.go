package redisstore

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
)

// claims remembers what this process has in flight, so that the usual settlement needs no read.
type claims struct {
	mu      sync.Mutex
	term    delay.Term
	records map[delay.ID]record // without their heads and payloads
}

func (c *claims) note(term delay.Term, claimed []record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.term != term {
		c.term = term
		c.records = map[delay.ID]record{}
	}
	for _, r := range claimed {
		r.head = ""
		r.Payload = nil
		c.records[r.ID] = r
	}
}

// take forgets some messages. It returns them, unless one is not known.
func (c *claims) take(term delay.Term, ids []delay.ID) (records []record, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	records = make([]record, 0, len(ids))
	for _, id := range ids {
		if r, found := c.records[id]; found && c.term == term {
			records = append(records, r)
			delete(c.records, id)
		}
	}
	return records, len(records) == len(ids)
}

// Claim marks the messages in a script, and then reads them with plain commands, so that their payloads
// do not pass through Lua. In between, a message cannot be edited, but a step on its name can remove it.
// That one is left out, and so is what is damaged, which is parked.
func (s *shard) Claim(
	ctx context.Context, term delay.Term, lane delay.Lane, w delay.Window,
) ([]delay.Message, int64, error) {
	w.Messages = min(max(w.Messages, 0), shardLimit)
	if err := s.upgradeLane(ctx, lane, w); err != nil {
		return nil, 0, err
	}
	waiting := newList(lane, delay.Waiting)
	var from []byte
	if w.After != (delay.Position{}) {
		from = appendPosition(nil, successor(w.After))
	}
	serial := strconv.FormatInt(s.db.serial.Add(1), 10)
	foreseen := recordsQuery{ids: s.forecasts.take(lane, w)}
	args := []any{termText(term), serial, waiting.name(), from, min(w.Until, maxDue), w.Messages, w.Bytes}
	reply, err := s.db.runAndRead(ctx, claimScript, claimScript.keys(s.prefix), args, func(pipe redis.Pipeliner) {
		if len(foreseen.ids) > 0 {
			foreseen.queue(ctx, s, pipe)
		}
	})
	if err != nil {
		return nil, 0, s.explain(err)
	}
	if len(reply) < 2 {
		return nil, 0, fmt.Errorf("%w: a claim returned %.80q", errDamaged, reply)
	}
	var next int64
	if following := parseItems(reply[0]); len(following) > 0 {
		next = following[0].Due
		s.forecasts.note(lane, w, following)
	}

	marks := map[delay.ID]string{}
	for pair := range slices.Chunk(reply[2:], 2) {
		marks[parseID(pair[0])] = pair[len(pair)-1]
	}
	claimed, err := s.readClaimed(ctx, waiting, parseItems(reply[1]), &foreseen)
	if err != nil {
		return nil, 0, err
	}
	messages := make([]delay.Message, len(claimed))
	for i := range claimed {
		r := &claimed[i]
		r.mark = serial
		if higher, ok := marks[r.ID]; ok {
			r.mark = higher
		}
		messages[i] = delay.Message{Entry: r.entry(), Payload: r.Payload}
	}
	s.claims.note(term, claimed)
	return messages, next, nil
}

func (s *shard) readClaimed(ctx context.Context, from list, items []item, foreseen *recordsQuery) ([]record, error) {
	if len(items) == 0 {
		return nil, nil
	}
	ids := make([]delay.ID, len(items))
	for i, it := range items {
		ids[i] = it.ID
	}
	var records []record
	var err error
	if slices.Equal(ids, foreseen.ids) {
		records, err = foreseen.records(s)
	} else {
		records, err = s.readRecords(ctx, ids, false)
	}
	if err == nil {
		err = s.readPayloads(ctx, records)
	}
	if err != nil {
		return nil, err
	}
	claimed := records[:0]
	var suspects []listing
	for i, r := range records {
		listed := listing{list: from, item: items[i]}
		if listed.isOf(&r) && len(r.Payload) == r.Size {
			r.Lane = from.lane
			claimed = append(claimed, r)
		} else {
			suspects = append(suspects, listed)
		}
	}
	_, err = s.mend(ctx, suspects, "")
	return claimed, err
}

func outcomeID(o *delay.Outcome) delay.ID { return o.ID }

func (s *shard) Settle(ctx context.Context, term delay.Term, outcomes []delay.Outcome) error {
	outcomes, ids := firstOfEach(outcomes, outcomeID)
	records, known := s.claims.take(term, ids)
	if known && !slices.ContainsFunc(outcomes, rewritesRecord) {
		p := s.newPlan()
		p.term = termText(term)
		for i := range records {
			p.expectMark(records[i].ID, records[i].mark)
			p.settle(&records[i], outcomes[i])
		}
		if written, err := s.write(ctx, p); written || err != nil {
			return err
		}
	}
	return s.updateAsLeader(ctx, term, ids, func(p *plan, i int, r *record) {
		// A message whose record was damaged during the flight is parked by the next claim or scan.
		if r.isWhole() && r.mark != "" && r.State == delay.Waiting {
			p.expect(r)
			p.settle(r, outcomes[i])
		}
		// A step on its name has removed it during the flight.
		if r.isAbsent() && isDelivered(outcomes[i]) {
			if n := slices.IndexFunc(records, func(claimed record) bool { return claimed.ID == r.ID }); n >= 0 {
				p.events.Settled(&records[n].Entry, &outcomes[i])
			}
		}
	})
}

func isDelivered(o delay.Outcome) bool { return o.Fate == delay.Remove || o.Fate == delay.Keep }

func rewritesRecord(o delay.Outcome) bool {
	return o.Fate != delay.Remove && (o.Fate != delay.Return || o.MaybeSent)
}

// settle relies on the plan expecting the message's mark. So a settlement that was held up on its way
// cannot end a later flight.
func (p *plan) settle(r *record, o delay.Outcome) {
	if o.Fate != delay.Return || r.mark != orphaned {
		p.land(r.ID)
	}
	entry := r.entry()
	p.events.Settled(&entry, &o)
	if isDelivered(o) {
		p.endTimer(&entry, history.Delivered)
	}
	if o.Fate == delay.Remove {
		p.remove(&r.Entry)
	}
	if !rewritesRecord(o) {
		return
	}
	settled := r.Message
	settled.MaybeSent = entry.MaybeSent
	o.Apply(&settled.Entry)
	p.replace(&r.Entry, &settled)
}

func (s *shard) Resolve(ctx context.Context, term delay.Term, outcomes []delay.Outcome) error {
	outcomes, ids := firstOfEach(outcomes, outcomeID)
	return s.updateAsLeader(ctx, term, ids, func(p *plan, i int, r *record) {
		if !r.isWhole() || r.State != delay.UnconfirmedCopy {
			return
		}
		p.expect(r)
		switch outcomes[i].Fate {
		case delay.Remove:
			p.remove(&r.Entry)
		case delay.Return:
			waiting := r.Message
			waiting.State = delay.Waiting
			p.replace(&r.Entry, &waiting)
		case delay.Park, delay.Keep:
		}
	})
}

// updateAsLeader is [shard.update] within a term. decide adds one of the messages to the plan.
func (s *shard) updateAsLeader(
	ctx context.Context, term delay.Term, ids []delay.ID, decide func(p *plan, i int, r *record),
) error {
	return s.update(ctx, ids, func(records []record) (*plan, error) {
		p := s.newPlan()
		p.term = termText(term)
		for i := range records {
			decide(p, i, &records[i])
		}
		return p, nil
	})
}
