package conformance

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/grpcclient"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// needUnordered is for a scenario that leaves a message unacknowledged, which would hold up others.
func (t grpcTrial) needUnordered() {
	if t.inbox.isOrdered() {
		t.skip("name a group that is not ordered with --group", "group %s is ordered", t.inbox.group.GetName())
	}
}

// unacknowledged sends a message, and returns it as the consumer has it.
func (t grpcTrial) unacknowledged(c *receiver) (*letter, *v2pb.Message) {
	l := t.deliver(c.keep(c.addressed(t.letter())))
	return l, t.arrival(c, l).Message
}

// hide changes a message's invisible time, and returns the message with its new handle.
func (t grpcTrial) hide(m *v2pb.Message, d time.Duration) *v2pb.Message {
	m = proto.CloneOf(m)
	system := m.GetSystemProperties()
	var reply v2pb.ChangeInvisibleDurationResponse
	t.succeed(t.request(t.ctx, func(ctx context.Context) error {
		return t.inbox.conn.Do(ctx, "ChangeInvisibleDuration", &v2pb.ChangeInvisibleDurationRequest{
			Group: t.inbox.group, Topic: m.GetTopic(), ReceiptHandle: system.GetReceiptHandle(),
			MessageId: system.GetMessageId(), InvisibleDuration: durationpb.New(d),
		}, &reply)
	}))
	if reply.GetReceiptHandle() == "" {
		t.fail("a change of the invisible time returned no handle, and clients replace theirs with it")
	}
	system.ReceiptHandle = &reply.ReceiptHandle
	return m
}

func (t grpcTrial) forgetsAcknowledged() {
	t.needUnordered()
	t.withLead(func(lead time.Duration) {
		l, m := t.unacknowledged(t.inbox)
		witness, other := t.unacknowledged(t.inbox)
		began := time.Now()
		err := t.inbox.ack(t.ctx, t.hide(m, lead))
		if time.Since(began) > lead-settle { // it may have been handed out again
			t.succeed(t.inbox.ack(t.ctx, other))
			return
		}
		t.succeed(err)
		t.hide(other, lead)
		t.copyWithin(t.inbox, witness, 2, lead+t.cfg.Patience)
		t.sleep(settle)
		if len(t.inbox.copies(l)) > 1 {
			t.fail("a message came again after its acknowledgement")
		}
		t.pass("it did not come again, and one that was not acknowledged did")
	})
}

// comesAgain checks the second copy of a message that was hidden for d, at some time after since.
func (t grpcTrial) comesAgain(c *receiver, l *letter, since time.Time, d time.Duration) {
	again := t.copyWithin(c, l, 2, d+t.cfg.Patience)
	// An endpoint may count in whole milliseconds, rounded down.
	if hidden := again.at.Sub(since); hidden < d-time.Millisecond {
		t.fail("it was to be invisible for %s, and came again after %s", d, millis(hidden.Milliseconds()))
	}
	t.checkUnchanged(l, again.Message)
	if attempt := again.GetSystemProperties().GetDeliveryAttempt(); attempt != 2 {
		t.fail("it came again as attempt %d, and not 2", attempt)
	}
	t.pass("it was invisible for %s, and came again after %s", d, millis(again.at.Sub(since).Milliseconds()))
}

func (t grpcTrial) changesInvisibleTime() {
	t.needUnordered()
	l, m := t.unacknowledged(t.inbox)
	began := time.Now()
	t.hide(m, firstLead)
	t.comesAgain(t.inbox, l, began, firstLead)
}

func (t grpcTrial) redelivers() {
	t.needUnordered()
	c := t.ownConsumer("")
	c.invisible = leastInvisible
	t.join(c)
	t.sleep(settle / 2) // an endpoint may count from when it began to look, so a receive is left to wait first
	l, _ := t.unacknowledged(c)
	t.comesAgain(c, l, l.began, leastInvisible)
}

func (t grpcTrial) holdsAReceive() {
	c := t.ownConsumer("")
	t.join(c)
	const watched = 2 * time.Second
	before := c.empty.Load()
	t.sleep(watched)
	if empty := int(c.empty.Load() - before); empty > 3*len(c.sources) {
		t.fail("%d receives returned nothing in %s, though each was to wait for %s", empty, watched, leastWait)
	}
	l := t.deliver(c.addressed(t.letter()))
	t.pass("it waited, and returned %s after a send began", millis(t.arrival(c, l).at.Sub(l.began).Milliseconds()))
}

func (t grpcTrial) servesPushConsumers() {
	c := t.ownConsumer("")
	c.kind = v2pb.ClientType_PUSH_CONSUMER
	t.open(c)
	var reply v2pb.QueryAssignmentResponse
	t.succeed(t.request(t.ctx, func(ctx context.Context) error {
		req := &v2pb.QueryAssignmentRequest{Topic: c.topic, Group: c.group, Endpoints: c.conn.Endpoints()}
		return c.conn.Do(ctx, "QueryAssignment", req, &reply)
	}))
	c.sources = nil
	for _, a := range reply.GetAssignments() {
		c.sources = append(c.sources, a.GetMessageQueue())
	}
	if len(c.sources) == 0 {
		t.fail("it was assigned no queue")
	}
	t.start(c)
	t.succeed(t.catchUp(c))
	for range queuesPerBroker {
		l, m := t.unacknowledged(c)
		t.checkUnchanged(l, m)
		t.succeed(c.ack(t.ctx, m))
	}
	t.pass("it got its messages, and acknowledged them; assignments: %d", len(c.sources))
}

// makeOrdered creates an ordered group, where the address speaks remoting and the account may.
func (t grpcTrial) makeOrdered(group string) {
	c := t.newClient(java)
	defer c.close()
	req := codec.NewRequest(codec.UpdateGroup)
	req.Body = fmt.Appendf(nil, `{"groupName":%q,"consumeMessageOrderly":true}`, group)
	_ = c.tellAll(t.ctx, t.brokersOverRemoting(t.ctx, c), req) // the consumer's settings tell whether it has worked
	t.sleep(settle + pollInterval)                             // tminus may go by a list of groups that is a second old
}

func (t grpcTrial) withholdsInOrder() {
	letters := t.inOneGroup(3)
	c := t.ownConsumer("-ordered")
	c.most = 1
	if t.cfg.Group == "" {
		t.makeOrdered(c.group.GetName())
	}
	t.open(c)
	if !c.isOrdered() {
		t.skip("name an ordered group with --group, or give tminus --ordered-groups '*"+namePrefix+"*-ordered'",
			"group %s is not ordered", c.group.GetName())
	}
	t.start(c)
	t.succeed(t.catchUp(c))
	for _, l := range letters {
		t.deliver(c.keep(c.addressed(l)))
	}
	for i, l := range letters {
		got, later := t.arrival(c, l), letters[i+1:]
		overtaken := len(later) > 0 && t.within(settle, func() bool { return slices.ContainsFunc(later, c.has) })
		err := c.ack(t.ctx, got.Message)
		if overtaken {
			t.fail("a message was handed out before the one ahead of it was acknowledged")
		}
		t.succeed(err)
	}
	t.pass("each of %d came only after the one before it was acknowledged", len(letters))
}

// filters sends what the consumer's filter must leave out, and then what it must let through.
func (t grpcTrial) filters(c *receiver, unwanted, wanted func(*letter)) {
	var left, taken []*letter
	for range 2 * queuesPerBroker {
		l := c.addressed(t.letter())
		unwanted(l)
		left = append(left, t.deliver(l))
	}
	for range 2 * queuesPerBroker {
		l := c.addressed(t.letter())
		wanted(l)
		taken = append(taken, t.deliver(l))
	}
	for _, l := range taken {
		t.arrival(c, l)
	}
	if t.within(settle, func() bool { return slices.ContainsFunc(left, c.has) }) {
		t.fail("a message came that does not match %#q", c.filter.GetExpression())
	}
	t.pass("%d came, and %d were left out", len(taken), len(left))
}

func (t grpcTrial) filtersByTag() {
	c := t.ownConsumer("")
	c.filter.Expression = c.tag + " || Aa"
	t.join(c)
	// The two have one hash code, and brokers compare only that.
	t.filters(c, func(l *letter) { l.system.Tag = new("BB") }, func(l *letter) { l.system.Tag = new("Aa") })
}

func (t grpcTrial) filtersBySQL() {
	c := t.ownConsumer("")
	c.filter = &v2pb.FilterExpression{
		Type: v2pb.FilterType_SQL, Expression: fmt.Sprintf("TAGS = '%s' AND (amount IS NULL OR amount > 10)", c.tag),
	}
	t.open(c)
	t.start(c)
	t.succeedIfOffered(t.catchUp(c))
	amount := func(value string) func(*letter) { return func(l *letter) { l.UserProperties["amount"] = value } }
	t.filters(c, amount("9"), amount("11"))
}

// bury gives up on a new message, as an ordered push consumer does after its last attempt.
func (t grpcTrial) bury() *letter {
	l, m := t.unacknowledged(t.inbox)
	system := m.GetSystemProperties()
	t.succeed(t.request(t.ctx, func(ctx context.Context) error {
		return t.inbox.conn.Do(ctx, "ForwardMessageToDeadLetterQueue", &v2pb.ForwardMessageToDeadLetterQueueRequest{
			Group: t.inbox.group, Topic: m.GetTopic(), ReceiptHandle: system.GetReceiptHandle(),
			MessageId: system.GetMessageId(), DeliveryAttempt: 1, MaxDeliveryAttempts: 1,
		}, &v2pb.ForwardMessageToDeadLetterQueueResponse{})
	}))
	return l
}

// deadLetterConsumer waits for the group's dead-letter topic, and starts to read it.
func (t grpcTrial) deadLetterConsumer() *receiver {
	c := t.newConsumer(t.inbox.group)
	c.topic = &v2pb.Resource{Name: compat.DeadLetterPrefix + c.group.GetName()}
	t.sleep(settle) // Apache's proxy remembers for 20 s that a topic does not exist
	var queues []*v2pb.MessageQueue
	var err error
	t.eventually(func() bool {
		queues, err = t.queuesOf(t.ctx, t.producer, c.topic)
		return !grpcclient.IsRefusal(err, v2pb.Code_TOPIC_NOT_FOUND)
	})
	c.sources = onePerBroker(queues)
	if grpcclient.IsRefusal(err, v2pb.Code_TOPIC_NOT_FOUND) {
		t.fail("the dead-letter topic does not exist, %s after a message was sent there", t.cfg.Patience)
	}
	if grpcclient.IsRefusal(err, v2pb.Code_FORBIDDEN) || err == nil && len(c.sources) == 0 {
		t.skipDeadLetters(c)
	}
	t.succeed(err)
	t.afterwards(c.stop)
	t.open(c)
	t.start(c)
	return c
}

func (t grpcTrial) skipDeadLetters(c *receiver) {
	t.skip("let the account consume topic "+c.topic.GetName()+", and give that the permission 6",
		"the dead-letter topic cannot be read")
}

func (t grpcTrial) buriesDeadLetters() {
	buried := []*letter{t.bury()}
	c := t.deadLetterConsumer()
	// A consumer that is new to a topic may begin at its end, so there are more until one is seen.
	for deadline := time.Now().Add(t.cfg.Patience); ; buried = append(buried, t.bury()) {
		if t.within(settle, func() bool { return slices.ContainsFunc(buried, c.has) }) {
			break
		}
		switch foreign, trouble := c.state(); {
		case foreign:
			t.skip(remedyGroup, "the dead-letter topic has a message that no check wrote")
		case grpcclient.IsRefusal(trouble, v2pb.Code_FORBIDDEN):
			t.skipDeadLetters(c)
		case time.Now().After(deadline):
			t.fail("none of %d messages reached the dead-letter topic%s", len(buried), c.excuse())
		}
	}
	l := buried[slices.IndexFunc(buried, c.has)]
	if got := t.arrival(c, l); !slices.Equal(got.GetBody(), l.GetBody()) {
		t.fail("the dead letter's body changed")
	}
	t.pass("it arrived in %s", c.topic.GetName())
}
