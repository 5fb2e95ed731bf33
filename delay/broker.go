package delay

import "time"

// broker is what a [Group] knows of one broker.
type broker struct {
	direct  budget // for what is sent to it
	detours budget // for its messages that are sent to others

	storedTurns uint64 // turns in which it stored something, so far
	down        *downtime
	probing     bool

	minRoundTrip      time.Duration // its shortest round trip lately
	minRoundTripUntil time.Duration // uptime
	congestedUntil    time.Duration // uptime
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

// forgetOldDowntime ends a downtime that no probe has tested for a long time. The broker may be back.
func (b *broker) forgetOldDowntime(now instant) {
	if b.down != nil && !b.probing && now.up-b.down.lastFailure > downtimeMemory {
		b.down = nil
	}
}

// update changes the broker by a direct turn that has ended.
func (b *broker) update(t *turn, r *report, now instant) {
	if t.probe {
		b.probing = false
	}
	if r.moved {
		return
	}
	// A refusal does not show health: a broker that can store nothing still checks accounts and topics.
	switch {
	case r.stored > 0:
		b.storedTurns++
		b.down = nil
	case !r.unavailable() || b.storedTurns != t.storedTurns:
		// Either the turn says nothing about the broker, or other lanes have been stored meanwhile.
	case b.down == nil:
		b.down = &downtime{since: t.began, lastFailure: now.up}
		b.down.retry.extend(now, maxProbeWait)
	case t.probe:
		b.down.lastFailure = now.up
		b.down.retry.extend(now, maxProbeWait)
	}

	if r.stored > 0 && (r.roundTrip <= b.minRoundTrip || now.up >= b.minRoundTripUntil) {
		b.minRoundTrip = r.roundTrip
		b.minRoundTripUntil = now.up + roundTripMemory
	}
	// Lateness caused by the network is ignored: smaller batches would not reduce it.
	if r.late-b.minRoundTrip > congestedLate && !t.lane.backlog && !r.full {
		b.congestedUntil = now.up + congestedFor
	}
}
