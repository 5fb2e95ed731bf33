package wire

import "github.com/tminus-mq/tminus/codec"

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
