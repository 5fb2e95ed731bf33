package delay

import "time"

// broker is what a [Group] knows of one broker.
type broker struct {
	direct  budget // for what is sent to it
	detours budget // for its messages that are sent to others

	answers uint64 // turns in which it stored something, so far
	down    *downtime
	probing bool

	quickest      time.Duration // its shortest round trip lately
	quickestUntil time.Duration // uptime
	crowdedUntil  time.Duration // uptime
}

// downtime is a period in which a broker takes no sends. Its times are uptimes.
type downtime struct {
	since       time.Duration
	lastFailure time.Duration
	retry       backOff // between probes
}

// admitsDirect reports whether the broker's health lets a direct turn start.
func (b *broker) admitsDirect(now instant) bool {
	return b.down == nil || !b.probing && now.up >= b.down.retry.until
}

// forgetOldDowntime ends a downtime that nothing has tested for long. The broker may well be back.
func (b *broker) forgetOldDowntime(now instant) {
	if b.down != nil && !b.probing && now.up-b.down.lastFailure > downtimeMemory {
		b.down = nil
	}
}

// learn updates the broker from a direct turn that has ended.
func (b *broker) learn(t *turn, r *report, now instant) {
	if t.probe {
		b.probing = false
	}
	if r.moved {
		return
	}
	// A refusal is no sign of health: a broker that can store nothing still checks accounts and topics.
	switch {
	case r.stored > 0:
		b.answers++
		b.down = nil
	case !r.unavailable() || b.answers != t.answers:
		// The turn says nothing of the broker, or only this lane is in trouble.
	case b.down == nil:
		b.down = &downtime{since: t.began, lastFailure: now.up}
		b.down.retry.extend(now, maxProbeWait)
	case t.probe:
		b.down.lastFailure = now.up
		b.down.retry.extend(now, maxProbeWait)
	}

	if r.stored > 0 && (r.trip <= b.quickest || now.up >= b.quickestUntil) {
		b.quickest = r.trip
		b.quickestUntil = now.up + tripMemory
	}
	// Lateness caused by the network is ignored: smaller batches would not reduce it.
	if r.late-b.quickest > crowdedLate && !t.lane.backlog && !r.full {
		b.crowdedUntil = now.up + crowdedFor
	}
}
