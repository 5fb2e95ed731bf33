package codec

// Code is a request's code, or a reply's status. The two ranges overlap, so
// [Head.IsReply] decides which one a frame holds.
type Code int32

// Request codes.
const (
	SendMessage          Code = 10
	PullMessage          Code = 11
	QueryMessage         Code = 12
	QueryConsumerOffset  Code = 14
	UpdateConsumerOffset Code = 15
	CreateTopic          Code = 17
	GetBrokerConfig      Code = 26
	GetMaxOffset         Code = 30
	ViewMessage          Code = 33
	Heartbeat            Code = 34
	UnregisterClient     Code = 35
	SendMessageBack      Code = 36
	EndTransaction       Code = 37
	GetConsumerList      Code = 38
	CheckTransaction     Code = 39
	LockQueues           Code = 41
	UnlockQueues         Code = 42
	CheckFilter          Code = 46
	GetRoute             Code = 105
	GetClusterInfo       Code = 106
	UpdateGroup          Code = 200
	GetTopicStats        Code = 202
	GetConsumers         Code = 203
	GetConsumeStats      Code = 208
	DeleteTopic          Code = 215
	DeleteTopicRoute     Code = 216
	ResetClientOffsets   Code = 220
	ResetOffsets         Code = 222
	GetSystemTopics      Code = 304
	ConsumeDirectly      Code = 309
	SendMessageV2        Code = 310
	SendBatch            Code = 320
	SendReply            Code = 324
	SendReplyV2          Code = 325
	LitePullMessage      Code = 361
	RecallMessage        Code = 370
	QueryAssignment      Code = 400
	PopMessage           Code = 200050
	PeekMessage          Code = 200052
	AckBatch             Code = 200151
)

// Reply codes.
const (
	Success             Code = 0
	SystemError         Code = 1
	SystemBusy          Code = 2
	NotSupported        Code = 3
	FlushDiskTimeout    Code = 10
	SlaveNotAvailable   Code = 11
	FlushSlaveTimeout   Code = 12
	MessageIllegal      Code = 13
	ServiceNotAvailable Code = 14
	NoPermission        Code = 16
	TopicNotExist       Code = 17
	PullNotFound        Code = 19
	PullRetry           Code = 20
	PullOffsetMoved     Code = 21
	QueryNotFound       Code = 22
	InvalidParameter    Code = 29
	IllegalOperation    Code = 604
	GoAway              Code = 1500
)

// IsSend reports whether a request with this code stores messages in a topic.
// The answers of request-reply (324, 325) go to a client instead, and do not count.
func (c Code) IsSend() bool {
	return c == SendMessage || c == SendMessageV2 || c == SendBatch
}

// IsStored reports whether a send answered with this code is in the broker's
// log. Codes 10 to 12 only say that a flush or a replica was slow.
func (c Code) IsStored() bool {
	return c == Success || c == FlushDiskTimeout || c == SlaveNotAvailable || c == FlushSlaveTimeout
}
