package server_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/policy"
)

func batch(sends ...*codec.Send) *codec.Command {
	all := order("")
	all.Batch = true
	for _, send := range sends {
		all.Body = (&codec.BatchEntry{Body: send.Body, Properties: send.Properties}).Append(all.Body)
	}
	return all.Command()
}

// delivered returns the bodies in the embedded broker's topic "orders".
func (f *fixture) delivered() (bodies []string) {
	f.t.Helper()
	records, err := f.Broker.Messages("orders")
	must(f.t, err)
	for _, r := range records {
		bodies = append(bodies, string(r.Body))
	}
	return bodies
}

func TestABatchMixesPlainAndDelayedMessages(t *testing.T) {
	f := prepare(t)
	c := f.startEmbedded()
	c.expect(codec.Success, timer("paid", "paid", time.Minute).Command())
	reply := c.expect(codec.Success, batch(
		order("hour", startAt, in(time.Hour)), order("plain"), timer("name", "replaced", time.Minute),
		timer("name", "named", time.Minute), cancel("paid"), order("past", startAt, in(-time.Second))))
	ids := strings.Split(reply.Fields.Get("msgId"), ",")
	equal(t, "ids", len(ids), 6)
	equal(t, "at once", f.delivered(), []string{"plain", "past"})
	equal(t, "the id of the last to go", f.held()[1].Envelope.ID, ids[0])
	f.advance(time.Minute)
	f.advance(time.Hour)
	equal(t, "in the end", f.delivered(), []string{"plain", "past", "named", "hour"})
}

func TestARefusedBatchStoresNothing(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	c.expect(codec.Success, order("fired", "TMINUS_TIMER", "fired").Command())
	f.advance(time.Second)
	f.broker.setRefuse(func(s codec.Send) codec.Code {
		return map[bool]codec.Code{true: codec.MessageIllegal}[string(s.Body) == "bad"]
	})
	for mention, last := range map[string]*codec.Send{
		"message 3 of the batch: too late":  cancel("fired"),
		"message 3 of the batch: TMINUS_TI": timer("", "x", time.Hour),
		"--max-delay":                       order("x", startAt, in(401*24*time.Hour)),
		"message 3 of the batch":            order(strings.Repeat("x", 5<<20), "DELAY", "1"),
		"refused bad":                       order("bad"),
	} {
		reply := c.expect(codec.MessageIllegal, batch(order("plain"), timer("name", "held", time.Hour), last))
		contains(t, reply.Remark, mention)
		equal(t, "held", len(f.held()), 0)
		equal(t, "delivered", f.broker.bodies(), []string{"fired"})
	}
}

func TestABridgesCopyTouchesNoTimer(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	c.expect(codec.Success, timer("name", "live", time.Hour).Command())
	via := "0123456789;0;" + strconv.FormatUint(uint64(policy.ViaSeal("orders", 0, 1)), 16) + ";0;0;a"
	c.expect(codec.Success, order("copy", "TMINUS_TIMER", "name", "TMINUS_CANCEL", "true", "TMINUS_VIA", via).Command())
	c.expect(codec.MessageIllegal, batch(order("copy", startAt, in(time.Hour), "TMINUS_VIA", via)))
	equal(t, "held", f.listed(""), []string{"live"})
	equal(t, "delivered", f.broker.bodies(), []string{"copy"})
}

func TestACancelInARefusedBatchDoesNotClaimToHaveCancelled(t *testing.T) {
	f := start(t)
	f.importLines(200, "", strings.Replace(exportOfATimer(f), `"timer"`, `"maybe_sent":true,"timer"`, 1))
	contains(t, f.dialBroker().expect(codec.MessageIllegal, batch(cancel("name"))).Remark, "not cancelled either")
	equal(t, "held", len(f.held()), 1)
}

func exportOfATimer(f *fixture) string {
	other := f.another("a")
	other.dialBroker().expect(codec.Success, timer("name", "a", time.Hour).Command())
	return other.export()
}
