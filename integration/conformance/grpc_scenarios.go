package conformance

import "slices"

const (
	remedyGRPCFault = "Apache's proxy and tminus both do this, so look for the fault in the endpoint, or in what " +
		"stands in front of it"
	remedyGRPCProxy = "serve the clients with tminus: tminus serve --upstream NAME_SERVER --protocols remoting,grpc"
	remedyGRPCTimer = remedyGRPCProxy + "; or set timerWheelEnable=true on the broker"
)

// grpcScripts are the scenarios of apache.rocketmq.v2.
func grpcScripts() []script { return slices.Concat(sharingScripts(), consumingScripts()) }

func grpcScript(name string, play func(grpcTrial), expected, remedy string) script {
	return script{name, []*dialect{grpcV2}, overGRPC(play), expected, remedy}
}

// sharingScripts read through the run's one consumer.
func sharingScripts() []script {
	return []script{
		grpcScript("route/topic", grpcTrial.routesTheTopic,
			"the topic's route has queues to write and read, and names the types of message that they take",
			"give the topic a message.type, with mqadmin updateTopic -a; or "+remedyGRPCProxy),
		grpcScript("route/addresses", grpcTrial.addressesAnswer, "every address in the route answers",
			"reach Apache's proxy on its own port, or set useEndpointPortFromRequest=true; or "+remedyGRPCProxy),
		grpcScript("settings/producer", grpcTrial.settlesProducers,
			"a producer is told the largest body, and how to retry", remedyGRPCFault),
		grpcScript("settings/consumer", grpcTrial.settlesConsumers,
			"a push consumer is told how much to ask for, how long to wait, and how to retry", remedyGRPCFault),
		grpcScript("send/sync", grpcTrial.sendsOne, "a message arrives unchanged, with a digest", remedyGRPCFault),
		grpcScript("send/async", grpcTrial.sendsTogether,
			"sends that are in flight together each get their own reply", remedyGRPCFault),
		grpcScript("send/batch", grpcTrial.sendsABatch,
			"the messages of one call arrive as separate messages", "send the messages singly"),
		grpcScript("send/ordered", grpcTrial.storesInOrder,
			"the messages of one message group keep their queue and their order", remedyGRPCFault),
		grpcScript("send/large", grpcTrial.sendsALargeBody,
			"a body of 1 MiB arrives unchanged", "raise maxMessageSize on the broker, and on the proxy"),
		grpcScript("send/malformed", grpcTrial.refusesAnEmptyBody,
			"a message with no body is refused", remedyGRPCFault),
		grpcScript("send/new-topic", grpcTrial.createsATopic,
			"a topic that does not exist yet gets a route", "create each topic before it is used"),
		grpcScript("compression/gzip", grpcTrial.keepsGzipReadable,
			"a gzip body can be read in the encoding that its consumer is told", remedyGRPCFault),
		grpcScript("transaction/commit", grpcTrial.commits,
			"a half message is delivered after its commit, and not before", remedyTransactions),
		grpcScript("transaction/rollback", grpcTrial.rollsBack,
			"a half message that is rolled back is not delivered", remedyTransactions),
		grpcScript("transaction/check-back", grpcTrial.checksBack,
			"a producer is asked about an undecided transaction, and its answer counts",
			"keep transactionCheckInterval at 60 s or less, or raise --timeout; "+
				"Apache's proxy asks only about topics of type TRANSACTION"),
		grpcScript("delay/timestamp", grpcTrial.holdsUntilDue,
			"`delivery_timestamp` holds a message until that time", remedyGRPCTimer),
		grpcScript("delay/past", grpcTrial.deliversPastTimes, "a time in the past means now", remedyGRPCProxy),
		grpcScript("delay/long", grpcTrial.holdsLongDelays,
			"a delay of 30 days is accepted and held", remedyGRPCProxy+"; on tminus, raise --max-delay"),
		grpcScript("delay/in-transaction", grpcTrial.delaysInATransaction,
			"a delay on a transactional message is honoured", remedyGRPCProxy),
		grpcScript("delay/named", grpcTrial.keepsNamedTimers,
			"a named timer can be replaced and cancelled", remedyGRPCProxy),
		grpcScript("recall/in-time", grpcTrial.recalls,
			"a delayed message that is recalled is not delivered", remedyRecall),
		grpcScript("recall/too-late", grpcTrial.refusesLateRecalls,
			"the recall of a delivered message is refused", remedyRecall),
		grpcScript("retry/dead-letter", grpcTrial.buriesDeadLetters,
			"a message that a consumer gives up on goes to the dead-letter topic", remedyGRPCFault),
		grpcScript("receive/ack", grpcTrial.forgetsAcknowledged,
			"a message that is acknowledged does not come again", remedyGRPCFault),
		grpcScript("receive/change", grpcTrial.changesInvisibleTime,
			"a message comes again after a changed invisible time, and not before", remedyGRPCTimer),
	}
}

// consumingScripts each start a consumer of their own.
func consumingScripts() []script {
	return []script{
		grpcScript("receive/long-poll", grpcTrial.holdsAReceive,
			"a receive waits while there is nothing, and returns with the next message", remedyGRPCFault),
		grpcScript("receive/push", grpcTrial.servesPushConsumers,
			"a push consumer is assigned queues, and gets their messages", remedyGRPCFault),
		grpcScript("receive/ordered", grpcTrial.withholdsInOrder,
			"in an ordered group, a message waits until the one before it is acknowledged", remedyGRPCFault),
		grpcScript("receive/redelivery", grpcTrial.redelivers,
			"a message that is not acknowledged comes again, counted, after its invisible time", remedyGRPCTimer),
		grpcScript("filter/tag", grpcTrial.filtersByTag, "a receive returns only the subscribed tags", remedyGRPCFault),
		grpcScript("filter/sql", grpcTrial.filtersBySQL,
			"a receive returns only what matches a SQL92 expression", "set enablePropertyFilter=true on the broker"),
	}
}

// runsAlone reports whether a scenario must wait for those before it, as it needs the one group for itself.
func (g *grpcRun) runsAlone(name string) bool {
	return g.cfg.Group != "" && slices.ContainsFunc(consumingScripts(), func(s script) bool { return s.name == name })
}
