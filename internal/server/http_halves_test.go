package server_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/codec"
)

const (
	httpHalf   = "__TransCheckT:300"
	httpChecks = "&trans=pop"
	httpStale  = "404 MessageNotExist"
)

func TestHTTPHalvesTakeEffectAtTheirCommit(t *testing.T) {
	f, a := startHTTP(t)
	committed := a.publish("committed", httpHalf, "KEYS:k")
	dropped := a.publish("rolled back", httpHalf)
	a.receiveNothing("")
	a.receiveNothing(httpChecks)
	a.expect(a.answer("", committed), "404 ReceiptHandleError")
	a.expect(a.reading("other", "shop").answer("commit", committed), "404 ReceiptHandleError")

	a.expect(a.answer("commit", committed), "204")
	a.expect(a.answer("rollback", dropped), "204")
	got := a.receive("", "committed")[0]
	equal(t, "the id", got.ID, committed.ID)
	contains(t, got.Properties, "KEYS:k|")

	for _, trans := range []string{"commit", "rollback"} {
		a.expect(a.answer(trans, committed), httpStale)
		a.expect(a.answer(trans, dropped), httpStale)
	}
	f.advance(time.Hour)
	a.receiveNothing(httpChecks)
	equal(t, "stored", a.stored("orders"), []string{"committed"})
}

func TestHTTPOffersUndecidedHalvesForACheck(t *testing.T) {
	f, a := startHTTP(t)
	sent := a.expect(a.call(http.MethodPost, "", httpDocument("half", "unpaid", httpHalf, "who:me")), "201").httpMessage
	f.advance(4 * time.Minute)
	a.receiveNothing(httpChecks)

	poll := a.reading("orders", "any").pollAside(t.Context(), httpChecks)
	f.advance(61 * time.Second)
	first := a.expect(<-poll, "200").Messages[0]
	equal(t, "the check", []any{first.ID, first.Body, first.Tag, first.ConsumedTimes, first.Properties},
		[]any{sent.ID, "half", "unpaid", 1, httpHalf + "|who:me|__BORNHOST:127.0.0.1|"})
	a.expect(a.answer("rollback", sent), httpStale)

	f.advance(11 * time.Second)
	second := a.receive(httpChecks, "half")[0]
	equal(t, "the count of checks", second.ConsumedTimes, 2)
	a.expect(a.answer("commit", first), httpStale)
	a.expect(a.answer("commit", second), "204")
	a.receive("", "half")
}

func TestHTTPHalvesHaveDelaysAndNames(t *testing.T) {
	f, a := startHTTP(t)
	a.publish("replaced", "TMINUS_TIMER:extended", httpDelay(time.Hour))
	a.publish("cancelled", "TMINUS_TIMER:paid", httpDelay(time.Hour))
	a.publish("kept", "TMINUS_TIMER:unpaid", httpDelay(time.Hour))
	overdue := a.publish("overdue", httpHalf, httpDelay(time.Minute))
	a.expect(a.answer("commit",
		a.publish("delayed", httpHalf, httpDelay(time.Hour)),
		a.publish("extended", httpHalf, "TMINUS_TIMER:extended", httpDelay(2*time.Hour)),
		a.publish("cancel", httpHalf, "TMINUS_TIMER:paid", "TMINUS_CANCEL:true"),
	), "204")
	a.expect(a.answer("rollback", a.publish("cancel", httpHalf, "TMINUS_TIMER:unpaid", "TMINUS_CANCEL:true")), "204")

	f.advance(2 * time.Minute)
	a.receiveNothing("")
	a.expect(a.answer("commit", overdue), "204")
	a.receive("", "overdue")
	f.advance(time.Hour)
	equal(t, "after an hour", a.stored("orders"), []string{"delayed", "kept", "overdue"})
	f.advance(time.Hour)
	equal(t, "after two", a.stored("orders"), []string{"delayed", "extended", "kept", "overdue"})
}

func TestHTTPHalvesOutlastARestart(t *testing.T) {
	f, a := startHTTP(t)
	byHandle := a.publish("by its handle", httpHalf, httpDelay(time.Hour))
	a.publish("by a check", httpHalf)
	a.expect(a.answer("rollback", a.publish("rolled back", httpHalf)), "204")

	f.start()
	a.expect(a.answer("commit", byHandle), "204")
	f.advance(6 * time.Minute)
	checked := a.receive(httpChecks, "by a check")
	f.start()
	a.expect(a.answer("commit", checked...), "204")
	f.start()
	f.advance(time.Hour)
	a.receiveNothing(httpChecks)
	equal(t, "stored", a.stored("orders"), []string{"by a check", "by its handle"})
}

func TestHTTPRollsBackAHalfAfterADay(t *testing.T) {
	f, a := startHTTP(t)
	unpolled := a.reading("unpolled", "shop")
	forgotten := unpolled.publish("forgotten", httpHalf)
	a.publish("undecided", httpHalf)
	f.advance(23 * time.Hour)
	last := a.receive(httpChecks, "undecided")
	f.advance(time.Hour)
	a.receiveNothing(httpChecks)
	a.expect(a.answer("commit", last...), httpStale)
	a.expect(unpolled.answer("commit", forgotten), httpStale)
	contains(t, f.log.String(), "undecided for a day")
	a.receiveNothing("")
}

// The first halves of a topic race to set up its subscription, and then each commit races a rollback.
func TestHTTPGivesAHalfOneOutcome(t *testing.T) {
	f, a := startHTTP(t)
	halves := make([]httpReply, 16)
	var calls errgroup.Group
	for i := range halves {
		calls.Go(func() (err error) {
			halves[i], err = a.try(t.Context(), http.MethodPost, "", httpDocument(fmt.Sprintf("%02d", i), "", httpHalf))
			return err
		})
	}
	must(t, calls.Wait())

	outcomes := make([][2]httpReply, len(halves))
	for i, half := range halves {
		handle := "<ReceiptHandles>" + xmlElement("ReceiptHandle", a.expect(half, "201").Handle) + "</ReceiptHandles>"
		for j, trans := range []string{"commit", "rollback"} {
			calls.Go(func() (err error) {
				outcomes[i][j], err = a.try(t.Context(), http.MethodDelete, "&trans="+trans, handle)
				return err
			})
		}
	}
	must(t, calls.Wait())

	var committed []string
	for i, outcome := range outcomes {
		if outcome[0].status == http.StatusNoContent {
			committed = append(committed, fmt.Sprintf("%02d", i))
			a.expect(outcome[1], httpStale)
		} else {
			a.expect(outcome[1], "204")
		}
	}
	f.advance(time.Hour)
	a.receiveNothing(httpChecks)
	equal(t, "stored", a.stored("orders"), committed)
}

// The reader of the broker's own commits sees the same topic.
func TestHTTPHalvesAreNotTakenForCommitsOfTheBroker(t *testing.T) {
	f, a := startHTTP(t)
	a.publish("undecided", httpHalf)
	half := order("of remoting", "TRAN_MSG", "true", "PGROUP", "shop", "UNIQ_KEY", "u", startAt, in(time.Hour))
	half.SysFlag = codec.SysPrepared
	f.dialBroker().expect(codec.Success, half.Command())
	f.advance(time.Second)
	a.receiveNothing("")
	a.expect(a.reading("TMINUS_STAGING_EMBEDDED", "shop").poll(""), "403 AccessDenied")
}
