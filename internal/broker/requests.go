package broker

import (
	"cmp"

	"github.com/tminus-mq/tminus/codec"
)

// A handler answers its request, now or later, or returns the error to answer
// with. The request's body is valid only until it returns.
type handler func(*request) error

// newHandlers returns every request that the broker serves, with Apache's name for it.
func (b *Broker) newHandlers() map[codec.Code]handler {
	return map[codec.Code]handler{
		// Producers.
		10:  b.send,           // SEND_MESSAGE
		310: b.send,           // SEND_MESSAGE_V2
		320: b.send,           // SEND_BATCH_MESSAGE
		324: b.sendReply,      // SEND_REPLY_MESSAGE
		325: b.sendReply,      // SEND_REPLY_MESSAGE_V2
		37:  b.endTransaction, // END_TRANSACTION

		// Consumers.
		11:  b.pull,         // PULL_MESSAGE
		361: b.pull,         // LITE_PULL_MESSAGE
		14:  b.queryOffset,  // QUERY_CONSUMER_OFFSET
		15:  b.updateOffset, // UPDATE_CONSUMER_OFFSET
		29:  b.searchOffset, // SEARCH_OFFSET_BY_TIMESTAMP
		30:  b.maxOffset,    // GET_MAX_OFFSET
		31:  b.minOffset,    // GET_MIN_OFFSET
		32:  b.earliestTime, // GET_EARLIEST_MSG_STORETIME
		36:  b.sendBack,     // CONSUMER_SEND_MSG_BACK
		38:  b.consumerIDs,  // GET_CONSUMER_LIST_BY_GROUP
		41:  b.lockQueues,   // LOCK_BATCH_MQ
		42:  b.unlockQueues, // UNLOCK_BATCH_MQ
		46:  b.checkFilter,  // CHECK_CLIENT_CONFIG

		// Any client.
		12: large(b.queryMessages), // QUERY_MESSAGE
		33: large(b.viewMessage),   // VIEW_MESSAGE_BY_ID
		34: b.heartbeat,            // HEART_BEAT
		35: b.unregister,           // UNREGISTER_CLIENT

		// The name server.
		100: b.putOrderConf,    // PUT_KV_CONFIG
		101: b.getOrderConf,    // GET_KV_CONFIG
		102: b.deleteOrderConf, // DELETE_KV_CONFIG
		105: b.route,           // GET_ROUTEINFO_BY_TOPIC
		106: b.clusterInfo,     // GET_BROKER_CLUSTER_INFO
		206: b.topicNames,      // GET_ALL_TOPIC_LIST_FROM_NAMESERVER
		216: b.deleteTopic,     // DELETE_TOPIC_IN_NAMESRV
		224: b.clusterTopics,   // GET_TOPICS_BY_CLUSTER
		304: b.systemTopics,    // GET_SYSTEM_TOPIC_LIST_FROM_NS

		// Administration.
		17:  b.updateTopic,         // UPDATE_AND_CREATE_TOPIC
		18:  b.updateTopics,        // UPDATE_AND_CREATE_TOPIC_LIST
		21:  b.topicConfigs,        // GET_ALL_TOPIC_CONFIG
		25:  b.updateSettings,      // UPDATE_BROKER_CONFIG
		45:  b.delayOffsets,        // GET_ALL_DELAY_OFFSET
		26:  b.settings,            // GET_BROKER_CONFIG
		28:  b.runtimeInfo,         // GET_BROKER_RUNTIME_INFO
		200: b.updateGroup,         // UPDATE_AND_CREATE_SUBSCRIPTIONGROUP
		201: b.groupConfigs,        // GET_ALL_SUBSCRIPTIONGROUP_CONFIG
		202: b.topicStatus,         // GET_TOPIC_STATS_INFO
		203: b.consumerConnections, // GET_CONSUMER_CONNECTION_LIST
		204: b.producerConnections, // GET_PRODUCER_CONNECTION_LIST
		207: b.deleteGroup,         // DELETE_SUBSCRIPTIONGROUP
		208: b.consumerProgress,    // GET_CONSUME_STATS
		215: b.deleteTopic,         // DELETE_TOPIC_IN_BROKER
		222: b.resetOffsets,        // INVOKE_BROKER_TO_RESET_OFFSET
		225: b.updateGroups,        // UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST
		300: b.topicConsumers,      // QUERY_TOPIC_CONSUME_BY_WHO
		305: b.builtInTopics,       // GET_SYSTEM_TOPIC_LIST_FROM_BROKER
		306: b.cleanQueues,         // CLEAN_EXPIRED_CONSUMEQUEUE
		307: b.relayToConsumer,     // GET_CONSUMER_RUNNING_INFO
		309: b.consumeDirectly,     // CONSUME_MESSAGE_DIRECTLY
		315: b.flowStats,           // VIEW_BROKER_STATS_DATA
		316: b.cleanQueues,         // CLEAN_UNUSED_TOPIC
		317: b.allProgress,         // GET_BROKER_CONSUME_STATS
		328: b.allProducers,        // GET_ALL_PRODUCER_INFO
		329: b.dropExpired,         // DELETE_EXPIRED_COMMITLOG
		351: b.topicConfig,         // GET_TOPIC_CONFIG
		352: b.groupConfig,         // GET_SUBSCRIPTIONGROUP_CONFIG
	}
}

func (b *Broker) dispatch(r *request) {
	serve, ok := b.handlers[r.Code]
	if !ok {
		r.fail(refuse(codec.NotSupported, "request type %d not supported by the embedded broker of tminus", r.Code))
	} else if err := serve(r); err != nil {
		r.fail(cmp.Or(r.err, err))
	}
}
