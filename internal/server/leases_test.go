package server_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker"
	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

func TestAMessageComesAgainUntilItIsAcknowledged(t *testing.T) {
	f := prepareEmbedded(t).start()
	a := f.newApp()
	a.send(a.message("pay"))
	first := a.receive(1)[0]
	equal(t, "the attempt", attemptOf(first), 1)

	f.advance(invisible - time.Minute)
	a.receiveNothing()
	a.hide(v2pb.Code_OK, first, 5*time.Minute)
	f.advance(4 * time.Minute)
	a.receiveNothing()
	f.advance(time.Minute + time.Millisecond)
	second := a.receive(1)[0]
	equal(t, "the attempt", attemptOf(second), 2)

	a.ack(v2pb.Code_INVALID_RECEIPT_HANDLE, first)
	a.hide(v2pb.Code_INVALID_RECEIPT_HANDLE, first, time.Minute)
	a.ack(v2pb.Code_OK, second)
	a.ack(v2pb.Code_OK, second)
	f.advance(2 * invisible)
	a.receiveNothing()
}

// direct is a remoting connection to the embedded broker.
func (f *fixture) direct() *client { return f.dial(f.Addr()) }

func (f *fixture) setGroup(settings string) {
	f.t.Helper()
	req := codec.NewRequest(codec.UpdateGroup)
	req.Body = []byte(`{"groupName":"shop",` + settings + `}`)
	f.direct().expect(codec.Success, req)
}

func queueOf(m *v2pb.Message) wire.Queue {
	return wire.Queue{Topic: "orders", Broker: broker.Name, ID: m.GetSystemProperties().GetQueueId()}
}

// awaitOffset moves the clock, which makes a survey due.
func (f *fixture) awaitOffset(q wire.Queue, want int64) {
	f.t.Helper()
	c := f.direct()
	eventually(f.t, fmt.Sprint("the offset is ", want), func() bool {
		f.advance(5 * time.Second)
		got, _ := c.call(wire.QueryOffset("shop", q)).Fields.Int64("offset")
		return got == want
	})
}

func TestTheLastAttemptEndsInADeadLetterThoughNobodyReceives(t *testing.T) {
	f := prepareEmbedded(t).start()
	f.setGroup(`"retryMaxTimes":1`)
	a := f.newApp()
	sent := a.send(a.message("poison"))
	a.receive(1)
	f.advance(invisible + time.Millisecond)
	equal(t, "the attempt", attemptOf(a.receive(1)[0]), 2)

	f.start() // nothing is in use now
	f.advance(invisible + time.Millisecond)
	a = f.newApp()
	_, load := f.Stats()
	equal(t, "the dead letters", load.Consumers.DeadLetters.Load(), 1)
	a.receiveNothing()
	dead := a.reading("%DLQ%shop").receive(1)[0].GetSystemProperties()
	equal(t, "its origin", dead.GetDeadLetterQueue().GetTopic(), "orders")
	equal(t, "its id", dead.GetMessageId(), sent.GetMessageId())
	equal(t, "its attempt", dead.GetDeliveryAttempt(), 1)
}

func TestHandlesOutlastARestart(t *testing.T) {
	f := prepareEmbedded(t).start()
	a := f.newApp()
	a.sendInOrder("key", "1", "2", "3")
	got := a.receive(2)

	a = f.start().newApp()
	equal(t, "what is new", bodiesIn(a.receive(1)), []string{"3"})
	a.receiveNothing()
	a.ack(v2pb.Code_OK, got[0])
	f.advance(invisible + time.Millisecond)
	equal(t, "what comes again", bodiesIn(a.receive(2)), []string{"2", "3"})
	a.receiveNothing()
}

func TestAnOrderedQueueWaitsForItsLeases(t *testing.T) {
	f := prepareEmbedded(t)
	f.cfg.OrderedGroups = []string{"sh*"}
	a := f.start().newApp()
	a.sendInOrder("a", "a1", "a2", "a3")
	first := a.receive(2)
	equal(t, "the first batch", bodiesIn(first), []string{"a1", "a2"})
	a.sendInOrder("order-17", "b1")
	other := a.receive(1)
	equal(t, "another queue", bodiesIn(other), []string{"b1"})
	a.ack(v2pb.Code_OK, other...)
	a.receiveNothing()

	a.hide(v2pb.Code_OK, first[0], 2*invisible)
	f.advance(invisible + time.Millisecond)
	a.receiveNothing() // a2 has expired, and must not overtake
	f.advance(invisible)
	for _, want := range []string{"a1", "a2", "a3"} {
		got := a.receive(1)
		equal(t, "the next", bodiesIn(got), []string{want})
		a.receiveNothing()
		a.ack(v2pb.Code_OK, got...)
	}
}

func TestTheBrokerCanSayThatAGroupIsOrdered(t *testing.T) {
	f := prepareEmbedded(t).start()
	f.setGroup(`"consumeMessageOrderly":true`)
	a := f.newApp()
	a.sendInOrder("a", "a1", "a2")
	first := a.receive(1)[0]
	a.receiveNothing()
	forward := &v2pb.ForwardMessageToDeadLetterQueueRequest{
		Group: a.group, Topic: a.topic, ReceiptHandle: handleOf(first),
	}
	for range 2 {
		a.expect(v2pb.Code_OK, "ForwardMessageToDeadLetterQueue", forward,
			&v2pb.ForwardMessageToDeadLetterQueueResponse{})
	}
	equal(t, "the next", bodiesIn(a.receive(1)), []string{"a2"})
	dead := a.reading("%DLQ%shop")
	got := dead.receive(1)
	equal(t, "the dead letter", bodiesIn(got), []string{"a1"})
	dead.ack(v2pb.Code_OK, got...)
	dead.receiveNothing()
}

func renewed(id string) func(*v2pb.ReceiveMessageRequest) {
	return func(r *v2pb.ReceiveMessageRequest) {
		r.AutoRenew = true
		r.InvisibleDuration = nil
		r.AttemptId = &id
	}
}

func TestAPushConsumersMessagesStayHiddenWhileItIsThere(t *testing.T) {
	f := prepareEmbedded(t).start()
	push, other := f.newApp(), f.newApp()
	push.sendInOrder("key", "slow", "failed")
	lost := push.receive(2, renewed("first"))
	got := push.receive(2, renewed("first")) // as if the first answer had never arrived
	equal(t, "what a repeat gets", bodiesIn(got), bodiesIn(lost))
	equal(t, "its attempt", attemptOf(got[0]), 1)

	push.hide(v2pb.Code_OK, got[1], time.Second)
	f.advance(time.Hour)
	failed := other.receive(1)
	equal(t, "what comes again", bodiesIn(failed), []string{"failed"})
	other.receiveNothing()

	push.expect(v2pb.Code_OK, "NotifyClientTermination", &v2pb.NotifyClientTerminationRequest{},
		&v2pb.NotifyClientTerminationResponse{})
	f.advance(time.Minute + time.Millisecond)
	equal(t, "what it has left", bodiesIn(other.receive(1)), []string{"slow"})
}

func TestTheBrokersOffsetFollowsTheOldestLeaseAndCanBeReset(t *testing.T) {
	f := prepareEmbedded(t).start()
	a := f.newApp()
	a.sendInOrder("key", "0", "1", "2", "3")
	got := a.receive(4)
	q := queueOf(got[0])
	a.ack(v2pb.Code_OK, got[0], got[1], got[3])
	f.awaitOffset(q, 2)
	a.ack(v2pb.Code_OK, got[2])
	f.awaitOffset(q, 4)

	f.advance(5 * time.Second) // the survey that has sent it ends
	f.direct().expect(codec.Success, wire.UpdateOffset("shop", q, 1))
	f.advance(5 * time.Second)
	again := a.receive(3)
	equal(t, "after a reset", bodiesIn(again), []string{"1", "2", "3"})

	a.ack(v2pb.Code_OK, again...)
	f.start()
	offset, _ := f.direct().call(wire.QueryOffset("shop", q)).Fields.Int64("offset")
	equal(t, "the offset after a stop", offset, 4)
}

func TestAGroupCanChangeItsProtocol(t *testing.T) {
	f := prepareEmbedded(t).start()
	a := f.newApp()
	a.sendInOrder("key", "0")
	first := a.receive(1)[0]
	q := queueOf(first)
	a.ack(v2pb.Code_OK, first)
	f.awaitOffset(q, 1)

	remoting := f.direct()
	beat := codec.NewRequest(codec.Heartbeat)
	beat.Body = []byte(`{"clientID":"old","consumerDataSet":[{"groupName":"shop"}]}`)
	remoting.expect(codec.Success, beat)
	eventually(t, "receives are refused", func() bool {
		f.advance(5 * time.Second)
		_, status := a.try(a.receiveRequest(1, 0))
		return status.GetCode() == v2pb.Code_FORBIDDEN && strings.Contains(status.GetMessage(), "remoting consumers")
	})

	// It consumes one, fails one, and has also failed one of another topic.
	a.sendInOrder("key", "consumed", "failed", "new")
	for _, topic := range []string{"refunds", "orders"} {
		retry := order("retry of "+topic, wire.PropertyRetryTopic, topic)
		retry.Topic = "%RETRY%shop"
		retry.ReconsumeTimes = 2
		remoting.expect(codec.Success, retry.Command())
	}
	remoting.expect(codec.Success, wire.UpdateOffset("shop", q, 3))
	remoting.Close()

	var got []*v2pb.Message
	eventually(t, "both have come", func() bool {
		f.advance(5 * time.Second)
		more, _ := a.try(a.receiveRequest(9, 0))
		got = append(got, more...)
		return len(got) >= 2
	})
	slices.SortFunc(got, func(a, b *v2pb.Message) int { return bytes.Compare(a.GetBody(), b.GetBody()) })
	equal(t, "what is left", bodiesIn(got), []string{"new", "retry of orders"})
	equal(t, "the retry's attempt", attemptOf(got[1]), 3)
	a.ack(v2pb.Code_OK, got...)
	f.awaitOffset(q, 4)
	equal(t, "the other topic's retry", bodiesIn(a.reading("refunds").receive(1)), []string{"retry of refunds"})
}

func TestFiltersPassOverMessagesForGood(t *testing.T) {
	f := prepareEmbedded(t).start()
	a := f.newApp()
	// Java gives "Aa" and "BB" one hash.
	for i, tag := range []string{"Aa", "BB", "other", "Aa", "BB"} {
		m := a.message(fmt.Sprint(tag, i))
		m.SystemProperties.Tag = &tag
		m.SystemProperties.MessageGroup = new("key")
		m.UserProperties["n"] = fmt.Sprint(i)
		a.send(m)
	}
	filtered := func(kind v2pb.FilterType, expression string) func(*v2pb.ReceiveMessageRequest) {
		return func(r *v2pb.ReceiveMessageRequest) {
			r.FilterExpression = &v2pb.FilterExpression{Type: kind, Expression: expression}
		}
	}
	got := a.receive(2, filtered(v2pb.FilterType_TAG, " Aa || none "))
	equal(t, "by tag", bodiesIn(got), []string{"Aa0", "Aa3"})
	a.ack(v2pb.Code_OK, got...)
	f.awaitOffset(queueOf(got[0]), 5)

	a.group = &v2pb.Resource{Name: "audit"}
	broken := a.receiveRequest(1, patience)
	filtered(v2pb.FilterType_SQL, "n >")(broken)
	_, status := a.try(broken)
	equal(t, "a broken filter", status.GetCode(), v2pb.Code_ILLEGAL_FILTER_EXPRESSION)
	equal(t, "by SQL", bodiesIn(a.receive(2, filtered(v2pb.FilterType_SQL, "n > 2"))), []string{"Aa3", "BB4"})
}

func TestLeasesAndWaitingReceivesAreBounded(t *testing.T) {
	f := prepareEmbedded(t)
	f.cfg.ConsumerLimits = consume.Limits{Leases: 2, Waiting: 1, Subscriptions: 1, ReadAhead: 1}
	a := f.start().newApp()
	refusal := func(a *app) string {
		t.Helper()
		_, status := a.try(a.receiveRequest(9, 0))
		equal(t, "the status", status.GetCode(), v2pb.Code_TOO_MANY_REQUESTS)
		return status.GetMessage()
	}
	a.sendInOrder("key", "1", "2", "3")
	got := a.receive(2)
	contains(t, refusal(a), "2 messages of topic orders unacknowledged")
	contains(t, refusal(a.reading("refunds")), "1 pairs of a group and a topic")

	waited := make(chan []*v2pb.Message)
	go func() {
		messages, _, _ := a.Receive(t.Context(), a.receiveRequest(9, patience))
		waited <- messages
	}()
	_, load := f.Stats()
	eventually(t, "it waits", func() bool { return load.Consumers.Waiting.Load() == 1 })
	contains(t, refusal(a), "1 receives are waiting")
	a.ack(v2pb.Code_OK, got[0])
	equal(t, "what the room is given to", bodiesIn(<-waited), []string{"3"})
}

func TestAStopAnswersTheReceivesThatWait(t *testing.T) {
	f := prepareEmbedded(t).start()
	a := f.newApp()
	a.settings(a.consumerSettings()) // its stream must not hold the stop up
	answered := make(chan *v2pb.Status)
	go func() {
		_, status, _ := a.Receive(t.Context(), a.receiveRequest(1, time.Hour))
		answered <- status
	}()
	_, load := f.Stats()
	eventually(t, "it waits", func() bool { return load.Consumers.Waiting.Load() == 1 })
	f.stop()
	equal(t, "the answer", (<-answered).GetCode(), v2pb.Code_MESSAGE_NOT_FOUND)
}
