package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

const withTimer = "messageDelayLevel=1s 1m 1h\nautoCreateTopicEnable=true\n" +
	"timerWheelEnable=true\ntimerMaxDelaySec=86400\ntimerPrecisionMs=1000\nfileReservedTime=72\n"

// inBulk makes a request that must succeed, and sums its answer up.
func (f *fixture) inBulk(path, body string) string {
	f.t.Helper()
	done := api[adminapi.Progress](f, http.StatusOK, "POST "+path, body)
	left := map[adminapi.Reason]int64{}
	for _, l := range done.Left {
		left[l.Reason] = l.Count
	}
	return fmt.Sprintf("%d changed, %d maybe sent, left %v", done.Changed, done.MaybeSent, left)
}

func TestAHandoverGivesTheTimerNoLessThanTheWait(t *testing.T) {
	f := prepare(t)
	f.broker.configure(0, withTimer)
	c := f.start().dialBroker()
	f.advance(5 * time.Hour) // which the broker knows nothing of
	id := c.holdOrder("near", "near", 2*time.Hour)
	c.holdOrder("far", "far", 48*time.Hour)
	held := f.held()
	equal(t, "a dry run", f.inBulk("/handover", `{"all":true,"dry_run":true}`),
		"1 changed, 0 maybe sent, left map[no_fit:1]")
	equal(t, "sent by it", len(f.broker.sends()), 0)

	before := time.Now().UnixMilli()
	done := api[adminapi.Progress](f, 200, "POST /handover", `{"all":true}`)
	after := time.Now().UnixMilli()
	equal(t, "the last that is left", done.Left[0].LastDue, adminapi.Time(held[1].Due))
	contains(t, done.Left[0].Example, "a timer for up to 1d")
	sent := f.broker.sends()[0].Properties
	wait, err := sent.Int64("TIMER_DELAY_MS")
	if err != nil || wait < held[0].Due-after || wait > held[0].Due-before {
		t.Fatalf("due at %d, and handed over between %d and %d with %v", held[0].Due, before, after, sent)
	}
	equal(t, "its ids", sent.Get("UNIQ_KEY")+" "+sent.Get("TMINUS_ID"), "U-near "+id)
	equal(t, "the story", f.story("near"), "accepted near, handed_over near")
	contains(t, api[adminapi.Results](f, 404, "POST /messages/near/cancel", "").Error,
		"it was handed over", "the timer of broker a")
	f.start().advance(48 * time.Hour)
	equal(t, "sent in all", f.broker.bodies(), []string{"near", "far"})
}

func TestAHandoverTakesOnlyLevelsThatFitAndSaysWhatItLeaves(t *testing.T) {
	f := start(t)
	f.park("parked")
	c := f.dialBroker()
	for name, wait := range map[string]time.Duration{"fits": time.Hour, "gap": 30 * time.Minute, "far": 2 * time.Hour} {
		c.holdOrder(name, name, wait-time.Second)
	}
	api[adminapi.Switched](f, 200, "POST /topics/orders/pause", "")
	equal(t, "while paused", f.inBulk("/handover", `{"all":true}`),
		"0 changed, 0 maybe sent, left map[parked:1 paused:3]")
	c.holdOrder("soon", "soon", 2*time.Hour)
	api[adminapi.Switched](f, 200, "POST /topics/orders/resume", "")
	api[adminapi.Results](f, 200, "POST /messages/soon/reschedule", `{"delay":"10s"}`)
	equal(t, "by default", f.inBulk("/handover", `{"topic":"orders"}`),
		"1 changed, 0 maybe sent, left map[due_soon:1 no_fit:2 parked:1]")
	equal(t, "with more lateness", f.inBulk("/handover", `{"key":"gap","max_late":"31m"}`),
		"1 changed, 0 maybe sent, left map[]")
	for _, send := range f.broker.sends() {
		equal(t, "the level of "+string(send.Body), send.Properties.Get("DELAY"), "3")
	}
	equal(t, "handed over", f.broker.bodies(), []string{"fits", "gap"})
	for _, body := range []string{`{}`, `{"all":true,"max_late":"10ms"}`, `{"all":true,"max_late":"soon"}`} {
		api[adminapi.Failure](f, 400, "POST /handover", body)
	}
}

func TestNothingIsHandedToABrokerWhoseSettingsAreInDoubt(t *testing.T) {
	f := prepare(t)
	f.broker.configure(1, withTimer)
	f.start().dialBroker().holdOrder("a", "a", time.Hour)
	equal(t, "the handover", f.inBulk("/handover", `{"all":true}`), "0 changed, 0 maybe sent, left map[no_fit:1]")
}

func TestChangesThatRaceWithAHandoverAreTooLate(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	c.holdOrder("plain", "plain", time.Hour)
	c.expect(codec.Success, timer("name", "named", time.Hour).Command())
	arrived := make(chan struct{}, 2)
	answer := make(chan struct{})
	f.broker.on(codec.SendMessageV2, func(req *codec.Command) *codec.Command {
		arrived <- struct{}{}
		<-answer
		return f.broker.store(req)
	})
	during := func(key string, race func()) {
		results := make(chan adminapi.Progress)
		go func() {
			request := adminapi.Handover{Bulk: adminapi.Bulk{Filter: adminapi.Filter{Key: key}}}
			done, _ := f.client().HandOver(t.Context(), request) // the count tells
			results <- done
		}()
		<-arrived
		func() {
			defer func() { answer <- struct{}{} }()
			race()
		}()
		equal(t, "handed over", (<-results).Changed, 1)
	}
	during("plain", func() {
		for verb, body := range map[string]string{"cancel": "", "release": "", "reschedule": `{"by":"1h"}`} {
			equal(t, verb, api[adminapi.Results](f, 409, "POST /messages/plain/"+verb, body).Outcome, adminapi.TooLate)
		}
		equal(t, "a second handover", f.inBulk("/handover", `{"key":"plain"}`),
			"0 changed, 0 maybe sent, left map[busy:1]")
	})
	during("name", func() { contains(t, c.expect(codec.MessageIllegal, cancel("name").Command()).Remark, "too late") })
	f.advance(time.Hour)
	equal(t, "sent", f.broker.bodies(), []string{"plain", "named"})
}

func TestAHandedOverTimerCannotBeCancelled(t *testing.T) {
	for history, later := range map[time.Duration]codec.Code{0: codec.Success, 72 * time.Hour: codec.MessageIllegal} {
		t.Run(fmt.Sprint("history of ", history), func(t *testing.T) {
			f := prepare(t)
			f.cfg.History = history
			f.start().dialBroker().expect(codec.Success, timer("name", "named", time.Hour).Command())
			f.inBulk("/handover", `{"all":true}`)
			f.start().advance(59 * time.Minute)
			c := f.dialBroker()
			contains(t, c.expect(codec.MessageIllegal, cancel("name").Command()).Remark, "too late", "handed over")
			f.advance(time.Hour)
			c.expect(later, cancel("name").Command())
		})
	}
}

func TestARefusedHandoverLeavesNoMark(t *testing.T) {
	f := start(t)
	f.dialBroker().holdOrder("a", "a", time.Hour)
	f.broker.setRefuse(func(codec.Send) codec.Code { return codec.MessageIllegal })
	equal(t, "the handover", f.inBulk("/handover", `{"all":true}`), "0 changed, 0 maybe sent, left map[refused:1]")
	equal(t, "the note", api[adminapi.Results](f, 200, "POST /messages/a/cancel", "").Results[0].Note, "")
}

func TestAHandoverInDoubtStopsAndLosesNothing(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	const count = 40
	for i := range count {
		c.holdOrder(fmt.Sprint(i), fmt.Sprint(i), time.Hour)
	}
	f.broker.setRefuse(func(codec.Send) codec.Code { return codec.FlushDiskTimeout })
	contains(t, api[adminapi.Progress](f, 503, "POST /handover", `{"all":true}`).Error, "may arrive twice")
	f.broker.setRefuse(nil)
	var doubtful []string
	for _, h := range f.start().held() {
		if h.MaybeSent {
			doubtful = append(doubtful, h.Envelope.ID)
		}
	}
	if len(doubtful) < 1 || len(doubtful) > 16 {
		t.Fatalf("%d are marked", len(doubtful))
	}
	f.advance(time.Minute)
	contains(t, api[adminapi.Results](f, 200, "POST /messages/"+doubtful[0]+"/cancel", "").Results[0].Note,
		"its broker may still deliver it")
	equal(t, "a second run", f.inBulk("/handover", `{"all":true,"max_late":"10m"}`),
		fmt.Sprintf("%d changed, %d maybe sent, left map[]", count-1, len(doubtful)-1))
}

func TestAMoveKeepsIdsNamesAndParking(t *testing.T) {
	f := prepare(t)
	second := newFakeBroker(t, "b")
	f.names.register(f.broker, second)
	f.start().park("parked")
	c := f.dialBroker()
	id := c.holdOrder("plain", "plain", time.Hour)
	c.expect(codec.Success, timer("kept", "kept", 2*time.Hour).Command())
	c.expect(codec.Success, timer("paid", "paid", 2*time.Hour).Command())
	backup := f.export()
	const move = `{"from_broker":"a","to_broker":"b"}`
	equal(t, "the move", f.inBulk("/move", move), "4 changed, 0 maybe sent, left map[]")
	equal(t, "a repeat", f.inBulk("/move", move), "0 changed, 0 maybe sent, left map[]")
	equal(t, "an older backup", api[adminapi.Imported](f, 200, "POST /import", backup), adminapi.Imported{Held: 4})
	equal(t, "found by its id", api[adminapi.Detail](f, 200, "GET /messages/"+id, "").Broker, "b")
	equal(t, "still parked", f.listed("state=parked"), []string{"parked"})
	c.expect(codec.Success, cancel("paid").Command())

	f.advance(2 * time.Hour)
	equal(t, "the retry", f.inBulk("/retry", `{"all":true}`), "1 changed, 0 maybe sent, left map[]")
	f.advance(0)
	equal(t, "delivered to a", f.broker.bodies(), nil)
	equal(t, "delivered to b", len(second.bodies()), 3)
	equal(t, "the story", f.story(id), "accepted plain, moved plain, delivered plain")
	for _, bad := range []string{`"b"`, `"c"`, `" "`} {
		api[adminapi.Failure](f, 400, "POST /move", strings.Replace(`{"from_broker":"b","to_broker":?}`, "?", bad, 1))
	}
}

func TestAMoveLeavesATopicThatTheOtherBrokerLacks(t *testing.T) {
	f := prepare(t)
	f.names.register(f.broker, newFakeBroker(t, "b"))
	send := order("coupon", startAt, in(time.Hour))
	send.Topic = "coupons"
	f.start().dialBroker().expect(codec.Success, send.Command())
	equal(t, "the move", f.inBulk("/move", `{"from_broker":"a","to_broker":"b"}`),
		"0 changed, 0 maybe sent, left map[no_queue:1]")
}

func TestARetryInBulkTriesEachParkedMessageOnce(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	const count = 70 // more than a page
	for i := range count {
		c.holdOrder(fmt.Sprint(i), "parked", time.Minute)
	}
	c.holdOrder("waiting", "waiting", time.Hour)
	f.broker.setRefuse(func(codec.Send) codec.Code { return codec.MessageIllegal })
	f.advance(time.Minute)
	first := api[adminapi.Progress](f, 200, "POST /retry", `{"topic":"orders","limit":1}`)
	f.advance(0)
	rest := api[adminapi.Progress](f, 200, "POST /retry", `{"topic":"orders","cursor":"`+first.Next+`"}`)
	equal(t, "tried, and the cursor", fmt.Sprint(first.Changed+rest.Changed, rest.Next), fmt.Sprint(count))

	f.advance(0)
	f.broker.setRefuse(nil)
	equal(t, "another topic", f.inBulk("/retry", `{"topic":"coupons"}`), "0 changed, 0 maybe sent, left map[]")
	f.inBulk("/retry", `{"all":true}`)
	f.advance(0)
	equal(t, "delivered", len(f.broker.bodies()), count)
	equal(t, "held", f.listed(""), []string{"waiting"})
	api[adminapi.Failure](f, 400, "POST /retry", `{}`)
	api[adminapi.Failure](f, 400, "POST /retry", `{"state":"waiting"}`)
}

func TestTheEmbeddedBrokerTakesNothingOver(t *testing.T) {
	f := prepareEmbedded(t).start()
	contains(t, api[adminapi.Failure](f, http.StatusConflict, "POST /handover", `{"all":true}`).Error, "tminus bridge")
}
