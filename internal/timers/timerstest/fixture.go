// Package timerstest checks that a store keeps named timers and history. Call [Run] from a test.
package timerstest

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/timers"
)

// Store is one shard of a store under test.
type Store interface {
	delay.Store
	delay.Bulk
	Timers() timers.Store
	History() history.Store
}

// Run runs the suite. open returns an empty store, and has it closed when t ends.
func Run(t *testing.T, open func(t *testing.T) delay.Store) {
	for name, test := range map[string]func(*fixture){
		"ASetReplacesAndACancelRemoves":       aSetReplacesAndACancelRemoves,
		"ACancelIsTooLateOnceItIsSent":        aCancelIsTooLateOnceItIsSent,
		"AFlightThatWasReplacedIsNotRepeated": aFlightThatWasReplacedIsNotRepeated,
		"AParkedTimerIsReplaced":              aParkedTimerIsReplaced,
		"EditsKeepTheName":                    editsKeepTheName,
		"CancellingAllEndsEachName":           cancellingAllEndsEachName,
		"ARetryUndoesNothing":                 aRetryUndoesNothing,
		"ARetryOfADeliveredTimer":             aRetryOfADeliveredTimer,
		"RacingStepsLeaveOneTimer":            racingStepsLeaveOneTimer,
		"AHalfCommitsOnce":                    aHalfCommitsOnce,
		"HalvesCountFromTheirArrival":         halvesCountFromTheirArrival,
		"ARetryOfAHalfUndoesNothing":          aRetryOfAHalfUndoesNothing,
		"RecordsAreDeletedInTime":             recordsAreDeletedInTime,
		"ARestoreKeepsNewerTimers":            aRestoreKeepsNewerTimers,
		"HistoryIsBoundedByTime":              historyIsBoundedByTime,
		"HistoryIsBoundedByBytes":             historyIsBoundedByBytes,
	} {
		t.Run(name, func(t *testing.T) { test(newFixture(t, open(t).(Store))) })
	}
}

const (
	keptFor      = 72 * time.Hour
	historyBytes = 64 << 10
	// epoch is long past, so that a store which reads its own clock finds all due.
	epoch = 1_700_000_000_000
)

var lane = delay.Lane{Broker: "broker-a", Topic: "orders", Queue: 1, Level: 3}

type clock struct {
	delay.Clock
	passed atomic.Int64
}

func (c *clock) Now() time.Time { return time.UnixMilli(epoch).Add(time.Duration(c.passed.Load())) }

type fixture struct {
	*testing.T
	store    Store
	table    *timers.Table
	clock    *clock
	term     delay.Term
	sequence atomic.Uint64
}

func newFixture(t *testing.T, store Store) *fixture {
	f := &fixture{T: t, store: store, clock: &clock{Clock: delay.SystemClock()}}
	store.History().Start(history.Limits{For: keptFor, Bytes: historyBytes}, f.clock)
	f.table = f.newReplica()
	var err error
	f.term, err = store.Lead(t.Context(), "leader", time.Hour)
	f.ok(err)
	return f
}

func (f *fixture) newReplica() *timers.Table {
	return timers.NewTable(f.store.Timers(), f.store, f.clock, func([]delay.Message) {})
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func equal[T comparable](f *fixture, what string, got, want T) {
	f.Helper()
	if got != want {
		f.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func (f *fixture) pass(d time.Duration) { f.clock.passed.Add(int64(d)) }
func (f *fixture) now() int64           { return f.clock.Now().UnixMilli() }

// set returns a step that sets a timer. Steps with the same twin, unless that is 0, are retries of one send.
func (f *fixture) set(name, body string, twin int64) *timers.Step {
	f.pass(time.Millisecond)
	entry := delay.Entry{
		ID: delay.MakeID(f.sequence.Add(1), lane), Lane: lane, Due: f.now() + 1000, Accepted: f.now(), Timer: name,
	}
	if name != "" {
		entry.ID = timers.NameKey(lane.Topic, name).Place(entry.ID)
		entry.Keys = []string{name}
	}
	return &timers.Step{Message: delay.Message{Entry: entry, Payload: []byte(body)}, Twin: twin, Absolute: true}
}

func (f *fixture) cancel(name string, twin int64) *timers.Step {
	step := f.set(name, "", twin)
	step.Cancel = true
	step.Absolute = false
	return step
}

// expect takes a step, which must have that result.
func (f *fixture) expect(want timers.Result, step *timers.Step) timers.Answer {
	f.Helper()
	answer, err := f.table.Apply(f.Context(), step)
	f.ok(err)
	equal(f, "the result", answer.Result, want)
	return answer
}

// expectHeld is given the bodies of all that the store has, in order of due time.
func (f *fixture) expectHeld(bodies ...string) {
	f.Helper()
	equal(f, "held", fmt.Sprint(f.held()), fmt.Sprint(bodies))
}

func (f *fixture) held() (bodies []string) {
	f.Helper()
	entries, err := f.store.Scan(f.Context(), delay.Filter{}, delay.Position{}, 1000)
	f.ok(err)
	for _, e := range entries {
		m, err := f.store.Get(f.Context(), e.ID)
		f.ok(err)
		bodies = append(bodies, string(m.Payload))
	}
	lanes, err := f.store.Lanes(f.Context())
	f.ok(err)
	var counted int64
	for _, l := range lanes {
		counted += l.Held + l.Parked
	}
	equal(f, "messages that the lanes count", counted, int64(len(bodies)))
	return bodies
}

// claim puts all that is held in flight.
func (f *fixture) claim() []delay.Message {
	f.Helper()
	messages, _, err := f.store.Claim(f.Context(), f.term, lane,
		delay.Window{Until: 1 << 50, Messages: 1000, Bytes: 1 << 30})
	f.ok(err)
	return messages
}

func (f *fixture) settle(fate delay.Fate, messages []delay.Message) {
	f.Helper()
	var outcomes []delay.Outcome
	for _, m := range messages {
		outcomes = append(outcomes, delay.Outcome{
			ID: m.ID, Fate: fate, Delivery: delay.Delivery{Broker: lane.Broker, QueueOffset: 7},
		})
	}
	f.ok(f.store.Settle(f.Context(), f.term, outcomes))
}

func (f *fixture) deliver() { f.settle(delay.Remove, f.claim()) }

func (f *fixture) events(q history.Query) []history.Event {
	f.Helper()
	events, _, err := history.Search(f.Context(), f.store.History(), q, 100)
	f.ok(err)
	return events
}

// expectStory is given the stored events of a name. A question mark says that the message may have been sent.
func (f *fixture) expectStory(name, want string) {
	f.Helper()
	var story []string
	for _, e := range f.events(history.Query{Key: name}) {
		story = append(story, e.Kind.String()+map[bool]string{true: "?"}[e.Message.MaybeSent])
	}
	equal(f, "the history of "+name, strings.Join(story, " "), want)
}
