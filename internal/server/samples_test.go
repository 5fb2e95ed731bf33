package server_test

import (
	"archive/zip"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

func prepareSample(t *testing.T, path string) *fixture {
	f := prepareEmbedded(t)
	sample, err := zip.OpenReader(path)
	must(t, err)
	must(t, os.CopyFS(f.cfg.DataDir, sample))
	must(t, sample.Close())
	return f
}

// The sample is a schedule and an embedded broker in format 1, as SIGKILL left them. Every later version must open it.
func TestADataDirectoryInFormat1Opens(t *testing.T) {
	f := prepareSample(t, "testdata/data-dir-1.zip")
	f.cfg.Broker.RetainFor = 200 * 365 * 24 * time.Hour
	f.start()

	equal(t, "what is held",
		fmt.Sprint(len(f.listed("")), len(f.listed("state=parked")), f.Pending.Schedule.Paused()),
		"3 1 [coupons orders]")
	equal(t, "the counts", api[adminapi.Levels](f, 200, "GET /levels", "").Levels[17].Held, 2)
	far, err := f.Pending.Schedule.CountDue(t.Context(),
		[]time.Time{time.Date(2099, 6, 1, 4, 30, 0, 0, time.UTC), time.Date(2099, 6, 1, 4, 31, 0, 0, time.UTC)})
	must(t, err)
	equal(t, "due in one minute of 2099", far, []int64{1})
	api[adminapi.Switched](f, 200, "POST /topics/orders/resume", "")
	for _, key := range []string{"sent", "订单-17", "refused"} {
		// the first may have come due by itself
		_, _ = f.client().Edit(t.Context(), adminapi.Release, key, adminapi.Edit{})
		f.advance(0)
	}
	bodies := func(topic string) (all []string) {
		records, err := f.Broker.Messages(topic)
		must(t, err)
		for _, r := range records {
			all = append(all, string(r.Body))
		}
		return all
	}
	equal(t, "released", bodies("orders"), []string{strings.Repeat("long body ", 60), "cancel if unpaid", "too large"})
	equal(t, "stored before", bodies("events"), []string{"consumed", "unread", "only in the log"})

	consumed, c := int64(0), f.dial(f.Addr())
	for queue := range 4 {
		offset, _ := c.call(codec.NewRequest(codec.QueryConsumerOffset,
			codec.Pair{Name: "consumerGroup", Value: "billing"}, codec.Pair{Name: "topic", Value: "events"},
			codec.Int("queueId", queue))).Fields.Int64("offset")
		consumed += offset
	}
	equal(t, "consumed by its group", consumed, 1)
	export, err := os.ReadFile("../../cmd/tminus/testdata/export-1.jsonl")
	must(t, err)
	contains(t, f.importLines(200, "", string(export)), "0 new, 0 held, 2 gone")
}

type shiftedClock struct {
	delay.Clock
	by time.Duration
}

func (c shiftedClock) Now() time.Time { return c.Clock.Now().Add(c.by) }

// The sample is a schedule in format 2, with its embedded broker, as SIGKILL left them. The handles are
// those that its clients were given. Every later version must take them all.
func TestADataDirectoryInFormat2Opens(t *testing.T) {
	const (
		leaseHandle = "AsqV3_cdALbttrXZ5IuNpgHWwPus2WgMdG1pbnVzBgA" // of the message "before"
		halfHandle  = "AqCl_-YeAObeveC91f-JmQG64fus2WgMdG1pbnVzAAQ"
	)
	killed := time.Date(2026, 12, 31, 6, 30, 26, 0, time.UTC)
	f := prepareSample(t, "testdata/data-dir-2.zip")
	f.cfg.MachineClock = shiftedClock{delay.SystemClock(), time.Until(killed)}
	orders := f.start().newHTTPApp()
	held := func() (all []string) {
		for _, m := range api[adminapi.Page](f, 200, "GET /messages", "").Messages {
			all = append(all, strings.TrimSpace(fmt.Sprintf("%.10s %s %s %s", m.Due, m.Topic, m.State, m.Timer)))
		}
		return all
	}
	story := func(id string) (events []string) {
		for _, e := range api[adminapi.History](f, 200, "GET /history?id="+id, "").Events {
			events = append(events, e.Event)
		}
		return events
	}

	equal(t, "what is held", held(), []string{
		"2026-12-25 orders parked", "2099-01-01 copies unconfirmed", "2099-06-01 orders waiting",
		"2099-07-01 orders waiting order-18",
	})
	equal(t, "what is paused", f.Pending.Schedule.Paused(), []string{"coupons"})
	equal(t, "a timer that was set twice", story("order-18"), []string{"accepted", "replaced", "accepted"})
	equal(t, "one that was cancelled", story("order-19"), []string{"accepted", "cancelled"})
	equal(t, "a message that has gone", story("fired"), []string{"accepted", "delivered"})
	export, err := os.ReadFile("../../cmd/tminus/testdata/export-1.jsonl")
	must(t, err)
	api[adminapi.Results](f, 200, "POST /messages/refused/cancel", "{}")
	contains(t, f.importLines(200, "", string(export)), "0 new, 1 held, 1 gone")

	equal(t, "the timer's body", string(f.held()[2].Envelope.Send.Body), strings.Repeat("long body ", 60))
	api[adminapi.Results](f, 200, "POST /messages/订单-17/release", "{}")
	orders.publish("cancel", "TMINUS_TIMER:order-18", "TMINUS_CANCEL:true")
	orders.expect(orders.answer("commit", httpMessage{Handle: halfHandle}), "204")
	f.advance(0)
	equal(t, "released", orders.stored("orders"), []string{"cancel if unpaid"})
	equal(t, "after a cancel and a commit", held(),
		[]string{"2099-01-01 copies unconfirmed", "2100-01-01 orders waiting order-20"})

	billing := orders.reading("events", "billing")
	billing.receiveNothing("")
	billing.ack(httpMessage{Handle: leaseHandle})
	f.advance(6 * time.Minute)
	equal(t, "the attempt after a lease", billing.receive("", "leased")[0].ConsumedTimes, 2)
	billing.receiveNothing("")
}
