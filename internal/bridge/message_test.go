package bridge

import (
	"net/netip"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

func TestACopyAsksForNoDelayAndNoTransaction(t *testing.T) {
	b := &bridge{state: &checkpoint{}, to: &side{}}
	now := time.UnixMilli(1_800_000_000_000)
	for due, name := range map[string]string{
		"1800000000000": compat.PropertyStartDeliverTime,
		"1800000000001": propertyWasDue,
		"next Tuesday":  propertyWasDue,
	} {
		m := newMessage(codec.Record{
			SysFlag: 0x209, BornTime: 9, LogOffset: 4096, StoreHost: netip.MustParseAddrPort("192.0.2.1:10911"),
			Properties: codec.Pairs{
				pair("DELAY", "3"), pair("TIMER_DELAY_MS", "5"), pair("TIMER_OUT_MS", "5"), pair("TRAN_MSG", "true"),
				pair("WAIT", "false"),
				pair("TMINUS_BORN", "7"), pair("amount", "12.50"), pair(compat.PropertyStartDeliverTime, due),
			},
		}, orders)
		send := b.copyOf(&m, Queue{Topic: orders}, now)
		same(t, "the properties", send.Properties,
			codec.Pairs{pair("amount", "12.50"), pair(name, due), pair("UNIQ_KEY", "C000020100002A9F0000000000001000")})
		if send.SysFlag != 0x201 || send.BornTime != 7 {
			t.Errorf("the system flag is %#x and the born time %d", send.SysFlag, send.BornTime)
		}
	}
}

func TestATargetWhoseClockIsBehindHoldsNothing(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 1)
	due := codec.Int(compat.PropertyStartDeliverTime, time.Now().UnixMilli()-1)
	source.send(newOrder(orders, 0, due))
	// As tminus answers when the time is ahead of its clock.
	target.intercept(func(req *codec.Command) *codec.Command {
		if req.Code == codec.SendBatch {
			return req.Reply(codec.MessageIllegal, "a batch cannot be delayed")
		}
		return nil
	})
	catchUp(t, cfg)
	if p := target.records(orders, 0)[0].Properties; p.Get(propertyWasDue) != due.Value || p.Get(due.Name) != "" {
		t.Errorf("the copy has %v", p)
	}
	expectFinding(t, cfg, Finding{Intact: 1})
}
