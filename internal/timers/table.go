package timers

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
)

const (
	// maxAttempts bounds the attempts of one change. An attempt fails only because another has succeeded.
	maxAttempts  = 1000
	storeTimeout = 5 * time.Second
)

// Table is the timers of one shard. It is safe for concurrent use.
type Table struct {
	store    Store
	messages delay.Store
	clock    delay.Clock
	added    func([]delay.Message)
	process  int64

	// turns keep the steps of one name in this process from spoiling each other's attempts.
	turns [1024]sync.Mutex
}

// NewTable is given the schedule's clock. added is told of the messages that have been stored.
func NewTable(store Store, messages delay.Store, clock delay.Clock, added func([]delay.Message)) *Table {
	return &Table{store: store, messages: messages, clock: clock, added: added, process: 1 + rand.Int64N(1<<40)}
}

// change writes what decide puts in a write, and starts again if the store has changed meanwhile. Even a
// write that changes nothing is made, so that no answer depends on what is not yet durable.
func (t *Table) change(ctx context.Context, key Key, decide func(context.Context, *Write) error) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	turn := &t.turns[(int(key[1])<<8|int(key[2]))%len(t.turns)]
	turn.Lock()
	defer turn.Unlock()
	for range maxAttempts {
		var w Write
		if err := errors.Join(ctx.Err(), decide(ctx, &w)); err != nil {
			return err
		}
		if written, err := t.write(ctx, &w); written || err != nil {
			return err
		}
	}
	return fmt.Errorf("the timer has changed %d times in a row", maxAttempts)
}

func (t *Table) write(ctx context.Context, w *Write) (bool, error) {
	written, err := t.store.Write(ctx, w)
	if written {
		t.added(w.Add)
	}
	return written, err
}

func (t *Table) now() int64 { return t.clock.Now().UnixMilli() }

func (t *Table) open(ctx context.Context, keys ...Key) ([]*openedRecord, error) {
	stored, err := t.store.Read(ctx, keys)
	if err != nil {
		return nil, err
	}
	records := make([]*openedRecord, len(keys))
	for i, key := range keys {
		records[i] = openRecord(key, stored[i])
	}
	return records, nil
}

// begin reads what a step on a name depends on.
func (t *Table) begin(ctx context.Context, step *Step, w *Write) (*decision, error) {
	records, err := t.open(ctx, step.key())
	if err != nil {
		return nil, err
	}
	d := &decision{name: records[0], step: step, now: t.now(), process: t.process, write: w}
	d.name.forget(d.now)
	if !d.name.life.isHeld() {
		return d, nil
	}
	m, err := t.messages.Get(ctx, d.name.life.id)
	switch {
	case errors.Is(err, delay.ErrNotFound), err == nil && m.State == delay.UnconfirmedCopy:
		// It has just left, and then the write fails. Or damage has kept the store from saying how it left.
		d.name.end(mayBeSent, d.now)
	case err != nil:
		return nil, err
	default:
		d.held = &m.Entry
	}
	return d, nil
}

// Apply takes a step on a name. After an error it may have been taken.
func (t *Table) Apply(ctx context.Context, step *Step) (answer Answer, err error) {
	err = t.change(ctx, step.key(), func(ctx context.Context, w *Write) error {
		d, err := t.begin(ctx, step, w)
		if err != nil {
			return err
		}
		answer = d.arrive()
		w.Swaps = append(w.Swaps, d.name.swap(d.now))
		return nil
	})
	return answer, err
}

// Foresee returns what [Table.Apply] would answer now, and changes nothing.
func (t *Table) Foresee(ctx context.Context, step *Step) (Answer, error) {
	d, err := t.begin(ctx, step, new(Write))
	if err != nil {
		return Answer{}, err
	}
	return d.arrive(), nil
}

// Passed counts the messages that a restore has left out, because their names have been used since.
type Passed struct {
	Held int64 // the name has a timer
	Gone int64 // it was delivered or cancelled a short while ago
}

// Restore is [delay.Store.Restore] for messages of which some have names. With again, a name that has
// no timer now is always free. It may also report false because a name has changed meanwhile.
func (t *Table) Restore(
	ctx context.Context, messages []delay.Message, receipt delay.Receipt, again bool,
) (passed Passed, stored bool, err error) {
	names := map[Key]*openedRecord{}
	var keys []Key
	for _, m := range messages {
		if m.Timer != "" {
			keys = append(keys, NameKey(m.Lane.Topic, m.Timer))
		}
	}
	records, err := t.open(ctx, keys...)
	if err != nil {
		return Passed{}, false, err
	}
	for _, r := range records {
		names[r.key] = r
	}
	now := t.now()
	w := Write{Receipt: receipt, Add: make([]delay.Message, 0, len(messages))}
	for _, m := range messages {
		var r *openedRecord
		if m.Timer != "" {
			r = names[NameKey(m.Lane.Topic, m.Timer)]
		}
		switch {
		case r == nil:
			w.Add = append(w.Add, m)
		case r.life.isHeld():
			passed.Held++
		case r.forgottenAt() > now && !again:
			passed.Gone++
		default:
			r.life = life{id: m.ID}
			w.Add = append(w.Add, m)
		}
	}
	for i := 0; i < len(w.Add) && again; i++ { // its history may say that it has ended
		m := w.Add[i].Entry
		by := history.ParseOrigin(m.Origin).By
		w.Events = append(w.Events, history.Event{Kind: history.Accepted, At: now, Message: m, By: by})
	}
	for _, r := range names {
		w.Swaps = append(w.Swaps, r.swap(now))
	}
	stored, err = t.write(ctx, &w)
	return passed, stored, err
}
