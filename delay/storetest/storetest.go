// Package storetest checks an implementation of [delay.Store] and [delay.Meta]
// against their contracts. Call [Run] from a test. The checks of an optional interface, such as
// [delay.CopyKeeper] or [delay.Bulk], are skipped for a store that does not implement it.
package storetest

import (
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

// Subject is a store under test.
type Subject struct {
	Store delay.Store
	Meta  delay.Meta
	// Pass lets a lease's time go by, on whatever clock the store keeps.
	Pass func(time.Duration)
	// Restart closes the store as abruptly as the implementation can arrange, and opens
	// the same data again. It may end the lease.
	Restart func() (delay.Store, delay.Meta)
}

// Run runs the suite. open returns an empty store, and has it closed when t ends.
func Run(t *testing.T, open func(t *testing.T) Subject) {
	for _, c := range []struct {
		name string
		test func(*fixture)
	}{
		{"KeepsEveryField", keepsEveryField},
		{"AddingTwiceKeepsOne", addingTwiceKeepsOne},
		{"RestoringTwiceBringsNothingBack", restoringTwiceBringsNothingBack},
		{"AKeyFindsAMessageOnTheMove", aKeyFindsAMessageOnTheMove},
		{"LanesDoNotMix", lanesDoNotMix},
		{"ClaimsInOrderWithinTheWindow", claimsInOrderWithinTheWindow},
		{"ClaimsAgainUntilSettled", claimsAgainUntilSettled},
		{"SettlingTwiceIsHarmless", settlingTwiceIsHarmless},
		{"OneLeaderAtATime", oneLeaderAtATime},
		{"StaleTermsAreRefused", staleTermsAreRefused},
		{"EditsLoseToClaims", editsLoseToClaims},
		{"CancelRacesClaim", cancelRacesClaim},
		{"ReschedulingEndsParking", reschedulingEndsParking},
		{"WritesSurviveARestart", writesSurviveARestart},
		{"SwapIsAtomic", swapIsAtomic},
		{"ACopyIsInSightAndOutOfReach", aCopyIsInSightAndOutOfReach},
		{"ResolvingEndsACopy", resolvingEndsACopy},
		{"AStaleTermResolvesNothing", aStaleTermResolvesNothing},
		{"MaybeSentIsRemembered", maybeSentIsRemembered},
		{"ACrashMarksWhatWasInFlight", aCrashMarksWhatWasInFlight},
		{"EditIfNeedsWhatWasSeen", editIfNeedsWhatWasSeen},
		{"ConcurrentEditsAddUp", concurrentEditsAddUp},
		{"AMoveChangesOnlyTheQueue", aMoveChangesOnlyTheQueue},
		{"AReservationKeepsEditsAway", aReservationKeepsEditsAway},
		{"AReservationRunsOut", aReservationRunsOut},
		{"CancelRacesReservation", cancelRacesReservation},
		{"TheIndexFollowsManyLanes", theIndexFollowsManyLanes},
		{"AWalkFindsEachMessageOnce", aWalkFindsEachMessageOnce},
		{"AWalkFindsWhatIsParkedMeanwhile", aWalkFindsWhatIsParkedMeanwhile},
		{"CancellingAllSparesAReservation", cancellingAllSparesAReservation},
		{"CancellingAllRacesClaims", cancellingAllRacesClaims},
		{"AgreesWithAModel", agreesWithAModel},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(&fixture{T: t, Subject: open(t)}) })
	}
}

const (
	leader  = "leader"
	forever = time.Hour
	// epoch is long past, so that a store which reads its own clock finds all due.
	epoch = 1_700_000_000_000
)

var (
	orders     = delay.Lane{Broker: "broker-a", Topic: "orders", Queue: 1, Level: 3}
	everything = delay.Window{Until: epoch + 1<<20, Messages: 1000, Bytes: 1 << 30}
)

type fixture struct {
	*testing.T
	Subject
}

// message returns message n of a lane, due at a time after the epoch.
func message(lane delay.Lane, n uint64, due int64) delay.Message {
	return delay.Message{
		Entry:   delay.Entry{ID: delay.MakeID(n, lane), Lane: lane, Due: epoch + due, Accepted: epoch - 1},
		Payload: fmt.Appendf(nil, "payload %d", n),
	}
}

func id(n uint64) delay.ID { return delay.MakeID(n, orders) }

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) is(what string, err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("%s: got error %v, want %v", what, err, want)
	}
}

func equal[T any](f *fixture, what string, got, want T) {
	f.Helper()
	// Compared as printed, an empty slice equals a nil one.
	if !reflect.DeepEqual(got, want) && fmt.Sprintf("%+v", got) != fmt.Sprintf("%+v", want) {
		f.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func (f *fixture) add(messages ...delay.Message) {
	f.Helper()
	f.ok(f.Store.Add(f.Context(), messages))
}

func (f *fixture) lead() delay.Term {
	f.Helper()
	term, err := f.Store.Lead(f.Context(), leader, forever)
	f.ok(err)
	return term
}

// claim returns the numbers of the messages, and the next due time after the epoch or -1.
func (f *fixture) claim(term delay.Term, lane delay.Lane, w delay.Window) (numbers []uint64, next int64) {
	f.Helper()
	messages, next, err := f.Store.Claim(f.Context(), term, lane, w)
	f.ok(err)
	for _, m := range messages {
		numbers = append(numbers, uint64(m.ID-delay.MakeID(0, lane))>>8)
	}
	return numbers, max(next-epoch, -1)
}

func (f *fixture) settle(term delay.Term, outcomes ...delay.Outcome) {
	f.Helper()
	f.ok(f.Store.Settle(f.Context(), term, outcomes))
}

func (f *fixture) get(id delay.ID) delay.Message {
	f.Helper()
	m, err := f.Store.Get(f.Context(), id)
	f.ok(err)
	return m
}

func (f *fixture) lanes() map[delay.Lane]delay.LaneInfo {
	f.Helper()
	list, err := f.Store.Lanes(f.Context())
	f.ok(err)
	lanes := map[delay.Lane]delay.LaneInfo{}
	for _, l := range list {
		lanes[l.Lane] = l
	}
	equal(f, "lanes listed, against distinct ones", len(list), len(lanes))
	return lanes
}
