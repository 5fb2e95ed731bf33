package wire

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

// The header fields that many requests have.
const (
	FieldTopic         = "topic"
	FieldConsumerGroup = "consumerGroup"
	FieldProducerGroup = "producerGroup"
	FieldBroker        = "bname"
)

// MaxNameLength is the longest name that a broker takes.
const MaxNameLength = 255

// Short returns a copy of a client's text that is safe to keep. It has at most [MaxNameLength] bytes,
// and does not keep the rest of its header in memory.
func Short(s string) string { return strings.Clone(s[:min(len(s), MaxNameLength)]) }

// Queue is one queue of a topic. Bridges' checkpoints store it as this JSON.
type Queue struct {
	Topic  string `json:"topic"`
	Broker string `json:"broker"`
	ID     int32  `json:"queue"`
}

func (q Queue) String() string { return fmt.Sprintf("%s/%s/%d", q.Topic, q.Broker, q.ID) }

// CompareQueues orders queues as clients list them.
func CompareQueues(a, b Queue) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.ID, b.ID))
}

// Field returns a header field.
func Field(name, value string) codec.Pair { return codec.Pair{Name: name, Value: value} }

// AboutTopic returns a request that names a topic, such as one for its route.
func AboutTopic(code codec.Code, topic string, more ...codec.Pair) *codec.Command {
	return codec.NewRequest(code, append(more, Field(FieldTopic, topic))...)
}

// AboutQueue returns a request that names a queue, such as one for its first or its next offset.
func AboutQueue(code codec.Code, q Queue, more ...codec.Pair) *codec.Command {
	return AboutTopic(code, q.Topic, append(more, codec.Int("queueId", q.ID), Field(FieldBroker, q.Broker))...)
}

// ListMembers asks which consumers of a group are connected to a broker. The reply's body is [Members].
func ListMembers(group, broker string) *codec.Command {
	return codec.NewRequest(codec.GetConsumerList, Field(FieldConsumerGroup, group), Field(FieldBroker, broker))
}

// QueryOffset asks where a group would go on in a queue.
func QueryOffset(group string, q Queue) *codec.Command {
	return AboutQueue(codec.QueryConsumerOffset, q, Field(FieldConsumerGroup, group))
}

// UpdateOffset sets that.
func UpdateOffset(group string, q Queue, offset int64) *codec.Command {
	return AboutQueue(codec.UpdateConsumerOffset, q,
		Field(FieldConsumerGroup, group), codec.Int("commitOffset", offset))
}

// DeadLetter asks a broker to copy one of its records to a group's dead-letter topic.
func DeadLetter(group, broker string, record *codec.Record) *codec.Command {
	return codec.NewRequest(codec.SendMessageBack,
		Field("group", group), codec.Int("offset", record.LogOffset), codec.Int("delayLevel", -1),
		Field("originMsgId", record.Properties.Get(codec.PropertyUniqueKey)), Field("originTopic", record.Topic),
		Field("unitMode", "false"), codec.Int("maxReconsumeTimes", 0), Field(FieldBroker, broker))
}

// FieldEveryProtocol in [ListMembers] makes tminus list its gRPC and HTTP consumers too. Brokers ignore it.
const FieldEveryProtocol = "everyProtocol"

// FieldUnlisted in the embedded broker's reply to [GetDelayOffsets] counts the delays that no pull can read.
const FieldUnlisted = "unlisted"

// Members is the client ids of a group's consumers.
type Members struct {
	IDs []string `json:"consumerIdList"`
}

// CreateTopic makes a topic that can be read and written, as an administrator would.
func CreateTopic(topic, template string, queues int32) *codec.Command {
	return AboutTopic(codec.CreateTopic, topic,
		Field("defaultTopic", template), codec.Int("readQueueNums", queues), codec.Int("writeQueueNums", queues),
		codec.Int("perm", codec.PermRead|codec.PermWrite), Field("topicFilterType", "SINGLE_TAG"),
		Field("topicSysFlag", "0"), Field("order", "false"))
}

// Probe turns a send into one to a queue that cannot exist, which stores nothing. The broker checks
// permission and creates the topic before it looks at the queue, so [SaysNoSuchQueue] is a yes.
func Probe(send codec.Send) *codec.Command {
	send.Queue = math.MaxInt32
	send.BornTime = time.Now().UnixMilli()
	send.Body = []byte("probe")
	return send.Command()
}

// NoSuchQueue starts a broker's remark on a send to a queue that the topic does not have. The code
// that comes with it differs between releases.
const NoSuchQueue = "request queueId["

// SaysNoSuchQueue reports whether a remark has [NoSuchQueue].
func SaysNoSuchQueue(remark string) bool { return strings.Contains(remark, NoSuchQueue) }
