package server_test

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

func TestListingFiltersAndPages(t *testing.T) {
	f := start(t)
	f.park("parked")
	c := f.dialBroker()
	c.holdOrder("d", "k-d", 4*time.Hour)
	id := c.holdOrder("b", "k-b shared", 50*time.Second)
	c.holdOrder("c", "k-c shared", 30*time.Minute)
	c.holdOrder("a", "k-a", 40*time.Second)
	coupon := order("e", "UNIQ_KEY", "U-e", startAt, in(5*time.Hour))
	coupon.Topic = "coupons"
	c.expect(codec.Success, coupon.Command())

	for query, want := range map[string]string{
		"":                           "parked a b c d e",
		"topic=coupons":              "e",
		"topic=order":                "",
		"key=shared":                 "b c",
		"key=U-d":                    "d",
		"key=%20k-a%20":              "a",
		"key=" + id:                  "b",
		"key=" + strings.ToLower(id): "b",
		"key=" + id + "&level=3":     "",
		"key=00" + id[2:]:            "",
		"level=2":                    "parked a b",
		"level=3&topic=orders":       "c d",
		"state=parked":               "parked",
		"state=Waiting&level=2":      "a b",
		"state=in-flight":            "",
		"due_after=" + in(45*time.Second) + "&due_before=" + in(time.Hour): "b c",
	} {
		equal(t, query, strings.Join(f.listed(query), " "), want)
	}
	due := api[adminapi.Detail](f, 200, "GET /messages/k-b", "").Due.String()
	equal(t, "both bounds at its due time", f.listed("due_after="+due+"&due_before="+due), []string{"b"})

	levels := api[adminapi.Levels](f, 200, "GET /levels", "").Levels
	equal(t, "the levels", fmt.Sprint(levels[0], levels[1].Delay, levels[1].Held, levels[1].Parked, levels[2].Held),
		"{1 1s {0 0 0 1970-01-01T00:00:00.000Z}}1m2 1 3")
}

func TestShowHasTheBodyAsTheApplicationGaveIt(t *testing.T) {
	f := start(t)
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	_, _ = w.Write([]byte("取消订单"))
	must(t, w.Close())
	for key, body := range map[string]string{"a/b?#..": packed.String(), "..": "\xff not zlib"} {
		send := order(body, "KEYS", key, "TAGS", "unpaid", startAt, in(time.Hour))
		send.SysFlag, send.BornTime = codec.SysCompressed, 1<<62
		f.dialBroker().expect(codec.Success, send.Command())
	}
	d, err := f.client().Show(t.Context(), "a/b?#..")
	must(t, err)
	equal(t, "the message", []string{d.Body, d.Tag, d.Group, d.Properties["KEYS"], d.UniqueKey, d.Compression},
		[]string{"取消订单", "unpaid", "shop", "a/b?#..", d.ID, "zlib"})
	d, err = f.client().Show(t.Context(), "..")
	must(t, err)
	equal(t, "a body that does not inflate", string(api[adminapi.Detail](f, 200, "GET /messages/"+d.ID, "").Binary),
		"\xff not zlib")
	contains(t, d.BodyNote, "marked as compressed")
}

func TestCancelAnswersTruthfully(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	id := c.holdOrder("a", "", time.Hour)
	c.holdOrder("b", "", time.Hour)
	c.holdOrder("c", "order-3", time.Hour)
	c.holdOrder("twin-1", "order-4", time.Hour)
	c.holdOrder("twin-2", "order-4", time.Hour)
	c.holdOrder("flying", "order-5", time.Minute)
	cancel := func(status int, id, body string) adminapi.Results {
		t.Helper()
		return api[adminapi.Results](f, status, "POST /messages/"+id+"/cancel", body)
	}
	equal(t, "in another topic", cancel(404, id, `{"topic":"coupons"}`).Outcome, adminapi.NotFound)
	for _, id := range []string{id, "U-b", "order-3"} {
		equal(t, id, cancel(200, id, "").Outcome, adminapi.Cancelled)
		equal(t, id+" again", cancel(404, id, "").Outcome, adminapi.NotFound)
	}
	several := cancel(409, "order-4", "")
	equal(t, "a key of two", fmt.Sprint(several.Outcome, len(several.Results), f.listed("key=order-4")),
		"ambiguous2 [twin-1 twin-2]")
	equal(t, "all of them", len(cancel(200, "order-4", `{"all":true}`).Results), 2)

	arrived, proceed, advanced := make(chan struct{}), make(chan struct{}), make(chan error)
	f.broker.on(codec.SendMessageV2, func(req *codec.Command) *codec.Command {
		close(arrived)
		<-proceed
		return f.broker.store(req)
	})
	go func() {
		_, err := f.Advance(t.Context(), 2*time.Hour)
		advanced <- err
	}()
	<-arrived
	equal(t, "in flight", cancel(409, "order-5", "").Outcome, adminapi.TooLate)
	equal(t, "listed so", f.listed("state=in_flight"), []string{"flying"})
	close(proceed)
	must(t, <-advanced)
	equal(t, "delivered", cancel(404, "order-5", "").Outcome, adminapi.NotFound)
	equal(t, "what arrived", f.broker.bodies(), []string{"flying"})
	equal(t, "changes logged", strings.Count(f.log.String(), "change=cancel"), 5)
}

func TestRescheduleKeepsTheIDAndTellsTheConsumer(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	postponed := c.holdOrder("postponed", "1", 30*time.Second)
	c.expect(codec.Success, order("by level", "KEYS", "2", "DELAY", "3").Command())
	c.holdOrder("released", "3", 24*time.Hour)
	reschedule := func(status int, id, body string) adminapi.Results {
		t.Helper()
		return api[adminapi.Results](f, status, "POST /messages/"+id+"/reschedule", body)
	}
	for body, want := range map[string]string{
		``: "one of due, delay and by", `{"delay":"1m","by":"1m"}`: "one of", `{"delay":"401d"}`: "--max-delay",
		`{"by":"400d"}`:                  "--max-delay",
		`{"due":"2020-01-01T00:00:00Z"}`: "has passed", `{"due":1900000000}`: "add 000",
		`{"delay":"soon"}`: "like 500ms", `{"dealy":"1m"}`: "dealy",
	} {
		contains(t, reschedule(400, "1", body).Error, want)
	}
	was := api[adminapi.Detail](f, 200, "GET /messages/1", "")
	now := reschedule(200, "1", `{"by":"10m"}`).Results[0].Message
	equal(t, "the move", fmt.Sprint(now.ID, " ", int64(now.Due-was.Due), " ", was.Level, now.Level),
		postponed+" 600000 2 3")
	equal(t, "as shown", api[adminapi.Detail](f, 200, "GET /messages/1", "").Properties[startAt],
		fmt.Sprint(int64(now.Due)))
	reschedule(200, "2", `{"delay":"5m"}`)

	equal(t, "release", api[adminapi.Results](f, 200, "POST /messages/3/release", "").Outcome, adminapi.Released)
	f.start().advance(4 * time.Minute)
	equal(t, "after 4 minutes", f.broker.bodies(), []string{"released"})
	f.advance(6 * time.Minute)
	equal(t, "after 10", f.broker.bodies(), []string{"released", "by level"})
	f.advance(30 * time.Second)
	for _, send := range f.broker.sends() {
		equal(t, "the time of "+string(send.Body), send.Properties.Get(startAt), send.Properties.Get("TMINUS_DUE"))
	}
	equal(t, "the id", f.broker.sends()[2].Properties.Get("TMINUS_ID"), postponed)
}

func TestACancelFindsAMessageThatIsBeingRescheduled(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	for n := range 100 {
		key := fmt.Sprint("order-", n)
		ids, moved := [2]string{key, c.holdOrder(key, key, time.Hour)}, make(chan struct{})
		go func() {
			defer close(moved)
			for err := error(nil); err == nil; {
				_, err = f.client().Edit(t.Context(), adminapi.Reschedule, ids[1], adminapi.Edit{By: "-1s"})
			}
		}()
		_, err := f.client().Edit(t.Context(), adminapi.Cancel, ids[n%2], adminapi.Edit{})
		<-moved
		must(t, err)
	}
}

func TestRetryTakesOnlyParkedMessages(t *testing.T) {
	f := start(t)
	f.park("refused")
	f.dialBroker().holdOrder("waiting", "refused", time.Hour)
	contains(t, api[adminapi.Page](f, 200, "GET /messages?state=parked", "").Messages[0].Remark, "code 13")
	contains(t, api[adminapi.Overview](f, 200, "GET /overview", "").Refusals[0].Remark, "refused a release", "code 13")
	api[adminapi.Results](f, 200, "POST /messages/refused/retry", "")
	f.advance(0)
	equal(t, "delivered", f.broker.bodies(), []string{"refused"})
	contains(t, api[adminapi.Results](f, 404, "POST /messages/refused/retry", "").Error, "no parked message")
}

func TestAPauseOutlastsARestart(t *testing.T) {
	f := start(t)
	f.dialBroker().holdOrder("a", "a", time.Minute)
	equal(t, "the answer", api[adminapi.Switched](f, 200, "POST /topics/orders/pause", "").Held, 1)
	f.dialBroker().holdOrder("b", "b", time.Hour)
	f.advance(2 * time.Minute)
	contains(t, api[adminapi.Results](f, 200, "POST /messages/b/release", "").Results[0].Note, "paused")
	f.start().advance(time.Minute)
	equal(t, "delivered while paused", len(f.broker.sends()), 0)
	o := api[adminapi.Overview](f, 200, "GET /overview", "")
	equal(t, "the overview",
		fmt.Sprint(o.PausedTopics, o.OverdueMs, api[adminapi.Topics](f, 200, "GET /topics", "").Topics[0].Paused),
		"[orders] 0 true")
	api[adminapi.Switched](f, 200, "POST /topics/orders/resume", "")
	f.advance(0)
	equal(t, "delivered", slices.Sorted(slices.Values(f.broker.bodies())), []string{"a", "b"})
}

func TestPurgeTakesWhatMatchesAndWasCounted(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	for n := range 150 {
		c.holdOrder(fmt.Sprint(n), "bulk", time.Hour)
	}
	c.holdOrder("other key", "other", time.Hour)
	counted := api[adminapi.Count](f, 200, "GET /count?key=bulk", "")
	eventually(t, "a millisecond has passed", func() bool { return time.Now().UnixMilli() > int64(counted.Now) })
	c.holdOrder("newer", "bulk", time.Hour)

	for _, body := range []string{
		`{"topic":"orders","due_before":"1970-01-01T00:00:00.000Z"}`,
		`{"all":true,"accepted_by":"1970-01-01T08:00:00+08:00"}`,
		``, `{}`, `{"topic":" "}`, `{"topics":"orders"}`, `{"topic":"orders","key":""}`, `{"all":true,"level":0}`,
		`{"topic":"orders","due_after":null}`, `{"all":true,"cursor":"x"}`,
	} {
		api[adminapi.Failure](f, 400, "POST /purge", body)
	}
	request := fmt.Sprintf(`{"key":"bulk","accepted_by":%q,`, counted.Now)
	first := api[adminapi.Purged](f, 200, "POST /purge", request+`"limit":1}`)
	rest := api[adminapi.Purged](f, 200, "POST /purge", request+`"cursor":"`+first.Next+`"}`)
	equal(t, "the steps", fmt.Sprint(first.Cancelled < 150, first.Cancelled+rest.Cancelled, rest.Next), "true 150")
	equal(t, "what is left", f.listed(""), []string{"other key", "newer"})
	contains(t, f.log.String(), "change=purge", "key=bulk")
}

func TestTheHistogramCountsEachMessageOnce(t *testing.T) {
	f := start(t)
	c, from := f.dialBroker(), time.Now().Truncate(time.Hour).Add(2*time.Hour+30*time.Minute)
	const ms, step = time.Millisecond, 150 * time.Minute
	for _, after := range []time.Duration{
		-time.Hour, -ms, 0, time.Hour, step - ms, step, 3*step - ms, 3 * step, 300 * 24 * time.Hour,
	} {
		c.expect(codec.Success, order("x", startAt, fmt.Sprint(from.Add(after).UnixMilli())).Command())
	}
	h := api[adminapi.Histogram](f, 200, fmt.Sprintf("GET /histogram?from=%d&step=150m&buckets=3", from.UnixMilli()),
		"")
	equal(t, "the counts", fmt.Sprint(h.Earlier, h.Counts, h.Later), "2 [3 1 1] 2")
	equal(t, "by default", len(api[adminapi.Histogram](f, 200, "GET /histogram", "").Counts), 60)
	h = api[adminapi.Histogram](f, 200, fmt.Sprintf("GET /histogram?edges=%d,%d,%d",
		from.UnixMilli(), from.Add(time.Hour).UnixMilli(), from.Add(3*step).UnixMilli()), "")
	equal(t, "with unequal buckets", fmt.Sprint(h.Earlier, h.Counts, h.Later, h.StepMs), "2 [1 4] 2 0")
}

func TestALookUpSaysWhatHasBecomeOfEachMessage(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	delivered := c.holdOrder("a", "", time.Minute)
	cancelled := c.holdOrder("b", "", 2*time.Hour)
	waiting := c.holdOrder("c", "", 2*time.Hour)
	unknown := waiting[:len(waiting)-8] + "FFFFFF00"
	api[adminapi.Results](f, 200, "POST /messages/"+cancelled+"/cancel", "")
	f.advance(time.Hour)

	found := api[adminapi.Lookup](f, 200,
		"GET /lookup?ids="+strings.Join([]string{delivered, unknown, waiting, cancelled}, ","), "")
	var got []string
	for _, m := range found.Messages {
		got = append(got, m.ID+" "+string(m.State))
	}
	for _, e := range found.Ended {
		got = append(got, e.ID+" "+e.Event)
	}
	equal(t, "the answer", got, []string{waiting + " waiting", delivered + " delivered", cancelled + " cancelled"})

	server := api[adminapi.Server](f, 200, "GET /server", "")
	equal(t, "the server", fmt.Sprint(server.NameServer == f.Addr(), server.TestClock, server.ClockOffsetMs),
		"true true 3600000")
}

func TestAHeldMessageIsFoundByItsOffsetID(t *testing.T) {
	f := prepare(t)
	f.writeACL("accounts:\n" + shopAccount + rootAccount)
	c := f.start().dialBroker()
	view := func(key, topic string) *codec.Command {
		send := order("x", "UNIQ_KEY", "U", startAt, in(time.Hour))
		send.Topic = topic
		receipt := c.expect(codec.Success, as("root", send.Command())).Fields
		id, err := codec.ParseOffsetID(receipt.Get("msgId"))
		must(t, err)
		if topic == "private" {
			c.expect(codec.NoPermission, as(key, codec.NewRequest(codec.RecallMessage,
				codec.Pair{Name: "topic", Value: topic},
				codec.Pair{Name: "recallHandle", Value: receipt.Get("recallHandle")})))
			c.expect(codec.IllegalOperation, as(key, codec.NewRequest(codec.RecallMessage,
				codec.Pair{Name: "topic", Value: "orders"},
				codec.Pair{Name: "recallHandle", Value: receipt.Get("recallHandle")})))
		}
		return as(key, codec.NewRequest(codec.ViewMessage, codec.Int("offset", id.Offset)))
	}
	c.expect(codec.NoPermission, view("shop", "private"))
	req := view("shop", "orders")
	records, err := codec.ParseRecords(c.expect(codec.Success, req).Body)
	must(t, err)
	r := records[0]
	equal(t, "the record",
		[]string{r.Topic, string(r.Body), codec.OffsetID{Host: r.StoreHost, Offset: r.LogOffset}.String()},
		[]string{"orders", "x", r.Properties.Get("TMINUS_ID")})
	equal(t, "look-ups that reached the broker", len(f.broker.got(codec.ViewMessage)), 0)
	f.advance(time.Hour)
	contains(t, c.expect(codec.SystemError, req).Remark, "UNIQ_KEY") // this broker does not have it
}
