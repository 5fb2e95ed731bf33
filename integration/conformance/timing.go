package conformance

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

const (
	// firstLead is the delay that scenarios ask for, unless the endpoint is too slow for it.
	firstLead = 3 * time.Second
	// longestQuickLevel keeps a run without Slow short.
	longestQuickLevel = 10 * time.Second
)

// A timed message asks for a delay.
type timed struct {
	*message
	property string
	lead     time.Duration
	instant  int64 // on the broker's clock; 0 if the delay counts from its arrival
}

// timed returns a message that asks, by any property but DELAY, to wait for lead.
func (t *trial) timed(property string, lead time.Duration) timed {
	d := timed{property: property, lead: lead}
	value := lead.Milliseconds()
	switch property {
	case compat.PropertyDelayMillis:
	case compat.PropertyDelaySeconds:
		value = int64(lead / time.Second)
	default:
		d.instant = t.queue.clock.in(lead)
		value = d.instant
	}
	d.message = t.message(codec.Int(property, value))
	return d
}

// due is the earliest that the message can be due, on the broker's clock.
func (d timed) due() int64 { return cmp.Or(d.instant, d.queue.clock.earliest(d.began.Add(d.lead))) }

// missed reports that the message's time may have passed before the endpoint had it.
func (d timed) missed() bool { return d.instant != 0 && d.queue.clock.latest(d.acked) >= d.instant }

// withLead calls attempt with longer and longer delays, until the endpoint is quick
// enough for it to reach a verdict.
func (t *trial) withLead(attempt func(lead time.Duration)) {
	lead := firstLead
	for attempt(lead); lead < t.replyTimeout(); attempt(lead) {
		lead *= 2
	}
	t.skip("run again when the endpoint is less busy", "it took over %s to answer, so the delay had passed", lead)
}

// deliveredAt returns the latest that a message can have reached its queue, on the
// broker's clock, and whether it is the very record that the send stored.
//
// The store time is exact, but an endpoint may keep that of the send on a message that it
// holds. Then there is only the time at which it was pulled.
func deliveredAt(m *message, got sighting) (at int64, unheld bool) {
	first, _, _ := strings.Cut(m.reply.Fields.Get("msgId"), ",")
	id, idErr := codec.ParseOffsetID(first)
	offset, offsetErr := m.reply.Fields.Int64("queueOffset")
	unheld = idErr == nil && offsetErr == nil && id.Offset == got.LogOffset && offset == got.QueueOffset
	if unheld || got.StoreTime > got.queue.clock.latest(m.acked) {
		return got.StoreTime, unheld
	}
	return got.queue.clock.latest(got.at), false
}

// awaitTimed fails unless every message arrives unchanged, and none early. It returns the greatest lateness.
func (t *trial) awaitTimed(messages ...timed) (latest int64) {
	var earliest int64
	var ignored bool
	for _, d := range messages {
		got, found := t.lookFor(d.message, time.Until(d.acked.Add(d.lead))+t.cfg.Patience)
		if !found {
			t.fail("`%s` acknowledged, but not delivered within %s of its time%s",
				d.property, t.cfg.Patience, t.watcher.excuse(d.queue))
		}
		at, unheld := deliveredAt(d.message, got)
		late := at - d.due()
		latest = max(latest, late)
		if late < earliest {
			// A half message waits for its commit anyway, so how early it is says nothing of a timer.
			earliest = late
			ignored = unheld || d.IsHalf() || -late > d.lead.Milliseconds()*9/10
		}
	}
	if earliest < 0 {
		if !ignored && messages[0].property == codec.PropertyDelayLevel {
			t.needKnownLevels(-earliest)
		}
		t.noteLateness(earliest)
		complaint := "ignored"
		if !ignored {
			complaint = "not kept"
			t.remedy = remedyEarly
		}
		t.fail("`%s` %s: delivered %s early", messages[0].property, complaint, millis(-earliest))
	}
	t.sleep(settle) // for a second copy to show
	for _, d := range messages {
		t.expect(d.message)
	}
	t.noteLateness(latest)
	return latest
}

// onTime words a pass. A delay that counts from its arrival has no exact due time, as seen from here.
func onTime(late int64, messages ...timed) string {
	var doubt int64
	for _, d := range messages {
		if d.instant == 0 {
			doubt = max(doubt, d.queue.clock.latest(d.acked.Add(d.lead))-d.due())
		}
	}
	if doubt > 0 {
		return "not early, to within " + millis(doubt) + ", and at most " + millis(late) + " late"
	}
	return "not early, and at most " + millis(late) + " late"
}

func (t *trial) noteLateness(ms int64) { t.result.Late = new(time.Duration(ms) * time.Millisecond) }

// needKnownLevels ends the trial if a level is early only by a table that was assumed.
func (t *trial) needKnownLevels(early int64) {
	if t.queue.levelsAssumed {
		t.skip("give the endpoint's table with --levels",
			"the broker does not tell its levels; by RocketMQ's usual ones, the message was %s early", millis(early))
	}
}

// shortLevels returns the one or two DELAY levels that take the least time.
func (t *trial) shortLevels() []int {
	table := t.queue.levels
	var levels []int
	for i, d := range table {
		if d > 0 {
			levels = append(levels, i+1)
		}
	}
	if len(levels) == 0 {
		t.skip("give the endpoint's table with --levels", "no level is a delay")
	}
	slices.SortStableFunc(levels, func(a, b int) int { return cmp.Compare(table.Duration(a), table.Duration(b)) })
	if shortest := table.Duration(levels[0]); shortest > longestQuickLevel && !t.cfg.Slow {
		t.skip("add --slow", "the shortest level is %s", shortest)
	}
	if len(levels) > 1 && table.Duration(levels[1]) <= longestQuickLevel {
		return levels[:2]
	}
	return levels[:1]
}
