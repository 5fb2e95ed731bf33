package server_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/wire"
)

// startEmbedded returns a connection to the embedded broker, which has the topic "orders".
func (f *fixture) startEmbedded() *client {
	f.cfg.Upstream = nil
	c := f.start().dial(f.Addr())
	c.expect(codec.Success, wire.CreateTopic("orders", "TBW102", 4))
	return f.dialBroker()
}

func TestHistoryTellsWhoDidWhat(t *testing.T) {
	f := start(t)
	f.park("order-17")
	id := f.held()[0].Envelope.ID
	api[adminapi.Results](f, 200, "POST /messages/order-17/retry", "{}")
	f.advance(time.Minute)
	f.dialBroker().holdOrder("other", "other", time.Hour)
	api[adminapi.Results](f, 200, "POST /messages/other/reschedule", `{"by":"1h"}`)

	f.start()
	for _, by := range []string{"order-17", "U-order-17", id, strings.ToLower(id)} {
		var got []string
		for _, e := range api[adminapi.History](f, 200, "GET /history?id="+by, "").Events {
			host, _, _ := strings.Cut(e.Address, ":")
			got = append(got, strings.Join(strings.Fields(fmt.Sprintln(e.Event, e.Protocol, host, e.ID == id)), " "))
		}
		equal(t, "the events of "+by, got, []string{
			"accepted remoting 127.0.0.1 true", "parked true", "retried api 127.0.0.1 true", "delivered true",
		})
	}
	equal(t, "of one that is still held", f.story("other"), "accepted other, rescheduled other")
	equal(t, "in another topic", f.story("other&topic=coupons"), "")
	latest := api[adminapi.History](f, 200, "GET /history?id=order-17&limit=1", "")
	equal(t, "the latest alone", fmt.Sprint(len(latest.Events), latest.Events[0].Event, latest.More), "1deliveredtrue")
	api[adminapi.Failure](f, 400, "GET /history", "")

	f.advance(73 * time.Hour)
	equal(t, "after three days", f.story("order-17"), "")
}

func TestNotFoundSaysHowItEnded(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	c.holdOrder("fired", "fired", time.Minute)
	c.holdOrder("paid", "paid", time.Minute)
	api[adminapi.Results](f, 200, "POST /messages/paid/cancel", "{}")
	f.advance(time.Minute)
	for id, want := range map[string]string{
		"fired": "it was delivered at", "paid": "it was cancelled at", "unknown": "or was never held",
	} {
		answer := api[adminapi.Results](f, 404, "POST /messages/"+id+"/cancel", "{}")
		equal(t, "the outcome", answer.Outcome, adminapi.NotFound)
		equal(t, "whether the end is known", answer.Ended != nil, id != "unknown")
		contains(t, answer.Error, want)
		contains(t, api[adminapi.Results](f, 404, "GET /messages/"+id, "").Error, want)
	}
}

func TestAnOffsetIDResolvesAfterTheDelivery(t *testing.T) {
	f := prepare(t)
	c := f.startEmbedded()
	c.expect(codec.Success, order("plain").Command())
	var views []*codec.Command
	for _, body := range []string{"first", "second"} { // which leave in one batch
		id, err := codec.ParseOffsetID(c.holdOrder(body, body, time.Minute))
		must(t, err)
		views = append(views, codec.NewRequest(codec.ViewMessage, codec.Int("offset", id.Offset)))
	}
	f.advance(time.Hour)
	for i, body := range []string{"first", "second"} {
		records, err := codec.ParseRecords(c.expect(codec.Success, views[i]).Body)
		must(t, err)
		equal(t, "the body", string(records[0].Body), body)
		delivery := api[adminapi.History](f, 200, "GET /history?id="+body, "").Events[1].Delivery
		equal(t, "the place", fmt.Sprint(delivery.Queue, delivery.Offset), fmt.Sprint(0, i+1))
		if late := time.Duration(delivery.LateMs) * time.Millisecond; late < 59*time.Minute || late > time.Hour {
			t.Errorf("late by %s", late)
		}
	}
	f.advance(72 * time.Hour)
	c.expect(codec.SystemError, views[0])
}
