package storetest

import (
	"errors"
	"sync"

	"github.com/tminus-mq/tminus/delay"
)

// editor skips the test unless the store edits on a condition.
func (f *fixture) editor() delay.ConditionalEditor {
	editor, ok := f.Store.(delay.ConditionalEditor)
	if !ok {
		f.Skip("the store is not a delay.ConditionalEditor")
	}
	return editor
}

func editIfNeedsWhatWasSeen(f *fixture) {
	editor := f.editor()
	cancel := delay.Change{Cancel: true}
	f.add(message(orders, 1, 10))
	seen := f.get(id(1)).Entry
	for what, alter := range map[string]func(*delay.Entry){
		"another due time": func(e *delay.Entry) { e.Due++ },
		"another level":    func(e *delay.Entry) { e.Lane.Level++ },
		"parked":           func(e *delay.Entry) { e.State = delay.Parked },
	} {
		other := seen
		alter(&other)
		_, err := editor.EditIf(f.Context(), other, cancel)
		f.is("seen as "+what, err, delay.ErrChanged)
	}
	equal(f, "after the refusals", f.get(id(1)).Entry, seen)

	term := f.lead()
	f.claim(term, orders, everything)
	flying := f.get(id(1)).Entry
	stale := seen
	stale.Due++
	_, err := editor.EditIf(f.Context(), stale, cancel)
	f.is("changed and in flight", err, delay.ErrTooLate)

	f.settle(term, delay.Outcome{ID: id(1), Fate: delay.Return})
	_, err = editor.EditIf(f.Context(), flying, delay.Change{Due: seen.Due, Level: orders.Level})
	f.ok(err) // a flight that has ended is no change

	f.claim(term, orders, everything)
	f.settle(term, delay.Outcome{ID: id(1), Fate: delay.Park, Remark: "no"})
	_, err = editor.EditIf(f.Context(), seen, cancel)
	f.is("parked since", err, delay.ErrChanged)
	parked := f.get(id(1)).Entry
	was, err := editor.EditIf(f.Context(), parked, cancel)
	f.ok(err)
	equal(f, "what was cancelled", was, parked)
	_, err = editor.EditIf(f.Context(), parked, cancel)
	f.is("gone", err, delay.ErrNotFound)
}

func concurrentEditsAddUp(f *fixture) {
	const count = 20
	editor := f.editor()
	f.add(message(orders, 1, 0))
	postpone := func() error {
		m, err := f.Store.Get(f.Context(), id(1))
		if err == nil {
			_, err = editor.EditIf(f.Context(), m.Entry, delay.Change{Due: m.Due + 1, Level: orders.Level})
		}
		return err
	}
	var all sync.WaitGroup
	for range count {
		all.Go(func() {
			err := delay.ErrChanged
			// Each failure needs another's success, so this many attempts are enough.
			for attempt := 0; attempt < count && errors.Is(err, delay.ErrChanged); attempt++ {
				err = postpone()
			}
			if err != nil {
				f.Error(err)
			}
		})
	}
	all.Wait()
	equal(f, "the due time", f.get(id(1)).Due, epoch+count)
}
