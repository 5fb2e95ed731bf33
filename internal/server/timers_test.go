package server_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/policy"
)

// timer returns a send that sets a timer. Its UNIQ_KEY follows from its body.
func timer(name, body string, wait time.Duration) *codec.Send {
	return order(body, "TMINUS_TIMER", name, "UNIQ_KEY", "U-"+body, startAt, in(wait))
}

func cancel(name string) *codec.Send {
	return order("cancel", "TMINUS_TIMER", name, "TMINUS_CANCEL", "true")
}

// story returns the events of an id, each with the body of its message.
func (f *fixture) story(id string) string {
	f.t.Helper()
	var events []string
	for _, e := range api[adminapi.History](f, 200, "GET /history?id="+id, "").Events {
		events = append(events, e.Event+" "+strings.TrimPrefix(e.UniqueKey, "U-"))
	}
	return strings.Join(events, ", ")
}

func TestATimerIsOneWhateverQueueOrBrokerItComesThrough(t *testing.T) {
	f := prepare(t)
	second := newFakeBroker(t, "b")
	f.names.register(f.broker, second)
	f.start()
	route, err := codec.ParseRoute(f.dial(f.Addr()).expect(codec.Success, routeRequest("orders")).Body)
	must(t, err)
	for i, body := range []string{"first", "second"} {
		send := timer(" order-17 ", body, time.Hour)
		send.Queue = int32(i + 1)
		f.dial(route.Brokers[i].Addrs[0]).expect(codec.Success, send.Command())
	}
	equal(t, "held under the name", f.start().listed("key=order-17"), []string{"second"})
	f.advance(time.Hour)
	equal(t, "delivered", fmt.Sprint(f.broker.bodies(), second.bodies()), "[] [second]")
	properties := second.sends()[0].Properties
	equal(t, "the names", properties.Get("TMINUS_TIMER")+"/"+properties.Get("TMINUS_WAS_TIMER"), "/order-17")
	equal(t, "the story", f.story("order-17"), "accepted first, replaced first, accepted second, delivered second")
}

func TestANameWithoutATimeReplacesAndGoesNow(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	c.expect(codec.Success, timer("name", "later", time.Hour).Command())
	c.expect(codec.Success, order("now", "TMINUS_TIMER", "name").Command())
	f.advance(2 * time.Hour)
	equal(t, "delivered", f.broker.bodies(), []string{"now"})
}

func TestACancelSaysWhetherItWon(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	c.expect(codec.Success, timer("paid", "paid", time.Minute).Command())
	c.expect(codec.Success, timer("unpaid", "unpaid", time.Minute).Command())
	for _, name := range []string{"paid", "paid", "unknown"} {
		c.expect(codec.Success, cancel(name).Command())
	}
	f.advance(time.Minute)
	for range 2 { // the second time only the history knows
		contains(t, c.expect(codec.MessageIllegal, cancel("unpaid").Command()).Remark,
			"too late", "was delivered at 20")
		c.expect(codec.Success, cancel("paid").Command())
		f.advance(time.Hour)
	}
	equal(t, "delivered", f.broker.bodies(), []string{"unpaid"})
	stats, _ := f.Stats()
	equal(t, "refusals", stats.Refused[policy.ReasonTooLate], 2)
}

func TestARetryIsKnownWithoutHistory(t *testing.T) {
	f := prepare(t)
	f.cfg.History = 0
	c := f.start().dialBroker()
	set := timer("name", "set", time.Minute)
	for range 3 {
		c.expect(codec.Success, set.Command())
	}
	equal(t, "held", len(f.held()), 1)
	c.expect(codec.Success, cancel("name").Command())
	contains(t, f.start().dialBroker().expect(codec.MessageIllegal, set.Command()).Remark, "use a new message")
	equal(t, "held", len(f.held()), 0)
	equal(t, "the history", api[adminapi.History](f, 200, "GET /history?id=name", "").KeptFor, "")
}

func TestACancelNeedsTheRightToSend(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	f.broker.setRefuse(func(codec.Send) codec.Code { return codec.NoPermission })
	refused := cancel("name")
	refused.Topic = "forbidden"
	c.expect(codec.NoPermission, refused.Command())
}

func TestAFullDiskStillCancelsAndReleases(t *testing.T) {
	f := start(t)
	for _, name := range []string{"paid", "unpaid"} {
		f.dialBroker().expect(codec.Success, timer(name, name, time.Minute).Command())
	}
	f.cfg.MinFree = 1 << 60
	c := f.start().dialBroker()
	c.expect(codec.ServiceNotAvailable, timer("unpaid", "replacement", time.Hour).Command())
	c.expect(codec.Success, cancel("paid").Command())
	f.advance(time.Minute)
	equal(t, "delivered", f.broker.bodies(), []string{"unpaid"})
	_, metrics := f.get("/metrics")
	contains(t, metrics, "tminus_history_skipped_total 2\n")
}

func TestARescheduleCanNameTheTimeThatItSaw(t *testing.T) {
	f := start(t)
	f.dialBroker().expect(codec.Success, timer("name", "a", time.Hour).Command())
	seen := adminapi.Time(f.held()[0].Due)
	request := fmt.Sprintf(`{"by":"10m","if_due":%q}`, seen)
	api[adminapi.Results](f, 200, "POST /messages/name/reschedule", request)
	again := api[adminapi.Results](f, 409, "POST /messages/name/reschedule", request)
	contains(t, again.Error, "nothing was done", (seen + 600_000).String())
	equal(t, "due", f.held()[0].Due, int64(seen)+600_000)
	api[adminapi.Results](f, 400, "POST /messages/name/cancel", fmt.Sprintf(`{"if_due":%q}`, seen))
}

func TestAnExportKeepsNames(t *testing.T) {
	from := start(t)
	for _, name := range []string{"订单", "taken"} {
		from.dialBroker().expect(codec.Success, timer(name, "exported "+name, time.Hour).Command())
	}
	lines := from.export()
	to := from.another("a")
	c := to.dialBroker()
	c.expect(codec.Success, timer("taken", "newer", 2*time.Hour).Command())
	equal(t, "the import", to.importLines(200, "queues=1", lines), "1 new, 1 held, 0 gone, line 0")
	equal(t, "held", to.listed(""), []string{"exported 订单", "newer"})
	c.expect(codec.Success, cancel("订单").Command())
	equal(t, "again", to.importLines(200, "", lines), "0 new, 0 held, 2 gone, line 0")
	equal(t, "held", to.listed(""), []string{"newer"})
	to.advance(time.Second)
	equal(t, "when asked", to.importLines(200, "again=true", lines), "1 new, 1 held, 0 gone, line 0")
	equal(t, "its story", strings.ReplaceAll(to.story("U-exported+订单"), " exported 订单", ""),
		"accepted, cancelled, accepted")
}
