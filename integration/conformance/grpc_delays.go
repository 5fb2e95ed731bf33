package conformance

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// due is on the brokers' clock.
func (l *letter) due() int64 { return l.system.GetDeliveryTimestamp().AsTime().UnixMilli() }

// dueIn returns a message that asks to wait for lead.
func (t grpcTrial) dueIn(kind v2pb.MessageType, lead time.Duration) *letter {
	l := t.letterOf(kind)
	l.system.DeliveryTimestamp = timestamppb.New(time.UnixMilli(t.clock.in(lead)))
	return l
}

// hold sends a delayed message, and ends the trial if the endpoint says that it cannot honour the delay.
func (t grpcTrial) hold(l *letter) *letter {
	t.succeedIfOffered(t.tender(l))
	return l
}

func (t grpcTrial) holdFor(lead time.Duration) *letter {
	return t.hold(t.dueIn(v2pb.MessageType_DELAY, lead))
}

// missed reports that the message's time may have passed before the endpoint had it.
func (t grpcTrial) missed(l *letter) bool { return t.clock.latest(l.acked) >= l.due() }

func (t grpcTrial) arrivalWhenDue(l *letter) arrival {
	left := time.Duration(l.due()-t.clock.earliest(time.Now())) * time.Millisecond
	return t.copyWithin(t.inbox, l, 1, max(left, 0)+t.cfg.Patience)
}

// arriveWhenDue fails unless every message arrives unchanged, and none early. It returns the greatest lateness.
func (t grpcTrial) arriveWhenDue(letters ...*letter) int64 {
	var lateness []int64
	for _, l := range letters {
		got := t.arrivalWhenDue(l)
		at := got.storeTime()
		unheld := l.receipt.GetOffset() == got.GetSystemProperties().GetQueueOffset()
		if !unheld && at <= t.clock.latest(l.acked) { // an endpoint may keep the first store time of what it holds
			at = t.clock.latest(got.at)
		}
		lateness = append(lateness, at-l.due())
	}
	if earliest := slices.Min(lateness); earliest < 0 {
		t.noteLateness(earliest)
		t.fail("`delivery_timestamp` not kept: delivered %s early", millis(-earliest))
	}
	t.arrivesOnce(letters...)
	t.noteLateness(slices.Max(lateness))
	return slices.Max(lateness)
}

// holdsUntilDue sends at each quarter of a second, as [honours] does.
func (t grpcTrial) holdsUntilDue() {
	t.withLead(func(lead time.Duration) {
		var letters []*letter
		for range 4 {
			letters = append(letters, t.holdFor(lead))
			t.sleep(time.Second / 4)
		}
		if late := t.arriveWhenDue(letters...); !slices.ContainsFunc(letters, t.missed) {
			t.pass("%s", onTime(late))
		}
	})
}

func (t grpcTrial) deliversPastTimes() {
	t.arrivesOnce(t.deliver(t.dueIn(v2pb.MessageType_DELAY, -time.Hour)))
	t.pass("it was delivered")
}

func (t grpcTrial) holdsLongDelays() {
	l := t.holdFor(longDelay)
	t.arrival(t.inbox, t.deliver(t.letter()))
	if t.within(firstLead, func() bool { return t.inbox.has(l) }) {
		t.fail("`delivery_timestamp` ignored: delivered %.0f days early", longDelay.Hours()/24)
	}
	t.pass("accepted, and still held after %s", firstLead)
}

func (t grpcTrial) delaysInATransaction() {
	t.withLead(func(lead time.Duration) {
		l := t.hold(t.dueIn(v2pb.MessageType_TRANSACTION, lead))
		t.resolve(l, v2pb.TransactionResolution_COMMIT)
		// One without a delay shows whether the time was still to come.
		witness := t.undecided()
		t.resolve(witness, v2pb.TransactionResolution_COMMIT)
		if late := t.arriveWhenDue(l); t.clock.latest(t.arrival(t.inbox, witness).at.Add(settle)) < l.due() {
			t.pass("%s", onTime(late))
		}
	})
}

// keepsNamedTimers sets a timer twice, and cancels another.
func (t grpcTrial) keepsNamedTimers() {
	t.withLead(func(lead time.Duration) {
		set := func(name string) *letter {
			l := t.dueIn(v2pb.MessageType_DELAY, lead)
			l.UserProperties["TMINUS_TIMER"] = name
			return t.hold(l)
		}
		name := t.unique()
		replaced, cancelled := set(name), set(name+"-paid")
		cancel := t.letter()
		cancel.UserProperties["TMINUS_TIMER"] = name + "-paid"
		cancel.UserProperties["TMINUS_CANCEL"] = "true"
		err := t.tender(cancel)
		if t.clock.latest(cancel.acked) < cancelled.due() {
			t.succeed(err)
		}
		last := set(name)
		t.arrivalWhenDue(last)
		if t.inbox.has(cancel) {
			t.unsupported("`TMINUS_CANCEL` means nothing here, and the cancel was delivered as a message")
		}
		late := t.arriveWhenDue(last)
		if err != nil || t.clock.latest(last.acked.Add(settle)) >= replaced.due() {
			return // too slow to tell, so again with more time
		}
		for what, l := range map[string]*letter{"replaced": replaced, "cancelled": cancelled} {
			if t.inbox.has(l) {
				t.fail("a timer that was %s was delivered all the same", what)
			}
		}
		t.pass("%s", onTime(late))
	})
}

// takeBack recalls a held message.
func (g *grpcRun) takeBack(ctx context.Context, l *letter) error {
	err := g.request(ctx, func(ctx context.Context) error {
		req := &v2pb.RecallMessageRequest{Topic: l.GetTopic(), RecallHandle: l.receipt.GetRecallHandle()}
		return g.producer.Do(ctx, "RecallMessage", req, &v2pb.RecallMessageResponse{})
	})
	l.settled = err == nil
	return err
}

// withHeld is [trial.withLead] with a message that is held. It ends the trial if the endpoint offers no recall.
func (t grpcTrial) withHeld(try func(l *letter, lead time.Duration)) {
	t.withLead(func(lead time.Duration) {
		l := t.holdFor(lead)
		if t.missed(l) {
			return
		}
		if l.receipt.GetRecallHandle() == "" {
			t.unsupported("the reply to a delayed send has no `recall_handle`")
		}
		try(l, lead)
	})
}

func (t grpcTrial) recalls() {
	t.withHeld(func(l *letter, lead time.Duration) {
		err := t.takeBack(t.ctx, l)
		if t.clock.in(settle) > l.due() { // a timer may have taken it up already
			return
		}
		t.succeedIfOffered(err)
		// One that is due later, and not recalled, shows when it would have come.
		t.arrivalWhenDue(t.holdFor(lead))
		t.sleep(settle)
		if t.inbox.has(l) {
			t.fail("the recall succeeded, and the message was delivered all the same")
		}
		t.pass("it was not delivered")
	})
}

func (t grpcTrial) refusesLateRecalls() {
	t.withHeld(func(l *letter, lead time.Duration) {
		t.arrivalWhenDue(l)
		t.sleep(time.Until(l.acked.Add(lead)) + settle) // whether it was early is not the question here
		err := t.takeBack(t.ctx, l)
		if err == nil {
			t.fail("the recall of a message that had been delivered succeeded")
		}
		t.needRefusal(err)
		t.pass("%v", err)
	})
}
