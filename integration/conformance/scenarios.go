package conformance

import (
	"slices"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// Scenario is one feature, tried in one dialect.
type Scenario struct {
	// Name is like "delay/level".
	Name    string
	Dialect Dialect
	// Expected says, in words, what a sound endpoint does.
	Expected string
	// Slow is set if it runs only with [Config.Slow].
	Slow bool
}

// String returns the name and the dialect, like "delay/level/java".
func (s Scenario) String() string { return s.Name + "/" + string(s.Dialect) }

// Scenarios lists those of remoting that a [Config.Pattern] selects. It is an error if one of its choices selects none.
func Scenarios(pattern string) ([]Scenario, error) { return Config{Pattern: pattern}.Scenarios() }

// Scenarios is [Scenarios] for the pattern and the protocol of c.
func (c Config) Scenarios() ([]Scenario, error) {
	plays, err := c.selectPlays()
	var list []Scenario
	for _, p := range plays {
		list = append(list, p.describe())
	}
	return list, err
}

// A script is a scenario in all its dialects: those of the libraries that have the feature.
type script struct {
	name             string
	dialects         []*dialect
	run              func(*trial)
	expected, remedy string
}

// slowScripts wait for a broker's slow timer.
var slowScripts = []string{"transaction/check-back", "ons/check-back-id", "ons/check-immunity"}

// A play is a script in one dialect.
type play struct {
	script
	dialect *dialect
}

func (p play) describe() Scenario {
	return Scenario{p.name, p.dialect.name, p.expected, slices.Contains(slowScripts, p.name)}
}

const (
	remedyProxy = "put tminus in front of the endpoint: tminus serve --upstream ADDR"
	remedyTimer = remedyProxy + "; or use RocketMQ 5 with timerWheelEnable=true"
	remedyEarly = "turn timerRocksDBEnable off, or put tminus in front; " +
		"if a proxy holds the messages, synchronise its clock with the broker's; for levels, check --levels"
	remedyFault = "every Apache broker does this, so look for the fault in the endpoint, or in what stands " +
		"in front of it"
)

func scripts() []script {
	var (
		all       = []*dialect{ons, aliONS, java, golang}
		notAliONS = []*dialect{ons, java, golang}
		apache    = []*dialect{java, golang}
		javas     = []*dialect{ons, java}
		only      = func(d ...*dialect) []*dialect { return d }
	)
	return []script{
		{"route/topic", all, routesTheTopic,
			"the topic's route has a master with queues to write and read", remedyFault},
		{"route/addresses", only(java), addressesAnswer,
			"every address in the route answers, slaves included", remedyAddresses},
		{"header/json", all, readsHeaders(codec.JSON),
			"JSON headers are understood as this client writes them, and answered in a form that it reads",
			"leave rocketmq.serialize.type at JSON on name servers and brokers"},
		{"header/binary", javas, readsHeaders(codec.Binary),
			"binary headers are understood", "leave rocketmq.serialize.type at JSON in clients"},
		{"send/sync", all, sendsSynchronously,
			"a message arrives unchanged, at the place that the reply names", remedyFault},
		{"send/async", notAliONS, sendsAsynchronously,
			"sends that are in flight together each get their own reply", remedyFault},
		{"send/one-way", notAliONS, sendsOneWay, "a send that waits for no reply is delivered", remedyFault},
		{"send/batch", apache, sendsABatch,
			"a batch arrives as separate messages, in order", "send the messages singly"},
		{"send/ordered", all, keepsOrder,
			"messages with one sharding key keep their queue and their order", remedyFault},
		{"send/large", only(java), sendsALargeBody,
			"a body of 1 MiB arrives unchanged", "raise maxMessageSize on the broker, and the limits of any proxy"},
		{"send/new-topic", notAliONS, createsATopic,
			"a first send creates its topic", "create each topic before it is used"},
		{"compression/zlib", all, keepsCompressed(0, zlibStream),
			"a zlib body keeps its bytes and its flag", remedyFault},
		{"compression/lz4", only(java), keepsCompressed(0x100, lz4Frame),
			"an LZ4 body keeps its bytes and its flag", "have producers use zlib"},
		{"compression/zstd", only(java), keepsCompressed(0x200, zstdFrame),
			"a Zstandard body keeps its bytes and its flag", "have producers use zlib"},
		{"pull/message", all, pullsAMessage,
			"a subscriber's pull returns the message, with the fields that clients need", remedyFault},
		{"pull/long-poll", all, holdsAPull,
			"a pull at a queue's end waits, and returns with the next message",
			"set longPollingEnable=true on the broker"},
		{"filter/tag", all, filtersByTag, "a pull returns only the subscribed tags", remedyFault},
		{"filter/sql", notAliONS, filtersBySQL,
			"a pull returns only what matches a SQL92 expression", "set enablePropertyFilter=true on the broker"},
		{"offset/commit", all, savesOffsets, "a group's committed offset is read back", remedyFault},
		{"offset/bounds", all, tellsBounds, "a queue's first and last offsets enclose its messages", remedyFault},
		{"offset/by-time", all, searchesByTime, "a search by time finds the message stored then", remedyFault},
		{"group/members", all, listsMembers,
			"the list of a group's members follows arrivals and departures", remedyFault},
		{"group/rebalance", notAliONS, sendsRebalanceNotices,
			"members get a notice when another arrives or leaves",
			"set notifyConsumerIdsChangedEnable=true, on the broker and the group; " +
				"without it, consumers overlap or idle for up to 20 s"},
		{"group/locks", notAliONS, locksQueues,
			"a queue is locked by one consumer at a time", "do not rely on orderly consumers here"},
		{"retry/redelivery", all, retries,
			"a failed message comes again, counted, and not before its level has passed",
			"check that the group has one retry queue, and that --levels is the broker's table"},
		{"retry/dead-letter", all, buriesDeadLetters,
			"a message with no retries left goes to the dead-letter topic", remedyFault},
		{"transaction/commit", notAliONS, commits,
			"a half message is delivered after its commit, and not before", remedyTransactions},
		{"transaction/rollback", notAliONS, rollsBack,
			"a half message that is rolled back is not delivered", remedyTransactions},
		{"transaction/check-back", notAliONS, checksBack,
			"a producer is asked about an undecided transaction, and its answer counts",
			"keep transactionCheckInterval at 60 s or less, or raise --timeout; " +
				"a proxy must pass the broker's requests on"},
		{"delay/start-deliver-time", all, honours(compat.PropertyStartDeliverTime),
			"`__STARTDELIVERTIME` holds a message until that time", remedyProxy},
		{"delay/level", only(aliONS, java, golang), honoursLevels,
			"`DELAY` holds a message for its level's duration", remedyProxy},
		{"delay/timer-deliver-ms", apache, honours(compat.PropertyDeliverAt),
			"`TIMER_DELIVER_MS` holds a message until that time", remedyTimer},
		{"delay/timer-delay-ms", apache, honours(compat.PropertyDelayMillis),
			"`TIMER_DELAY_MS` holds a message for that long", remedyTimer},
		{"delay/timer-delay-sec", apache, honours(compat.PropertyDelaySeconds),
			"`TIMER_DELAY_SEC` holds a message for that long", remedyTimer},
		{"delay/past", all, deliversPastTimes, "a time in the past means now", remedyProxy},
		{"delay/long", javas, holdsLongDelays,
			"a delay of 30 days is accepted and held", remedyProxy + "; on tminus, raise --max-delay"},
		{"delay/overflow", only(java), refusesOverflow,
			"a delay too long for 64 bits of milliseconds is refused or held", remedyProxy},
		{"delay/malformed", all, refusesMalformedDelays, "a delay that is not a number is refused", remedyProxy},
		{"delay/in-batch", apache, delaysInABatch, "a delay in a batch is honoured", remedyProxy},
		{"delay/in-transaction", notAliONS, delaysInATransaction,
			"a delay on a transactional message is honoured", remedyProxy},
		{"delay/named", all, keepsNamedTimers, "a named timer can be replaced and cancelled", remedyProxy},
		{"recall/in-time", only(java), recalls, "a delayed message that is recalled is not delivered", remedyRecall},
		{"recall/too-late", only(java), refusesLateRecalls,
			"the recall of a delivered message is refused", remedyRecall},
		{"ons/instance", only(ons, aliONS), keepsInstancePrefixes,
			"a topic with an instance id in front comes back under that name", remedyProxy},
		{"ons/newer-header", only(ons188), toleratesNewerHeaders,
			"1.8.8's extra header key, and its property that may be empty, are accepted", remedyFault},
		{"ons/pull-consumer", only(ons188), servesLitePulls, "1.8.8's `PullConsumer` gets messages", remedyProxy},
		{"ons/transaction-id", only(ons), namesTransactions,
			"a transaction's executor sees the message's id, up to 1.8.4", remedyProxy},
		{"ons/check-back-id", only(ons), namesCheckedTransactions,
			"a transaction's checker sees the message's id, up to 1.8.4", remedyProxy},
		{"ons/check-immunity", only(ons), honoursCheckImmunity,
			"`CheckImmunityTimeInSeconds` puts off the first check-back", remedyProxy},
		{"ons/new-topic", only(aliONS), routesNewTopics,
			"a topic that does not exist yet gets a route", "create each topic before it is used, or " + remedyProxy},
		{"ons/new-group", only(aliONS), routesNewRetryTopics,
			"a new group's retry topic has a route", "listen for the client's `error` events, or " + remedyProxy},
		{"go-client/send", only(golang), goClientSends,
			"rocketmq-client-go itself sends singly, in a batch and asynchronously", remedyGoClient},
		{"go-client/consume", only(golang), goClientConsumes,
			"its push consumer gets a compressed message", remedyGoClient},
		{"go-client/transaction", only(golang), goClientCommits, "its transactional producer commits", remedyGoClient},
		{"go-client/delay", only(golang), goClientDelays,
			"its send with `__STARTDELIVERTIME` is held until that time", remedyProxy},
	}
}

const (
	remedyTransactions = "do not rely on transactions here; a hosted service needs a topic of that type"
	remedyRecall       = "if this is tminus, run it with --delay-mode exact; if not, " + remedyProxy +
		"; or use RocketMQ 5.3.2 or later with recallMessageEnable=true"
	remedyGoClient = "the other scenarios in dialect go narrow down which request is at fault"
)
