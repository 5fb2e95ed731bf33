package redisstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
)

const (
	// maxAttempts bounds the plans for one write. A plan fails only because another write has succeeded.
	maxAttempts = 1000
	// noticeHorizon is longer than a leader takes to find a new message by its polls.
	noticeHorizon = 1500 * time.Millisecond
)

var errReceipt = errors.New("the receipt has changed")

// write reports false if the shard is not as the plan expects.
func (s *shard) write(ctx context.Context, p *plan) (bool, error) {
	if err := s.planEndings(ctx, p); err != nil {
		return false, err
	}
	sc := writeScriptFor(p)
	keys := sc.keys(s.prefix)
	for i := range p.hashes {
		keys = append(keys, s.key(p.hashes[i].id.part()))
	}
	var events []any
	if !s.db.full.Load() {
		events = historyArguments(&p.events, s.recorder.Limits())
	}
	soon := s.db.clock.Now().Add(noticeHorizon).UnixMilli()
	reply, err := s.db.run(ctx, sc, keys, p.arguments(soon, events)...)
	if len(reply) > 1 || len(reply) == 1 && events == nil {
		s.recorder.Skip(&p.events)
	}
	if errors.Is(err, errOutOfMemory) {
		s.db.full.Store(true)
	}
	return len(reply) > 0, s.explain(err)
}

// wasWritten takes a receipt that has changed for any other expectation that fails.
func wasWritten(written bool, err error) (bool, error) {
	if errors.Is(err, errReceipt) {
		return false, nil
	}
	return written && err == nil, err
}

// update reads some messages, and writes the plan that is made from them. It starts again if any has
// changed meanwhile. An empty plan is written too, since it checks the term and waits for replicas.
func (s *shard) update(ctx context.Context, ids []delay.ID, makePlan func([]record) (*plan, error)) error {
	for range maxAttempts {
		records, err := s.read(ctx, ids)
		if err != nil {
			return err
		}
		p, err := makePlan(records)
		if err != nil {
			return err
		}
		if written, err := s.write(ctx, p); written || err != nil {
			return err
		}
	}
	return fmt.Errorf("%w, %d times in a row", delay.ErrChanged, maxAttempts)
}

// firstOfEach leaves out the later values with one id. It also returns the ids.
func firstOfEach[T any](values []T, idOf func(*T) delay.ID) ([]T, []delay.ID) {
	first := make([]T, 0, len(values))
	ids := make([]delay.ID, 0, len(values))
	seen := make(map[delay.ID]bool, len(values))
	for i := range values {
		if id := idOf(&values[i]); !seen[id] {
			seen[id] = true
			first = append(first, values[i])
			ids = append(ids, id)
		}
	}
	return first, ids
}

func checkDue(due int64) error {
	if due <= 0 || due > maxDue {
		return fmt.Errorf("the due time %d is not from 1 to %d; give epoch milliseconds", due, int64(maxDue))
	}
	return nil
}

func (s *shard) Writable(ctx context.Context) error { return s.Add(ctx, nil) }

func (s *shard) Add(ctx context.Context, messages []delay.Message) error {
	_, err := s.Restore(ctx, messages, delay.Receipt{})
	return err
}

func (s *shard) Restore(ctx context.Context, messages []delay.Message, r delay.Receipt) (written bool, err error) {
	err = s.addIfFit(ctx, messages, func() (err error) {
		written, err = wasWritten(true, s.add(ctx, messages, r))
		return err
	})
	return written, err
}

// addIfFit calls add, unless Redis is known not to keep the messages safe.
func (s *shard) addIfFit(ctx context.Context, messages []delay.Message, add func() error) error {
	if unfit := s.db.unfit.Load(); unfit != nil {
		return *unfit
	}
	for i := range messages {
		if err := checkDue(messages[i].Due); err != nil {
			return err
		}
	}
	// A write that replicas do not confirm stays on the master, and would be delivered though
	// it was refused. So after one, an empty write must be confirmed first.
	if len(messages) > 0 && s.unconfirmed.Load() {
		if err := s.Writable(ctx); err != nil {
			return err
		}
	}
	err := add()
	if s.db.opts.Wait > 0 {
		s.unconfirmed.Store(err != nil)
	}
	return err
}

func messageID(m *delay.Message) delay.ID { return m.ID }

// add first takes every id to be free, which nearly always is so.
func (s *shard) add(ctx context.Context, messages []delay.Message, r delay.Receipt) error {
	messages, ids := firstOfEach(messages, messageID)
	makePlan := func(found []record) (*plan, error) {
		p := s.newPlan()
		p.adds = true
		p.receipt = r
		p.addAbsent(messages, found)
		return p, nil
	}
	if !s.upgrading.Load() {
		p, _ := makePlan(nil)
		if written, err := s.write(ctx, p); written || err != nil {
			return err
		}
	}
	return s.update(ctx, ids, makePlan)
}

func (s *shard) Edit(ctx context.Context, id delay.ID, change delay.Change) (delay.Entry, error) {
	return s.edit(ctx, id, nil, change)
}

func (s *shard) EditIf(ctx context.Context, seen delay.Entry, change delay.Change) (delay.Entry, error) {
	return s.edit(ctx, seen.ID, &seen, change)
}

// edit is atomic against a claim, since its plan expects the message not to be in flight. It is
// conditional unless seen is nil.
func (s *shard) edit(ctx context.Context, id delay.ID, seen *delay.Entry, change delay.Change) (delay.Entry, error) {
	if err := checkDue(change.Due); err != nil && !change.Cancel {
		return delay.Entry{}, err
	}
	var was delay.Entry
	err := s.update(ctx, []delay.ID{id}, func(found []record) (*plan, error) {
		r := &found[0]
		p := s.newPlan()
		if err := checkEdit(r, seen, p.events.Now); err != nil {
			return nil, err
		}
		was = r.Entry
		p.edit(r, change)
		return p, nil
	})
	if err != nil {
		return delay.Entry{}, err
	}
	return was, nil
}

// checkEdit returns why a message cannot be edited now, or nil.
func checkEdit(r *record, seen *delay.Entry, now int64) error {
	switch {
	case r.isAbsent():
		return delay.ErrNotFound
	case r.mark != "" || r.State == delay.UnconfirmedCopy || r.IsReserved(now):
		return delay.ErrTooLate
	case r.damaged:
		return errDamagedRecord
	case seen == nil:
		return nil
	case r.Due != seen.Due, r.Lane != seen.Lane, (r.State == delay.Parked) != (seen.State == delay.Parked):
		return delay.ErrChanged
	}
	return nil
}

func (p *plan) edit(r *record, change delay.Change) {
	p.expect(r)
	p.events.Edited(&r.Entry, change)
	if change.Cancel {
		p.remove(&r.Entry)
		p.endTimer(&r.Entry, history.Cancelled)
		return
	}
	moved := r.Message
	moved.Due = change.Due
	moved.Lane.Level = change.Level
	moved.State = delay.Waiting
	p.replace(&r.Entry, &moved)
}
