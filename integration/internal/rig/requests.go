//go:build integration

package rig

import (
	"fmt"

	"github.com/tminus-mq/tminus/codec"
)

// Pair returns a header field or a message property.
func Pair(name, value string) codec.Pair { return codec.Pair{Name: name, Value: value} }

// NewSend returns a send as a Java producer would fill it in. key becomes the
// message's key, its UNIQ_KEY and its body.
func NewSend(topic string, queue int, key string, properties ...codec.Pair) *codec.Send {
	return &codec.Send{
		Group: "GID_raw", Topic: topic, Template: "TBW102", TemplateQueues: QueuesPerBroker,
		Queue: int32(queue), BornTime: int64(Now()), Body: []byte(key),
		Properties: append(codec.Pairs{Pair(codec.PropertyKeys, key), Pair(codec.PropertyUniqueKey, key)},
			properties...),
	}
}

// QueueRequest returns a request about one queue, from a consumer group.
func QueueRequest(code codec.Code, group, topic string, queue int, fields ...codec.Pair) *codec.Command {
	return codec.NewRequest(code, append(codec.Pairs{
		Pair("consumerGroup", group), Pair("topic", topic), codec.Int("queueId", queue),
	}, fields...)...)
}

// PullRequest returns a pull of every tag that needs no heartbeat and does not wait.
func PullRequest(topic string, queue int, offset int64) *codec.Command {
	const hasSubscription = 4
	return QueueRequest(codec.PullMessage, "GID_raw", topic, queue,
		codec.Int("queueOffset", offset), Pair("maxMsgNums", "32"), codec.Int("sysFlag", hasSubscription),
		Pair("commitOffset", "0"), Pair("suspendTimeoutMillis", "0"),
		Pair("subscription", "*"), Pair("subVersion", "0"), Pair("expressionType", "TAG"))
}

func groupUpdateRequest(group string, retries int) *codec.Command {
	const updateSubscriptionGroup = 200
	req := codec.NewRequest(updateSubscriptionGroup)
	req.Body = fmt.Appendf(nil, `{"groupName":%q,"retryMaxTimes":%d}`, group, retries)
	return req
}

func createTopicRequest(topic string, queues int) *codec.Command {
	return codec.NewRequest(codec.CreateTopic,
		Pair("topic", topic), Pair("defaultTopic", "TBW102"),
		codec.Int("readQueueNums", queues), codec.Int("writeQueueNums", queues),
		codec.Int("perm", codec.PermRead|codec.PermWrite),
		Pair("topicFilterType", "SINGLE_TAG"), Pair("topicSysFlag", "0"), Pair("order", "false"))
}
