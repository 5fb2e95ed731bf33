package server_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/timers"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	commit   = 8
	rollBack = 12
)

// prepare sends a half, and returns what makes the request that ends it.
func (c *client) prepare(send *codec.Send) (end func(decision int) *codec.Command) {
	c.t.Helper()
	send.SysFlag |= codec.SysPrepared
	send.Properties.Set("TRAN_MSG", "true")
	send.Properties.Set("PGROUP", "shop")
	receipt := c.expect(codec.Success, send.Command()).Fields
	id, err := codec.ParseOffsetID(receipt.Get("msgId"))
	must(c.t, err)
	return func(decision int) *codec.Command {
		return codec.NewRequest(codec.EndTransaction, wire.Field("producerGroup", "shop"),
			codec.Int("commitOrRollback", decision), codec.Int("commitLogOffset", id.Offset),
			wire.Field("tranStateTableOffset", receipt.Get("queueOffset")))
	}
}

func TestADelayInATransactionCountsFromTheSend(t *testing.T) {
	f := prepare(t)
	c := f.startEmbedded()
	soon := c.prepare(order("soon", "TIMER_DELAY_SEC", "60"))
	later := c.prepare(order("later", "TIMER_DELAY_SEC", "3600"))
	never := c.prepare(order("never", "TIMER_DELAY_SEC", "60"))
	f.advance(30 * time.Minute)
	equal(t, "held before any commit", len(f.held()), 0)

	c = f.start().dialBroker()
	c.expect(codec.Success, never(rollBack))
	c.expect(codec.Success, soon(commit))
	c.expect(codec.Success, later(commit))
	f.advance(29 * time.Minute)
	equal(t, "delivered", f.delivered(), []string{"soon"})
	f.start().advance(time.Minute)
	equal(t, "delivered", f.delivered(), []string{"soon", "later"})
	equal(t, "held", len(f.held()), 0)
}

func TestACancelWinsOverAnEarlierHalf(t *testing.T) {
	f := prepare(t)
	c := f.startEmbedded()
	half := c.prepare(timer("name", "half", time.Minute))
	c.expect(codec.Success, cancel("name").Command())
	f.advance(time.Hour)
	c.expect(codec.Success, half(commit))
	f.advance(time.Hour)
	equal(t, "delivered", f.delivered(), nil)
	equal(t, "the story", f.story("name"), "accepted half, cancelled half")
}

func TestACheckBackShowsTheProducersMessage(t *testing.T) {
	f := prepare(t)
	f.cfg.Broker.TransactionCheckInterval = 100 * time.Millisecond
	c := f.startEmbedded()
	c.expect(codec.Success, withBody(codec.NewRequest(codec.Heartbeat),
		[]byte(`{"clientID":"a","producerDataSet":[{"groupName":"shop"}]}`)))
	send := timer("name", "half", time.Hour)
	send.Queue = 2
	send.Flag = 9
	c.prepare(send)
	select {
	case check := <-c.requests:
		records, err := codec.ParseRecords(check.Body)
		must(t, err)
		got := records[0]
		equal(t, "the message", fmt.Sprintln(got.Topic, got.Queue, got.Flag, string(got.Body)), "orders 2 9 half\n")
		for _, p := range send.Properties {
			equal(t, p.Name, got.Properties.Get(p.Name), p.Value)
		}
	case <-time.After(patience):
		t.Fatal("no check-back")
	}
}

func TestClientsCannotUseTheStagingTopic(t *testing.T) {
	f := prepare(t)
	c := f.startEmbedded()
	c.expect(codec.Success, c.prepare(order("secret", "DELAY", "3", "UNIQ_KEY", "U"))(commit))
	const staging = "TMINUS_STAGING_EMBEDDED"
	records, err := f.Broker.Messages(staging)
	must(t, err)

	forged := order(string(records[0].Body))
	forged.Topic = staging
	for _, req := range []*codec.Command{
		forged.Command(),
		wire.PullRequest{Group: "shop", Queue: wire.Queue{Topic: staging}}.Command(),
		codec.NewRequest(codec.ViewMessage, codec.Int("offset", records[0].LogOffset)),
	} {
		reply := c.expect(codec.NoPermission, req)
		contains(t, reply.Remark, "belongs to tminus")
		equal(t, "the body", len(reply.Body), 0)
	}
}

func TestAHalfIsRefusedIfTheStagingTopicCannotBeMade(t *testing.T) {
	f := start(t)
	f.broker.on(codec.PullMessage, func(req *codec.Command) *codec.Command {
		return req.Reply(codec.TopicNotExist, "no such topic")
	})
	half := order("half", "DELAY", "3", "TRAN_MSG", "true")
	contains(t, f.dialBroker().expect(codec.MessageIllegal, half.Command()).Remark, "TMINUS_STAGING", "create it")
}

func TestACommitThatCannotBeStoredHoldsUpNoOther(t *testing.T) {
	f := prepare(t)
	var full atomic.Bool
	f.cfg.WrapTimers = func(s timers.Store) timers.Store { return refusesAdds{s, &full} }
	c := f.startEmbedded()
	c.expect(codec.Success, timer("paid", "paid", time.Hour).Command())
	full.Store(true)
	const count = 40 // more than one pull brings
	for range count {
		c.expect(codec.Success, c.prepare(order("stuck", "TIMER_DELAY_SEC", "60"))(commit))
	}
	c.expect(codec.Success, c.prepare(cancel("paid"))(commit))
	eventually(t, "the cancel has taken effect", func() bool { return len(f.held()) == 0 })
	full.Store(false)
	f.advance(time.Hour)
	equal(t, "delivered", len(f.delivered()), count)
}

type refusesAdds struct {
	timers.Store
	now *atomic.Bool
}

func (s refusesAdds) Write(ctx context.Context, w *timers.Write) (bool, error) {
	if s.now.Load() && len(w.Add) > 0 {
		return false, errors.New("the store is full")
	}
	return s.Store.Write(ctx, w)
}
