package wire

import (
	"slices"
	"strings"
)

// The properties that carry fields of other protocols.
const (
	PropertyShardingKey  = "__SHARDINGKEY"
	PropertyBornHost     = "__BORNHOST"
	PropertyTraceContext = "TRACE_CONTEXT"
	// PropertyRetryTopic is where a retry or a dead letter came from.
	PropertyRetryTopic = "RETRY_TOPIC"
)

// systemProperties is sorted.
var systemProperties = []string{
	"1ST_POP_TIME", "ARRIVE_TIME", "BORN_TIMESTAMP", "BUYER_ID", "CLUSTER", "CONSUME_START_TIME", "CORRECTION_FLAG",
	"CORRELATION_ID", "DELAY", "DUP_INFO", "EXTEND_UNIQ_INFO", "INNER_MULTI_QUEUE_OFFSET", "INSTANCE_ID", "KEYS",
	"MAX_OFFSET", "MAX_RECONSUME_TIMES", "MIN_OFFSET", "MQ2_FLAG", "MSG_REGION", "MSG_TYPE", "ORIGIN_MESSAGE_ID",
	"PGROUP", "POP_CK", "POP_CK_OFFSET", "PUSH_REPLY_TIME", "REAL_QID", "REAL_TOPIC", "RECONSUME_TIME",
	"REPLY_TO_CLIENT", "RETRY_TOPIC", "TAGS", "TRACE_ON", "TRANSFER_FLAG", "TRAN_MSG", "TRAN_PREPARED_QUEUE_OFFSET",
	"TTL", "UNIQ_KEY", "WAIT", "__BORNHOST", "__CRC32#",
}

// IsSystemProperty reports whether RocketMQ keeps a name to itself. Protocols that set users' properties
// apart neither take nor show those.
func IsSystemProperty(name string) bool {
	_, found := slices.BinarySearch(systemProperties, name)
	return found || strings.HasPrefix(name, "TIMER_") || strings.HasPrefix(name, "DLQ_ORIGIN_")
}
