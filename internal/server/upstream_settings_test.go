package server_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/policy"
)

// failSettings makes the broker answer the next requests for its settings with an error of its own.
func (b *fakeBroker) failSettings(times int64) {
	var asked atomic.Int64
	b.mu.Lock()
	usual := b.handlers[codec.GetBrokerConfig]
	b.mu.Unlock()
	b.on(codec.GetBrokerConfig, func(req *codec.Command) *codec.Command {
		if asked.Add(1) <= times {
			return req.Reply(codec.SystemError, "java.util.ConcurrentModificationException")
		}
		return usual(req)
	})
}

// heldFor sends a delayed message that tminus must hold, and returns for how long, to the minute.
func (f *fixture) heldFor(body string, properties ...string) time.Duration {
	f.t.Helper()
	f.dialBroker().expect(codec.Success, order(body, properties...).Command())
	for _, h := range f.held() {
		if string(h.Envelope.Send.Body) == body {
			return time.Duration(h.Due-h.Accepted).Round(60_000) * time.Millisecond
		}
	}
	f.t.Fatalf("tminus does not hold %s", body)
	return 0
}

func TestOneFailedReadOfTheSettingsIsRepeated(t *testing.T) {
	f := prepare(t)
	f.broker.failSettings(1)
	equal(t, "level 3", f.start().heldFor("x", "DELAY", "3"), time.Hour)
}

func TestKnownSettingsOutlastUnreadableOnes(t *testing.T) {
	f := start(t)
	equal(t, "level 3", f.heldFor("before", "DELAY", "3"), time.Hour)
	f.broker.failSettings(1 << 30)
	f.cfg.Mode, f.cfg.TestClock = policy.ModeLevel, false
	equal(t, "level 3", f.start().heldFor("after", "DELAY", "3"), time.Hour)
	eventually(t, "the broker has been asked", func() bool { return len(f.broker.got(codec.GetBrokerConfig)) > 3 })
	equal(t, "level 3", f.heldFor("later", "DELAY", "3"), time.Hour)
}

func TestACLIsNotForgottenAfterAnOddAnswer(t *testing.T) {
	f := prepare(t)
	f.broker.configure(0, "messageDelayLevel=1s 1m 1h\naclEnable=true\n")
	f.start().dialBroker().expect(codec.MessageIllegal, order("x", "DELAY", "3").Command())
	f.broker.failSettings(1 << 30)
	f.start().dialBroker().expect(codec.MessageIllegal, order("x", "DELAY", "3").Command())
	f.broker.configure(1, "messageDelayLevel=1s 1m 1h\naclEnable=false\n")
	f.start().dialBroker().expect(codec.MessageIllegal, order("x", "DELAY", "3").Command())
}

func TestAnAssumedTableIsAWarning(t *testing.T) {
	f := prepare(t)
	f.broker.failSettings(1 << 30)
	equal(t, "level 5", f.start().heldFor("x", "DELAY", "5"), time.Minute)
	contains(t, f.log.String(), `level=WARN msg="a DELAY level is read by RocketMQ's default table`)
}

func TestATableUpdatedAtRunTimeIsNotTrusted(t *testing.T) {
	f := prepare(t)
	f.cfg.Mode, f.cfg.TestClock = policy.ModeLevel, false
	f.start().dialBroker().expect(codec.Success, order("the broker's", "DELAY", "3").Command())
	equal(t, "held", len(f.held()), 0)

	f.broker.configure(1, "messageDelayLevel=1s 1d 1m\n")
	f.start()
	equal(t, "a time", f.heldFor("timed", "TIMER_DELAY_SEC", "72000"), 20*time.Hour)
	equal(t, "a level that was made longer", f.heldFor("longer", "DELAY", "2"), 24*time.Hour)
	equal(t, "a level that was made shorter", f.heldFor("shorter", "DELAY", "3"), time.Hour)

	f.broker.configure(0, "messageDelayLevel=1s 1d 1m\n") // it has restarted
	f.start().dialBroker().expect(codec.Success, order("the broker's again", "DELAY", "3").Command())
	equal(t, "what the broker got", f.broker.bodies(), []string{"the broker's", "the broker's again"})
}

func TestANewMasterIsAskedForItsOwnSettings(t *testing.T) {
	f := prepare(t)
	f.cfg.Mode, f.cfg.TestClock = policy.ModeLevel, false
	f.start().dialBroker().expect(codec.Success, order("the broker's", "TIMER_DELAY_SEC", "1800").Command())

	promoted := newFakeBroker(t, "a")
	promoted.configure(0, "messageDelayLevel=1s 2s 3s\n")
	f.names.register(promoted)
	equal(t, "a delay past the new table", f.heldFor("x", "TIMER_DELAY_SEC", "1800"), 30*time.Minute)
}

func TestARestartedBrokerIsAskedForItsSettingsAgain(t *testing.T) {
	f := start(t)
	equal(t, "level 3", f.heldFor("before", "DELAY", "3"), time.Hour)
	f.broker.stop()
	f.broker.configure(0, "messageDelayLevel=1s 1m 5h\n")
	f.broker.start()
	eventually(t, "the settings are read again", func() bool { return len(f.broker.got(codec.GetBrokerConfig)) > 1 })
	eventually(t, "the new table is in use", func() bool { return f.heldFor(in(0), "DELAY", "3") == 5*time.Hour })
}

func TestATimeThatHasPassedReachesABrokerWhoseTimerIsOff(t *testing.T) {
	f := prepare(t)
	f.broker.answer(codec.GetBrokerConfig, "messageDelayLevel=1s 1m 1h\ntimerWheelEnable=false\n")
	f.broker.setRefuse(func(send codec.Send) codec.Code {
		if send.Properties.Get("TIMER_DELIVER_MS") != "" {
			return codec.SystemError
		}
		return codec.Success
	})
	f.start().heldFor("later", "TIMER_DELIVER_MS", in(time.Hour))
	f.dialBroker().expect(codec.Success, order("now", "TIMER_DELIVER_MS", in(-time.Second)).Command())
	equal(t, "stored", f.broker.bodies(), []string{"now"})
}

func TestApachesProxyMayTurnItsACLOff(t *testing.T) {
	f := prepare(t)
	f.broker.on(codec.GetBrokerConfig,
		func(req *codec.Command) *codec.Command { return req.Reply(codec.NotSupported, "") })
	f.broker.on(codec.GetRoute, func(req *codec.Command) *codec.Command {
		return req.Reply(codec.SystemError, "username cannot be null.")
	})
	f.start().dialBroker().expect(codec.MessageIllegal, orderFor(0, "first"))
	f.broker.answer(codec.GetRoute, "{}")
	c := f.start().dialBroker()
	eventually(t, "a delayed send is taken", func() bool { return c.call(orderFor(0, "second")).Code == codec.Success })
}
