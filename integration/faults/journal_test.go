//go:build integration

package faults

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/delay"
	schedule "github.com/tminus-mq/tminus/internal/hold"
)

const (
	journalFile = "journal"
	// brokerPatience is how long a replica waits for the broker before it hangs up.
	brokerPatience = 10 * time.Second
)

// note is a line of a replica's journal, which lasts over its runs.
type note struct {
	From, To int64
	Claimed  []delay.ID          `json:",omitempty"`
	Ended    map[delay.ID]ending `json:",omitempty"`
	Resent   []delay.ID          `json:",omitempty"` // copies that are about to wait again
	Stalled  bool                `json:",omitempty"`
}

// journal is written without a buffer, so that SIGKILL takes nothing from it.
type journal struct{ file *os.File }

func openJournal() (journal, error) {
	file, err := os.OpenFile(journalFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	return journal{file}, err
}

func (j journal) write(from time.Time, n note) {
	n.From, n.To = from.UnixMilli(), time.Now().UnixMilli()
	line, err := json.Marshal(n)
	if err == nil {
		// The newline comes first, to end a line that a kill cut short.
		_, err = j.file.Write(append([]byte("\n"), line...))
	}
	if err != nil {
		panic(err)
	}
}

func (j journal) noteStall(from time.Time) {
	if time.Since(from).Milliseconds() >= stallTime {
		j.write(from, note{Stalled: true})
	}
}

// watchProcess notes when the machine does not run this process.
func (j journal) watchProcess() {
	for last := time.Now(); ; {
		time.Sleep(stallTime * time.Millisecond / 10)
		now := time.Now()
		j.noteStall(last)
		last = now
	}
}

// fullStore is what both real stores can do. A wrapper must hide none of it from the scheduler.
type fullStore interface {
	schedule.Store
	delay.CopyKeeper
}

// witness returns a store that notes its flights in the journal, and takes them past the snares.
func (j journal) witness(s fullStore, stopping <-chan struct{}) schedule.Store {
	if rota, ok := s.(delay.Rota); ok {
		return sharedWitness{witness{s, j, stopping}, rota}
	}
	return witness{s, j, stopping}
}

type witness struct {
	fullStore
	journal  journal
	stopping <-chan struct{}
}

func (w witness) Claim(
	ctx context.Context, term delay.Term, lane delay.Lane, window delay.Window,
) ([]delay.Message, int64, error) {
	from := time.Now()
	messages, next, err := w.fullStore.Claim(ctx, term, lane, window)
	if len(messages) > 0 {
		var n note
		for i := range messages {
			n.Claimed = append(n.Claimed, messages[i].ID)
		}
		w.journal.write(from, n)
		beforeSending.pass(messages[0].ID, w.stopping)
	}
	return messages, next, err
}

func (w witness) Settle(ctx context.Context, term delay.Term, outcomes []delay.Outcome) error {
	from := time.Now()
	beforeSettling.pass(outcomes[0].ID, w.stopping)
	err := w.fullStore.Settle(ctx, term, outcomes)
	if err != nil && !errors.Is(err, delay.ErrNotLeader) {
		return err // it will be tried again
	}
	n := note{Ended: map[delay.ID]ending{}}
	for _, o := range outcomes {
		switch {
		case err != nil:
			n.Ended[o.ID] = unsettled
		case o.Fate == delay.Return:
			n.Ended[o.ID] = returned
		case o.Fate == delay.Keep:
			n.Ended[o.ID] = kept
		case o.Fate == delay.Park:
			n.Ended[o.ID] = parked
		default:
			n.Ended[o.ID] = settled
		}
	}
	w.journal.write(from, n)
	return err
}

// Resolve writes first, since a call that fails may take effect all the same.
func (w witness) Resolve(ctx context.Context, term delay.Term, outcomes []delay.Outcome) error {
	var n note
	for _, o := range outcomes {
		if o.Fate == delay.Return {
			n.Resent = append(n.Resent, o.ID)
		}
	}
	if len(n.Resent) > 0 {
		w.journal.write(time.Now(), n)
	}
	return w.fullStore.Resolve(ctx, term, outcomes)
}

// sharedWitness also times the calls that keep a lease.
type sharedWitness struct {
	witness
	delay.Rota
}

func (w sharedWitness) Stand(ctx context.Context, owner string, ttl time.Duration) (bool, error) {
	defer w.journal.noteStall(time.Now())
	return w.Rota.Stand(ctx, owner, ttl)
}

func (w sharedWitness) Lead(ctx context.Context, owner string, ttl time.Duration) (delay.Term, error) {
	defer w.journal.noteStall(time.Now())
	return w.fullStore.Lead(ctx, owner, ttl)
}

func (w sharedWitness) Lanes(ctx context.Context) ([]delay.LaneInfo, error) {
	defer w.journal.noteStall(time.Now())
	return w.fullStore.Lanes(ctx)
}

func digits(id delay.ID) string { return fmt.Sprintf("%016X", uint64(id)) }

// readJournals gives the history its flights, and the outages that nobody planned: an
// overloaded machine stalls a replica, Redis or the broker just as a fault does.
func (w *world) readJournals() {
	h := &w.history
	h.flights = map[string][]flight{}
	var resends []note
	for i, r := range w.replicas {
		text, err := os.ReadFile(filepath.Join(r.Dir, journalFile))
		must(w, err)
		var stalls []span
		for line := range bytes.Lines(text) {
			var n note
			if json.Unmarshal(line, &n) != nil {
				continue
			}
			if n.Stalled && w.store != pebble {
				stalls = append(stalls, span{n.From, n.To})
			}
			if len(n.Resent) > 0 {
				resends = append(resends, n)
			}
			for _, id := range n.Claimed {
				h.flights[digits(id)] = append(h.flights[digits(id)],
					flight{replica: i, claimed: n.From, end: unsettled})
			}
			for id, end := range n.Ended {
				flights := h.flights[digits(id)]
				f := &flights[len(flights)-1]
				if f.ended, f.end = n.To, end; n.From-f.claimed >= brokerPatience.Milliseconds() {
					h.noteOutage(outage{f.claimed, n.From, i, returned})
				}
			}
		}
		h.noteStalls(i, stalls)
	}
	for _, flights := range h.flights {
		slices.SortStableFunc(flights, func(a, b flight) int { return cmp.Compare(a.claimed, b.claimed) })
	}
	for _, n := range resends {
		for _, id := range n.Resent {
			markKept(h.flights[digits(id)], n.From)
		}
	}
}

// markKept corrects the last flight before a copy was sent again. If the store's reply to its
// settlement was lost, the journal does not know that it ended in a copy.
func markKept(flights []flight, resent int64) {
	for i, f := range slices.Backward(flights) {
		if f.claimed >= resent {
			continue
		}
		if f.end == unsettled {
			flights[i].end = kept
		}
		return
	}
}
