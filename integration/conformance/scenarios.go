package conformance

import (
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

// Scenarios lists those that a [Config.Pattern] selects. It is an error if one of its choices selects none.
func Scenarios(pattern string) ([]Scenario, error) {
	plays, err := selectPlays(pattern)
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
	slow             bool
}

// A play is a script in one dialect.
type play struct {
	script
	dialect *dialect
}

func (p play) describe() Scenario { return Scenario{p.name, p.dialect.name, p.expected, p.slow} }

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
	const quick, slow = false, true
	return []script{
		{
			"route/topic", all, routesTheTopic, "the topic's route has a master with queues to write and read",
			remedyFault, quick,
		},
		{
			"route/addresses", only(java), addressesAnswer, "every address in the route answers, slaves included",
			remedyAddresses, quick,
		},
		{"header/json", all, readsHeaders(codec.JSON),
			"JSON headers are understood as this client writes them, and answered in a form that it reads",
			"leave rocketmq.serialize.type at JSON on name servers and brokers", quick},
		{
			"header/binary", javas, readsHeaders(codec.Binary), "binary headers are understood",
			"leave rocketmq.serialize.type at JSON in clients", quick,
		},

		{
			"send/sync", all, sendsSynchronously, "a message arrives unchanged, at the place that the reply names",
			remedyFault, quick,
		},
		{
			"send/async", notAliONS, sendsAsynchronously, "sends that are in flight together each get their own reply",
			remedyFault, quick,
		},
		{"send/one-way", notAliONS, sendsOneWay, "a send that waits for no reply is delivered", remedyFault, quick},
		{
			"send/batch", apache, sendsABatch, "a batch arrives as separate messages, in order",
			"send the messages singly", quick,
		},
		{
			"send/ordered", all, keepsOrder, "messages with one sharding key keep their queue and their order",
			remedyFault, quick,
		},
		{
			"send/large", only(java), sendsALargeBody, "a body of 1 MiB arrives unchanged",
			"raise maxMessageSize on the broker, and the limits of any proxy", quick,
		},
		{
			"send/new-topic", notAliONS, createsATopic, "a first send creates its topic",
			"create each topic before it is used", quick,
		},
		{
			"compression/zlib", all, keepsCompressed(0, zlibStream), "a zlib body keeps its bytes and its flag",
			remedyFault, quick,
		},
		{
			"compression/lz4", only(java), keepsCompressed(0x100, lz4Frame), "an LZ4 body keeps its bytes and its flag",
			"have producers use zlib", quick,
		},
		{
			"compression/zstd", only(java), keepsCompressed(0x200, zstdFrame),
			"a Zstandard body keeps its bytes and its flag", "have producers use zlib", quick,
		},

		{
			"pull/message", all, pullsAMessage,
			"a subscriber's pull returns the message, with the fields that clients need", remedyFault, quick,
		},
		{
			"pull/long-poll", all, holdsAPull, "a pull at a queue's end waits, and returns with the next message",
			"set longPollingEnable=true on the broker", quick,
		},
		{"filter/tag", all, filtersByTag, "a pull returns only the subscribed tags", remedyFault, quick},
		{
			"filter/sql", notAliONS, filtersBySQL, "a pull returns only what matches a SQL92 expression",
			"set enablePropertyFilter=true on the broker", quick,
		},
		{"offset/commit", all, savesOffsets, "a group's committed offset is read back", remedyFault, quick},
		{
			"offset/bounds", all, tellsBounds, "a queue's first and last offsets enclose its messages", remedyFault,
			quick,
		},
		{"offset/by-time", all, searchesByTime, "a search by time finds the message stored then", remedyFault, quick},
		{
			"group/members", all, listsMembers, "the list of a group's members follows arrivals and departures",
			remedyFault, quick,
		},
		{"group/rebalance", notAliONS, sendsRebalanceNotices, "members get a notice when another arrives or leaves",
			"set notifyConsumerIdsChangedEnable=true, on the broker and the group; " +
				"without it, consumers overlap or idle for up to 20 s", quick},
		{
			"group/locks", notAliONS, locksQueues, "a queue is locked by one consumer at a time",
			"do not rely on orderly consumers here", quick,
		},
		{"retry/redelivery", all, retries, "a failed message comes again, counted, and not before its level has passed",
			"check that the group has one retry queue, and that --levels is the broker's table", quick},
		{
			"retry/dead-letter", all, buriesDeadLetters, "a message with no retries left goes to the dead-letter topic",
			remedyFault, quick,
		},

		{
			"transaction/commit", notAliONS, commits, "a half message is delivered after its commit, and not before",
			remedyTransactions, quick,
		},
		{
			"transaction/rollback", notAliONS, rollsBack, "a half message that is rolled back is not delivered",
			remedyTransactions, quick,
		},
		{"transaction/check-back", notAliONS, checksBack,
			"a producer is asked about an undecided transaction, and its answer counts",
			"keep transactionCheckInterval at 60 s or less, or raise --timeout; " +
				"a proxy must pass the broker's requests on", slow},

		{
			"delay/start-deliver-time", all, honours(compat.PropertyStartDeliverTime),
			"`__STARTDELIVERTIME` holds a message until that time", remedyProxy, quick,
		},
		{
			"delay/level", only(aliONS, java, golang), honoursLevels,
			"`DELAY` holds a message for its level's duration", remedyProxy, quick,
		},
		{
			"delay/timer-deliver-ms", apache, honours(compat.PropertyDeliverAt),
			"`TIMER_DELIVER_MS` holds a message until that time", remedyTimer, quick,
		},
		{
			"delay/timer-delay-ms", apache, honours(compat.PropertyDelayMillis),
			"`TIMER_DELAY_MS` holds a message for that long", remedyTimer, quick,
		},
		{
			"delay/timer-delay-sec", apache, honours(compat.PropertyDelaySeconds),
			"`TIMER_DELAY_SEC` holds a message for that long", remedyTimer, quick,
		},
		{"delay/past", all, deliversPastTimes, "a time in the past means now", remedyProxy, quick},
		{
			"delay/long", javas, holdsLongDelays, "a delay of 30 days is accepted and held",
			remedyProxy + "; on tminus, raise --max-delay", quick,
		},
		{
			"delay/overflow", only(java), refusesOverflow,
			"a delay too long for 64 bits of milliseconds is refused or held", remedyProxy, quick,
		},
		{"delay/malformed", all, refusesMalformedDelays, "a delay that is not a number is refused", remedyProxy, quick},
		{
			"delay/in-batch", apache, refusesOrDelaysABatch, "a delay in a batch is refused or honoured",
			"send delayed messages singly; tminus refuses such a batch", quick,
		},
		{"delay/in-transaction", notAliONS, refusesOrDelaysATransaction,
			"a delay on a transactional message is refused or honoured",
			"send the delayed message after the commit; tminus refuses the combination", quick},
		{
			"recall/in-time", only(java), recalls, "a delayed message that is recalled is not delivered", remedyRecall,
			quick,
		},
		{
			"recall/too-late", only(java), refusesLateRecalls, "the recall of a delivered message is refused",
			remedyRecall, quick,
		},

		{
			"ons/instance", only(ons, aliONS), keepsInstancePrefixes,
			"a topic with an instance id in front comes back under that name", remedyProxy, quick,
		},
		{
			"ons/newer-header", only(ons188), toleratesNewerHeaders,
			"1.8.8's extra header key, and its property that may be empty, are accepted", remedyFault, quick,
		},
		{
			"ons/pull-consumer", only(ons188), servesLitePulls, "1.8.8's `PullConsumer` gets messages", remedyProxy,
			quick,
		},
		{
			"ons/transaction-id", only(ons), namesTransactions,
			"a transaction's executor sees the message's id, up to 1.8.4", remedyProxy, quick,
		},
		{
			"ons/check-back-id", only(ons), namesCheckedTransactions,
			"a transaction's checker sees the message's id, up to 1.8.4", remedyProxy, slow,
		},
		{
			"ons/check-immunity", only(ons), honoursCheckImmunity,
			"`CheckImmunityTimeInSeconds` puts off the first check-back", remedyProxy, slow,
		},
		{
			"ons/new-topic", only(aliONS), routesNewTopics, "a topic that does not exist yet gets a route",
			"create each topic before it is used, or " + remedyProxy, quick,
		},
		{
			"ons/new-group", only(aliONS), routesNewRetryTopics, "a new group's retry topic has a route",
			"listen for the client's `error` events, or " + remedyProxy, quick,
		},

		{
			"go-client/send", only(golang), goClientSends,
			"rocketmq-client-go itself sends singly, in a batch and asynchronously", remedyGoClient, quick,
		},
		{
			"go-client/consume", only(golang), goClientConsumes, "its push consumer gets a compressed message",
			remedyGoClient, quick,
		},
		{
			"go-client/transaction", only(golang), goClientCommits, "its transactional producer commits",
			remedyGoClient, quick,
		},
		{
			"go-client/delay", only(golang), goClientDelays,
			"its send with `__STARTDELIVERTIME` is held until that time", remedyProxy, quick,
		},
	}
}

const (
	remedyTransactions = "do not rely on transactions here; a hosted service needs a topic of that type"
	remedyRecall       = "if this is tminus, run it with --delay-mode exact; if not, " + remedyProxy +
		"; or use RocketMQ 5.3.2 or later with recallMessageEnable=true"
	remedyGoClient = "the other scenarios in dialect go narrow down which request is at fault"
)
