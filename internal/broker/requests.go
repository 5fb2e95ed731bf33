package broker

import "github.com/tminus-mq/tminus/codec"

// A handler answers its request, now or later, or returns the error to answer
// with. The request's body is valid only until it returns.
type handler func(*Broker, *request) error

// handlers is every request that the broker serves, with Apache's name for it.
var handlers = map[codec.Code]handler{
	// Producers.
	10:  (*Broker).send,           // SEND_MESSAGE
	310: (*Broker).send,           // SEND_MESSAGE_V2
	320: (*Broker).send,           // SEND_BATCH_MESSAGE
	324: (*Broker).sendReply,      // SEND_REPLY_MESSAGE
	325: (*Broker).sendReply,      // SEND_REPLY_MESSAGE_V2
	37:  (*Broker).endTransaction, // END_TRANSACTION

	// Consumers.
	11:  (*Broker).pull,         // PULL_MESSAGE
	361: (*Broker).pull,         // LITE_PULL_MESSAGE
	14:  (*Broker).queryOffset,  // QUERY_CONSUMER_OFFSET
	15:  (*Broker).updateOffset, // UPDATE_CONSUMER_OFFSET
	29:  (*Broker).searchOffset, // SEARCH_OFFSET_BY_TIMESTAMP
	30:  (*Broker).maxOffset,    // GET_MAX_OFFSET
	31:  (*Broker).minOffset,    // GET_MIN_OFFSET
	32:  (*Broker).earliestTime, // GET_EARLIEST_MSG_STORETIME
	36:  (*Broker).sendBack,     // CONSUMER_SEND_MSG_BACK
	38:  (*Broker).consumerIDs,  // GET_CONSUMER_LIST_BY_GROUP
	41:  (*Broker).lockQueues,   // LOCK_BATCH_MQ
	42:  (*Broker).unlockQueues, // UNLOCK_BATCH_MQ
	46:  (*Broker).checkFilter,  // CHECK_CLIENT_CONFIG

	// Any client.
	12: large((*Broker).queryMessages), // QUERY_MESSAGE
	33: large((*Broker).viewMessage),   // VIEW_MESSAGE_BY_ID
	34: (*Broker).heartbeat,            // HEART_BEAT
	35: (*Broker).unregister,           // UNREGISTER_CLIENT

	// The name server.
	100: (*Broker).putOrderConf,    // PUT_KV_CONFIG
	101: (*Broker).getOrderConf,    // GET_KV_CONFIG
	102: (*Broker).deleteOrderConf, // DELETE_KV_CONFIG
	105: (*Broker).route,           // GET_ROUTEINFO_BY_TOPIC
	106: (*Broker).clusterInfo,     // GET_BROKER_CLUSTER_INFO
	206: (*Broker).topicNames,      // GET_ALL_TOPIC_LIST_FROM_NAMESERVER
	216: (*Broker).deleteTopic,     // DELETE_TOPIC_IN_NAMESRV
	224: (*Broker).clusterTopics,   // GET_TOPICS_BY_CLUSTER
	304: (*Broker).systemTopics,    // GET_SYSTEM_TOPIC_LIST_FROM_NS

	// Administration.
	17:  (*Broker).updateTopic,         // UPDATE_AND_CREATE_TOPIC
	18:  (*Broker).updateTopics,        // UPDATE_AND_CREATE_TOPIC_LIST
	21:  (*Broker).topicConfigs,        // GET_ALL_TOPIC_CONFIG
	25:  (*Broker).updateSettings,      // UPDATE_BROKER_CONFIG
	26:  (*Broker).settings,            // GET_BROKER_CONFIG
	28:  (*Broker).runtimeInfo,         // GET_BROKER_RUNTIME_INFO
	200: (*Broker).updateGroup,         // UPDATE_AND_CREATE_SUBSCRIPTIONGROUP
	201: (*Broker).groupConfigs,        // GET_ALL_SUBSCRIPTIONGROUP_CONFIG
	202: (*Broker).topicStatus,         // GET_TOPIC_STATS_INFO
	203: (*Broker).consumerConnections, // GET_CONSUMER_CONNECTION_LIST
	204: (*Broker).producerConnections, // GET_PRODUCER_CONNECTION_LIST
	207: (*Broker).deleteGroup,         // DELETE_SUBSCRIPTIONGROUP
	208: (*Broker).consumerProgress,    // GET_CONSUME_STATS
	215: (*Broker).deleteTopic,         // DELETE_TOPIC_IN_BROKER
	222: (*Broker).resetOffsets,        // INVOKE_BROKER_TO_RESET_OFFSET
	225: (*Broker).updateGroups,        // UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST
	300: (*Broker).topicConsumers,      // QUERY_TOPIC_CONSUME_BY_WHO
	305: (*Broker).builtInTopics,       // GET_SYSTEM_TOPIC_LIST_FROM_BROKER
	306: (*Broker).cleanQueues,         // CLEAN_EXPIRED_CONSUMEQUEUE
	307: (*Broker).relayToConsumer,     // GET_CONSUMER_RUNNING_INFO
	309: (*Broker).consumeDirectly,     // CONSUME_MESSAGE_DIRECTLY
	315: (*Broker).flowStats,           // VIEW_BROKER_STATS_DATA
	316: (*Broker).cleanQueues,         // CLEAN_UNUSED_TOPIC
	317: (*Broker).allProgress,         // GET_BROKER_CONSUME_STATS
	328: (*Broker).allProducers,        // GET_ALL_PRODUCER_INFO
	329: (*Broker).dropExpired,         // DELETE_EXPIRED_COMMITLOG
	351: (*Broker).topicConfig,         // GET_TOPIC_CONFIG
	352: (*Broker).groupConfig,         // GET_SUBSCRIPTIONGROUP_CONFIG
}

func (b *Broker) dispatch(r *request) {
	serve, ok := handlers[r.Code]
	if !ok {
		r.fail(refuse(codec.NotSupported, "request type %d not supported by the embedded broker of tminus", r.Code))
	} else if err := serve(b, r); err != nil {
		r.fail(err)
	}
}
