package wire

import (
	"fmt"

	"github.com/tminus-mq/tminus/codec"
)

// The request codes that package codec does not name.
const (
	GetTopicConfigs        codec.Code = 21
	GetRuntimeInfo         codec.Code = 28
	SearchOffset           codec.Code = 29
	GetMinOffset           codec.Code = 31
	GetEarliestTime        codec.Code = 32
	NotifyMembersChanged   codec.Code = 40
	GetDelayOffsets        codec.Code = 45
	PutKV                  codec.Code = 100
	GetKV                  codec.Code = 101
	DeleteKV               codec.Code = 102
	GetGroupConfigs        codec.Code = 201
	GetProducers           codec.Code = 204
	WipeWritePermission    codec.Code = 205
	GetTopicNames          codec.Code = 206
	RegisterTopic          codec.Code = 217
	GetTopicConsumers      codec.Code = 300
	GetBrokerSystemTopics  codec.Code = 305
	UpdateNameServerConfig codec.Code = 318
	PushReply              codec.Code = 326
	RestoreWritePermission codec.Code = 327
	GetTopicConfig         codec.Code = 351
	GetGroupConfig         codec.Code = 352
	AckMessage             codec.Code = 200051
	ChangeInvisibleTime    codec.Code = 200053
	WaitForMessages        codec.Code = 200054
)

// The reply codes that package codec does not name.
const (
	BadSubscription      codec.Code = 23
	NoSubscription       codec.Code = 24
	StaleSubscription    codec.Code = 25
	NoGroup              codec.Code = 26
	NoFilter             codec.Code = 27
	ConsumerOffline      codec.Code = 206
	ConsumerDidNotAnswer codec.Code = 207
	// NotLeaderForQueue is a broker's answer for a static topic's queue that it does not have.
	NotLeaderForQueue codec.Code = 501
)

// replyNames are RocketMQ's names for reply codes.
var replyNames = map[codec.Code]string{
	codec.Success:             "SUCCESS",
	codec.SystemError:         "SYSTEM_ERROR",
	codec.SystemBusy:          "SYSTEM_BUSY",
	codec.NotSupported:        "REQUEST_CODE_NOT_SUPPORTED",
	codec.FlushDiskTimeout:    "FLUSH_DISK_TIMEOUT",
	codec.SlaveNotAvailable:   "SLAVE_NOT_AVAILABLE",
	codec.FlushSlaveTimeout:   "FLUSH_SLAVE_TIMEOUT",
	codec.MessageIllegal:      "MESSAGE_ILLEGAL",
	codec.ServiceNotAvailable: "SERVICE_NOT_AVAILABLE",
	codec.NoPermission:        "NO_PERMISSION",
	codec.TopicNotExist:       "TOPIC_NOT_EXIST",
	codec.PullNotFound:        "PULL_NOT_FOUND",
	codec.PullRetry:           "PULL_RETRY_IMMEDIATELY",
	codec.PullOffsetMoved:     "PULL_OFFSET_MOVED",
	codec.QueryNotFound:       "QUERY_NOT_FOUND",
	BadSubscription:           "SUBSCRIPTION_PARSE_FAILED",
	NoSubscription:            "SUBSCRIPTION_NOT_EXIST",
	StaleSubscription:         "SUBSCRIPTION_NOT_LATEST",
	NoGroup:                   "SUBSCRIPTION_GROUP_NOT_EXIST",
	NoFilter:                  "FILTER_DATA_NOT_EXIST",
	codec.InvalidParameter:    "INVALID_PARAMETER",
	ConsumerOffline:           "CONSUMER_NOT_ONLINE",
	ConsumerDidNotAnswer:      "CONSUME_MSG_TIMEOUT",
	NotLeaderForQueue:         "NOT_LEADER_FOR_QUEUE",
	codec.IllegalOperation:    "ILLEGAL_OPERATION",
	codec.GoAway:              "GO_AWAY",
}

// CodeName returns RocketMQ's name for a reply code, or "".
func CodeName(code codec.Code) string { return replyNames[code] }

// DescribeCode returns a reply code as people read it, such as "code 13 (MESSAGE_ILLEGAL)".
func DescribeCode(code codec.Code) string {
	if name := CodeName(code); name != "" {
		return fmt.Sprintf("code %d (%s)", code, name)
	}
	return fmt.Sprintf("code %d", code)
}
