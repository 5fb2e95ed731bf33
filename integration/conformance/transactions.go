package conformance

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

// A producer's decisions.
const (
	commit   = 8
	rollback = 12
)

const (
	// checkBackWait outlasts Apache's defaults: 6 s of immunity, and a round every 60 s.
	checkBackWait     = 70 * time.Second
	heartbeatInterval = 20 * time.Second
)

// A half is a transactional message that awaits its decision.
type half struct {
	*message
	number, logOffset int64
	decided           bool
}

// offerHalf returns nil if the endpoint refuses m. Left undecided, it is rolled back when the trial ends.
func (t *trial) offerHalf(m *message) *half {
	m.SysFlag |= codec.SysPrepared
	m.Flag = 0 // Apache loses it when it checks back
	m.Properties = append(m.Properties, pair(codec.PropertyTransaction, "true"),
		pair(codec.PropertyProducerGroup, m.Group))
	if !t.offer(m) {
		return nil
	}
	id, err := codec.ParseOffsetID(m.reply.Fields.Get("msgId"))
	t.must("the reply to a half message", err)
	h := &half{message: m, number: t.number("a half message", m.reply, "queueOffset"), logOffset: id.Offset}
	t.afterwards(func(ctx context.Context) {
		if !h.decided {
			_, _ = t.call(ctx, m.queue.broker, h.decision(rollback, false)) // else the broker gives up on it in time
		}
	})
	return h
}

func (t *trial) sendHalf(m *message) *half {
	h := t.offerHalf(m)
	if h == nil {
		t.failOn("a half message", m.reply)
	}
	return h
}

func (h *half) decision(decision int, asked bool) *codec.Command {
	id := h.Properties.Get(codec.PropertyUniqueKey)
	return codec.NewRequest(codec.EndTransaction, pair("producerGroup", h.Group), pair("topic", h.Topic),
		codec.Int("tranStateTableOffset", h.number), codec.Int("commitLogOffset", h.logOffset),
		codec.Int("commitOrRollback", decision),
		pair("fromTransactionCheck", strconv.FormatBool(asked)), pair("msgId", id), pair("transactionId", id))
}

func (t *trial) decide(h *half, decision int, asked bool) {
	req := h.decision(decision, asked)
	if t.dialect.name != Java {
		req.Fields.Delete("topic")
	}
	t.must("a decision", t.post(t.ctx, h.queue.broker, req))
	h.decided = true
}

// checkHidden fails if m is delivered before a plain message that follows it in its queue.
func (t *trial) checkHidden(m *message, state string) {
	t.await(t.sendPlain())
	t.sleep(settle)
	if t.watcher.hasSeen(m) {
		t.fail("a message was delivered though it was %s", state)
	}
}

func commits(t *trial) {
	h := t.sendHalf(t.message())
	t.checkHidden(h.message, "not yet committed")
	t.decide(h, commit, false)
	t.expectReleased(h.message)
	t.pass("it was hidden until its commit, and then arrived unchanged")
}

func rollsBack(t *trial) {
	group := t.group
	var immunity []codec.Pair
	if t.cfg.Slow {
		// Apache 5 takes up to 3 s to note a decision, and may ask until it has.
		group = t.checkedGroup()
		immunity = []codec.Pair{pair(codec.PropertyImmunity, "5")}
	}
	h := t.sendUndecided(group, immunity...)
	t.decide(h, rollback, false)
	// A decision has no reply, so a commit shows that decisions arrive.
	witness := t.sendUndecided(group)
	t.decide(witness, commit, false)
	t.await(witness.message)
	t.checkHidden(h.message, "rolled back")
	if !t.cfg.Slow {
		t.pass("it was not delivered, and one committed after it was")
	}
	for range 2 { // a check can cross the decision, and a producer then answers it
		// a later one, which shows when it would have been asked about
		t.awaitCheck(t.sendUndecided(group, immunity...))
		t.sleep(settle)
		if _, asked := t.askedAbout(h); !asked {
			t.pass("it was not delivered, and its producer was not asked about it")
		}
		t.decide(h, rollback, true)
		t.sleep(settle)
		t.askedAbout(h) // which takes in what has come so far
		t.checks = nil
	}
	t.fail("the producer was asked about a transaction that it had rolled back, and again after it had answered")
}

// checkedGroup returns a producer group whose check-backs no other scenario can get. A
// broker keeps nothing for one, so there is nothing to remove.
func (t *trial) checkedGroup() string {
	if t.cfg.Group == "" {
		return t.cfg.qualified("GID_" + t.unique())
	}
	t.producers.Lock()
	t.afterwards(func(context.Context) {
		t.close() // which leaves the group
		t.producers.Unlock()
	})
	return t.group
}

func (t *trial) sendUndecided(group string, properties ...codec.Pair) *half {
	m := t.message(properties...)
	m.Group = group
	return t.sendHalf(m)
}

// askedAbout returns the message in a check-back for h, if one has come, and takes the
// offsets to answer with.
func (t *trial) askedAbout(h *half) (codec.Record, bool) {
	for len(t.pushed) > 0 {
		if req := <-t.pushed; req.Code == codec.CheckTransaction {
			t.checks = append(t.checks, req)
		}
	}
	for _, check := range t.checks {
		records, err := codec.ParseRecords(check.Body)
		t.must("a check-back", err)
		if record, found := h.among(records); found {
			number, numberErr := check.Fields.Int64("tranStateTableOffset")
			offset, offsetErr := check.Fields.Int64("commitLogOffset")
			t.must("a check-back", cmp.Or(numberErr, offsetErr))
			h.number = number
			h.logOffset = offset
			return record, true
		}
	}
	return codec.Record{}, false
}

// awaitCheck returns the message in the check-back for h.
func (t *trial) awaitCheck(h *half) (asked codec.Record) {
	var announced time.Time
	if limit := checkBackWait + t.cfg.Patience; !t.within(limit, func() (found bool) {
		if time.Since(announced) > heartbeatInterval {
			t.ok("a heartbeat",
				t.jsonRequest(codec.Heartbeat, heartbeat{t.clientID, []producerGroup{{h.Group}}, []consumerGroup{}}))
			announced = time.Now()
		}
		asked, found = t.askedAbout(h)
		return found
	}) {
		t.fail("the producer was not asked about an undecided transaction within %s", limit)
	}
	return asked
}

func checksBack(t *trial) {
	h := t.sendUndecided(t.checkedGroup())
	asked := t.awaitCheck(h)
	waited := time.Since(h.acked)
	if group := asked.Properties.Get(codec.PropertyProducerGroup); group != h.Group {
		t.fail("the check-back names producer group %.130q, so the client finds no producer for it", group)
	}
	t.checkIntact(h.message, asked)
	t.decide(h, commit, true)
	t.expectReleased(h.message)
	t.pass("the producer was asked after %s, and its commit delivered the message", waited.Round(time.Second))
}
