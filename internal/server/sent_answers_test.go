package server_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

// holdRecallable holds an order, and returns the request that recalls it.
func (c *client) holdRecallable(name string, wait time.Duration) *codec.Command {
	receipt := c.expect(codec.Success, order(name, "KEYS", name, "UNIQ_KEY", "U-"+name, startAt, in(wait)).Command())
	return codec.NewRequest(codec.RecallMessage, codec.Pair{Name: "topic", Value: "orders"},
		codec.Pair{Name: "recallHandle", Value: receipt.Fields.Get("recallHandle")})
}

// freezeDuringARelease has the broker take what falls due in a minute and never answer. The topic
// is then paused, and the connection breaks.
func (f *fixture) freezeDuringARelease() {
	var arrived atomic.Bool
	for _, code := range []codec.Code{codec.SendMessageV2, codec.SendBatch} {
		f.broker.on(code, func(req *codec.Command) *codec.Command {
			f.broker.store(req)
			arrived.Store(true)
			return nil
		})
	}
	advanced := make(chan struct{})
	go func() {
		defer close(advanced)
		_, _ = f.Advance(f.t.Context(), time.Minute) // whether it waits the flight out does not matter here
	}()
	eventually(f.t, "the release has arrived", arrived.Load)
	api[adminapi.Switched](f, 200, "POST /topics/orders/pause", "")
	f.broker.reconnect()
	<-advanced
	eventually(f.t, "the flight has ended", func() bool {
		return api[adminapi.Count](f, 200, "GET /count?state=in_flight", "").Count == 0
	})
}

func TestEveryAnswerSaysThatAMessageMayHaveBeenSent(t *testing.T) {
	const warning = "may have been delivered already"
	f := start(t)
	c := f.dialBroker()
	for _, name := range []string{"cancelled", "moved", "purged"} {
		c.holdOrder(name, name, 30*time.Second)
	}
	recall := c.holdRecallable("recalled", 30*time.Second)
	recallUnsent := c.holdRecallable("unsent", time.Hour)
	c.holdOrder("overdue", "overdue", 90*time.Second)
	f.freezeDuringARelease()
	equal(t, "what the broker has", f.broker.bodies(), []string{"cancelled", "moved", "purged", "recalled"})
	f.advance(time.Minute)
	edit := func(request, body string) adminapi.Result {
		return api[adminapi.Results](f, 200, "POST /messages/"+request, body).Results[0]
	}

	to := f.another("a")
	api[adminapi.Switched](to, 200, "POST /topics/orders/pause", "")
	to.importLines(200, "", f.export())
	for key, want := range map[string]bool{"moved": true, "overdue": false} {
		equal(t, "imported: "+key, api[adminapi.Detail](to, 200, "GET /messages/"+key, "").MaybeSent, want)
	}

	cancelled := edit("cancelled/cancel", "")
	contains(t, cancelled.Note, warning)
	equal(t, "the mark in the answer", cancelled.Message.MaybeSent, true)
	equal(t, "the note on one that is due, and was never sent", edit("overdue/cancel", "").Note, "")
	contains(t, edit("moved/reschedule", `{"delay":"1h"}`).Note, warning, "twice", "paused")
	contains(t, edit("moved/release", "").Note, warning)
	contains(t, c.expect(codec.IllegalOperation, recall).Remark, "is cancelled", warning)
	c.expect(codec.Success, recallUnsent)
	c.holdOrder("new", "", time.Hour)
	equal(t, "the purge", api[adminapi.Purged](f, 200, "POST /purge", `{"all":true}`),
		adminapi.Purged{Cancelled: 3, MaybeSent: 2})
}

func TestAnUnconfirmedCopyIsInSightAndOutOfReach(t *testing.T) {
	f := start(t)
	f.broker.storeWith(codec.SlaveNotAvailable, f.broker.addr)
	c := f.dialBroker()
	recall := c.holdRecallable("copy", 30*time.Second)
	backup := f.export()
	f.advance(time.Minute)

	copied := api[adminapi.Detail](f, 200, "GET /messages/copy", "")
	equal(t, "its state", copied.State, adminapi.Unconfirmed)
	for verb, body := range map[string]string{"cancel": "", "reschedule": `{"by":"1h"}`, "release": "", "retry": ""} {
		answer := api[adminapi.Results](f, 409, "POST /messages/"+copied.ID+"/"+verb, body)
		equal(t, verb, answer.Outcome, adminapi.TooLate)
		contains(t, answer.Error, "it was delivered", "in case the broker loses it", "code 11")
	}
	contains(t, c.expect(codec.IllegalOperation, recall).Remark, "has been delivered")
	equal(t, "an import", f.importLines(200, "again=true", backup), "0 new, 1 held, 0 gone, line 0")

	c.holdOrder("waiting", "copy", time.Hour)
	c.holdOrder("other", "", 2*time.Hour)
	for query, want := range map[string]string{
		"": "copy waiting other", "state=unconfirmed": "copy", "state=waiting": "waiting other",
		"key=copy": "copy waiting", "key=copy&state=unconfirmed": "copy",
	} {
		equal(t, query, strings.Join(f.listed(query), " "), want)
		equal(t, "the copies among "+query, api[adminapi.Count](f, 200, "GET /count?"+query, "").Unconfirmed,
			int64(strings.Count(want, "copy")))
	}
	overview := api[adminapi.Overview](f, 200, "GET /overview", "")
	topic := api[adminapi.Topics](f, 200, "GET /topics", "").Topics[0]
	level := api[adminapi.Levels](f, 200, "GET /levels", "").Levels[1]
	equal(t, "the totals", fmt.Sprint(overview.Held, overview.Unconfirmed, topic.Unconfirmed, level.Unconfirmed),
		"2 1 1 1")
	equal(t, "exported", strings.Count(f.export(), "\n"), 2)
	contains(t, api[adminapi.Failure](f, 409, "GET /export?state=unconfirmed", "").Error, "too late")
	contains(t, api[adminapi.Failure](f, 409, "POST /purge", `{"state":"unconfirmed"}`).Error, "too late")

	equal(t, "shown by the shared key", api[adminapi.Detail](f, 200, "GET /messages/copy", "").UniqueKey, "U-waiting")
	cancelled := api[adminapi.Results](f, 200, "POST /messages/copy/cancel", "").Results
	equal(t, "cancelled by the shared key", cancelled[0].Message.UniqueKey, "U-waiting")
	equal(t, "the purge", api[adminapi.Purged](f, 200, "POST /purge", `{"all":true}`), adminapi.Purged{Cancelled: 1})
	equal(t, "what is left", f.listed(""), []string{"copy"})
}
