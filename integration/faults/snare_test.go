//go:build integration

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// A snare stops one flight until a fault has struck. It is a file in the replica's
// directory, which the first flight to pass renames, and waits to see removed.
type snare string

const (
	beforeSending  snare = "before-sending"
	beforeSettling snare = "before-settling"

	caughtPrefix = "caught-"
)

// pass runs in the replica. A clean stop frees the flight, since it would wait for it.
func (s snare) pass(id delay.ID, stopping <-chan struct{}) {
	name := fmt.Sprint(caughtPrefix, uint64(id))
	for err := os.Rename(string(s), name); err == nil; _, err = os.Stat(name) {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-stopping:
			time.Sleep(100 * time.Millisecond) // for the stop to reach the schedulers
			return
		}
	}
}

// hit is a fault, and a message that it was to find in flight.
type hit struct {
	fault   string
	replica int
	id      delay.ID
	at      int64
}

// ambush stops a flight of a replica, and calls strike with one of its messages while it is stopped.
func (w *world) ambush(name string, r *replica, s snare, strike func(delay.ID)) {
	must(w, os.WriteFile(filepath.Join(r.Dir, string(s)), nil, 0o600))
	var caught []string
	rig.Eventually(w, func() (err error) {
		if caught, err = filepath.Glob(filepath.Join(r.Dir, caughtPrefix+"*")); err == nil && len(caught) == 0 {
			err = fmt.Errorf("nothing is in flight for %s to strike", name)
		}
		return err
	})
	id, err := strconv.ParseUint(strings.TrimPrefix(filepath.Base(caught[0]), caughtPrefix), 10, 64)
	must(w, err)
	w.aim() // the other flights are wherever chance has them
	w.hits = append(w.hits, hit{name, slices.Index(w.replicas, r), delay.ID(id), int64(rig.Now())})
	strike(delay.ID(id))
	must(w, os.Remove(caught[0]))
}

// checkHits has the journals confirm that every fault found its flight open.
func (w *world) checkHits() {
	if len(w.hits) < w.struck {
		w.Errorf("only %d of %d faults were aimed at a flight", len(w.hits), w.struck)
	}
	for _, h := range w.hits {
		flights := w.history.flights[digits(h.id)]
		if !slices.ContainsFunc(flights, func(f flight) bool {
			return f.replica == h.replica && f.claimed <= h.at && (f.ended == 0 || h.at <= f.ended)
		}) {
			w.Errorf("%+v struck none of the flights %+v", h, flights)
		}
	}
}
