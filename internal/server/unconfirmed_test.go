package server_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/pending"
	"github.com/tminus-mq/tminus/internal/wire"
)

// storeWith makes a broker store sends, answer them with code, and name host in their ids.
func (b *fakeBroker) storeWith(code codec.Code, host string) {
	for _, send := range []codec.Code{codec.SendMessageV2, codec.SendBatch} {
		b.on(send, func(req *codec.Command) *codec.Command {
			if reply := b.store(req); reply.Code != codec.Success {
				return reply
			}
			id := codec.OffsetID{Host: netip.MustParseAddrPort(host), Offset: 7}
			return req.Reply(code, "", codec.Pair{Name: "msgId", Value: id.String()})
		})
	}
}

func (b *fakeBroker) startedAt(ms int) {
	b.answer(wire.GetRuntimeInfo, fmt.Sprintf(`{"table":{"bootTimestamp":"%d","putTps":"0.0 0.0 0.0"}}`, ms))
}

// reconnect closes the broker's connections.
func (b *fakeBroker) reconnect() {
	b.stop()
	b.start()
}

// releaseOne has a message accepted and released.
func (f *fixture) releaseOne(body string) {
	f.t.Helper()
	f.dialBroker().expect(codec.Success, order(body, "TIMER_DELAY_SEC", "60").Command())
	f.advance(time.Minute + time.Second)
}

// startUnconfirmed leaves the copy of one message, "first". The broker answers 0 from then on.
func startUnconfirmed(t *testing.T, code codec.Code) *fixture {
	f := prepare(t)
	f.broker.startedAt(1)
	f.broker.storeWith(code, f.broker.addr)
	f.start().releaseOne("first")
	f.broker.storeWith(codec.Success, f.broker.addr)
	held := f.held()
	if len(held) != 1 || held[0].State != delay.UnconfirmedCopy {
		t.Fatalf("after code %d, %+v is held", code, held)
	}
	contains(t, held[0].Remark, fmt.Sprintf("answered code %d", code), f.broker.addr)
	return f
}

func (f *fixture) awaitCopiesEnd(confirmed, resent, givenUp int64) {
	f.t.Helper()
	ends := func() [3]int64 {
		stats, _ := f.Stats()
		return [3]int64{stats.Confirmed, stats.Resent, stats.GivenUp}
	}
	eventually(f.t, "the copy is gone", func() bool { return ends() != [3]int64{} && len(f.held()) == 0 })
	equal(f.t, "confirmed, resent and given up", ends(), [3]int64{confirmed, resent, givenUp})
}

func TestALaterSuccessConfirmsASlowFlushOrReplica(t *testing.T) {
	for _, code := range []codec.Code{codec.FlushDiskTimeout, codec.SlaveNotAvailable, codec.FlushSlaveTimeout} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			f := startUnconfirmed(t, code)
			f.releaseOne("second")
			f.awaitCopiesEnd(1, 0, 0)
			equal(t, "stored", f.broker.bodies(), []string{"first", "second"})
		})
	}
}

func TestANewConnectionToTheSameRunStillConfirms(t *testing.T) {
	f := startUnconfirmed(t, codec.FlushDiskTimeout)
	f.start()
	eventually(t, "the copy has been read and the broker asked", func() bool {
		return len(f.broker.got(wire.GetRuntimeInfo)) == 2
	})
	f.releaseOne("second")
	f.awaitCopiesEnd(1, 0, 0)
	equal(t, "stored", f.broker.bodies(), []string{"first", "second"})
}

func TestACleanStopRepeatsNothingIfTheUpstreamDoesNotTellWhenItStarted(t *testing.T) {
	f := prepare(t)
	f.broker.on(wire.GetRuntimeInfo,
		func(req *codec.Command) *codec.Command { return req.Reply(codec.NotSupported, "") })
	f.broker.storeWith(codec.FlushDiskTimeout, f.broker.addr)
	f.start().releaseOne("first")
	f.broker.storeWith(codec.Success, f.broker.addr)
	f.start().releaseOne("second")
	eventually(t, "the new connection has asked", func() bool { return len(f.broker.got(wire.GetRuntimeInfo)) == 2 })
	f.advance(time.Hour)
	f.awaitCopiesEnd(0, 0, 1)
	equal(t, "stored", f.broker.bodies(), []string{"first", "second"})
}

func TestAnUnconfirmedReleaseGoesToANewMaster(t *testing.T) {
	f := startUnconfirmed(t, codec.FlushSlaveTimeout)
	f.stop()
	elected := newFakeBroker(t, "a")
	f.names.register(elected)
	f.start().awaitCopiesEnd(0, 1, 0)
	equal(t, "on the new master", elected.bodies(), []string{"first"})
	equal(t, "on the old", f.broker.bodies(), []string{"first"})
}

func TestANewMasterBehindTheSameAddressIsNoticed(t *testing.T) {
	f := startUnconfirmed(t, codec.SlaveNotAvailable)
	f.broker.storeWith(codec.Success, "192.0.2.2:10911")
	f.releaseOne("second")
	f.awaitCopiesEnd(0, 1, 0)
	equal(t, "stored", f.broker.bodies(), []string{"first", "second", "first"})
}

func TestARestartRepeatsWhatWasNotFlushed(t *testing.T) {
	f := startUnconfirmed(t, codec.FlushDiskTimeout)
	f.broker.startedAt(2)
	f.broker.reconnect()
	f.awaitCopiesEnd(0, 1, 0)
	equal(t, "stored", f.broker.bodies(), []string{"first", "first"})
}

func TestARestartIsNoticedThoughTheBrokerFailsToTellItAtFirst(t *testing.T) {
	f := startUnconfirmed(t, codec.FlushDiskTimeout)
	f.broker.on(wire.GetRuntimeInfo, func(req *codec.Command) *codec.Command {
		f.broker.startedAt(2)
		return req.Reply(codec.SystemError, "java.util.NoSuchElementException")
	})
	f.broker.reconnect()
	f.awaitCopiesEnd(0, 1, 0)
	equal(t, "stored", f.broker.bodies(), []string{"first", "first"})
}

func TestARestartNeitherRepeatsNorConfirmsWhatWasNotReplicated(t *testing.T) {
	f := startUnconfirmed(t, codec.FlushSlaveTimeout)
	f.broker.startedAt(2)
	f.broker.reconnect()
	f.releaseOne("second")
	eventually(t, "the new run has been identified", func() bool { return len(f.broker.got(wire.GetRuntimeInfo)) == 2 })
	f.advance(time.Hour)
	f.awaitCopiesEnd(0, 0, 1)
	equal(t, "stored", f.broker.bodies(), []string{"first", "second"})
	eventually(t, "it is logged", func() bool { return strings.Contains(f.log.String(), "gave up the copy") })
}

func TestABrokerThatTakesNoSendsIsDownAndItsMessagesAreRerouted(t *testing.T) {
	f := prepare(t)
	other := newFakeBroker(t, "b")
	f.names.register(f.broker, other)
	f.cfg.RerouteAfter = 10 * time.Millisecond
	f.start().dialBroker().expect(codec.Success, order("m", "TIMER_DELAY_SEC", "60").Command())
	f.broker.on(codec.SendMessageV2, func(req *codec.Command) *codec.Command {
		return req.Reply(codec.SystemError, "in-sync replicas not enough")
	})
	f.advance(2 * time.Minute)
	equal(t, "rerouted", other.bodies(), []string{"m"})
	for _, peer := range f.Pending.Peers(pending.Summary{}) {
		equal(t, "whether "+peer.Addr+" is in trouble", peer.Trouble != nil, peer.Broker == "a")
	}
}
