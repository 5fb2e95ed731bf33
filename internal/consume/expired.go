package consume

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// fetchBatch is how many expired leases of a queue are read at a time.
	fetchBatch = 2 * MaxBatch
	// endingTakes hides a lease from other replicas while its message becomes a dead letter.
	endingTakes = 30 * time.Second
	// missingFor is how long a lease outlasts its topic. A broker may lack a topic for a while, as a new master can.
	missingFor = 24 * time.Hour
	// indexedWithin is far longer than a broker takes to let a pull find what it has stored.
	indexedWithin = 10 * time.Minute
)

var errNotIndexed = policy.Unavailable(policy.ReasonUpstream,
	"the broker cannot read the half yet; a commit has been recorded, and takes effect when it can")

// fetchExpired returns the messages that are to be handed out again. If the order forbids that for now,
// it returns until when.
func (g group) fetchExpired(
	ctx context.Context, q leases.Queue, ordered bool,
) (messages []Message, notBefore int64, err error) {
	now := g.now()
	var expired []leases.Lease
	if ordered {
		expired, err = g.cfg.Store.From(ctx, g.name, q, 0, fetchBatch)
	} else {
		expired, err = g.cfg.Store.Expired(ctx, g.name, q, false, now, fetchBatch)
	}
	if err != nil {
		return nil, 0, err
	}
	count := len(expired)
	expired = g.withoutRenewed(ctx, expired, now)
	if ordered {
		// While a consumer may be working on one of a queue's messages, no other gets any.
		for i := range expired {
			notBefore = max(notBefore, expired[i].Deadline)
		}
		if notBefore > now {
			return nil, notBefore, nil
		}
		if len(expired) < count || slices.ContainsFunc(expired, func(l leases.Lease) bool { return l.IsLast() }) {
			return nil, 0, nil
		}
	}
	if q.Source == leases.Halves {
		if expired, err = g.withoutOldHalves(ctx, expired); err != nil {
			return nil, 0, err
		}
	}
	messages, err = g.readLeased(ctx, q, expired)
	if q.Source == leases.Halves {
		for i := range messages {
			g.cfg.Halves.Unstage(&messages[i].Record)
		}
	}
	return messages, 0, err
}

// readLeased pulls the messages of some leases again, in order, as far as they fit in a batch. It removes
// a lease whose message is gone. After an error it returns those that come before it.
func (g group) readLeased(ctx context.Context, q leases.Queue, rest []leases.Lease) (found []Message, err error) {
	slices.SortFunc(rest, func(a, b leases.Lease) int { return cmp.Compare(a.Offset, b.Offset) })
	var lost []leases.Lease
	for size := 0; len(rest) > 0 && size < batchBytes && err == nil; {
		var p pulled
		p, err = g.pullAround(ctx, q, rest)
		for len(rest) > 0 && size < batchBytes && err == nil && rest[0].Offset < p.Next {
			at := slices.IndexFunc(p.records, func(r codec.Record) bool { return g.isRecordOf(&rest[0], r) })
			if at < 0 {
				lost = append(lost, rest[0])
			} else {
				m := g.NewMessage(&p.records[at])
				m.lease = rest[0]
				found = append(found, m)
				size += m.Size()
			}
			rest = rest[1:]
		}
	}
	if len(lost) == 0 {
		return found, err
	}
	made, dropErr := g.cfg.Store.Apply(ctx, g.name, []leases.Step{{Queue: q, Old: lost}})
	if dropErr == nil && made[0] {
		g.noteLost(q, int64(len(lost)))
	}
	return found, cmp.Or(err, dropErr)
}

// isRecordOf takes any record at the offset. After a fail-over that may be another message, which then needs
// delivering all the same. But another half is not the one that was decided on.
func (g group) isRecordOf(l *leases.Lease, r codec.Record) bool {
	if r.QueueOffset != l.Offset {
		return false
	}
	r.Properties = nil
	return l.Queue.Source != leases.Halves || g.cfg.Halves.Unstage(&r) == l.Half
}

// pullAround reads from the first of some sorted leases, as far as others follow closely. The answer's
// Next is above that first offset. What lies below Next and is not among the records is gone.
func (g group) pullAround(ctx context.Context, q leases.Queue, sorted []leases.Lease) (pulled, error) {
	first := &sorted[0]
	req := wire.PullRequest{Offset: first.Offset}
	for i := range sorted {
		if span := sorted[i].Offset - first.Offset + 1; span <= wire.MaxPullMessages {
			req.Most = int(span)
		}
	}
	p, err := g.pull(ctx, q, req)
	gone := pulled{Pulled: wire.Pulled{Next: first.Offset + 1}}
	switch {
	case hasCode(err, codec.TopicNotExist) && g.now()-first.Deadline > missingFor.Milliseconds():
		return gone, nil
	case err != nil:
		return p, err
	case len(p.records) > 0 && p.Next > first.Offset:
		return p, nil
	case first.Offset < p.First:
		gone.Next = p.First
		return gone, nil
	case first.Offset >= p.End && q.Source == leases.Halves && g.now()-first.First > indexedWithin.Milliseconds():
		return gone, nil
	case first.Offset >= p.End && q.Source == leases.Halves:
		return p, errNotIndexed
	case first.Offset >= p.End:
		return p, g.rewind(ctx, q, p.End)
	}
	return p, policy.Unavailable(policy.ReasonUpstream, "%s has not given the message at offset %d; try again",
		g.at(q), first.Offset)
}

// endExpired ends the last leases of a queue whose deadline has passed.
func (g group) endExpired(ctx context.Context, q leases.Queue) error {
	g.ending.RLock()
	defer g.ending.RUnlock()
	for {
		now := g.now()
		expired, err := g.cfg.Store.Expired(ctx, g.name, q, true, now, fetchBatch)
		if err != nil {
			return err
		}
		if expired = g.withoutRenewed(ctx, expired, now); len(expired) == 0 {
			return nil
		}
		messages, readErr := g.readLeased(ctx, q, expired)
		err = inParallel(messages, func(m Message) error { return g.claimAndEnd(ctx, &m) })
		if err := cmp.Or(err, readErr); err != nil {
			return err
		}
	}
}

func (g group) claimAndEnd(ctx context.Context, m *Message) error {
	old := m.lease
	if !old.Committed { // a producer may still repeat its commit
		m.lease.Token = newToken()
	}
	m.lease.Deadline = g.after(endingTakes)
	m.lease.Renewed = false
	made, err := g.replace(ctx, old, m.lease)
	if !made {
		return err
	}
	return g.finish(ctx, m)
}

func (g group) replace(ctx context.Context, old, changed leases.Lease) (bool, error) {
	made, err := g.cfg.Store.Apply(ctx, g.name, []leases.Step{replacing(old, changed)})
	return err == nil && made[0], err
}

func replacing(old, changed leases.Lease) leases.Step {
	return leases.Step{Queue: old.Queue, Old: []leases.Lease{old}, New: []leases.Lease{changed}}
}

// finish makes a message a dead letter, or commits a half, and then removes its lease.
func (g group) finish(ctx context.Context, m *Message) (err error) {
	if m.lease.Committed {
		err = g.cfg.Halves.Commit(ctx, m.lease.Queue.Broker, m.Body)
	} else {
		err = g.sendToDeadLetters(ctx, m)
	}
	if err == nil {
		_, err = g.cfg.Store.Remove(ctx, g.name, []leases.Claim{m.lease.Claim})
	}
	return err
}

func (g group) sendToDeadLetters(ctx context.Context, m *Message) error {
	broker := m.lease.Queue.Broker
	reply, _, err := g.call(ctx, broker, wire.DeadLetter(g.name.Group, broker, &m.Record), callTimeout)
	if err != nil {
		return err
	}
	if !reply.Code.IsStored() {
		g.cfg.Logger.Warn("a broker refuses a dead letter, which is tried again", "broker", broker,
			"group", g.name.Group, "topic", g.name.Topic, "code", int(reply.Code), "remark", reply.Remark)
		return fmt.Errorf("broker %s answered %s to a dead letter: %.300s",
			broker, wire.DescribeCode(reply.Code), reply.Remark)
	}
	g.Stats.DeadLetters.Add(1)
	return nil
}
