package server_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/server"
)

func TestAHeldSendIsAcknowledgedAndReleased(t *testing.T) {
	f := start(t)
	due := in(30 * time.Minute)
	send := order("pay", startAt, " +"+due, "UNIQ_KEY", "U", "WAIT", "false", "TMINUS_ID", "forged", "own", "值")
	send.Queue, send.Flag, send.SysFlag = 2, 9, 0x301
	reply := f.dialBroker().expect(codec.Success, send.Command()).Fields
	id, err := codec.ParseOffsetID(reply.Get("msgId"))
	must(t, err)
	equal(t, "the reply", []string{reply.Get("queueId"), reply.Get("queueOffset"), fmt.Sprint(id.Offset >> 62)},
		[]string{"2", "-1", "1"})

	f.advance(29 * time.Minute)
	equal(t, "released early", len(f.broker.sends()), 0)
	f.start().advance(time.Minute) // the clock survives a restart too
	got := f.broker.sends()[0]
	want := order("pay", startAt, due, "UNIQ_KEY", "U", "own", "值", "REAL_TOPIC", "orders", "REAL_QID", "2",
		"TMINUS_LEVEL", "3",
		"TMINUS_DUE", got.Properties.Get("TMINUS_DUE"), "TMINUS_ID", reply.Get("msgId"))
	want.Queue, want.Flag, want.SysFlag, want.Broker = 2, 9, 0x301, "a"
	equal(t, "the release", got, *want)
}

func TestPipelinedSendsForOneInstantKeepTheirOrder(t *testing.T) {
	f := start(t)
	var frames []byte
	var want []string
	for due := in(time.Hour); len(want) < 600; {
		want = append(want, fmt.Sprint(len(want)))
		frames = order(want[len(want)-1], startAt, due).Command().Append(frames)
	}
	_, err := f.dialRaw(f.brokerAddr()).Write(frames)
	must(t, err)
	eventually(t, "all are held", func() bool { stats, _ := f.Stats(); return stats.Decided[policy.Hold] == 600 })
	f.advance(time.Hour)
	equal(t, "the order", f.broker.bodies(), want)
	equal(t, "batches", len(f.broker.got(codec.SendBatch)), 3)
}

func TestARefusedBatchIsRetriedSingly(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	for _, body := range []string{"1", "bad", "3"} {
		c.expect(codec.Success, order(body, "DELAY", "2").Command())
	}
	f.broker.setRefuse(func(s codec.Send) codec.Code {
		if string(s.Body) == "bad" {
			return codec.MessageIllegal
		}
		return codec.Success
	})
	f.advance(2 * time.Minute)
	equal(t, "delivered", f.broker.bodies(), []string{"1", "3"})
	parked := f.start().held()
	equal(t, "what is left", fmt.Sprint(len(parked), parked[0].State == delay.Parked, parked[0].Remark),
		fmt.Sprint(1, true, "code 13 (MESSAGE_ILLEGAL): refused bad"))
	contains(t, f.log.String(), "parked a message", "parked=1")
}

func TestTheBrokerIsAskedAboutATopicWithNoRoute(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	f.broker.setRefuse(func(s codec.Send) codec.Code {
		if s.Topic == "missing" {
			return codec.TopicNotExist
		}
		return codec.Success
	})
	to := func(topic string, queue int32) *codec.Command {
		send := order("x", "DELAY", "3")
		send.Topic, send.Queue = topic, queue
		return send.Command()
	}
	c.expect(codec.TopicNotExist, to("missing", 0))
	for range 3 {
		c.expect(codec.Success, to("new", 3))
	}
	c.expect(codec.Success, to("orders", -1))
	equal(t, "probes", len(f.broker.got(codec.SendMessageV2)), 2)
	contains(t, c.expect(codec.SystemError, to("new", 4)).Remark, "has 4 queues")
	equal(t, "stored by probes, and held", []int{len(f.broker.sends()), len(f.held())}, []int{0, 4})
}

func TestRefusalsAreCountedAndLoggedSparingly(t *testing.T) {
	f := prepare(t)
	f.cfg.Logger = slog.New(server.LimitLog(f.cfg.Logger.Handler())) // as serve and tminustest do
	c := f.start().dialBroker()
	for range 50 {
		c.expect(codec.MessageIllegal, order("x", startAt, "soon\n\x1b[2J").Command())
		c.expect(codec.Success, order("x", startAt, "1800000000").Command())
	}
	noQueue := order("x", "DELAY", "1").Command()
	noQueue.Fields.Delete("e")
	c.expect(codec.MessageIllegal, noQueue)
	c.expect(codec.MessageIllegal, order("x", startAt, "9000000000000").Command())

	stats, _ := f.Stats()
	equal(t, "counts", []int64{stats.Refused[policy.ReasonMalformed], stats.Suspicious, stats.Decided[policy.Hold]},
		[]int64{51, 50, 0})
	log := f.log.String()
	if lines := strings.Count(log, "refused a delayed send"); lines < 1 || lines > 40 || strings.Contains(log, "\x1b") {
		t.Errorf("%d lines about refusals in:\n%s", lines, log)
	}
	contains(t, log, "epoch milliseconds, not seconds", "too_far")
}

func TestAFullDiskRefusesOnlyDelayedSends(t *testing.T) {
	f := start(t)
	f.dialBroker().expect(codec.Success, order("earlier", "DELAY", "2").Command())
	f.cfg.MinFree = 1 << 60
	c := f.start().dialBroker()
	contains(t, c.expect(codec.ServiceNotAvailable, order("x", "DELAY", "2").Command()).Remark, "free some space")
	c.expect(codec.Success, order("plain").Command())
	f.advance(time.Minute)
	equal(t, "delivered", f.broker.bodies(), []string{"plain", "earlier"})
	status, body := f.get("/readyz")
	contains(t, fmt.Sprint(status, body), "503", "the store is full")
}

func TestRecallIsTruthful(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	recall := func(topic string, sent *codec.Command) *codec.Command {
		return codec.NewRequest(codec.RecallMessage,
			codec.Pair{Name: "topic", Value: topic},
			codec.Pair{Name: "recallHandle", Value: sent.Fields.Get("recallHandle")})
	}
	kept := c.expect(codec.Success, order("kept", "DELAY", "2").Command())
	recalled := c.expect(codec.Success, order("recalled", "DELAY", "2", "UNIQ_KEY", "U").Command())
	c.expect(codec.IllegalOperation, recall("another", kept))
	equal(t, "the id", c.expect(codec.Success, recall("orders", recalled)).Fields.Get("msgId"), "U")
	c.expect(codec.IllegalOperation, recall("orders", recalled))
	f.advance(time.Minute)
	c.expect(codec.IllegalOperation, recall("orders", kept))
	equal(t, "delivered", f.broker.bodies(), []string{"kept"})
}

func TestTheAdministratorsPasswordIsNeverKept(t *testing.T) {
	f := prepare(t)
	f.broker.answer(codec.GetBrokerConfig, "brokerClusterName=c\ninitAuthenticationUser={\"password\":\"hunter2\"}\n")
	f.start().dialBroker().expect(codec.Success, order("x", "DELAY", "2").Command())
	f.expectNoTraceOf("hunter2")
}
