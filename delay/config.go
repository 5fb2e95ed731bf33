package delay

import (
	"cmp"
	"crypto/rand"
	"log/slog"
	"time"
)

const (
	// QueueFlight is how many messages one queue has in flight over all its levels,
	// and so the most that a crash repeats there.
	QueueFlight = 256

	// A turn claims at most turnBytes. It counts as at least minTurnBytes, so the limits on bytes also
	// limit the number of requests. The limit for one broker keeps its send queue short, because
	// Apache's brokers refuse whatever has waited there for 200 ms.
	turnBytes    = 512 << 10
	minTurnBytes = 64 << 10
	brokerBytes  = 4 << 20
	detourBytes  = brokerBytes / 2
	totalBytes   = 32 << 20

	// A broker is congested when a lane without a backlog is delivered later than congestedLate. Its
	// turns are then short for congestedFor. Backlogs drain a little slower, and delay other lanes less.
	// The broker's shortest round trip within roundTripMemory does not count as lateness.
	congestedLate   = 20 * time.Millisecond
	congestedFor    = time.Second
	roundTripMemory = time.Minute
	shortTurnBytes  = turnBytes / 4

	// A turn that reads ahead claims what is due within readAhead, and starts earlyStart before
	// that. Such turns mostly wait, so they may hold only a part of a broker's bytes.
	readAhead  = 20 * time.Millisecond
	earlyStart = 5 * time.Millisecond
	aheadBytes = brokerBytes / 4

	minBackOff = 50 * time.Millisecond
	maxBackOff = 5 * time.Second
	// maxProbeWait is the longest pause between two probes of a broker that is down.
	maxProbeWait = time.Second
	// The lanes' back-offs are ended only after an outage of longOutage or more. After a shorter one
	// they are short anyway, and ending them takes a pass over every lane.
	longOutage = time.Second
	// A broker that has not been probed for downtimeMemory no longer counts as down.
	downtimeMemory = time.Minute

	// A refused account is remembered for refusalMemory after its last refusal.
	refusalMemory      = time.Hour
	maxRefusedAccounts = 10_000

	// Unconfirmed copies are checked every copyPoll, in batches of resolveBatch. Each counts as its
	// payload plus copyOverhead, so the limit on their bytes also limits their number.
	copyPoll     = 250 * time.Millisecond
	resolveBatch = 256
	copyOverhead = 256

	// maxSleep is the longest that it takes to notice a step of the wall clock, or a lost hint.
	maxSleep = time.Second
	// pollAhead is how long before its due time a poll finds a far lane, or a message whose hint was lost.
	// It covers a poll that just misses the message, the pause, and the next poll.
	pollAhead = maxSleep + 2*storeTimeout
	// A lane whose first message is more than farAhead away is left to the poll, if the store has an index.
	// Many such lanes would make each garbage collection long, and other messages late.
	farAhead = time.Minute
	// minStep is the least change of the wall clock that counts as a step.
	minStep = 250 * time.Millisecond

	leaseTime = 5 * time.Second
	// leaseMargin is how long before its lease ends a leader stops sending.
	leaseMargin  = time.Second
	storeTimeout = 5 * time.Second
	// candidateTime is shorter than a lease, so a dead leader's successor is known when its lease ends.
	candidateTime = 3 * time.Second
	// After an outage of the store, the last leader gets leaderGrace to come back and settle what it
	// has sent. Its lease may have run out, and a new leader would send that again.
	leaderGrace = 1500 * time.Millisecond
	// quickPoll is how often to ask for a lease that should soon be free, or to try a failing store.
	quickPoll = 200 * time.Millisecond
	// If a call takes stallTime to fail, the store is hanging. One that refuses answers sooner.
	stallTime = time.Second
)

// Config describes a [Scheduler]. Store and Sink are required.
type Config struct {
	Store Store
	Sink  Sink
	// Clock defaults to [SystemClock].
	Clock Clock
	// Owner names this scheduler in the store's lease, and defaults to a random name.
	// The schedulers of one process share a name, which no other process may use.
	Owner string
	// RerouteAfter is how long a broker may be unavailable before its messages that
	// are not pinned go elsewhere. Zero means never.
	RerouteAfter time.Duration
	// ParkAfter is how long a refused message is retried: by default ten minutes.
	ParkAfter time.Duration
	// KeepUnconfirmed is how long the copy of an [Unconfirmed] message is kept at most. Zero keeps
	// none. Copies need a Store that is a [CopyKeeper], and a Sink that is a [Confirmer].
	KeepUnconfirmed time.Duration
	// KeepUnconfirmedBytes bounds the copies of the whole Group: by default to 256 MiB.
	KeepUnconfirmedBytes int64
	// ReadAhead, if set, picks the lanes whose messages may be claimed 20 ms before they are due.
	// From then on they are too late to edit. In return, the store's speed does not add to their
	// lateness, and they share its writes. A message that is added to such a lane less than 20 ms
	// before it is due may be overtaken. ReadAhead must not block.
	ReadAhead func(Lane) bool
	// Paused is the first list for [Scheduler.SetPaused].
	Paused []string
	// OnDelivered, if set, sees each delivered message and how late it was.
	OnDelivered func(m *Message, late time.Duration)
	// Outage, if set, is shared with the schedulers of the other shards.
	Outage *Outage
	// Group, if set, is shared with them too.
	Group *Group
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

func (c Config) withDefaults() Config {
	if c.Clock == nil {
		c.Clock = SystemClock()
	}
	c.Owner = cmp.Or(c.Owner, rand.Text())
	c.ParkAfter = cmp.Or(c.ParkAfter, 10*time.Minute)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Outage = cmp.Or(c.Outage, new(Outage))
	c.Group = cmp.Or(c.Group, new(Group))
	c.KeepUnconfirmedBytes = cmp.Or(c.KeepUnconfirmedBytes, 256<<20)
	return c
}

// Stats counts what a scheduler has done since it started.
type Stats struct {
	Delivered  int64 // rerouted ones included
	Rerouted   int64
	Parked     int64
	BackOffs   int64
	ClockSteps int64
	// How the [Unconfirmed] deliveries have ended.
	Confirmed int64
	Resent    int64
	GivenUp   int64
	// Leading says that this scheduler is the one that releases.
	Leading bool
	// StoreError is the failure of the last check on the store, or nil.
	StoreError error
}
