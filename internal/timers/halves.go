package timers

import (
	"context"
	"time"
)

// sweepBatch is how many records one write of a sweep looks at.
const sweepBatch = 256

// halfRecheck is how often a sweep looks at a half that is still waiting for its commit.
const halfRecheck = int64(time.Hour / time.Millisecond)

// Prepare records a half, before its broker gets it, and gives it its place among the steps of its name.
// It reports false if the half is [Refused]. deadline is the real time after which it cannot commit.
func (t *Table) Prepare(ctx context.Context, key Key, step *Step, deadline int64) (ok bool, err error) {
	err = t.change(ctx, turnOf(key, step), func(ctx context.Context, w *Write) error {
		half := openRecord(key, nil)
		half.deadline = deadline
		half.expiry = t.now() + halfRecheck
		ok = true
		if step.Message.Timer != "" {
			d, err := t.begin(ctx, step, w)
			if err != nil {
				return err
			}
			half.name = d.name.key
			half.number, ok = d.prepare()
			w.Swaps = append(w.Swaps, d.name.swap(d.now))
		}
		if ok {
			w.Swaps = append(w.Swaps, half.swap(t.now()))
		}
		return nil
	})
	return ok, err
}

func turnOf(half Key, step *Step) Key {
	if step.Message.Timer == "" {
		return half
	}
	return step.key()
}

// Commit takes the step of a half, once. The answer is zero for a half that has been committed
// before, and for one that was never prepared here.
func (t *Table) Commit(ctx context.Context, key Key, step *Step) (answer Answer, err error) {
	err = t.change(ctx, turnOf(key, step), func(ctx context.Context, w *Write) error {
		records, err := t.open(ctx, key)
		if err != nil {
			return err
		}
		half := records[0]
		w.Swaps = append(w.Swaps, half.deletion())
		if !half.isHalf() { // the write is still made, since the first commit may not be durable yet
			answer = Answer{}
			return nil
		}
		if step.Message.Timer == "" {
			w.Add = append(w.Add, step.Message)
			answer = Answer{Result: Set, ID: step.Message.ID, Stored: true}
			return nil
		}
		d, err := t.begin(ctx, step, w)
		if err != nil {
			return err
		}
		d.process = 0
		d.name.halves = max(d.name.halves-1, 0)
		answer = d.apply(half.number)
		w.Swaps = append(w.Swaps, d.name.swap(d.now))
		return nil
	})
	return answer, err
}

func (r *openedRecord) deletion() Swap {
	return Swap{Key: r.key, Old: r.stored, OldExpiry: r.oldExpiry}
}

// Sweep deletes the records of names that no longer matter, and of halves whose deadline is before a
// real time. It returns when there are no more.
func (t *Table) Sweep(ctx context.Context, deadline int64) error {
	for ctx.Err() == nil {
		now := t.now()
		expired, err := t.store.Expired(ctx, now, sweepBatch)
		if err != nil || len(expired) == 0 {
			return err
		}
		swaps, err := t.expire(ctx, expired, now, deadline)
		if err != nil {
			return err
		}
		if _, err := t.store.Write(ctx, &Write{Swaps: swaps}); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (t *Table) expire(ctx context.Context, expired []Expiry, now, deadline int64) (swaps []Swap, err error) {
	keys := make([]Key, len(expired))
	for i, e := range expired {
		keys[i] = e.Key
	}
	records, err := t.open(ctx, keys...)
	if err != nil {
		return nil, err
	}
	changed := map[Key]*openedRecord{}
	var names []Key // one for each half that is given up
	for i, r := range records {
		r.oldExpiry = expired[i].At // so the entry goes even if its record is damaged
		if r.isHalf() && r.deadline < deadline {
			names = append(names, r.name)
			r.record = record{}
		}
		r.expiry = now + halfRecheck
		changed[r.key] = r
	}
	owners, err := t.open(ctx, names...)
	if err != nil {
		return nil, err
	}
	for _, r := range owners {
		if changed[r.key] == nil {
			changed[r.key] = r
		}
		changed[r.key].halves = max(changed[r.key].halves-1, 0)
	}
	for _, r := range changed {
		swaps = append(swaps, r.swap(now))
	}
	return swaps, nil
}
