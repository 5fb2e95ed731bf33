//go:build integration

package faults

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

const (
	// hungLanes is far more than can have a request in flight to one broker.
	hungLanes = 256
	// hungQueues gives that many, since most of the traffic is on three levels.
	hungQueues = 96
)

func startTwoBrokers(t testing.TB) *upstream {
	t.Helper()
	c := rig.StartCluster(t, rig.V497, 1, rig.BrokerConfig{Name: "broker-a"}, rig.BrokerConfig{Name: "broker-b"})
	up := newUpstream(t, c, hungQueues)
	up.spare = c.Brokers[1]
	up.flags = []string{"--reroute-after", "2s"}
	return up
}

// hangBroker lasts long enough to hold what falls due in its first 15 s to rerouteBound.
// Then an operator pauses the topic and cancels some of what still waits, before the broker wakes.
var hangBroker = fault{
	name: "the broker frozen", target: theBroker, leaves: returned,
	lasts: rerouteBound*time.Millisecond + 15*time.Second,
	strike: func(w *world, r *replica) func() {
		var g hang
		w.upstream.apache.Freeze(w)
		g.from = int64(rig.Now())
		return func() {
			g.paused = int64(rig.Now())
			w.setPaused(r, true)
			w.cancelOverdue(r)
			g.to = int64(rig.Now())
			w.upstream.apache.Thaw(w)
			w.setPaused(r, false)
			w.history.hangs = append(w.history.hangs, g)
		}
	},
	confirm: confirmHang,
}

func (w *world) setPaused(r *replica, paused bool) {
	_, err := r.api().SetPaused(w.Context(), topic, paused)
	must(w, err)
}

// operatorCancel is a cancel that the API confirmed.
type operatorCancel struct {
	at     int64
	warned bool
}

// cancelOverdue cancels the oldest messages, many of which are in the frozen broker's socket,
// and a sample of the others, most of which were never sent.
func (w *world) cancelOverdue(r *replica) {
	const oldest, sample = 100, 100
	overdue := r.list(w, adminapi.Filter{DueBefore: adminapi.Time(rig.Now())})
	w.cancels = map[string]operatorCancel{}
	for i, m := range overdue {
		if i >= oldest && i%(1+len(overdue)/sample) != 0 {
			continue
		}
		answer, err := r.api().Edit(w.Context(), adminapi.Cancel, m.ID, adminapi.Edit{})
		if answer.Outcome == adminapi.TooLate || answer.Outcome == adminapi.NotFound {
			continue
		}
		must(w, err)
		w.cancels[m.UniqueKey] = operatorCancel{at: int64(rig.Now()), warned: answer.Results[0].Note != ""}
	}
}

func confirmHang(w *world) {
	type lane struct {
		queue int32
		level string
	}
	times := w.history.rerouteTimes()
	lanes, arrived := map[lane]bool{}, map[string]bool{}
	for _, r := range w.history.records {
		if _, owed := times[r.key]; owed {
			lanes[lane{r.queue, r.level}] = true
		}
		if _, cancelled := w.cancels[r.key]; cancelled {
			arrived[r.key] = true
		}
	}
	if len(lanes) < hungLanes {
		w.Errorf("only %d lanes were due while the broker hung, want %d", len(lanes), hungLanes)
		return
	}
	w.Logf("%d messages of %d lanes had to be rerouted; the slowest took %d ms",
		len(times), len(lanes), slices.Max(slices.Collect(maps.Values(times))))

	warned := 0
	for _, c := range w.cancels {
		if c.warned {
			warned++
		}
	}
	w.Logf("an operator cancelled %d, of which %d had a note and %d arrived", len(w.cancels), warned, len(arrived))
	if warned == len(w.cancels) {
		w.Errorf("no cancel in the hang was without a note, so none was checked")
	}
}
