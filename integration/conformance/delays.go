package conformance

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// longDelay is within what ONS allows, and more milliseconds than 32 bits hold.
const longDelay = 30 * 24 * time.Hour

// sendTimed ends the trial if the endpoint says that it cannot honour the delay.
func (t *trial) sendTimed(d timed) timed {
	if !t.offer(d.message) {
		if d.property == codec.PropertyDelayLevel { // which every broker has
			t.fail("`%s` got %s", d.property, refusal(d.reply))
		}
		t.needDeliberate("`"+d.property+"`", d.reply)
		t.unsupported("`%s` refused with %s", d.property, refusal(d.reply))
	}
	return d
}

// honours sends at each quarter of a second, since a timer that ticks errs by where in
// its tick a message falls.
func honours(property string) func(*trial) {
	return func(t *trial) {
		t.withLead(func(lead time.Duration) {
			var messages []timed
			for range 4 {
				messages = append(messages, t.sendTimed(t.timed(property, lead)))
				t.sleep(time.Second / 4)
			}
			if late := t.awaitTimed(messages...); !slices.ContainsFunc(messages, timed.missed) {
				t.pass("%s", onTime(late, messages...))
			}
		})
	}
}

func honoursLevels(t *trial) {
	var messages []timed
	for _, level := range t.shortLevels() {
		m := t.message(codec.Int(codec.PropertyDelayLevel, level))
		messages = append(messages,
			t.sendTimed(timed{message: m, property: codec.PropertyDelayLevel, lead: t.queue.levels.Duration(level)}))
	}
	t.pass("%s", onTime(t.awaitTimed(messages...), messages...))
}

func deliversPastTimes(t *trial) {
	d := t.timed(t.dialect.delayProperty, -time.Hour)
	if !t.offer(d.message) {
		t.fail("`%s` an hour ago got %s", d.property, refusal(d.reply))
	}
	t.expect(d.message)
	t.pass("it was delivered")
}

// deliveredSoon watches a message that the endpoint has accepted for a distant time.
// If it stays held, it is taken back where that can be done.
func (t *trial) deliveredSoon(m *message) (sighting, bool) {
	t.afterwards(func(ctx context.Context) {
		if !t.withdraw(ctx, m) {
			t.leave("a delayed message with key %s on topic %s: it could not be recalled", m.key, m.Topic)
		}
	})
	t.await(t.sendPlain())
	return t.lookFor(m, firstLead)
}

func holdsLongDelays(t *trial) {
	d := t.sendTimed(t.timed(t.dialect.delayProperty, longDelay))
	if got, found := t.deliveredSoon(d.message); found {
		at, _ := deliveredAt(d.message, got)
		t.fail("`%s` ignored: delivered %.0f days early",
			d.property, float64(d.due()-at)/float64((24*time.Hour).Milliseconds()))
	}
	t.pass("accepted, and still held after %s", firstLead)
}

func (t *trial) passRefused(what string, reply *codec.Command) {
	t.needDeliberate(what, reply)
	t.pass("refused with %s", refusal(reply))
}

func (t *trial) refusedAsUnsupported(what string, reply *codec.Command) {
	t.needDeliberate(what, reply)
	t.unsupported("%s was refused with %s", what, refusal(reply))
}

// keepsNamedTimers sets a timer twice, and cancels another.
func keepsNamedTimers(t *trial) {
	t.withLead(func(lead time.Duration) {
		set := func(name string) timed {
			d := t.timed(t.dialect.delayProperty, lead)
			d.Properties.Set("TMINUS_TIMER", name)
			return t.sendTimed(d)
		}
		name := t.message().key
		replaced, cancelled := set(name), set(name+"-paid")
		cancel := t.message(pair("TMINUS_TIMER", name+"-paid"), pair("TMINUS_CANCEL", "true"))
		inTime := t.offer(cancel)
		last := set(name)
		t.await(t.sendPlain())
		if _, found := t.lookFor(cancel, 0); found {
			t.unsupported("`TMINUS_CANCEL` means nothing here, and the cancel was delivered as a message")
		}
		if !inTime && t.queue.clock.latest(cancel.acked) < cancelled.due() {
			t.failOn("the cancel", cancel.reply)
		}
		late := t.awaitTimed(last)
		if !inTime || t.queue.clock.latest(last.acked.Add(settle)) >= replaced.due() {
			return // too slow to tell, so again with more time
		}
		for what, d := range map[string]timed{"replaced": replaced, "cancelled": cancelled} {
			if _, found := t.lookFor(d.message, settle); found {
				t.fail("a timer that was %s was delivered all the same", what)
			}
		}
		t.pass("%s", onTime(late, last))
	})
}

func refusesOverflow(t *trial) {
	m := t.message(codec.Int(compat.PropertyDelaySeconds, int64(math.MaxInt64)))
	if !t.offer(m) {
		t.passRefused("the send", m.reply)
	}
	if _, found := t.deliveredSoon(m); found {
		t.fail("`%s` of 2^63-1 was accepted, and delivered at once", compat.PropertyDelaySeconds)
	}
	t.pass("accepted, and still held after %s", firstLead)
}

func refusesMalformedDelays(t *trial) {
	// ali-ons sends this when it is given a Date.
	asks := []codec.Pair{pair(t.dialect.delayProperty, "Mon Mar 01 2027 12:30:00 GMT+0800")}
	if t.dialect.name != ONS { // which cannot send DELAY
		asks = append(asks, pair(codec.PropertyDelayLevel, "5s"))
	}
	for _, ask := range asks {
		m := t.message(ask)
		if t.offer(m) {
			t.fail("`%s=%s` was accepted, so its producer cannot know that there is no delay", ask.Name, ask.Value)
		}
		if !strings.Contains(m.reply.Remark, "NumberFormatException") { // Apache's answer to such a level, with code 1
			t.needDeliberate("`"+ask.Name+"="+ask.Value+"`", m.reply)
		}
	}
	t.pass("refused")
}

func delaysInABatch(t *trial) {
	t.withLead(func(lead time.Duration) {
		first, second := t.timed(t.dialect.delayProperty, lead), t.timed(t.dialect.delayProperty, lead)
		batch := t.batch(first.message, second.message)
		if !t.offer(batch) {
			t.refusedAsUnsupported("the batch", batch.reply)
		}
		for _, d := range []timed{first, second} {
			d.began = batch.began
			d.acked = batch.acked
			d.reply = batch.reply
		}
		if late := t.awaitTimed(first, second); !first.missed() {
			t.pass("%s", onTime(late, first, second))
		}
	})
}

func delaysInATransaction(t *trial) {
	t.withLead(func(lead time.Duration) {
		d := t.timed(t.dialect.delayProperty, lead)
		h := t.offerHalf(d.message)
		if h == nil {
			t.refusedAsUnsupported("the half message", d.reply)
		}
		t.decide(h, commit, false)
		// A commit has no reply, so one without a delay shows whether the time was still to come.
		witness := t.sendHalf(t.message())
		t.decide(witness, commit, false)
		if late := t.awaitTimed(d); t.queue.clock.latest(t.await(witness.message).at.Add(settle)) < d.due() {
			t.pass("%s", onTime(late, d))
		}
	})
}
